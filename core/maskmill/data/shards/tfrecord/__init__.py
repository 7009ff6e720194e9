"""TFRecord shards with Google's fixed-length features, and a side index of where each block starts."""

import os
from collections.abc import Iterable

import numpy as np

from maskmill.data.examples import Examples
from maskmill.data.manifest import INDEX_FOLDER, Layout
from maskmill.data.shards.padding import REAL_PLACES, width_of, without_padding
from maskmill.data.shards.tfrecord.example_proto import Feature, decode, encode
from maskmill.data.shards.tfrecord.gzip_ranges import read_range
from maskmill.storage.folder import Folder

_LARGEST_BLOCK = 1 << 28


def index_path(path: str) -> str:
    """Return where a shard's index lies. Beside the shard, a user's `train/*` would hand it to a TFRecord reader."""
    return f"{INDEX_FOLDER}/{path}.offsets"


def side_files(path: str) -> list[str]:
    return [index_path(path)]


def write(folder: Folder, path: str, layout: Layout, vocab_size: int, blocks: Iterable[Examples]) -> None:
    block_offsets = [0]
    with folder.writer(path) as file:
        for block in blocks:
            records = encode([_feature(block, layout, name) for name in layout.features])
            block_offsets.append(block_offsets[-1] + file.write(records.data))
    folder.put(index_path(path), np.array(block_offsets, "<u8").tobytes())


def _feature(block: Examples, layout: Layout, name: str) -> Feature:
    offsets = block.offsets(REAL_PLACES.get(name, name))
    return Feature(name, width_of(layout, name), offsets, block.columns.get(name), name == "masked_lm_weights")


def block_bytes(folder: Folder, path: str, block: int) -> bytes:
    """Return the records of one block. For a gzip file, the index counts unpacked bytes, and so does the result."""
    size, index, is_gzip = folder.size(path), folder.read(index_path(path)), path.endswith(".gz")
    bounds = np.frombuffer(index, "<u8", len(index) // 8)[block : block + 2].tolist()
    if len(bounds) != 2 or not bounds[0] <= bounds[1] <= (bounds[0] + _LARGEST_BLOCK if is_gzip else size):
        raise ValueError(f"it is shorter than {index_path(path)} says, or that index is damaged")
    with folder.open(path) as file:
        if is_gzip:
            return read_range(file, (folder, path, size, os.fstat(file.fileno()).st_mtime_ns), *bounds)
        file.seek(bounds[0])
        return file.read(bounds[1] - bounds[0])


def read_block(folder: Folder, path: str, layout: Layout, block: int) -> Examples:
    widths = {name: width_of(layout, name) for name in layout.features}
    return without_padding(decode(block_bytes(folder, path, block), widths, layout.block_rows))
