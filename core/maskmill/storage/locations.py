"""Finding the files of a model or tokenizer that the user named by a path, a URL or a hub name."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from maskmill.errors import InputError
from maskmill.storage.folder import is_url, local_path

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE_SUFFIXES = (".txt", ".json", ".model", ".vocab", ".safetensors", ".bin")
# Where a run keeps its model, and a dataset its tokenizer.
_SUBFOLDERS = (".", "model", "tokenizer")


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not name.lower().endswith(_FILE_SUFFIXES)


def candidates(path: Path, names: Sequence[str]) -> list[Path]:
    """Return every file that looking for `names` at this path could open, whether it exists or not."""
    if path.is_file():
        return list(dict.fromkeys([path, *map(path.with_name, names)]))
    return [path / subfolder / name for subfolder in _SUBFOLDERS for name in names]


def on_this_machine(name: str, wanted: Sequence[str], is_needed: Callable[[str], bool]) -> str:
    """Return a local path for `name`. A bucket's files are copied to the cache, and any other name stays as it is.

    Of a folder that has one of the `wanted` files, those are copied that `is_needed` accepts. A single file comes with
    the `wanted` beside it, and with the files that start with its name, as a TensorFlow checkpoint's do.
    """
    if not is_url(name):
        return name
    from maskmill.storage.object_folder import ObjectFolder  # It loads fsspec, which only a URL needs.

    named = ObjectFolder.of(name)
    for folder in (named, *(named / subfolder for subfolder in _SUBFOLDERS[1:])):
        if (files := folder.files()).keys() & set(wanted):
            return str(folder.on_disk(filter(is_needed, files)))
    parent, _, file = named.url.rpartition("/")
    files = ObjectFolder(parent).files() if parent.count("/") > 1 else {}
    if not (own := [other for other in files if other == file or other.startswith(f"{file.removesuffix('.index')}.")]):
        cause = f"does not exist, or holds no {wanted[0]}" if wanted else "does not exist"
        raise InputError(f"{name} {cause}.", "Check the URL.")
    return str(ObjectFolder(parent).on_disk([*own, *wanted]) / file)


def locate(name: str, wanted: Sequence[str], optional: Sequence[str] = ()) -> Path:
    """Return the path of the file `name`, or of the first of `wanted` that the folder or hub model `name` holds.

    From the hub, the `optional` files that exist are fetched into the same folder.
    """
    path = local_path(name)
    if path.is_file():
        return path
    if path.is_dir():
        for candidate in candidates(path, wanted):
            if candidate.is_file():
                return candidate
        raise InputError(f"{path} holds no {' or '.join(wanted)}.", "Name a folder that does.")
    if not is_hub_name(name):
        raise InputError(f"{name} does not exist.", "Check the path.")
    for file in wanted:
        if found := _download(name, file):
            for extra in optional:
                _download(name, extra)
            return found
    raise InputError(
        f"{name} is not a local path, and the Hugging Face hub gave no {' or '.join(wanted)} under that name.",
        "Check the spelling, the network and, for a private model, HF_TOKEN.",
    )


def _download(repository: str, file: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, file))
    except (errors.EntryNotFoundError, errors.HfHubHTTPError, errors.HFValidationError):
        return None
