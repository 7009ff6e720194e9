"""NVIDIA's HDF5 files, which we read and never write: Google's features as matrices, without the weights."""

import contextlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from maskmill.data.examples import Examples
from maskmill.data.manifest import Layout
from maskmill.data.shards.padding import without_padding
from maskmill.phrases import first_line
from maskmill.storage.folder import Folder

MAGIC = b"\x89HDF\r\n\x1a\n"


@contextlib.contextmanager
def matrices(file: BinaryIO) -> Iterator[dict[str, Any]]:
    """Yield the file's matrices of integers, by name. Linked ones are left out, as they could name any other file."""
    import h5py

    try:
        with h5py.File(file) as root:
            own = {name: root[name] for name in root if isinstance(root.get(name, getlink=True), h5py.HardLink)}
            yield {
                name: item
                for name, item in own.items()
                if isinstance(item, h5py.Dataset) and item.shape and item.dtype.kind in "iub"
                if not (item.is_virtual or item.external)
            }
    except (OSError, KeyError, RuntimeError) as error:
        raise ValueError(first_line(error)) from None


def block_of(stored: dict[str, Any], layout: Layout, block: int) -> Examples:
    rows = slice(block * layout.block_rows, (block + 1) * layout.block_rows)
    padded = {name: stored[name][rows].astype(np.int32) for name in layout.features}
    if "masked_lm_positions" in padded:
        padded["masked_lm_weights"] = padded["masked_lm_positions"]  # Position 0 is [CLS], and so marks padding.
    return without_padding(padded)


def read_block(folder: Folder, path: str, layout: Layout, block: int) -> Examples:
    with folder.open(path) as file, matrices(file) as stored:
        return block_of(stored, layout, block)
