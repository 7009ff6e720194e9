"""Reading a file of weights, in any format, as tensors under `transformers`' names."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from maskmill.errors import InputError
from maskmill.model_files import sharded_weights
from maskmill.model_files.architecture import Architecture
from maskmill_trainer.models import exported_name, family_of

# Where training scripts put the weights, beside the optimizer's state.
_HOLDERS = ("model", "state_dict", "model_state_dict", "module")
# ESM-2's are stored for each layer, or once.
_ROTARY_FREQUENCIES = re.compile(r"(encoder\.layer\.[^.]+\.attention\.self\.)?rotary_embeddings\.inv_freq$")


def read_weights(path: Path, config: Architecture) -> dict[str, Tensor]:
    """Read all weights, each under its `usual_name`. Those that our models lack come too, but no optimizer's state."""
    if path.suffix == ".index":
        tensors = _from_tensorflow(path, config)
    elif sharded_weights.is_index(path.name):
        shards = (read_tensors(path.with_name(shard)) for shard in sharded_weights.shard_names(path))
        tensors = {name: tensor for shard in shards for name, tensor in shard.items()}
    else:
        tensors = read_tensors(path)
    return {usual_name(name): tensor for name, tensor in tensors.items()}


def usual_name(name: str) -> str:
    """Undo what differs between writers: wrappers' prefixes, gamma and beta, NVIDIA's dense_act, a tied bias."""
    name = _ROTARY_FREQUENCIES.sub("rotary_emb.inv_freq", name)
    name = re.sub(r"\.gamma$", ".weight", re.sub(r"\.(beta|decoder\.bias)$", ".bias", name))
    return re.sub(r"^((module|_orig_mod|model)\.)+", "", name.replace(".dense_act.", ".dense."))


def plain_name(name: str, config: Architecture) -> str:
    """Return the `usual_name` without the encoder's prefix, which a model that was saved without heads lacks."""
    return usual_name(name).removeprefix(f"{family_of(config).prefix}.")


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        stored: Any = torch.load(path, map_location="cpu", weights_only=True)
        stored = next((stored[key] for key in _HOLDERS if isinstance(stored.get(key), Mapping)), stored)
        return {str(name): value for name, value in stored.items() if isinstance(value, Tensor)}
    except pickle.UnpicklingError as error:
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{path} holds a Python object ({found[1]}), and loading one could run any code.",
                "Save the weights alone, as torch.save(model.state_dict(), path) does.",
            ) from None
    except (safetensors.SafetensorError, RuntimeError, EOFError, TypeError, LookupError, AttributeError, ValueError):
        pass
    raise InputError(f"{path} is damaged, or is not a file of weights.", "Copy or download it again.")


def _from_tensorflow(index: Path, config: Architecture) -> dict[str, Tensor]:
    """Read a TensorFlow checkpoint. An empty tensor stands for a variable that is no weight of ours."""
    if not (read := family_of(config).read_tensorflow):
        raise InputError(
            f"{index} is TensorFlow's, and the config is of a {config.model_type} model.", "Give its own."
        )
    tensors = {}
    for name, values in read(config, index).items():
        if values is None:
            tensors[name] = torch.empty(0)
        else:
            tensors[exported_name(config, name)] = torch.from_numpy(values)
    return tensors
