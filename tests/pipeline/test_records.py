"""JSON Lines, CSV, TSV and Parquet."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill import InputError
from maskmill.corpus.faults import RECORD_LIMIT
from tests.corpora import pieces_of, read, read_batches, read_skipping
from tests.refusals import refused

TEXTS = [
    'The café was small, but "busy".\n\nNobody\u2028knew why.',
    "Second note; it has more\twords than that.",
    "第三个文件很短，只有一句话而已。",
]
DOCUMENTS = [text.replace("\n\n", "\n") + "\n" for text in TEXTS]
ROWS = [
    {"id": n, "url": f"https://example.org/{n}", "text": text, "patient": f"p{n % 2}"} for n, text in enumerate(TEXTS)
]


def as_jsonl(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def as_csv(rows, header=True, **options):
    out = io.StringIO()
    csv.writer(out, **options).writerows([list(rows[0])] * header + [list(row.values()) for row in rows])
    return out.getvalue()


def as_parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(table) if isinstance(table, list) else table, out, **options)
    return out.getvalue()


def renamed(name):
    return [{name if key == "text" else key: value for key, value in row.items()} for row in ROWS]


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


SAVED = {
    "plain.jsonl": as_jsonl(ROWS),
    "RAW.NDJSON": as_jsonl(ROWS, ensure_ascii=False).rstrip(),
    "windows.json": as_jsonl(ROWS).replace("\n", "\r\n\r\n").encode("utf-16"),
    "joined.jsonl": "".join("\ufeff" + as_jsonl([row]) for row in ROWS),
    "no-extension": gzip.compress(as_jsonl(ROWS).encode()),
    "array.json": json.dumps(ROWS),
    "indented-array.json": json.dumps(ROWS, indent=2),
    "indented.jsonl": as_jsonl(ROWS, indent=2),
    "nested.jsonl": as_jsonl({"id": 1, "note": {"report": row["text"]}} for row in ROWS),
    "sentences.jsonl": as_jsonl({"sentences": text.split("\n")} for text in TEXTS),
    "other-name.jsonl": as_jsonl(renamed("report")),
    "plain.csv": as_csv(ROWS),
    "excel.CSV": ("sep=;\r\n" + as_csv(renamed(" Text "), delimiter=";") + ";;;\r\n\r\n").encode("utf-8-sig"),
    "title.csv": "Notes of 2024,,,\n,,,\n" + as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "two-row-header.csv": "Source,,Note,\n" + as_csv(ROWS),
    "title-and-other-name.csv": "Notes of 2024\n\n" + as_csv(renamed("report"), delimiter=";"),
    "joined.csv": "".join("\ufeff" + as_csv([row]) for row in ROWS),
    "no-header.csv": as_csv(ROWS, header=False),
    "one-column.csv": as_csv([{"report": text} for text in TEXTS]),
    "index.csv.gz": gzip.compress(as_csv([{"": n, "text": text} for n, text in enumerate(TEXTS)]).encode()),
    "plain.tsv": as_csv(ROWS, delimiter="\t"),
    "unicode-text.txt": as_csv(ROWS, delimiter="\t").encode("utf-16"),
    "plain.parquet": as_parquet(ROWS, row_group_size=1),
    "other-name.parquet.gz": as_parquet(renamed("report"), compression="gzip"),
    "nested.parquet": as_parquet([{"id": 1, "note": {"body": text}} for text in TEXTS]),
    "sentences.parquet": as_parquet([{"text": text.split("\n")} for text in TEXTS]),
    **{
        f"{name}.parquet": as_parquet(pa.table({"text": pa.array(TEXTS).cast(kind)}))
        for name, kind in {
            "large": pa.large_string(),
            "bytes": pa.binary(),
            "coded": pa.dictionary(pa.int8(), pa.string()),
        }.items()
    },
}


@pytest.mark.parametrize("split_size", [7, 1 << 20])
@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, name, split_size):
    assert read(saved(tmp_path, name, SAVED[name]), split_size) == DOCUMENTS


@given(
    st.lists(
        st.lists(st.sampled_from([*'ab,;\t"\\é ', "\n", "\r\n", '""']), max_size=12).map("".join),
        min_size=1,
        max_size=9,
    ),
    st.sampled_from(["a.jsonl", "a.json", "a.csv", "a.tsv", "a.parquet"]),
    st.integers(5, 200),
)
def test_any_text_survives_any_format(tmp_path, texts, name, split_size):
    rows = [{"id": number, "text": text} for number, text in enumerate(texts)]
    content = {
        "a.jsonl": as_jsonl,
        "a.json": json.dumps,
        "a.csv": as_csv,
        "a.tsv": lambda rows: as_csv(rows, delimiter="\t"),
        "a.parquet": lambda rows: as_parquet(rows, row_group_size=2),
    }[name](rows)
    lines = ([line.strip() for line in text.split("\n") if line.strip()] for text in texts)
    assert read(saved(tmp_path, name, content), split_size) == ["\n".join(kept) + "\n" for kept in lines if kept]


@pytest.mark.parametrize("name", ["plain.jsonl", "plain.csv", "plain.parquet"])
def test_documents_can_end_elsewhere_than_at_a_record(tmp_path, name):
    path, lines = saved(tmp_path, name, SAVED[name]), "".join(DOCUMENTS).split("\n")[:-1]
    assert read(path, documents="blank-line") == read(path, documents="line") == [f"{line}\n" for line in lines]
    assert read(path, 7, documents="file") == ["".join(DOCUMENTS)]


@pytest.mark.parametrize("write", [as_jsonl, as_csv, as_parquet])
def test_a_field_that_is_not_obvious_is_asked_for(tmp_path, write):
    name = {as_jsonl: "a.jsonl", as_csv: "a.csv", as_parquet: "a.parquet"}[write]
    path = saved(tmp_path, name, write([{"Question": "What is it that we ask here?", "Long Answer": TEXTS[1]}]))
    with refused("--text-field: 'Question', 'Long Answer'"):
        read(path)
    assert read(path, text_field="long_answer") == DOCUMENTS[1:2]
    with refused(r"has no field 'reply'. Give --text-field one of 'Question'"):
        read(path, text_field="reply")


def test_quotes_are_text_in_a_file_that_quotes_nothing(tmp_path):
    texts = ['"Hello," she said, and left.', '"Never closed', 'A 5" disk, and a 3" one.']
    expected = [f"{text}\n" for text in texts]
    assert read(saved(tmp_path, "a.tsv", "id\ttext\n" + "".join(f"1\t{text}\n" for text in texts))) == expected
    assert read(saved(tmp_path, "a.csv", "text\n" + "".join(expected))) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "one"}\n\n{"text": "tw\n{"text": "three"}\n', "a.jsonl, line 3: not valid JSON"),
        (
            "a.jsonl",
            '{"text": "one"}\n{"text": "\\ud83d"}\n{"text": "three"}',
            "line 2: 'text' holds half a character",
        ),
        ("a.jsonl", '{"text": "one"}\n{"title": "two"}\n{"text": "three"}', "line 2: the record has no 'text'"),
        ("a.jsonl", '{"text": "one"}\n{"text": 2}\n{"text": "three"}', "line 2: 'text' is 2, not text"),
        ("a.jsonl", '{"text": "one"}\nnull\n{"text": "three"}', "line 2: the record is not a JSON object"),
        ("a.json", '[{"text": "one"},\n{"text": "three"},\n', "line 2: the file ends inside its array"),
        (
            "a.csv",
            "id,text\n1,one\n2,two, unquoted\n3,three\n",
            r"a.csv, line 3: the row has 3 field\(s\) and the table 2",
        ),
        ("a.csv", 'id,text\n1,one\n2,"two\n3,three\n', "line 3: a quote is not closed"),
        ("a.csv", 'id,text\n1,one\n2,"a "b" c"\n3,three\n', "line 3: a quote is not closed, or one inside"),
        (
            "a.parquet",
            as_parquet(pa.table({"text": pa.array([b"one", b"\xff", b"three"]).view(pa.string())})),
            "a.parquet, row 2: the value is not valid UTF-8",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
@pytest.mark.parametrize("split_size", [9, 1 << 20])
def test_a_broken_record_is_placed_or_else_skipped_and_counted(tmp_path, name, content, message, split_size):
    path = saved(tmp_path, name, content)
    with refused(f"{message}.*--on-error skip"):
        read(path, split_size)
    assert read_skipping(path, split_size) == (["one\n", "three\n"], {"broken_records": 1})


@pytest.mark.parametrize(("name", "content"), [("a.jsonl", '{"text": "a"}\n{"text": "é"}\n'), ("a.csv", "text\né\n")])
def test_another_encoding_is_placed_and_can_be_named(tmp_path, name, content):
    path = saved(tmp_path, name, content.encode("cp1252"))
    with refused(rf"line 2 \(byte {content.index('é')}\): not valid UTF-8"):
        read(path, 8)
    assert read(path, encoding="cp1252")[-1] == "é\n"


def test_a_cut_off_parquet_file_is_named(tmp_path):
    path = saved(tmp_path, "a.parquet", SAVED["plain.parquet"][:-20])
    with refused(r"a.parquet is damaged or cut off"):
        read(path)
    assert read_skipping(path, 100) == ([], {"cut_off_files": 1})


@pytest.mark.parametrize(("name", "write"), [("a.jsonl", as_jsonl), ("a.csv", as_csv), ("a.parquet", as_parquet)])
def test_empty_values_are_counted(tmp_path, name, write):
    rows = [{"id": 1, "text": text} for text in (None, "one", " ", "")]
    assert read_batches(saved(tmp_path, name, write(rows)))[1] == {"empty_records": 3}


@pytest.mark.parametrize(
    ("name", "write", "place"),
    [
        ("a.jsonl", as_jsonl, "line 2"),
        ("a.json", json.dumps, "line 1"),
        ("a.csv", as_csv, "line 3"),
        ("a.parquet", as_parquet, "row 2"),
        ("b.parquet", lambda rows: as_parquet(rows, row_group_size=1), "row group 2"),
    ],
)
def test_a_value_past_the_limit_is_refused(tmp_path, name, write, place):
    path = saved(tmp_path, name, write([{"text": "short"}, {"text": "x" * (RECORD_LIMIT + (3 << 20))}]))
    with refused(f"{place}: a record is over the limit of 32 MiB"):
        read(path, 1 << 27)


def test_a_group_is_the_same_in_every_format(tmp_path):
    def groups(name, content):
        batches, _ = read_batches(saved(tmp_path, name, content), split_by="Patient", documents="line")
        return [int(row["group"]) for _, row in pieces_of(batches)]

    rows = [{"text": text, "patient": 17 + number % 2} for number, text in enumerate(TEXTS)]
    first, again, second, third = found = groups("a.jsonl", as_jsonl(rows))
    assert first == again == third != second
    assert groups("a.csv", as_csv(rows)) == found
    assert groups("a.parquet", as_parquet([{**row, "patient": float(row["patient"])} for row in rows])) == found
    with refused("line 1: 'patient' is empty"):
        groups("b.jsonl", as_jsonl([{"text": "a", "patient": None}]))
    with refused(r"has no fields.*--split-by file"):
        groups("a.txt", "Plain text.")


@pytest.mark.parametrize("on_error", ["stop", "skip"])
@pytest.mark.parametrize(
    ("name", "content"),
    [("ragged.csv", "sep=;\nab;\ncd\n"), ("blank-header.tsv", '"\rc " d')],
)
def test_what_fuzzing_found_is_read_or_refused(tmp_path, name, content, on_error):
    (tmp_path / name).write_text(content, newline="")
    try:
        documents = read(tmp_path / name, on_error=on_error)
    except InputError as error:
        documents = [error.cause] if name in error.cause and error.fix else None
    assert documents is not None
