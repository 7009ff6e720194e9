"""Loading a file's weights into a model, and telling what did not match."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from maskmill.errors import InputError
from maskmill_trainer.checkpoint.weight_files import plain_name, read_weights
from maskmill_trainer.models import exported_name, family_of
from maskmill_trainer.objectives.model import Model

_TIED_DECODER, _BUFFER = (
    re.compile(r"((.*\.)?decoder|vocab_projector)\.weight"),
    re.compile(r".*\.(position_ids|token_type_ids)"),
)


@dataclass(frozen=True)
class Mismatch:
    """How a file differs from the model that it was loaded into. One saved for a single task lacks heads."""

    missing: dict[str, str]  # The model's weights that the file lacks, by exported name, and the objective of each.
    unused: list[str]

    @property
    def heads(self) -> list[str]:
        """The objectives whose heads the file lacks, in whole or in part."""
        return sorted(set(self.missing.values()))

    def lines(self, model: Model, file: object, consequence: str) -> Iterator[str]:
        for head in self.heads:
            names = ", ".join(weight for weight, its_head in self.missing.items() if its_head == head)
            yield f"{file} has no {model.objectives[head].title} ({names}), so {consequence}."
        if self.unused:
            yield f"Not used from {file}: {_listed(self.unused)}."


NOT_AN_EMBEDDER = (
    "Masked-LM training alone does not train sentence embeddings, and usually makes them worse. "
    "Fine-tune the model on pairs of texts before you use it for search or similarity."
)


def carried_lines(model: Model, file: object) -> Iterator[str]:
    if model.carried:
        yield f"Carried over from {file} as they are: {_listed(sorted(model.carried))}."
    if model.sentence_files:
        yield f"{file} is a sentence-transformer, and its modules and its length are carried over."


def _listed(names: list[str]) -> str:
    shown = ", ".join(names[:20])
    return f"{shown}, and {len(names) - 20} more" if len(names) > 20 else shown


def load_weights(model: Model, path: Path) -> Mismatch:
    """Load a file. Heads that it lacks keep their values, and tensors that the model lacks go to `model.carried`."""
    config, tensors, missing = model.config, read_weights(path, model.config), {}
    full_names = {plain_name(name, config): name for name in tensors}
    stored = {plain: tensors[name] for plain, name in full_names.items()}
    words = plain_name(exported_name(config, "encoder.words.weight"), config)
    for name in [name for name in stored if _TIED_DECODER.fullmatch(name)]:
        if torch.equal(stored.setdefault(words, stored[name]), stored[name]):  # Some files keep only this copy.
            del stored[name]
    for name, tensor in model.state_dict().items():
        key = exported_name(config, name)
        found = stored.pop(plain_name(key, config), None)
        if found is None:
            if name in dict(model.named_buffers()):  # It follows from the config.
                continue
            if not name.startswith("heads."):
                raise InputError(
                    f"{path} has no {key}.", f"Is it a {config.model_type} model, and is its config its own?"
                )
            missing[key] = name.split(".")[1]
        elif found.shape != tensor.shape:
            raise InputError(
                f"{path}: {key} has shape {list(found.shape)}, and its config gives {list(tensor.shape)}.",
                "Use the config that belongs to these weights.",
            )
        else:
            tensor.copy_(found)
    if layers := sorted(name for name in stored if name.startswith(("encoder.", "layers.", "transformer."))):
        raise InputError(
            f"{path} has more than the {config.num_hidden_layers} layers of its config ({layers[0]} is left over).",
            "Use its own config.",
        )
    model.carried, unused = {}, []
    for name in sorted(name for name in stored if not _BUFFER.fullmatch(name)):
        # An untied projection would contradict the config, and an empty tensor stands for one that was not read.
        if _TIED_DECODER.fullmatch(name) or not stored[name].numel():
            unused.append(name)
        else:
            full_name = f"{family_of(config).prefix}.{name}" if name.startswith("pooler.") else full_names[name]
            model.carried[full_name] = _own_copy(stored[name])
    return Mismatch(missing, unused)


def _own_copy(tensor: Tensor) -> Tensor:
    """Copy a tensor in the precision of our weights, so that it no longer rests on its file, which may be pruned."""
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    return tensor.detach().to(dtype, memory_format=torch.contiguous_format, copy=True)
