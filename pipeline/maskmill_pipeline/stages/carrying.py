"""Carrying an exchange's bytes along its route: through indexed files, or as the values of a runner's shuffle.

A table is an int64 index [receivers + 1] of byte offsets, and then those receivers' bytes in turn. The file of a
sender or a relay is one, and so is a block on its way to a relay. A receiver gets its bytes alone.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.storage.folder import Folder
from maskmill_pipeline.stages.routing import Route

_OFFSET = np.dtype("<i8")


@dataclass(frozen=True)
class Blocks:
    """Bytes by receiver. They lie in runs, each sorted by receiver, so that joining runs copies nothing."""

    runs: Sequence[memoryview]
    offsets: Array  # [runs, receivers + 1], in bytes

    @staticmethod
    def of_tables(tables: Iterable[bytes], receivers: int) -> "Blocks":
        runs, indexes = [], []
        for table in filter(None, tables):
            indexes.append(index := np.frombuffer(table, _OFFSET, receivers + 1))
            runs.append(memoryview(table)[index.nbytes :])
        offsets = np.array(indexes, _OFFSET).reshape(-1, receivers + 1)
        return Blocks(runs, offsets - offsets[:, :1])

    @property
    def receivers(self) -> range:
        return range(self.offsets.shape[1] - 1)

    def index(self, receivers: range) -> Array:
        """Return where each of these receivers' bytes start among theirs, and where the last one's end."""
        sums = self.offsets[:, receivers.start : receivers.stop + 1].sum(axis=0, dtype=_OFFSET)
        index: Array = sums - sums[0]
        return index

    def parts(self, receivers: range) -> list[memoryview]:
        """Return these receivers' bytes in turn."""
        bounds = self.offsets[:, receivers.start : receivers.stop + 1].T
        places, runs = np.nonzero(bounds[1:] > bounds[:-1])
        found = zip(runs.tolist(), bounds[places, runs].tolist(), bounds[places + 1, runs].tolist(), strict=True)
        return [self.runs[run][start:end] for run, start, end in found]

    def by_receiver(self, first: int = 0) -> Iterator[tuple[int, bytes]]:
        """Yield each receiver that gets anything, numbered from `first`, and its bytes."""
        for place in np.flatnonzero(np.diff(self.index(self.receivers))).tolist():
            yield first + place, b"".join(self.parts(range(place, place + 1)))


@dataclass(frozen=True)
class Carrier:
    """One exchange. Either its senders `store` and the others read their files, or they `send` to the runner."""

    route: Route
    scratch: Folder
    through_files: bool
    sender_file: Callable[[int], str]
    relays_folder: str
    counts_index: bool  # Whether a file's offsets count from its start, and not from the end of its index.

    def store(self, sender: int, blocks: Blocks) -> None:
        self._write(self.sender_file(sender), blocks)

    def stored(self, sender: int) -> Blocks:
        return Blocks.of_tables([self.scratch.read(self.sender_file(sender))], self.route.receivers)

    def send(self, sender: int, blocks: Blocks) -> Iterator[tuple[int, bytes]]:
        """Yield a sender's blocks by their relays or, if there are none, by their receivers."""
        if not self.route.relays:
            yield from blocks.by_receiver()
            return
        for relay in self.route.relays_of_sender(sender):
            receivers = self.route.receivers_of_relay(relay)
            if parts := blocks.parts(receivers):
                yield relay, b"".join([blocks.index(receivers).data, *parts])

    def relay(self, number: int, carried: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        """Join a relay's blocks by receiver, and store or yield them. `carried` is what the runner brought."""
        receivers, name = self.route.receivers_of_relay(number), self._relay_file(number)
        if not self.through_files:
            yield from Blocks.of_tables(carried, len(receivers)).by_receiver(receivers.start)
        elif not self.scratch.exists(name):
            files = map(self.sender_file, self.route.senders_of_relay(number))
            try:
                indexes, runs = zip(
                    *(self._read(file, self.route.receivers, receivers) for file in files), strict=True
                )
            except FileNotFoundError:
                if self.scratch.exists(name):  # A second copy has just done it, and the senders' files are gone.
                    return
                raise
            self._write(name, Blocks([memoryview(run) for run in runs], np.stack(indexes)))

    def remove_relayed(self, relay: int) -> None:
        """Remove the files of a relay's senders, if all their relays are done."""
        senders = self.route.senders_of_relay(relay)
        if all(self.scratch.exists(self._relay_file(each)) for each in self.route.relays_of_sender(senders[0])[::-1]):
            for sender in senders:
                self.scratch.remove(self.sender_file(sender))

    def receive(self, receiver: int, carried: Iterable[bytes]) -> Iterator[bytes]:
        """Yield a receiver's blocks, in any order. `carried` is what the runner brought."""
        if not self.through_files:
            yield from carried
            return
        files, receivers = map(self.sender_file, range(self.route.senders)), range(self.route.receivers)
        if self.route.relays:
            relays = self.route.relays_of_receiver(receiver)
            files, receivers = map(self._relay_file, relays), self.route.receivers_of_relay(relays[0])
        place = receiver - receivers.start
        for file in files:
            yield self._read(file, len(receivers), range(place, place + 1))[1]

    def _relay_file(self, relay: int) -> str:
        return f"{self.relays_folder}/{relay:06}"

    def _write(self, name: str, blocks: Blocks) -> None:
        index = blocks.index(blocks.receivers)
        with self.scratch.writer(name) as file:
            file.write((index + index.nbytes if self.counts_index else index).data)
            file.writelines(blocks.parts(blocks.receivers))

    def _read(self, name: str, receivers: int, wanted: range) -> tuple[Array, bytes]:
        """Return the index and the bytes of some of the receivers in a file."""
        with self.scratch.open(name) as file:
            file.seek(_OFFSET.itemsize * wanted.start)
            index = np.frombuffer(file.read(_OFFSET.itemsize * (len(wanted) + 1)), _OFFSET)
            start, end = int(index[0]), int(index[-1])
            file.seek(start if self.counts_index else start + _OFFSET.itemsize * (receivers + 1))
            return index - start, file.read(end - start)
