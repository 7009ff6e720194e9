"""One call of `clean`, as its workers are told of it, and the scratch files through which they work together."""

import io
import uuid
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from maskmill import __version__
from maskmill.numeric.arrays import Array
from maskmill.specs.cleaning import DocumentSettings
from maskmill.specs.data import CorpusSettings
from maskmill.storage.folder import Folder
from maskmill_pipeline.stages.folders import Folders

ALGORITHM_VERSION = 1  # Raise it when the same files and settings give other output.
SCRATCH_LAYOUT = 1  # Raise it with any change to the files below.
PLAN, TEST_SETS = "cleaning-plan.json", "test-sets"
CHUNKS, JUDGED, EDITED, LINKED, SETTLED, WRITTEN = "chunks", "judged", "edited", "linked", "settled", "written"


@dataclass(frozen=True)
class Cleaning:
    """It travels in the Beam graph, so the files' list and the test sets are in scratch."""

    folders: Folders
    corpus: CorpusSettings
    documents: DocumentSettings
    recorded: dict[str, Any]  # The settings that decide the output, as its record states them.
    kept_fields: tuple[str, ...]
    working_folder: str  # The command's. Files under it that were named relative to it are recorded so.
    workers: int
    unit_size: int
    units: int
    input_bytes: int
    sample_bytes: int | None = None  # A dry run reads only this much text of each unit.
    # That of a whole output in the folder, which may not be replaced with another.
    existing_fingerprint: str | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    version: str = __version__

    def __hash__(self) -> int:
        return hash(self.id)


def numbered(folder: str, number: int) -> str:
    return f"{folder}/{number:06}"


def put_arrays(scratch: Folder, name: str, **arrays: Any) -> None:
    with scratch.writer(name) as file:
        np.savez(file, **arrays)


def read_arrays(scratch: Folder, name: str) -> dict[str, Array]:
    with np.load(io.BytesIO(scratch.read(name))) as stored:
        return dict(stored)


def put_batch(scratch: Folder, name: str, batch: pa.RecordBatch) -> None:
    with scratch.writer(name) as file, pa.ipc.new_stream(file, batch.schema) as writer:
        writer.write_batch(batch)


def read_batch(scratch: Folder, name: str) -> pa.RecordBatch:
    return pa.ipc.open_stream(scratch.read(name)).read_next_batch()


def column_of(values: Array, is_valid: Array | None = None) -> pa.Array:
    """Return numbers as a column. `pa.array` would load pandas, which takes longer than cleaning many megabytes."""
    buffers = [validity_of(is_valid), pa.py_buffer(np.ascontiguousarray(values, np.int64))]
    return pa.Array.from_buffers(pa.int64(), len(values), buffers)


def validity_of(is_valid: Array | None) -> pa.Buffer | None:
    return None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))


def numbers_in(column: pa.Array) -> Array:
    return np.frombuffer(column.buffers()[1], np.int64)[column.offset :][: len(column)]
