"""Our model's weights to and from a Hugging Face folder."""

import json
import pickle
import re
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from maskmill.checkpoint import CONFIG, WEIGHT_FILES
from maskmill.errors import InputError
from maskmill.storage import Folder
from maskmill.tokenizer import Tokenizer
from maskmill_trainer.model import Bert

_LAYER_NAMES = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}
_NAMES = {
    "words": "bert.embeddings.word_embeddings",
    "positions": "bert.embeddings.position_embeddings",
    "segments": "bert.embeddings.token_type_embeddings",
    "embedding_norm": "bert.embeddings.LayerNorm",
    "word_transform": "cls.predictions.transform.dense",
    "word_norm": "cls.predictions.transform.LayerNorm",
    "word_bias": "cls.predictions.bias",
    "pooler": "bert.pooler.dense",
    "next_sentence": "cls.seq_relationship",
}
# A checkpoint may lack these, as one saved for a single task does.
WORD_HEAD, SENTENCE_HEAD = "masked-LM head", "next-sentence head"
_HEADS = {"cls.predictions": WORD_HEAD, "bert.pooler": SENTENCE_HEAD, "cls.seq_relationship": SENTENCE_HEAD}


def exported_name(name: str) -> str:
    match name.split("."):
        case ["layers", index, module, kind]:
            return f"bert.encoder.layer.{index}.{_LAYER_NAMES[module]}.{kind}"
        case parts:
            return ".".join([_NAMES[parts[0]], *parts[1:]])


def _head_of(key: str) -> str | None:
    return _HEADS.get(".".join(key.split(".")[:2]))


def export(model: Bert, tokenizer: Tokenizer, folder: Folder, sentence_head: bool = True) -> None:
    """A head that was never trained is left out, so that nobody takes it for one that was."""
    tensors = {exported_name(name): tensor.detach().cpu() for name, tensor in model.state_dict().items()}
    tensors = {name: tensor for name, tensor in tensors.items() if sentence_head or _head_of(name) != SENTENCE_HEAD}
    config = {
        "architectures": ["BertForPreTraining" if sentence_head else "BertForMaskedLM"],
        **model.config.model_dump(),
    }
    config["pad_token_id"] = tokenizer.special_ids.pad
    folder.remove(CONFIG)  # It goes in last, so a folder that has one is whole.
    folder.put(WEIGHT_FILES[0], safetensors.torch.save(tensors, metadata={"format": "pt"}))
    tokenizer.save(folder, max_length=model.config.max_position_embeddings)
    folder.put(CONFIG, json.dumps(config, indent=1).encode())


def load_weights(model: Bert, path: Path) -> set[str]:
    """Returns the heads that the file lacks, which keep the values they had."""
    stored = {_current_name(name): tensor for name, tensor in _read(path).items()}
    missing_heads = set()
    for name, tensor in model.state_dict().items():
        key = exported_name(name)
        if key not in stored:
            if not (head := _head_of(key)):
                raise InputError(f"{path} has no {key}. Is it a BERT model, and is {CONFIG} its own?")
            missing_heads.add(head)
        elif stored[key].shape != tensor.shape:
            raise InputError(
                f"{path}: {key} has shape {list(stored[key].shape)}, and {CONFIG} gives {list(tensor.shape)}. "
                "Use the config that belongs to these weights."
            )
        else:
            tensor.copy_(stored[key])
    if f"bert.encoder.layer.{len(model.layers)}.output.dense.weight" in stored:
        raise InputError(f"{path} has more than the {len(model.layers)} layers of its {CONFIG}. Use its own config.")
    return missing_heads


def _current_name(name: str) -> str:
    """Older files call a norm's weights gamma and beta, and a bare encoder has no prefix."""
    name = re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", name))
    return name if name.startswith(("bert.", "cls.")) else f"bert.{name}"


def _read(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (safetensors.SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, TypeError, KeyError):
        raise InputError(f"{path} is damaged, or is not a file of weights. Copy or download it again.") from None
