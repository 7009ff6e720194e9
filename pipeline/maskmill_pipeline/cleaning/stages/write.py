"""The last stages: finding the lines that many documents share, writing each chunk as Parquet, and the record."""

import contextlib
import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from maskmill.data.unfinished import receipt_name
from maskmill.numeric.arrays import Array
from maskmill.specs.cleaning import (
    DROPPED_FOLDER,
    DUPLICATE_OF,
    NUMBER,
    PART_NAME,
    REASON,
    RECORD,
    SOURCE_FILE,
    SOURCE_ROW,
    TEXT,
)
from maskmill_pipeline.cleaning import pii, repeated_lines
from maskmill_pipeline.cleaning.stages.cleaning import (
    ALGORITHM_VERSION,
    EDITED,
    JUDGED,
    SETTLED,
    WRITTEN,
    column_of,
    numbered,
    numbers_in,
    read_arrays,
    read_batch,
)
from maskmill_pipeline.cleaning.stages.judge import Sifted
from maskmill_pipeline.cleaning.stages.record import Part, Record, Tally
from maskmill_pipeline.cleaning.stages.workshop import LINE_COUNT, Workshop
from maskmill_pipeline.cleaning.texts import EXACT_COPY, KEPT, NEAR_COPY, REASONS, Texts, Verdict
from maskmill_pipeline.stages.folders import Folders


def _without_copies(shop: Workshop, number: int, batch: pa.RecordBatch | None = None) -> tuple[Sifted, Array]:
    """Return a chunk as Judge and the clusters leave it, and the parent of each of its documents."""
    placed, judged = shop.plan.chunks[number], read_arrays(shop.scratch, numbered(JUDGED, number))
    edited = numbered(EDITED, number)
    if shop.scratch.exists(edited) or batch is None:
        batch = read_batch(shop.scratch, edited if shop.scratch.exists(edited) else placed.chunk.name)
    sifted = Sifted(judged["reasons"], Texts.of_column(batch[TEXT]), Counter(json.loads(str(judged["edits"]))))
    members = judged["members"]
    if shop.settings.duplicates != "keep":
        of_range = read_arrays(shop.scratch, numbered(SETTLED, placed.range))["members"]
        members = of_range[placed.first - shop.plan.range_starts[placed.range] :][: len(members)]
    kinds = np.where(members["is_exact"], REASONS.index(EXACT_COPY), REASONS.index(NEAR_COPY))
    reasons = np.where(members["parent"] < placed.first + np.arange(len(members)), kinds, KEPT)
    sifted.apply(Verdict(reasons[sifted.reasons == KEPT], sifted.texts))
    return sifted, members["parent"]


def list_lines(shop: Workshop, number: int) -> None:
    """Count a chunk's lines. Copies are gone by now, or each line of a page with many would seem a footer."""
    if not shop.line_counts.has(number):
        lines, counts = repeated_lines.count_lines(_without_copies(shop, number)[0].texts)
        rows = np.empty(len(lines), LINE_COUNT)
        rows["line"], rows["chunk"], rows["documents"] = lines, number, counts
        shop.line_counts.store(number, rows, (lines >> np.uint64(1)) % np.uint64(shop.plan.line_parts))


def add_up_lines(shop: Workshop, part: int, carried: Iterable[bytes]) -> None:
    """Tell each chunk which of its lines in this part are repeated."""
    if not shop.repeated_lines.has(part):
        rows = shop.line_counts.receive_all(part, carried)
        lines = np.unique(rows["line"], return_inverse=True)[1]
        rows = rows[np.bincount(lines, rows["documents"])[lines] >= (shop.settings.repeated_lines or 0)]
        shop.repeated_lines.store(part, np.ascontiguousarray(rows["line"]), rows["chunk"])


def write_chunk(shop: Workshop, number: int, carried: Iterable[bytes]) -> None:
    """Write a chunk's files, and then its tally. A chunk that has one, and still has its files, is done."""
    name, folders = numbered(WRITTEN, number), shop.cleaning.folders
    with contextlib.suppress(FileNotFoundError):
        written = Tally.model_validate_json(shop.scratch.read(name)).files
        if all(folders.out.size(part.path) == part.bytes for part in written):
            return
    path, made_from = f"part-{number:06}.parquet", f"{ALGORITHM_VERSION} {shop.plan.fingerprint}"
    if not (tally := _finished(folders, path, made_from)):
        tally = _write_files(shop, number, path, carried)
        folders.work.put(receipt_name(path), _Receipt(made_from=made_from, tally=tally).model_dump_json().encode())
    shop.scratch.put(name, tally.model_dump_json().encode())


class _Receipt(BaseModel):
    """The proof that a chunk's files are whole. Unlike a scratch file, it holds on any machine."""

    made_from: str
    tally: Tally


