"""What is left out of a corpus. Nothing is left out without being counted."""

from collections import Counter
from dataclasses import dataclass, field

from maskmill.errors import InputError

# Of one JSON record, CSV row or Parquet value, each of which has to be held whole.
RECORD_LIMIT = 32 << 20


class BrokenRecordError(Exception):
    """Its message is the cause. The reader, which knows the place, hands it to `Faults.broken`."""


@dataclass
class Faults:
    skip: bool
    counts: Counter[str] = field(default_factory=Counter)

    def broken(self, place: object, cause: object) -> None:
        """Count a broken record, or stop the job. `place` is made a string only then, as that may take a while."""
        if not self.skip:
            raise InputError(f"{place}: {cause}. Repair it, or pass --on-error skip to leave out what is broken.")
        self.counts["broken_records"] += 1


def too_large(place: object) -> InputError:
    return InputError(
        f"{place}: a record is over the limit of {RECORD_LIMIT >> 20} MiB. Split it, or save it as plain text, which "
        "has no limit."
    )
