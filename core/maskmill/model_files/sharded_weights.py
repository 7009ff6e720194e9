"""Weights that `transformers` has split over several files, which an index lists."""

import re
from pathlib import Path

from maskmill.errors import InputError
from maskmill.storage.text_files import read_json_object

INDEX_SUFFIX = ".index.json"
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+(?=\.\w+$)")


def is_index(name: str) -> bool:
    return name.endswith(INDEX_SUFFIX)


def index_name_of(name: str) -> str | None:
    """Return the name of the index that a file belongs to, if it is an index or has the name of a shard."""
    if is_index(name):
        return name
    return _SHARD_NUMBER.sub("", name) + INDEX_SUFFIX if _SHARD_NUMBER.search(name) else None


def shard_names(index: Path) -> list[str]:
    """Return the files that the index lists, all of which lie beside it."""
    places = read_json_object(index).get("weight_map")
    names = list(places.values()) if isinstance(places, dict) else []
    if not names or not all(isinstance(name, str) and _could_be_shard(name, index) for name in names):
        raise InputError(f"{index} has no weight_map that names files of weights beside it.", "Copy it again.")
    return sorted(set(names))


def possible_shards(index: Path) -> list[Path]:
    """Return every file that the index could list, without opening it: the service must first check where it lies."""
    return sorted(path for path in index.parent.iterdir() if _could_be_shard(path.name, index))


def _could_be_shard(name: str, index: Path) -> bool:
    return name == Path(name).name and Path(name).suffix == Path(index.name.removesuffix(INDEX_SUFFIX)).suffix
