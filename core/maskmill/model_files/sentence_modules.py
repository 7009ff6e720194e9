"""The files that make an encoder a sentence-transformer: its list of modules, their folders, and its length."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path

from maskmill.errors import InputError
from maskmill.storage.folder import Folder
from maskmill.storage.text_files import parse_json
from maskmill.tokenizer.added_tokens import TOKENIZER_CONFIG

MODULES = "modules.json"
_SETTINGS = ("sentence_bert_config.json", "config_sentence_transformers.json")
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_FOLDER_NAME = re.compile(r"\w[\w.-]*")


def _module_folders(listing: bytes, owner: object) -> list[str]:
    """Return the folders that a modules.json names. The encoder itself has none."""
    with contextlib.suppress(ValueError, TypeError, LookupError):
        folders = [module["path"] for module in parse_json(listing) if module["path"]]
        if all(map(_FOLDER_NAME.fullmatch, folders)):
            return folders
    raise InputError(
        f"The {MODULES} of {owner} is not a list of modules whose folders lie beside it.",
        "Save the model again with sentence-transformers, or remove that file to use the encoder alone.",
    )


def read_sentence_files(read: Callable[[str], bytes | None], owner: object) -> dict[str, bytes]:
    """Return the files by their paths in a model's folder. `read` gives one's content, or None if it is not there."""
    if (listing := read(MODULES)) is None:
        return {}
    files = {name: read(name) for name in (*_SETTINGS, TOKENIZER_CONFIG)}  # Later releases keep the length in that.
    for folder in _module_folders(listing, owner):
        files[f"{folder}/config.json"] = read(f"{folder}/config.json")
        if not files[f"{folder}/config.json"] and folder.endswith(("Pooling", "Dense")):
            raise InputError(
                f"{owner} lacks {folder}/config.json, which its {MODULES} lists.",
                f"Copy or download the whole folder, or remove {MODULES} to use the encoder alone.",
            )
        for name in _WEIGHTS:
            if weights := read(f"{folder}/{name}"):
                files[f"{folder}/{name}"] = weights
                break
    return {name: content for name, content in files.items() if content is not None} | {MODULES: listing}


def sentence_files_in(folder: Folder) -> dict[str, bytes]:
    return read_sentence_files(lambda name: folder.read(name) if folder.exists(name) else None, folder)


def sentence_files_of(folder: Path) -> list[Path]:
    """Return every file that `read_sentence_files` could read in this folder, whether it exists or not."""
    paths = [folder / name for name in (MODULES, *_SETTINGS)]
    with contextlib.suppress(OSError, InputError):
        for module in _module_folders((folder / MODULES).read_bytes(), folder):
            paths += [folder / module / name for name in ("config.json", *_WEIGHTS)]
    return paths


def remove_sentence_files(folder: Folder) -> None:
    """Remove those of an earlier model, which would else be taken for a part of the next one."""
    with contextlib.suppress(InputError):
        for name in sentence_files_in(folder).keys() - {TOKENIZER_CONFIG}:
            folder.remove(name)
    folder.remove(MODULES)
