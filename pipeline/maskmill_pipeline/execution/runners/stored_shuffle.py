"""Grouping a step's outputs by key, for workers that share nothing but the scratch folder.

A work item writes all its blocks of bytes to one file, and hands back only where they lie. So a lost worker takes no
finished work with it, and no worker holds more than its own item.
"""

import contextlib
import itertools
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.storage.folder import Folder
from maskmill.storage.local_folder import LocalFolder

_PLACE = np.dtype([("key", "<i8"), ("file", "<i8"), ("start", "<i8"), ("end", "<i8")])
_READERS = 16  # A bucket takes tens of milliseconds to answer.


class Outputs(NamedTuple):
    """What a work item has yielded."""

    values: list[tuple[int, Any]]  # With their keys: all that are not blocks.
    places: Array  # _PLACE [blocks]


class Item(NamedTuple):
    """A key, and what the step before has yielded for it."""

    key: int
    values: list[Any]
    places: Array = np.empty(0, _PLACE)

    def read(self, folder: Folder) -> Iterator[Any]:
        """Yield the values, and fetch the blocks only if they are asked for."""
        yield from self.values
        with ThreadPoolExecutor(_READERS) as pool:
            yield from pool.map(lambda place: _read_range(folder, *place[1:]), self.places.tolist())


def store(folder: Folder, outputs: Iterable[tuple[int, Any]]) -> Outputs:
    """Store a work item's blocks. Their file has a new name, as another copy of the item may be running."""
    values, places, number = [], [], secrets.randbits(63)
    with contextlib.ExitStack() as stack:
        file: BinaryIO | None = None
        for key, value in outputs:
            if isinstance(value, bytes) and value:
                file = file or stack.enter_context(folder.writer(_name(number)))
                places.append((key, number, file.tell(), file.tell() + len(value)))
                file.write(value)
            else:
                values.append((key, value))
    return Outputs(values, np.array(places, _PLACE))


def group_by_key(outputs: Iterable[Outputs]) -> list[Item]:
    """Return the next step's items, by ascending key."""
    values, tables = defaultdict(list), []
    for own in outputs:
        tables.append(own.places)
        for key, value in own.values:
            values[key].append(value)
    places = np.concatenate(tables)
    places = places[np.argsort(places["key"])]
    keys = sorted({*values, *np.unique(places["key"]).tolist()})
    bounds = itertools.pairwise([*np.searchsorted(places["key"], keys).tolist(), len(places)])
    return [Item(key, values[key], places[start:end]) for key, (start, end) in zip(keys, bounds, strict=True)]


def _name(number: int) -> str:
    return f"{number:016x}"


def _read_range(folder: Folder, number: int, start: int, end: int) -> bytes:
    if isinstance(folder, LocalFolder):
        with folder.open(_name(number)) as file:
            file.seek(start)
            return file.read(end - start)
    from maskmill.storage.object_store import read_range

    # Opening the object would take a second request, and read ahead.
    return read_range(folder.shown(_name(number)), start, end)
