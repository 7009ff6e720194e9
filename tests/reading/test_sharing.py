"""Workers that share one file read what a single reader would."""

import csv
import gzip
import io
import json
import lzma
import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskmill.corpus import boundaries
from maskmill.corpus.formats.tables.rows import Dialect, quoted_row_end, rows_of
from maskmill.data.manifest import WORK_FOLDER
from maskmill.events import Progress
from maskmill_pipeline.corpus.reading import Reader
from tests.corpora import pieces_of, read, read_batches
from tests.refusals import refused
from tests.stages import prepared

TEXTS = [f'Row {number}, "quoted".\n{number},"so it seems"\nIts last line.' for number in range(400)]


def as_table(texts, **dialect):
    csv.writer(table := io.StringIO(), **dialect).writerows([("text", "id"), *((text, 7) for text in texts)])
    return table.getvalue()


FILES = {
    "a.csv": as_table(TEXTS),
    "all-quoted.csv": as_table(TEXTS, quoting=csv.QUOTE_ALL, delimiter=";"),
    "a.tsv": "".join(f"{number}\t{'text' if not number else f'Row {number} is here.'}\n" for number in range(900)),
    "a.jsonl": "".join(json.dumps({"text": text}) + "\n" for text in TEXTS),
    "a.txt": "\n\n".join(TEXTS),
    "a.fa": "".join(
        f">chr{number} x>y\n{'ACGT' * (number % 9)}ACGTTGCATGCAAGGTTCCAAGTC\nGGNTTAC\n" for number in range(400)
    ),
}


def read_by_spans(path, split_size, **options):
    """All pieces with their groups, the counts, and how many spans gave some."""
    real, busy = Reader.read, set()

    def noting(reader, span, *rest):
        for batch in real(reader, span, *rest):
            busy.update([span] * len(batch.table))
            yield batch

    with mock.patch.object(Reader, "read", noting):
        batches, counts = read_batches(path, split_size, **options)
    return [(text, row["group"], row["last"]) for text, row in pieces_of(batches)], counts, len(busy)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
@pytest.mark.parametrize("name", FILES)
def test_a_large_file_is_shared_and_gives_the_same_text(tmp_path, name, pack):
    (path := tmp_path / name).write_bytes(pack(FILES[name].encode("utf-8-sig")))
    options = {"kmer_size": 3, "split_by": "record"} if name == "a.fa" else {}
    *whole, readers = read_by_spans(path, 1 << 20, **options)
    *shared, sharers = read_by_spans(path, -(-path.stat().st_size // 5), unpackers=5, **options)
    assert (shared, readers, sharers) == (whole, 1, 5)
    assert len(whole[0]) >= 400


def test_a_table_without_quotes_is_shared_and_one_with_a_title_is_not(tmp_path):
    (path := tmp_path / "a.csv").write_text(rows := as_table(f"Row {number} is here." for number in range(400)))
    *expected, sharers = read_by_spans(path, 1000)
    assert (len(expected[0]), sharers > 5) == (400, True)
    path.write_text(f"Our export\n\n{rows}")
    assert read_by_spans(path, 1000) == (*expected, 1)


def test_a_compressed_file_is_unpacked_again_only_by_idle_workers_and_never_when_skipping(tmp_path):
    (folder := tmp_path / "corpus").mkdir()
    for number in range(2):
        (folder / f"{number}.txt.gz").write_bytes(gzip.compress(FILES["a.txt"].encode()))
    assert [read_by_spans(folder, 100, unpackers=workers)[2] for workers in (1, 2, 6)] == [2, 2, 6]
    assert read_by_spans(folder, 100, unpackers=6, on_error="skip")[2] == 2


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_fault_in_a_later_span_is_placed_in_the_whole_file(tmp_path, pack):
    (path := tmp_path / "a.csv").write_bytes(pack((FILES["a.csv"] + "a,b,c\r\n").encode()))
    with refused("line 1,202: the row has 3 field"):
        read(path, 300, unpackers=4)
    (path := tmp_path / "a.txt").write_bytes(pack(FILES["a.txt"].encode() + b"\xff and more"))
    with refused(f"line 1,599 .byte {len(FILES['a.txt']):,}"):
        read(path, 300, unpackers=4)


def test_a_cut_off_file_is_refused_although_it_is_shared(tmp_path):
    text = "".join(f"Document {number} is {hash(number / 7)}.\n\n" for number in range(9000))
    (path := tmp_path / "a.txt.gz").write_bytes(gzip.compress(text.encode())[:-900])
    with mock.patch("maskmill.corpus.unpacking._GROWTH_SAMPLE_BYTES", 1), refused("is damaged or cut off"):
        read(path, 300, unpackers=4)


@settings(max_examples=400)
@given(st.text('a",\t \n\r', max_size=40), st.sampled_from([",", "\t", "none"]), st.booleans())
def test_no_row_goes_on_past_a_boundary_whatever_the_quotes(text, separator, strict):
    def rows(part):
        lines = map(bytes.decode, part.encode().splitlines(keepends=True))
        return [cells for _, cells, _ in rows_of(lines, Dialect(separator, strict=strict))]

    text += f'a"{"" if separator == "none" else separator + "b"}\n' + text
    ends = [found.end(1) for found in re.finditer(f"(?=({quoted_row_end(separator)}))", text)]
    assert ends
    for end in ends:
        assert rows(text[:end]) + rows(text[end:]) == rows(text)


@given(st.lists(st.binary(max_size=30).map(lambda data: bytes(b"\n a"[byte % 3] for byte in data))), st.data())
def test_a_stream_is_cut_where_a_file_would_be(blocks, data):
    whole, pattern = b"".join(blocks), boundaries.BLANK_LINE
    start, end = sorted(data.draw(st.lists(st.integers(0, len(whole) + 9), min_size=2, max_size=2, unique=True)))
    with mock.patch.multiple(boundaries, _LONGEST=4, _SEARCH_BYTES=7):
        first = boundaries.after_boundary(io.BytesIO(whole), pattern, start, end) if start else 0
        last = boundaries.after_boundary(io.BytesIO(whole), pattern, end, len(whole)) or len(whole)
        parts = list(boundaries.between_boundaries(blocks, pattern, range(start, end)))
    assert b"".join(part for _, part in parts) == (b"" if first is None else whole[first:last])
    assert all(whole[offset:].startswith(part) for offset, part in parts)


def test_a_compressed_file_resumes_with_other_workers(tmp_path, corpus, vocab):
    def interrupt(event):
        if isinstance(event, Progress) and event.stage == "Tokenizing" and event.done:
            raise KeyboardInterrupt

    (path := tmp_path / "a.gz").write_bytes(gzip.compress(corpus.read_bytes()))
    options = {"tokenizer": vocab, "split_size": "1KiB", "dupe_factor": 1}
    with pytest.raises(KeyboardInterrupt):
        prepared(tmp_path / "out", path, listener=interrupt, workers=3, **options)
    assert len(list((tmp_path / "out" / WORK_FOLDER / "scanned").iterdir())) == 3
    resumed = prepared(tmp_path / "out", path, workers=2, **options)
    assert resumed.manifest == prepared(tmp_path / "unbroken", path, workers=1, **options).manifest
