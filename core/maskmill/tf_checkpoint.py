"""TensorFlow's checkpoint files, read without TensorFlow.

PREFIX.index is a LevelDB table from each tensor's name to its type, shape and place in a PREFIX.data-… file.
"""

import io
import math
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from maskmill.errors import InputError
from maskmill.text_files import encoding_of, read_small_file

STATE_FILE = "checkpoint"
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_MAGIC, _FOOTER_BYTES = bytes.fromhex("57fb808b247547db"), 48
_TYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CHECKSUM, _SLICES = range(1, 8)
_BFLOAT16 = 14
_FLOATS = {1: "<f4", 2: "<f8", 19: "<f2", _BFLOAT16: "<u2"}
_PART = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")


def index_named(path: Path) -> Path | None:
    """The index of the checkpoint that this prefix, or this file of it, names."""
    index = Path(_PART.sub("", str(path)) + ".index")
    if not index.is_file() and _PART.search(path.name) and path.is_file():
        raise InputError(f"{path} is a part of a TensorFlow checkpoint, and {index.name} is missing. Copy it there.")
    return index if index.is_file() else None


def newest_index(folder: Path) -> Path | None:
    """That which TensorFlow's own state file names, or else the one with the highest step."""
    if (state := folder / STATE_FILE).is_file():
        data = read_small_file(state)
        named = re.search(r'model_checkpoint_path: *"(.+)"', data.decode(encoding_of(data), "replace"))
        # Its folder is often that of another machine.
        if named and (index := folder / f"{PureWindowsPath(named[1]).name}.index").is_file():
            return index
    return max(folder.glob("*.index"), key=lambda path: list(map(int, re.findall(r"\d+", path.name))), default=None)


def files_of(index: Path) -> list[Path]:
    return [index, *sorted(path for path in index.parent.iterdir() if path.name.startswith(f"{index.stem}.data-"))]


class TensorBundle:
    def __init__(self, index: Path) -> None:
        from maskmill.protobuf_fields import fields_of

        self._index = index
        try:
            self._entries = {key.decode(errors="replace"): fields_of(value) for key, value in _table(index)}
            self._shards: int = self._entries.pop("")[1][0]
        except (ValueError, LookupError):
            raise InputError(f"{index} is damaged, or is no TensorFlow checkpoint's index. Copy it again.") from None

    def variable_names(self) -> dict[str, str]:
        """For each key, what its variable was called. In a name-based checkpoint that is the key."""
        from maskmill.protobuf_fields import fields_of

        names = {key: key for key in self._entries if key != _OBJECT_GRAPH and not key.startswith("\0")}
        if _OBJECT_GRAPH in self._entries:
            stored = io.BytesIO(self._bytes(_OBJECT_GRAPH))
            try:
                _varint(stored), stored.read(4)  # A string's length, and the checksum of that.
                for node in map(fields_of, fields_of(stored.read())[1]):
                    for attribute in map(fields_of, node[2]):
                        if attribute[2] and (key := attribute[3][0].decode()) in names:
                            names[key] = attribute[2][0].decode()
            except (ValueError, LookupError):
                raise self._damaged(_OBJECT_GRAPH) from None
        return names

    def tensor(self, key: str) -> Any:
        """As a float32 array."""
        import numpy as np

        from maskmill.protobuf_fields import fields_of
        from maskmill.shards.framing import masked_crc

        entry = self._entries[key]
        if entry[_SLICES] or (kind := sum(entry[_TYPE])) not in _FLOATS:
            raise InputError(f"{self._index}: {key} is partitioned, or is not a float. Save it again as one tensor.")
        shape = [sum(fields_of(dimension)[1]) for dimension in fields_of(b"".join(entry[_SHAPE]))[2]]
        data = np.frombuffer(self._bytes(key), np.uint8)
        is_whole = len(data) == math.prod(shape) * np.dtype(_FLOATS[kind]).itemsize
        if not is_whole or masked_crc(data, 0, len(data)) != sum(entry[_CHECKSUM]):
            raise self._damaged(key)
        values = data.view(_FLOATS[kind]).reshape(shape)
        return (values.astype("<u4") << 16).view("<f4") if kind == _BFLOAT16 else values.astype(np.float32)

    def _data_file(self, key: str) -> Path:
        shard = sum(self._entries[key][_SHARD])
        return self._index.with_name(f"{self._index.stem}.data-{shard:05}-of-{self._shards:05}")

    def _bytes(self, key: str) -> bytes:
        path, offset, size = self._data_file(key), sum(self._entries[key][_OFFSET]), sum(self._entries[key][_SIZE])
        if not path.is_file():
            raise InputError(f"{path} is missing, and holds the weights of {self._index.name}. Copy it there.")
        if offset + size > path.stat().st_size:
            raise self._damaged(key)
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def _damaged(self, key: str) -> InputError:
        place = f"{self._data_file(key)}, byte {sum(self._entries[key][_OFFSET]):,}"
        return InputError(f"{place}: {key} is damaged or cut off. Copy or download the checkpoint again.")


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 63, 7):
        value |= ((byte := stream.read(1)[0]) & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError


def _table(path: Path) -> Iterator[tuple[bytes, bytes]]:
    data = read_small_file(path)
    if not data.endswith(_MAGIC):
        raise ValueError
    footer = io.BytesIO(data[-_FOOTER_BYTES:])
    _varint(footer), _varint(footer)
    for _, handle in _block(data, footer):
        yield from _block(data, io.BytesIO(handle))


def _block(data: bytes, handle: io.BytesIO) -> Iterator[tuple[bytes, bytes]]:
    """Entries whose keys leave out what they share with the last. A list of restart points ends it."""
    start = _varint(handle)
    end = start + _varint(handle)
    if data[end] != 0:  # It is compressed, which TensorFlow does not do.
        raise ValueError
    size = end - start - 4 - 4 * int.from_bytes(data[end - 4 : end], "little")
    stream, key = io.BytesIO(data[start:end]), b""
    while stream.tell() < size:
        shared, own, value_size = _varint(stream), _varint(stream), _varint(stream)
        key = key[:shared] + stream.read(own)
        yield key, stream.read(value_size)
