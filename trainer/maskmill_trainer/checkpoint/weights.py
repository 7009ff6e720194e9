"""Our model's weights from a checkpoint, and to a Hugging Face folder."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from maskmill.errors import InputError
from maskmill.runs.checkpoint_store import CONFIG, WEIGHTS
from maskmill.storage import folder_at
from maskmill.storage.folder import Folder
from maskmill.system.scratch import scratch_folder
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.checkpoint.weight_files import plain_name, read_weights
from maskmill_trainer.models.bert.weight_names import encoder_prefix, exported_class, exported_name, tied_bias_name
from maskmill_trainer.objectives.model import Model

# A checkpoint may lack these, as one saved for a single task does.
WORD_HEAD, SENTENCE_HEAD = "masked-LM head", "next-sentence head"
_HEADS = {
    **dict.fromkeys(("word_transform", "word_norm", "word_bias"), WORD_HEAD),
    **dict.fromkeys(("pooler", "next_sentence"), SENTENCE_HEAD),
}
_TIED_DECODER, _BUFFER = re.compile(r"(.*\.)?decoder\.weight"), re.compile(r".*\.(position_ids|token_type_ids)")


@dataclass(frozen=True)
class Mismatch:
    """Between a file and the model that it was loaded into."""

    missing: dict[str, str]  # The model's weights, by exported name, and the head that each belongs to.
    unused: list[str]

    @property
    def heads(self) -> list[str]:
        return sorted(set(self.missing.values()))

    def lines(self, name: object, consequence: str) -> Iterator[str]:
        for head in self.heads:
            names = ", ".join(weight for weight, its_head in self.missing.items() if its_head == head)
            yield f"{name} has no {head} ({names}), so {consequence}."
        if self.unused:
            yield f"Not used from {name}: {_listed(self.unused)}."


def carried_lines(model: Model, name: object) -> Iterator[str]:
    if model.carried:
        yield f"Carried over from {name} as they are: {_listed(sorted(model.carried))}."


def _listed(names: list[str]) -> str:
    shown = ", ".join(names[:20])
    return f"{shown}, and {len(names) - 20} more" if len(names) > 20 else shown


def as_safetensors(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: value.detach().cpu() for name, value in tensors.items()}, {"format": "pt"})


def _tokenizer_files(model: Model, tokenizer: Tokenizer) -> dict[str, bytes]:
    with scratch_folder() as scratch:
        folder = folder_at(scratch)
        tokenizer.save(folder, max_length=model.config.max_length)
        files = {name: folder.read(name) for name in folder.names()}
    if model.config.segment_types == 1:  # The segment ids of a pair would lie outside the model's table.
        settings = {**json.loads(files["tokenizer_config.json"]), "model_input_names": ["input_ids", "attention_mask"]}
        files["tokenizer_config.json"] = json.dumps(settings, indent=1).encode()
    return files


def weights_file(model: Model, without: Collection[str] = ()) -> bytes:
    config = model.config
    named = {exported_name(config, name): tensor for name, tensor in model.state_dict().items()}
    tensors = {name: tensor for name, tensor in named.items() if name not in without}
    # Without this copy, `transformers` 4.44 to 4.49 load ALBERT and RoBERTa with an output bias of zero.
    if (second_name := tied_bias_name(config)) and (bias := exported_name(config, "word_bias")) in tensors:
        tensors[second_name] = tensors[bias].clone()
    return as_safetensors({**model.carried, **tensors})


def model_files(
    model: Model, tokenizer: Tokenizer | None, without: Collection[str] = ()
) -> Iterator[tuple[str, bytes]]:
    """The files that `transformers` loads. The config comes last, so that a folder that has one is whole."""
    config = model.config
    yield WEIGHTS, weights_file(model, without)
    names = [name for name in model.state_dict() if exported_name(config, name) not in without]
    kind = exported_class(config, "word_transform.weight" in names, "next_sentence.weight" in names)
    values = {"architectures": [kind], **config.as_config(), **(config.task_config() if model.carried else {})}
    if tokenizer:
        yield from _tokenizer_files(model, tokenizer).items()
        special = tokenizer.special_ids
        ids = {"pad": special.pad, "bos": special.cls, "cls": special.cls, "eos": special.sep, "sep": special.sep}
        values |= {f"{role}_token_id": index for role, index in ids.items()}
    yield CONFIG, json.dumps(values, indent=1).encode()


def export(model: Model, tokenizer: Tokenizer | None, folder: Folder, without: Collection[str] = ()) -> None:
    folder.remove(CONFIG)
    folder.remove_partials()
    for name, content in model_files(model, tokenizer, without):
        folder.put(name, content, durable=True)


def load_weights(model: Model, path: Path) -> Mismatch:
    """The heads that the file lacks keep the values that they had. Tensors that the model lacks go to `carried`."""
    config, tensors, missing = model.config, read_weights(path, model.config), {}
    full_names = {plain_name(name, config): name for name in tensors}
    stored = {plain: tensors[name] for plain, name in full_names.items()}
    words = plain_name(exported_name(config, "words.weight"), config)
    for name in [name for name in stored if _TIED_DECODER.fullmatch(name)]:
        if torch.equal(stored.setdefault(words, stored[name]), stored[name]):  # Some files keep only this copy.
            del stored[name]
    for name, tensor in model.state_dict().items():
        key = exported_name(config, name)
        found = stored.pop(plain_name(key, config), None)
        if found is None:
            if not (head := _HEADS.get(name.split(".")[0])):
                raise InputError(f"{path} has no {key}. Is it a {config.model_type} model, and is its config its own?")
            missing[key] = head
        elif found.shape != tensor.shape:
            raise InputError(
                f"{path}: {key} has shape {list(found.shape)}, and its config gives {list(tensor.shape)}. "
                "Use the config that belongs to these weights."
            )
        else:
            tensor.copy_(found)
    if layers := sorted(name for name in stored if name.startswith(("encoder.", "layers."))):
        raise InputError(
            f"{path} has more than the {config.num_hidden_layers} layers of its config ({layers[0]} is left over). "
            "Use its own config."
        )
    model.carried, unused = {}, []
    for name in sorted(name for name in stored if not _BUFFER.fullmatch(name)):
        # An untied projection would contradict the config, and an empty tensor stands for one that was not read.
        if _TIED_DECODER.fullmatch(name) or not stored[name].numel():
            unused.append(name)
        else:
            full_name = f"{encoder_prefix(config)}.{name}" if name.startswith("pooler.") else full_names[name]
            model.carried[full_name] = _own_copy(stored[name])
    return Mismatch(missing, unused)


def _own_copy(tensor: Tensor) -> Tensor:
    """In the precision of our weights, and apart from the file that it was read from, which may be pruned."""
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    return tensor.detach().to(dtype, memory_format=torch.contiguous_format, copy=True)
