"""Sending rows from the work items of one stage to those of the next.

A sender stores one file, sorted by receiver, which a later attempt can use again. On one machine each receiver reads
its part of every file, as Beam's local runner would hold all rows in memory. That would not scale to a cluster, so
there the parts go through the runner's shuffle.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array, offsets_of
from maskmill_pipeline.cleaning.stages.cleaning import numbered
from maskmill_pipeline.stages.folders import Folders


@dataclass(frozen=True)
class Exchange:
    folders: Folders
    name: str
    row: np.dtype[Any]
    senders: int
    receivers: int

    def has(self, sender: int) -> bool:
        return self.folders.scratch.exists(numbered(self.name, sender))

    def store(self, sender: int, rows: Array, receivers: Array) -> None:
        """Store all that a sender has: its rows, and the receiver of each."""
        receivers = receivers.astype(np.min_scalar_type(self.receivers))  # NumPy sorts short numbers in linear time.
        index = offsets_of(np.bincount(receivers, minlength=self.receivers)) * self.row.itemsize
        ordered = rows.take(np.argsort(receivers, kind="stable"))
        self.folders.scratch.put(numbered(self.name, sender), index.data, ordered.view(np.uint8).data)

    def send(self, sender: int) -> Iterator[tuple[int, bytes]]:
        """Yield what the runner is to carry of a sender's stored rows."""
        if self.folders.is_distributed:
            content = self.folders.scratch.read(numbered(self.name, sender))
            index = np.frombuffer(content, np.int64, self.receivers + 1) + 8 * (self.receivers + 1)
            for receiver in np.flatnonzero(np.diff(index)).tolist():
                yield receiver, content[index[receiver] : index[receiver + 1]]

    def receive(self, receiver: int, carried: Iterable[bytes]) -> Iterator[Array]:
        """Yield a receiver's rows, a sender's at a time and in any order. `carried` is what the runner brought."""
        parts = carried if self.folders.is_distributed else (self._part(at, receiver) for at in range(self.senders))
        return (np.frombuffer(part, self.row) for part in parts if part)

    def receive_all(self, receiver: int, carried: Iterable[bytes]) -> Array:
        return np.frombuffer(b"".join(rows.tobytes() for rows in self.receive(receiver, carried)), self.row)

    def _part(self, sender: int, receiver: int) -> bytes:
        with self.folders.scratch.open(numbered(self.name, sender)) as file:
            file.seek(8 * receiver)
            start, end = np.frombuffer(file.read(16), np.int64).tolist()
            file.seek(8 * (self.receivers + 1) + start)
            return file.read(end - start)
