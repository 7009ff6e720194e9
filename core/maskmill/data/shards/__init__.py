"""Writing and reading shards, a block of rows at a time. `FORMATS` is the table of their file formats."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from maskmill.data.examples import Examples
from maskmill.data.manifest import RESTORE, Layout, Shard
from maskmill.data.shards import hdf5, parquet, tfrecord
from maskmill.data.shards.padding import REAL_PLACES
from maskmill.errors import InputError
from maskmill.storage.folder import Folder
from maskmill.storage.local_folder import LocalFolder

BLOCK_TOKENS = 1 << 17


@dataclass(frozen=True)
class ShardFormat:
    """How the shards of one file format are read and written."""

    # Takes a folder, a path, the layout and a block's number. Raises ValueError for bytes that it cannot decode.
    read_block: Callable[[Folder, str, Layout, int], Examples]
    # Takes a folder, a path, the layout, the vocabulary's size and the blocks. None if we only read the format.
    write: Callable[[Folder, str, Layout, int, Iterable[Examples]], None] | None = None
    padding_marks: tuple[str, ...] = ()  # The features of `REAL_PLACES` that it stores.
    side_files: Callable[[str], list[str]] = lambda path: []  # The other files that reading a shard needs.

    def features(self, columns: Sequence[str]) -> list[str]:
        """Return the features that hold these columns in this format."""
        return [*columns, *(name for name in self.padding_marks if REAL_PLACES[name] in columns)]


FORMATS = {
    "parquet": ShardFormat(parquet.read_block, parquet.write),
    "tfrecord": ShardFormat(tfrecord.read_block, tfrecord.write, tuple(REAL_PLACES), tfrecord.side_files),
    "hdf5": ShardFormat(hdf5.read_block, padding_marks=("input_mask",)),
}


def write_shard(folder: Folder, path: str, layout: Layout, vocab_size: int, blocks: Iterable[Examples]) -> Shard:
    """Write a shard, and return its entry for the manifest. All blocks but the last have `layout.block_rows` rows."""
    write = FORMATS[layout.format].write
    assert write, f"{layout.format} is only read"
    counts = Counter(rows=0, tokens=0, predictions=0, label_1_rows=0)

    def counted() -> Iterator[Examples]:
        for block in blocks:
            counts.update(block.counts)
            yield block

    with folder.staging() as staged:
        local = LocalFolder(staged)
        write(local, path, layout, vocab_size, counted())
        return Shard(path=path, bytes=local.size(path), sha256=local.sha256(path), **counts)


def block_count(shard: Shard, layout: Layout) -> int:
    return -(-shard.rows // layout.block_rows)


def read_block(folder: Folder, shard: Shard, layout: Layout, block: int) -> Examples:
    """Return the examples of one block. Raise InputError if the shard is missing or damaged."""
    try:
        examples = FORMATS[layout.format].read_block(folder, shard.path, layout, block)
        expected = min(layout.block_rows, shard.rows - block * layout.block_rows)
        if len(examples) != expected:
            raise ValueError(f"{len(examples)} rows where the manifest has {expected}")
    except FileNotFoundError as error:
        raise InputError(f"{error.filename} is missing.", RESTORE) from None
    except ValueError as error:
        raise InputError(f"{folder.shown(shard.path)} is damaged in block {block}: {error}.", RESTORE) from None
    return examples
