"""Writing a model as the files that `transformers` loads."""

import json
from collections.abc import Collection, Iterator, Mapping

import safetensors.torch
from torch import Tensor

from maskmill.model_files.sentence_modules import remove_sentence_files
from maskmill.runs.checkpoint_store import CONFIG, WEIGHTS
from maskmill.storage import folder_at
from maskmill.storage.folder import Folder
from maskmill.storage.text_files import parse_json
from maskmill.system.scratch import scratch_folder
from maskmill.tokenizer.added_tokens import TOKENIZER_CONFIG
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.models import exported_name, family_of
from maskmill_trainer.objectives.masked_lm import WORD_BIAS
from maskmill_trainer.objectives.model import Model


def as_safetensors(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: value.detach().cpu() for name, value in tensors.items()}, {"format": "pt"})


def _tokenizer_files(model: Model, tokenizer: Tokenizer) -> dict[str, bytes]:
    with scratch_folder() as scratch:
        folder = folder_at(scratch)
        tokenizer.save(folder, max_length=_stated_length(model))
        files = {name: folder.read(name) for name in folder.names()}
    if model.config.segment_types == 1:  # The segment ids of a pair would lie outside the model's table.
        settings = {**json.loads(files[TOKENIZER_CONFIG]), "model_input_names": ["input_ids", "attention_mask"]}
        files[TOKENIZER_CONFIG] = json.dumps(settings, indent=1).encode()
    return files


def _stated_length(model: Model) -> int:
    """Return the length at which the tokenizer is to cut text. A sentence-transformer keeps the one that it had."""
    stated = parse_json(model.sentence_files.get(TOKENIZER_CONFIG, b"{}")).get("model_max_length")
    return min(stated, model.config.max_length) if isinstance(stated, int) else model.config.max_length


def weights_file(model: Model, without: Collection[str] = (), weights: Mapping[str, Tensor] | None = None) -> bytes:
    """Return the file of the model's weights, or of `weights`, which is an earlier copy of its `state_dict`."""
    config = model.config
    named = {exported_name(config, name): tensor for name, tensor in (weights or model.state_dict()).items()}
    tensors = {name: tensor for name, tensor in named.items() if name not in without}
    # Without this copy, `transformers` 4.44 to 4.49 load ALBERT and RoBERTa with an output bias of zero.
    if (second_name := family_of(config).tied_bias) and (bias := exported_name(config, WORD_BIAS)) in tensors:
        tensors[second_name] = tensors[bias].clone()
    if copies := family_of(config).copies:
        tensors |= {name: tensors[original].clone() for name, original in copies(config).items()}
    return as_safetensors({**model.carried, **tensors})


def _exported_class(model: Model, without: Collection[str]) -> str:
    """Return the class of `transformers` that has the heads which are written."""

    def has(weight: str) -> bool:
        return weight in model.state_dict() and exported_name(model.config, weight) not in without

    kind = "Model"
    if has("heads.masked_lm.transform.weight"):
        kind = "ForPreTraining" if has("heads.next_sentence.classifier.weight") else "ForMaskedLM"
    return family_of(model.config).class_name + kind


def model_files(
    model: Model,
    tokenizer: Tokenizer | None,
    without: Collection[str] = (),
    weights: Mapping[str, Tensor] | None = None,
) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name and content. The config comes last, so that a folder that has one is whole."""
    config = model.config
    yield WEIGHTS, weights_file(model, without, weights)
    values = {"architectures": [_exported_class(model, without)], **config.as_config()}
    if model.carried:
        values |= config.task_config()
    yield from ((name, content) for name, content in model.sentence_files.items() if name != TOKENIZER_CONFIG)
    if tokenizer:
        yield from _tokenizer_files(model, tokenizer).items()
        special = tokenizer.special_ids
        ids = {"pad": special.pad, "bos": special.cls, "cls": special.cls, "eos": special.sep, "sep": special.sep}
        values |= {f"{role}_token_id": index for role, index in ids.items()}
    yield CONFIG, json.dumps(values, indent=1).encode()


def save_model(model: Model, tokenizer: Tokenizer | None, folder: Folder, without: Collection[str] = ()) -> None:
    """Write a model into a folder, `without` the weights of those exported names."""
    folder.remove(CONFIG)
    folder.remove_partials()
    remove_sentence_files(folder)
    for name, content in model_files(model, tokenizer, without):
        folder.put(name, content, durable=True)
