"""What is left out of a corpus. Nothing is left out without being counted, and never much of it."""

import io
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from maskmill.errors import InputError
from maskmill.phrases import Phrase

# The most bytes in one JSON record, CSV row or Parquet value, each of which has to be held whole.
RECORD_LIMIT = 32 << 20


class BrokenRecordError(Exception):
    """One record cannot be read. The reader, which knows its place, hands this to `Faults.broken`."""

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause)
        self.hint = hint  # A sentence that names a setting, which a cause cannot, as it may be stored as text.


@dataclass
class Losses:
    """How much --on-error skip has dropped, in "records", unpacked "bytes" and "file bytes" of whole files."""

    seen: Counter[str] = field(default_factory=Counter)  # All that was read, dropped or not.
    lost: Counter[str] = field(default_factory=Counter)
    first_cause: str = ""

    def add(self, later: "Losses") -> None:
        self.seen += later.seen
        self.lost += later.lost
        self.first_cause = self.first_cause or later.first_cause

    def require_few(self, name: str, most: float) -> None:
        """Refuse the input `name` if it loses more than this share by any measure."""
        share = max((min(1, lost / max(1, self.seen[unit])) for unit, lost in self.lost.items()), default=0)
        if share > most:
            cause = Phrase(
                "{}: {on_error} would leave out {:.0%} of it, and the limit is {:.0%}.",
                name,
                share,
                most,
                on_error="skip",
            )
            fix = Phrase("Run without {on_error} to see its place and its fix.", on_error="skip")
            raise InputError(
                cause + f" The first fault is in {self.first_cause}.",
                fix + Phrase(" If the rest is sound, raise {max_skipped}."),
            )


@dataclass
class Faults:
    """Stops a reading at its first fault, or with `skip` counts each and lets it go on."""

    skip: bool
    counts: Counter[str] = field(default_factory=Counter)  # For the summary.
    losses: Losses = field(default_factory=Losses)
    path: str = ""  # The file that is being read.
    damaged: dict[str, str] = field(default_factory=dict)  # The cause for each file of which nothing can be trusted.

    def broken(self, place: object, cause: object, size: int = 0) -> None:
        """Count a broken record of `size` bytes, or stop the reading.

        `place` is made a string only to stop the reading, as finding a line's number may take a while.
        """
        if not self.skip:
            fix = Phrase("Repair it, or pass {on_error} to leave out what is broken.", on_error="skip")
            if isinstance(cause, BrokenRecordError) and cause.hint:
                fix = cause.hint + " " + fix
            raise InputError(f"{place}: {cause}.", fix)
        self.lose_records(1, cause)
        self.lose("bytes", size, cause)

    def cut_off(self, name: str, error: object, lost_bytes: int = 0, counts: bool = True) -> None:
        """Stop at a damaged file. When skipping, count `lost_bytes` of it, and with `counts` the file too."""
        cause = f"is damaged or cut off ({(str(error).splitlines() or ['it ends early'])[0].rstrip('.')})"
        if not self.skip:
            fix = Phrase(
                "Copy or download it again, or pass {on_error} to leave out what cannot be read.", on_error="skip"
            )
            raise InputError(f"{name} {cause}.", fix) from None
        self.path = name
        self.counts["cut_off_files"] += counts
        self.lose("file bytes", lost_bytes, f"it {cause}")

    def lose_file(self, path: str, size: int, cause: str) -> None:
        self.path, self.damaged[path] = path, cause
        self.counts["damaged_files"] += 1
        self.lose("file bytes", size, f"it is damaged ({cause})")

    def lose_records(self, count: int, cause: object) -> None:
        self.counts["broken_records"] += count
        self.losses.seen["records"] += count
        self.lose("records", count, cause)

    def lose(self, unit: str, amount: int, cause: object) -> None:
        if amount:
            self.losses.lost[unit] += amount
            self.losses.first_cause = self.losses.first_cause or f"{self.path}: {cause}"


def too_large(place: object) -> InputError:
    return InputError(
        f"{place}: a record is over the limit of {RECORD_LIMIT >> 20} MiB.",
        "Split it, or save it as plain text, which has no limit.",
    )


class LimitedReads(io.RawIOBase):
    """A file for a library that takes sizes from it on trust. It refuses to give more than `limit` bytes at once."""

    def __init__(self, file: Any, limit: int, refusal: InputError) -> None:
        self._file, self._limit, self._refusal = file, limit, refusal
        for method in ("seek", "tell", "readable", "seekable"):
            setattr(self, method, getattr(file, method))

    def read(self, size: int | None = -1) -> Any:
        if size and size > self._limit:
            raise self._refusal
        return self._file.read(self._limit if size is None or size < 0 else size)
