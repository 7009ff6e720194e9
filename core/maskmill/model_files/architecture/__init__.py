"""The shape of a model: from a config file, or by the name of a size."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from maskmill.errors import InputError
from maskmill.model_files.architecture import bert, modernbert
from maskmill.model_files.architecture.base import Architecture
from maskmill.model_files.architecture.bert import BertArchitecture
from maskmill.model_files.architecture.modernbert import ModernArchitecture
from maskmill.phrases import shortened
from maskmill.storage.folder import local_path
from maskmill.storage.locations import on_this_machine
from maskmill.storage.text_files import read_json_object

__all__ = ["Architecture", "BertArchitecture", "ModernArchitecture"]

_NAMED = {**bert.NAMED_SIZES, **modernbert.NAMED_SIZES}


def is_named_size(model: str) -> bool:
    return model.lower() in _NAMED


def _of_values(values: dict[str, Any]) -> Architecture:
    return (ModernArchitecture if values.get("model_type") == "modernbert" else BertArchitecture).model_validate(
        values
    )


def read_architecture(path: Path, is_tensorflow: bool = False, **defaults: Any) -> Architecture:
    values = {**defaults, **read_json_object(path)}
    try:
        return _of_values(bert.as_google_read_it(values) if is_tensorflow else values)
    except ValidationError as error:
        fault = error.errors()[0]
        place = f", {fault['loc'][0]}" if fault["loc"] else ""
        found = f" (it is {shortened(repr(fault['input']))})" if place and fault["type"] != "missing" else ""
        raise InputError(
            f"{path}{place}: {fault['msg']}{found}. Give the config of a BERT, ALBERT, RoBERTa or ModernBERT encoder."
        ) from None


def named_architecture(model: str, vocab_size: int, length: int, pairs: bool, pad_id: int = 0) -> Architecture:
    """A named size or a config file, made for this vocabulary and length unless the file says otherwise."""
    if is_named_size(model):
        config = _of_values({**_NAMED[model.lower()], "vocab_size": vocab_size})
    elif (path := local_path(on_this_machine(model, (), lambda _: False))).is_file():
        config = read_architecture(path, vocab_size=vocab_size)
    else:
        raise InputError(
            f"--model {model} is not a size ({', '.join(bert.SIZES)}; also as albert-base, roberta-base or "
            "modernbert-base) or a config file. To start from weights, use --init-checkpoint."
        )
    states_positions = "max_position_embeddings" in config.model_fields_set
    config = config.model_copy(update={"pad_token_id": pad_id})
    if not states_positions:
        config = config.with_room_for(length=max(512, length))
    config.require_fit(vocab_size, length, pairs)
    return config
