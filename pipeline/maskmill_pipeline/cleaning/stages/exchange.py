"""Sending rows from the work items of one stage to those of the next.

A sender stores one file, sorted by receiver, which a later attempt can use again. On one machine the relays or the
receivers read their parts of those files, as Beam's local runner would hold all rows in memory. On a cluster the parts
go through the runner's shuffle.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array, offsets_of
from maskmill_pipeline.cleaning.stages.cleaning import numbered
from maskmill_pipeline.stages.carrying import Blocks, Carrier
from maskmill_pipeline.stages.folders import Folders
from maskmill_pipeline.stages.routing import Route


class Exchange:
    def __init__(
        self, folders: Folders, name: str, row: np.dtype[Any], senders: int, receivers: int, most_rows: int
    ) -> None:
        self._row, self._is_distributed = row, folders.is_distributed
        self.route = Route.choose(senders, receivers, most_rows * row.itemsize, folders.is_distributed)
        self._carrier = Carrier(
            self.route,
            folders.scratch,
            through_files=not folders.is_distributed,
            sender_file=functools.partial(numbered, name),
            relays_folder=f"relayed-{name}",
            counts_index=False,
        )

    def has(self, sender: int) -> bool:
        return self._carrier.scratch.exists(self._carrier.sender_file(sender))

    def store(self, sender: int, rows: Array, receivers: Array) -> None:
        """Store all that a sender has: its rows, and the receiver of each."""
        count = self.route.receivers
        receivers = receivers.astype(np.min_scalar_type(count))  # NumPy sorts short numbers in linear time.
        index = offsets_of(np.bincount(receivers, minlength=count)) * self._row.itemsize
        ordered = rows.take(np.argsort(receivers, kind="stable"))
        self._carrier.store(sender, Blocks([ordered.view(np.uint8).data], index[None]))

    def send(self, sender: int) -> Iterator[tuple[int, bytes]]:
        """Yield what the runner is to carry of a sender's stored rows to the relays."""
        if self._is_distributed and self.route.relays:
            yield from self._carrier.send(sender, self._carrier.stored(sender))

    @property
    def relay_items(self) -> int:
        """The work items of the stage between senders and receivers, which needs one even if it has no work."""
        return self.route.relays or (self.route.senders if self._is_distributed else 1)

    def relay(self, item: int, carried: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        """Be a relay. Where there are none, a sender's rows set out only here, so that they travel once."""
        if self.route.relays:
            yield from self._carrier.relay(item, carried)
        elif self._is_distributed:
            yield from self._carrier.send(item, self._carrier.stored(item))

    def receive(self, receiver: int, carried: Iterable[bytes]) -> Iterator[Array]:
        """Yield a receiver's rows, a block at a time and in any order. `carried` is what the runner brought."""
        return (np.frombuffer(block, self._row) for block in self._carrier.receive(receiver, carried) if block)

    def receive_all(self, receiver: int, carried: Iterable[bytes]) -> Array:
        return np.frombuffer(b"".join(self._carrier.receive(receiver, carried)), self._row)
