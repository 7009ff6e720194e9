"""TensorFlow's checkpoint files, read without TensorFlow.

PREFIX.index is a LevelDB table from each tensor's name to its type, shape and place in a PREFIX.data-… file.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple

from maskmill.errors import InputError
from maskmill.storage.text_files import encoding_of, read_small_file

if TYPE_CHECKING:
    from maskmill.storage.protobuf_fields import Fields

STATE_FILE = "checkpoint"
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_MAGIC, _FOOTER_BYTES = bytes.fromhex("57fb808b247547db"), 48
_TYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CHECKSUM, _SLICES = range(1, 8)
_BFLOAT16 = 14
_FLOATS = {1: "<f4", 2: "<f8", 19: "<f2", _BFLOAT16: "<u2"}
_PART = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")


def index_named(path: Path) -> Path | None:
    """Return the index of the checkpoint that `path` names, as its prefix or as one of its files."""
    index = Path(_PART.sub("", str(path)) + ".index")
    if not index.is_file() and _PART.search(path.name) and path.is_file():
        raise InputError(
            f"{path} is a part of a TensorFlow checkpoint, and {index.name} is missing.", "Copy it there."
        )
    return index if index.is_file() else None


def newest_index(folder: Path) -> Path | None:
    """Return the index that TensorFlow's own state file names, or else the one with the highest step."""
    if (state := folder / STATE_FILE).is_file():
        data = read_small_file(state)
        named = re.search(r'model_checkpoint_path: *"(.+)"', data.decode(encoding_of(data), "replace"))
        # Its folder is often that of another machine.
        if named and (index := folder / f"{PureWindowsPath(named[1]).name}.index").is_file():
            return index
    return max(folder.glob("*.index"), key=lambda path: list(map(int, re.findall(r"\d+", path.name))), default=None)


def files_of(index: Path) -> list[Path]:
    return [index, *sorted(path for path in index.parent.iterdir() if path.name.startswith(f"{index.stem}.data-"))]


class _Entry(NamedTuple):
    kind: int
    shape: list[int]
    shard: int
    offset: int
    size: int
    checksum: int
    is_partitioned: bool


class TensorBundle:
    """The tensors of one checkpoint, by key."""

    def __init__(self, index: Path) -> None:
        from maskmill.storage.protobuf_fields import Fields

        self._index = index
        try:
            table = {key.decode(errors="replace"): Fields(value) for key, value in _table(index)}
            self._shards = table.pop("").integer(1)
            self._entries = {key: _entry(fields) for key, fields in table.items()}
        except (ValueError, LookupError):
            raise InputError(
                f"{index} is damaged, or is no TensorFlow checkpoint's index.", "Copy it again."
            ) from None

    def variable_names(self) -> dict[str, str]:
        """Return the name of each key's variable. In a name-based checkpoint that is the key."""
        from maskmill.storage.protobuf_fields import Fields

        names = {key: key for key in self._entries if key != _OBJECT_GRAPH and not key.startswith("\0")}
        if _OBJECT_GRAPH in self._entries:
            stored = io.BytesIO(self._bytes(_OBJECT_GRAPH))
            try:
                _varint(stored), stored.read(4)  # A string's length, and the checksum of that.
                for node in Fields(stored.read()).messages(1):
                    for attribute in node.messages(2):
                        if (name := attribute.content(2)) and (key := attribute.content(3).decode()) in names:
                            names[key] = name.decode()
            except (ValueError, LookupError):
                raise self._damaged(_OBJECT_GRAPH) from None
        return names

    def tensor(self, key: str) -> Any:
        """Return a tensor as a float32 array."""
        import numpy as np

        entry = self._entries[key]
        if entry.is_partitioned or entry.kind not in _FLOATS:
            raise InputError(
                f"{self._index}: {key} is partitioned, or is not a float.", "Save it again as one tensor."
            )
        data = self._bytes(key)
        if _checksum(data) != entry.checksum:
            raise self._damaged(key)
        try:
            values = np.frombuffer(data, _FLOATS[entry.kind]).reshape(entry.shape)
        except ValueError:
            raise self._damaged(key) from None
        return (values.astype("<u4") << 16).view("<f4") if entry.kind == _BFLOAT16 else values.astype(np.float32)

    def _data_file(self, key: str) -> Path:
        return self._index.with_name(f"{self._index.stem}.data-{self._entries[key].shard:05}-of-{self._shards:05}")

    def _bytes(self, key: str) -> bytes:
        path, entry = self._data_file(key), self._entries[key]
        if not path.is_file():
            raise InputError(f"{path} is missing, and holds the weights of {self._index.name}.", "Copy it there.")
        if entry.offset + entry.size > path.stat().st_size:
            raise self._damaged(key)
        with path.open("rb") as file:
            file.seek(entry.offset)
            return file.read(entry.size)

    def _damaged(self, key: str) -> InputError:
        place = f"{self._data_file(key)}, byte {self._entries[key].offset:,}"
        return InputError(f"{place}: {key} is damaged or cut off.", "Copy or download the checkpoint again.")


def _entry(fields: "Fields") -> _Entry:
    shape = [dimension.integer(1) for dimension in fields.message(_SHAPE).messages(2)]
    kind, shard, offset, size, checksum = map(fields.integer, (_TYPE, _SHARD, _OFFSET, _SIZE, _CHECKSUM))
    return _Entry(kind, shape, shard, offset, size, checksum, is_partitioned=_SLICES in fields)


def _checksum(data: bytes) -> int:
    import numpy as np

    from maskmill.data.shards.tfrecord.framing import masked_crc

    return int(masked_crc(np.frombuffer(data, np.uint8), 0, len(data)))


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
    _varint(footer), _varint(footer)  # Skip the offset and size of the metadata block.
    for _, handle in _block(data, footer):
        yield from _block(data, io.BytesIO(handle))


def _block(data: bytes, handle: io.BytesIO) -> Iterator[tuple[bytes, bytes]]:
    """Yield the keys and values of the block that `handle` points to.

    A stored key leaves out the start that it shares with the key before. A list of restart points ends the block.
    """
    start = _varint(handle)
    end = start + _varint(handle)
    if data[end] != 0:  # It is compressed, which TensorFlow does not do.
        raise ValueError
    if _checksum(data[start : end + 1]) != int.from_bytes(data[end + 1 : end + 5], "little"):
        raise ValueError
    size = end - start - 4 - 4 * int.from_bytes(data[end - 4 : end], "little")
    stream, key = io.BytesIO(data[start:end]), b""
    while stream.tell() < size:
        shared, own, value_size = _varint(stream), _varint(stream), _varint(stream)
        key = key[:shared] + stream.read(own)
        yield key, stream.read(value_size)