def _finished(folders: Folders, path: str, made_from: str) -> Tally | None:
    """Return the tally of a chunk whose files were written for the same text and settings, and are intact."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        receipt = _Receipt.model_validate_json(folders.work.read(receipt_name(path)))
        is_intact = all(folders.out.sha256(part.path) == part.sha256 for part in receipt.tally.files)
        if receipt.made_from == made_from and is_intact:
            return receipt.tally
    return None


def _write_files(shop: Workshop, number: int, path: str, carried: Iterable[bytes]) -> Tally:
    placed = shop.plan.chunks[number]
    batch = read_batch(shop.scratch, placed.chunk.name)
    sifted, parents = _without_copies(shop, number, batch)
    if shop.settings.repeated_lines:
        sifted.apply(repeated_lines.remove_lines(sifted.texts, shop.repeated_lines.receive_all(number, carried)))

    files, is_kept = [], sifted.reasons == KEPT
    if is_kept.any() or not number:  # There is always one, so that other tools find the columns.
        files.append(_write(shop, path, {TEXT: sifted.texts.column(), **_origins(shop, number, batch, is_kept)}))
    if shop.settings.keep_dropped and not is_kept.all():
        texts, names = Texts.of_column(batch[TEXT]).where(~is_kept), Texts.of_strings(list(REASONS))
        reasons, is_copy = sifted.reasons[~is_kept], parents < placed.first + np.arange(len(parents))
        columns = {
            TEXT: (pii.mask(texts).texts if shop.settings.mask_pii else texts).column(),
            **_origins(shop, number, batch, ~is_kept),
            REASON: Texts.of_ranges(names.data, names.offsets[reasons], names.sizes[reasons]).column(),
            DUPLICATE_OF: column_of(parents[~is_kept], is_copy[~is_kept]),
        }
        files.append(_write(shop, f"{DROPPED_FOLDER}/{path}", columns))
    counts = np.bincount(sifted.reasons, minlength=len(REASONS)).tolist()
    return Tally(
        documents_in=placed.chunk.documents,
        documents_out=counts[KEPT],
        bytes_in=placed.chunk.bytes,
        bytes_out=len(sifted.texts.own_data),
        dropped={reason: count for reason, count in zip(REASONS, counts, strict=True) if reason and count},
        edits=+sifted.edits,
        files=files,
    )


def _origins(shop: Workshop, number: int, batch: pa.RecordBatch, is_wanted: Array) -> dict[str, pa.Array]:
    """Return the columns that say where some of a chunk's documents came from, and their kept fields."""
    placed, rows, wanted = shop.plan.chunks[number], numbers_in(batch[SOURCE_ROW]).copy(), np.flatnonzero(is_wanted)
    rows[: placed.chunk.of_first_span] += placed.rows_before
    return {
        SOURCE_FILE: Texts.of_column(batch[SOURCE_FILE]).where(is_wanted).column(),
        SOURCE_ROW: column_of(rows[wanted]),
        NUMBER: column_of(placed.first + wanted),
        **{name: batch[name].take(column_of(wanted)).cast(kind) for name, kind in shop.plan.field_types.items()},
    }


def _write(shop: Workshop, path: str, columns: dict[str, pa.Array]) -> Part:
    table, sink = pa.Table.from_arrays(list(columns.values()), list(columns)), pa.BufferOutputStream()
    besides_text = [name for name in columns if name != TEXT]
    pq.write_table(
        table,
        sink,
        compression="zstd",
        compression_level=1,
        use_dictionary=[name for name in besides_text if name not in (SOURCE_ROW, NUMBER)],
        write_statistics=besides_text,
        write_page_checksum=True,
        store_schema=False,  # So that every reader sees plain strings, and not Arrow's large ones.
    )
    content = memoryview(sink.getvalue())
    shop.cleaning.folders.out.put(path, content, durable=True)
    return Part(path=path, rows=len(table), bytes=len(content), sha256=hashlib.sha256(content).hexdigest())


def commit(shop: Workshop) -> None:
    """Remove the files of an earlier output that are none of this one's, and write the record."""
    with ThreadPoolExecutor(16) as pool:
        stored = pool.map(shop.scratch.read, (numbered(WRITTEN, at) for at in range(len(shop.plan.chunks))))
        tally = Tally.sum_of(map(Tally.model_validate_json, stored))
    out, ours = shop.cleaning.folders.out, {part.path for part in tally.files}
    for prefix, folder in (("", out), (f"{DROPPED_FOLDER}/", out / DROPPED_FOLDER)):
        for name in folder.names():
            if PART_NAME.fullmatch(name) and prefix + name not in ours:
                folder.remove(name)
    record = Record(
        algorithm_version=ALGORITHM_VERSION,
        fingerprint=shop.plan.fingerprint,
        settings=shop.cleaning.recorded,
        skipped=shop.plan.skipped,
        **dict(tally),
    )
    out.put(RECORD, record.model_dump_json(indent=1).encode(), durable=True)
