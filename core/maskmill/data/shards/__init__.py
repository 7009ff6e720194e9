"""Writing and reading shards, a block of rows at a time, in either format."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from maskmill.data.examples import Examples
from maskmill.data.manifest import Layout, Shard
from maskmill.data.shards import hdf5, parquet, tfrecord
from maskmill.errors import InputError
from maskmill.storage.folder import Folder
from maskmill.storage.local_folder import LocalFolder

BLOCK_TOKENS = 1 << 17


class Format(Protocol):
    """What each format's module provides. `read_block` raises ValueError for bytes that it cannot decode."""

    def features(self, columns: Sequence[str]) -> list[str]: ...
    def write(
        self, folder: Folder, path: str, layout: Layout, vocab_size: int, blocks: Iterable[Examples]
    ) -> None: ...
    def read_block(self, folder: Folder, path: str, layout: Layout, block: int) -> Examples: ...


FORMATS: dict[str, Format] = {"parquet": parquet, "tfrecord": tfrecord}


def write_shard(folder: Folder, path: str, layout: Layout, vocab_size: int, blocks: Iterable[Examples]) -> Shard:
    """Every block but the last must have `layout.block_rows` rows."""
    counts = Counter(rows=0, tokens=0, predictions=0, label_1_rows=0)

    def counted() -> Iterator[Examples]:
        for block in blocks:
            counts.update(block.counts)
            yield block

    with folder.staging() as staged:
        local = LocalFolder(staged)
        FORMATS[layout.format].write(local, path, layout, vocab_size, counted())
        return Shard(path=path, bytes=local.size(path), sha256=local.sha256(path), **counts)


def block_count(shard: Shard, layout: Layout) -> int:
    return -(-shard.rows // layout.block_rows)


def read_block(folder: Folder, shard: Shard, layout: Layout, block: int) -> Examples:
    place = folder.shown(shard.path)
    try:
        examples = (hdf5 if layout.format == "hdf5" else FORMATS[layout.format]).read_block(
            folder, shard.path, layout, block
        )
        expected = min(layout.block_rows, shard.rows - block * layout.block_rows)
        if len(examples) != expected:
            raise ValueError(f"{len(examples)} rows where the manifest has {expected}")
    except FileNotFoundError as error:
        raise InputError(f"{error.filename} is missing. Restore it, or prepare the dataset again.") from None
    except ValueError as error:
        raise InputError(
            f"{place} is damaged in block {block}: {error}. Restore it, or prepare the dataset again."
        ) from None
    return examples
