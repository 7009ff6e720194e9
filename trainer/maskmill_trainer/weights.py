"""Our model's weights to and from a Hugging Face folder."""

import json
import pickle
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from maskmill.checkpoint import CONFIG, WEIGHT_FILES
from maskmill.errors import InputError
from maskmill.storage import Folder
from maskmill.tokenizer import Tokenizer
from maskmill_trainer.model import Encoder
from maskmill_trainer.weight_names import encoder_prefix, exported_class, exported_name

WEIGHTS = WEIGHT_FILES[0]
# A checkpoint may lack these, as one saved for a single task does.
WORD_HEAD, SENTENCE_HEAD = "masked-LM head", "next-sentence head"
_HEADS = {
    **dict.fromkeys(("word_transform", "word_norm", "word_bias"), WORD_HEAD),
    **dict.fromkeys(("pooler", "next_sentence"), SENTENCE_HEAD),
}


def as_safetensors(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: value.detach().cpu() for name, value in tensors.items()}, {"format": "pt"})


def model_files(model: Encoder, tokenizer: Tokenizer) -> Iterator[tuple[str, bytes]]:
    """The files that `transformers` loads. The config comes last, so that a folder that has one is whole."""
    config, special = model.config, tokenizer.special_ids
    yield WEIGHTS, as_safetensors({exported_name(config, name): value for name, value in model.state_dict().items()})
    with tempfile.TemporaryDirectory() as scratch:
        folder = Folder.at(scratch)
        tokenizer.save(folder, max_length=config.max_length)
        files = {name: folder.read(name) for name in folder.names()}
    if config.type_vocab_size == 1:  # The segment ids of a pair would lie outside the model's table.
        settings = {**json.loads(files["tokenizer_config.json"]), "model_input_names": ["input_ids", "attention_mask"]}
        files["tokenizer_config.json"] = json.dumps(settings, indent=1).encode()
    yield from files.items()
    ids = {"pad_token_id": special.pad, "bos_token_id": special.cls, "eos_token_id": special.sep}
    values = {"architectures": [exported_class(config, model.pairs)], **config.as_config(), **ids}
    yield CONFIG, json.dumps(values, indent=1).encode()


def export(model: Encoder, tokenizer: Tokenizer, folder: Folder) -> None:
    folder.remove(CONFIG)
    folder.remove_partials()
    for name, content in model_files(model, tokenizer):
        folder.put(name, content, durable=True)


def load_weights(model: Encoder, path: Path) -> set[str]:
    """Returns the heads that the file lacks, which keep the values they had."""
    config, prefix = model.config, encoder_prefix(model.config)
    stored = {_plain_name(name, prefix): tensor for name, tensor in read_tensors(path).items()}
    missing_heads = set()
    for name, tensor in model.state_dict().items():
        key = exported_name(config, name)
        found = stored.pop(_plain_name(key, prefix), None)
        if found is None:
            if not (head := _HEADS.get(name.split(".")[0])):
                raise InputError(f"{path} has no {key}. Is it a {config.model_type} model, and is {CONFIG} its own?")
            missing_heads.add(head)
        elif found.shape != tensor.shape:
            raise InputError(
                f"{path}: {key} has shape {list(found.shape)}, and {CONFIG} gives {list(tensor.shape)}. "
                "Use the config that belongs to these weights."
            )
        else:
            tensor.copy_(found)
    if unused := sorted(name for name in stored if name.startswith("encoder.")):
        raise InputError(
            f"{path} has more than the {config.num_hidden_layers} layers of its {CONFIG} ({unused[0]} is left over). "
            "Use its own config."
        )
    return missing_heads


def _plain_name(name: str, prefix: str) -> str:
    """Older files say gamma and beta in a norm, a bare encoder has no prefix, and a tied bias has two names."""
    name = re.sub(r"\.gamma$", ".weight", re.sub(r"\.(beta|decoder\.bias)$", ".bias", name))
    return name.removeprefix(f"{prefix}.")


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (safetensors.SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, TypeError, KeyError):
        raise InputError(f"{path} is damaged, or is not a file of weights. Copy or download it again.") from None
