"""Where each piece of text came from, and the other fields of its record, for a command that asks."""

import dataclasses

import numpy as np

from maskmill.corpus.faults import Faults
from maskmill.corpus.records import Records
from maskmill_pipeline.corpus.text.pieces import Origins, Pieces


class Tracer:
    """Follows one file, or one span of it. A record's number travels through the cleaner in its group's place."""

    def __init__(self, member: str, fields: tuple[str, ...], faults: Faults) -> None:
        self._member, self._fields, self._faults = member, fields, faults
        self._broken_at_start, self._passed = faults.counts["broken_records"], 0
        self._records: Records | None = None

    @property
    def rows_passed(self) -> int:
        return self._passed + self._faults.counts["broken_records"] - self._broken_at_start

    def numbered(self, records: Records) -> Records:
        """Return the records with their numbers as groups. Their pieces must be `traced` before the next come."""
        self._records = records
        return dataclasses.replace(records, groups=np.arange(len(records.offsets) - 1, dtype=np.uint64))

    def traced(self, pieces: Pieces) -> Pieces:
        records, self._records = self._records, None
        if records is None:
            ends = pieces.table["last"]
            rows = self._passed + np.cumsum(ends) - ends
            values = {name: [None] * len(rows) for name in self._fields}
            self._passed += int(ends.sum())
        else:
            owners = pieces.table["group"].astype(np.int64)
            pieces.table["group"] = 0
            rows = self.rows_passed + owners
            if records.broken_before is not None:
                rows += records.broken_before[owners] - self._faults.counts["broken_records"]
            own = owners.tolist()
            values = {name: [kept[at] for at in own] for name, kept in zip(self._fields, records.kept, strict=True)}
            self._passed += len(records.offsets) - 1
        return dataclasses.replace(pieces, origins=Origins(self._member, rows, values))
