"""Arrow's streams and files, as `datasets` and Feather save them. A batch of rows is read whole."""

from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa

from maskmill.corpus.faults import LimitedReads
from maskmill.corpus.formats.base import CorpusFile, Format, Glimpse, Request, WholeRecords
from maskmill.corpus.formats.choices import Choice
from maskmill.corpus.formats.columnar.columns import Wanted, first_values, flat, is_text, noting_damage, records_of
from maskmill.corpus.records import Records
from maskmill.errors import InputError

BATCH_LIMIT = 512 << 20
_FILE_MAGIC, _MARKER = b"ARROW1\0", b"\xff\xff\xff\xff"


class Arrow(Format):
    title = "Arrow"
    suffixes = (".arrow", ".arrows", ".feather")
    magic = (_FILE_MAGIC, _MARKER)
    jumps = has_records = has_fields = True

    def glimpse(self, file: CorpusFile, so_far: Choice) -> Glimpse:
        with noting_damage(file):
            for table in _tables(file):
                return Glimpse(
                    {
                        name: first_values(column.chunk(0)) if is_text(column.type) else []
                        for name, column in zip(table.column_names, table.columns, strict=True)
                    }
                )
        return Glimpse()

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        """Read the batches in turn. A damaged one costs the rest of the file, as a stream cannot be taken up again."""
        size, row, reached = file.raw.seek(0, 2), 0, 0
        with noting_damage(file, counts=True):
            for table in _tables(file):
                wanted = Wanted.of(file, table.column_names, request)
                yield from records_of(file, row, {name: table[name].chunk(0) for name in wanted.names}, wanted)
                row, reached = row + table.num_rows, file.raw.tell()
                request.reach(reached)
            reached = size
        file.faults.lose("file bytes", size - reached, "it is damaged or cut off")

    def whole_records(self, file: CorpusFile, likely_fields: Collection[str]) -> WholeRecords:
        rows: list[dict[str, Any]] = []
        with noting_damage(file):
            rows = [row for table in _tables(file) for row in table.to_pylist()]
        return WholeRecords([(f"row {number:,}", row) for number, row in enumerate(rows, 1)], self.title)


def _tables(file: CorpusFile) -> Iterator[pa.Table]:
    """Yield each batch that has rows, with its structs taken apart."""
    refusal = InputError(
        f"{file.name}: a batch of rows is over the limit of {BATCH_LIMIT >> 20} MiB, or the file is damaged.",
        "Save it in smaller batches, or as Parquet.",
    )
    file.raw.seek(0)
    source, options = LimitedReads(file.raw, BATCH_LIMIT, refusal), pa.ipc.IpcReadOptions(use_threads=False)
    if file.magic.startswith(_FILE_MAGIC):
        reader = pa.ipc.open_file(source, options=options)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        batches = pa.ipc.open_stream(source, options=options)
    for batch in batches:
        batch.validate(full=True)  # The format has no checksums, and Arrow would follow a damaged offset anywhere.
        if batch.num_rows:
            yield flat(pa.Table.from_batches([batch]))
