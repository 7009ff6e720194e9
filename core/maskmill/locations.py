"""Finding the files of a model or tokenizer that the user named by a path or a hub name."""

import re
from collections.abc import Sequence
from pathlib import Path

from maskmill.errors import InputError
from maskmill.storage import local_path

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE_SUFFIXES = (".txt", ".json", ".model", ".vocab", ".safetensors", ".bin")
# Where a run keeps its model, and a dataset its tokenizer.
_SUBFOLDERS = (".", "model", "tokenizer")


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not name.lower().endswith(_FILE_SUFFIXES)


def candidates(path: Path, names: Sequence[str]) -> list[Path]:
    """Every file that looking for `names` at this path could open, whether it exists or not."""
    if path.is_file():
        return list(dict.fromkeys([path, *map(path.with_name, names)]))
    return [path / subfolder / name for subfolder in _SUBFOLDERS for name in names]


def locate(name: str, wanted: Sequence[str], optional: Sequence[str] = ()) -> Path:
    """The local path of the file `name`, or of the first of `wanted` that the folder or hub model `name` holds.

    From the hub, the `optional` files that exist are fetched into the same folder.
    """
    path = local_path(name)
    if path.is_file():
        return path
    if path.is_dir():
        for candidate in candidates(path, wanted):
            if candidate.is_file():
                return candidate
        raise InputError(f"{path} holds no {' or '.join(wanted)}. Name a folder that does.")
    if not is_hub_name(name):
        raise InputError(f"{name} does not exist. Check the path.")
    for file in wanted:
        if found := _download(name, file):
            for extra in optional:
                _download(name, extra)
            return found
    raise InputError(
        f"{name} is not a local path, and the Hugging Face hub gave no {' or '.join(wanted)} under that name. "
        "Check the spelling, the network and, for a private model, HF_TOKEN."
    )


def _download(repository: str, file: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, file))
    except (errors.EntryNotFoundError, errors.HfHubHTTPError, errors.HFValidationError):
        return None
