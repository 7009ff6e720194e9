"""The shape of a model: from a config file, or by the name of a size."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from maskmill.errors import InputError
from maskmill.model_files.architecture import bert, distilbert, esm, modernbert, mpnet
from maskmill.model_files.architecture.base import Architecture as Architecture
from maskmill.phrases import Phrase, shortened
from maskmill.storage.folder import local_path
from maskmill.storage.locations import on_this_machine
from maskmill.storage.text_files import read_json_object

# By the `model_type` of a config. The trainer's FAMILIES has the same keys.
ARCHITECTURES: dict[str, type[Architecture]] = {
    "bert": bert.BertArchitecture,
    "albert": bert.BertArchitecture,
    **dict.fromkeys(bert.ROBERTAS, bert.BertArchitecture),
    "distilbert": distilbert.DistilArchitecture,
    "mpnet": mpnet.MPNetArchitecture,
    "modernbert": modernbert.ModernArchitecture,
    "esm": esm.EsmArchitecture,
}
NAMED_SIZES = {name: values for kind in ARCHITECTURES.values() for name, values in kind.named_sizes.items()}


def is_named_size(model: str) -> bool:
    return model.lower() in NAMED_SIZES


def read_architecture(path: Path, is_tensorflow: bool = False, **defaults: Any) -> Architecture:
    """Read a config file. `defaults` stand in for keys that it lacks."""
    values = {**defaults, **read_json_object(path), "quick_start": False}
    fix = f"Give the config of one of these encoders: {', '.join(ARCHITECTURES)}."
    model_type = values.get("model_type") or "bert"  # Google's configs have none.
    if not (kind := ARCHITECTURES.get(str(model_type))):
        raise InputError(f"{path}, model_type: {shortened(repr(model_type))} is not supported.", fix)
    if isinstance(code := values.get("auto_map"), dict) and code.keys() & {"AutoModel", "AutoModelForMaskedLM"}:
        raise InputError(
            f"{path} is of a model with code of its own (auto_map), which is not plain {model_type}.", fix
        )
    try:
        return kind.model_validate(bert.as_google_read_it(values) if is_tensorflow else values)
    except ValidationError as error:
        fault = error.errors()[0]
        place = f", {fault['loc'][0]}" if fault["loc"] else ""
        found = f" (it is {shortened(repr(fault['input']))})" if place and fault["type"] != "missing" else ""
        raise InputError(f"{path}{place}: {fault['msg']}{found}.", fix) from None


def named_architecture(model: str, vocab_size: int, length: int, pairs: bool, pad_id: int = 0) -> Architecture:
    """Return the shape of a named size or a config file, with this vocabulary and length by default."""
    if values := NAMED_SIZES.get(model.lower()):
        config = ARCHITECTURES[values["model_type"]].model_validate({**values, "vocab_size": vocab_size})
    elif (path := local_path(on_this_machine(model, (), lambda _: False))).is_file():
        config = read_architecture(path, vocab_size=vocab_size)
    else:
        sizes = f"{', '.join(bert.SIZES)}; also as albert-base, roberta-base, modernbert-base or esm-base"
        raise InputError(
            Phrase("{model} is not a size ({}) or a config file.", sizes, model=model),
            Phrase("To start from weights, use {init_checkpoint}."),
        )
    states_positions = "max_position_embeddings" in config.model_fields_set
    config = config.model_copy(update={"pad_token_id": pad_id})
    if not states_positions:
        config = config.with_room_for(length=max(512, length))
    config.require_fit(vocab_size, length, pairs)
    return config
