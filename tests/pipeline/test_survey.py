"""How an input is read is chosen once and printed. Where two readings are possible, the named flag settles it."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xopen import xopen

from maskmill import PrepareSpec
from maskmill_pipeline import forecast
from tests.corpora import read, read_batches
from tests.corpus_files import notices, write
from tests.refusals import refused

TEXTS = [
    "After the frost, the orchard stood bare for weeks.",
    "When the bell rang, the pupils ran to the gate.",
    "If it snows, the pass will be closed again.",
]
DOCUMENTS = [f"{text}\n" for text in TEXTS]
PLAIN = [text.replace(",", "") for text in TEXTS]
FRAME = pd.DataFrame({"id": [7, 8, 9], "text": TEXTS})


def lines(*rows):
    return "".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows)


@pytest.mark.parametrize(
    ("name", "content", "expected", "said"),
    [
        ("a.csv", lines(*TEXTS), TEXTS, "CSV, one column, no header"),
        ("a.csv", lines("report", *TEXTS), TEXTS, "one column, header on line 1 ('report')"),
        (
            "a.csv",
            lines("hi,Good day", *(f"x{n},{t}" for n, t in enumerate(PLAIN))),
            ["Good day", *PLAIN],
            "no header",
        ),
        ("a.csv", lines("1,Yes", *(f"{n},{t}" for n, t in enumerate(PLAIN, 2))), ["Yes", *PLAIN], "text in column 2"),
        ("a.csv", lines("pos,Fine", *(f"pos,{text}" for text in PLAIN)), ["Fine", *PLAIN], "no header"),
        (
            "a.csv",
            lines(f"news,{PLAIN[0]}", "article,Short", f"news,{PLAIN[1]}"),
            [PLAIN[0], "Short", PLAIN[1]],
            "no h",
        ),
        (
            "a.csv",
            lines("Kind;Review text", *(f"K{n};{t}" for n, t in enumerate(TEXTS))),
            TEXTS,
            "separated by ';', h",
        ),
        ("a.csv", lines("label, review", *(f"k{n}, {t}" for n, t in enumerate(PLAIN))), PLAIN, "text in 'review'"),
        ("a.csv", lines('"id" , "text" ', *(f'"1" , "{text}" ' for text in TEXTS)), TEXTS, "text in 'text'"),
        ("a.csv", pd.DataFrame(TEXTS).to_csv(), TEXTS, "header on line 1"),
        ("a.csv", lines("Source,,Note,", "n,day,report,stars", *(f"1,x,{t},2" for t in PLAIN)), PLAIN, "on line 2"),
        ("a.csv", lines(f",{PLAIN[0]}", f"b,{PLAIN[1]}", f"c,{PLAIN[2]}"), PLAIN, "no header, text in column 2"),
        ("a.csv", "kind,report\n", [], "header on line 1"),
        ("a.csv", lines("```csv", "text", *TEXTS, "```"), TEXTS, "header on line 2"),
        (
            "a.tsv",
            lines("id\ttext", '1\t"Stop," he said', '2\t"Open', '3\tA 12"'),
            ['"Stop," he said', '"Open', 'A 12"'],
            "quotes as text",
        ),
        ("a.tsv", lines("id\ttext", '1\t"One ""two""', 'three"'), ['One "two"\nthree'], "separated by tabs"),
        ("a.json", json.dumps(TEXTS), TEXTS, "JSON, text in 'value'"),
        (
            "a.json",
            json.dumps({"v": "1", "data": [{"title": TEXTS[0], "text": t} for t in TEXTS]}),
            TEXTS,
            "'data.text'",
        ),
        (
            "a.json",
            json.dumps({"a": [{"b": [{"context": t} for t in TEXTS[:2]]}, {"b": []}]}),
            TEXTS[:2],
            "'a.b.context'",
        ),
        ("a.jsonl", lines(*(["pos", 1, text] for text in TEXTS)), TEXTS, "text in '3'"),
        ("a.jsonl", lines(*({"0": "pos", "1": text} for text in TEXTS)), TEXTS, "text in '1'"),
        ("a.jsonl", lines(*({"title": "cut \ud83d", "n": float("nan"), "text": t} for t in TEXTS)), TEXTS, "JSON"),
        ("a.json", json.dumps([{"title": "cut \ud83d", "text": text} for text in TEXTS]), TEXTS, "JSON"),
        *(
            ("a.json", FRAME.to_json(orient=orient, indent=indent), TEXTS, "JSON, text in")
            for orient in ("columns", "records", "index", "split", "table", "values")
            for indent in (0, 2)
        ),
        (
            "a.txt",
            "Старый мельник спит.\nИ всё.\n".encode("utf-16-le"),
            ["Старый мельник спит.\nИ всё."],
            "in utf-16-le",
        ),
        ("unpacked.txt.gz", TEXTS[0], TEXTS[:1], "as plain text."),
        ("pzstd", b"\x50\x2a\x4d\x18\0\0\0\0" + pa.compress(b"Text", "zstd", asbytes=True), ["Text"], "plain text"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_the_choice_is_right_and_printed(tmp_path, name, content, expected, said):
    path = write(tmp_path, {name: content})
    assert read(path) == read(path, 16) == [f"{text}\n" for text in expected]
    assert said in notices(path)


STRAY = lines("id\ttext", '1\t"Not again', "2\tA sound row", '3\tIt measured 12"')
UNSPACED = lines("a1,The orchard, bare.", "b2,The bell", "c3,The pass, closed, again")


@pytest.mark.parametrize(
    ("name", "content", "question", "readings"),
    [
        (
            "a.tsv",
            STRAY,
            "--quoting or --no-quoting",
            {
                ("quoting", False): ['"Not again', "A sound row", 'It measured 12"'],
                ("quoting", True): ["Not again\n2\tA sound row\n3\tIt measured 12"],
            },
        ),
        (
            "a.csv",
            lines("Gruss;Guten Morgen", *(f"Art{n};{text}" for n, text in enumerate(TEXTS))),
            "line 1: 'Gruss;Guten Morgen' may be a header.*--header or --no-header",
            {("header", True): TEXTS, ("header", False): ["Guten Morgen", *TEXTS]},
        ),
        (
            "a.csv",
            lines(*(f"Well, {text}" for text in PLAIN)),
            "--separator none or --separator comma",
            {("separator", "none"): [f"Well, {text}" for text in PLAIN], ("separator", ","): PLAIN},
        ),
        ("a.csv", UNSPACED, "--separator none or", {("separator", "none"): UNSPACED.splitlines()}),
        (
            "a.jsonl",
            lines(*({"title": text, "abstract": None} for text in TEXTS * 100), {"title": "A", "abstract": "Late"}),
            "may be in 'abstract', which is empty in the first records, or in 'title'",
            {("text_field", "abstract"): ["Late"]},
        ),
    ],
    ids=["quotes", "header", "commas", "uneven", "late field"],
)
def test_two_readings_are_asked_about_and_each_answer_is_followed(tmp_path, name, content, question, readings):
    path = write(tmp_path, {name: content})
    with refused(question):
        read(path)
    for (flag, value), expected in readings.items():
        assert read(path, **{flag: value}) == [f"{text}\n" for text in expected]


def test_one_field_is_read_in_all_files_that_have_it(tmp_path):
    first, second = lines({"lead": "Tides", "story": TEXTS[0]}), lines({"lead": TEXTS[1], "story": None})
    write(tmp_path, {"a.jsonl": first, "b.jsonl": second})
    for paths in ([tmp_path], sorted(tmp_path.iterdir())):
        with refused(r"in 'lead' in .*b.jsonl.*Name one field for both with --text-field"):
            notices(*paths)
    assert read_batches(tmp_path, text_field="story")[1] == {"empty_records": 1}
    assert read(tmp_path, text_field="story") == DOCUMENTS[:1]


def test_a_file_that_the_survey_did_not_see_gets_no_choice_of_its_own(tmp_path):
    files = {
        f"{number:03}.jsonl": lines({"lead": "Tides", "story": TEXTS[0][: 40 + number % 9]}) for number in range(50)
    }
    write(tmp_path, {**files, "001.jsonl": lines({"lead": TEXTS[1][:43], "story": None})})
    assert len(read(tmp_path)) == 49
    write(tmp_path, {"001.jsonl": lines({"lead": TEXTS[1][:43], "other": None})})
    with refused(r"001.jsonl has no field 'story', which holds the text in the other files"):
        read(tmp_path)


def test_files_of_one_input_may_differ_where_nothing_can_be_confused(tmp_path):
    files = {"a.jsonl": lines({"text": TEXTS[0]}), "b.csv": lines("content;n", f"{TEXTS[1]};1")}
    assert read(write(tmp_path, {**files, "c.csv": f"3,{PLAIN[2]}\n", "d.csv": "4,Hi\n"}))[2:] == [
        f"{PLAIN[2]}\n",
        "Hi\n",
    ]


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"text_field": "body"}, "--text-field has no effect, as no input is read as a table or as JSON. Leave it"),
        ({"header": False}, "--no-header has no effect"),
        ({"separator": ";"}, "--separator has no effect"),
        ({"encoding": "cp1252"}, "--encoding has no effect"),
        ({"max_skipped": 0.5}, "--max-skipped has no effect without --on-error skip"),
        ({}, "starts as a table does, and is read as plain text. If it is one, pass --input-format csv"),
    ],
)
def test_a_flag_without_effect_draws_a_warning_whose_fix_works(tmp_path, settings, warning):
    path = write(
        tmp_path,
        {
            "a.txt": lines("id,text,body", f"1,Hi,{PLAIN[0]}").encode(
                "utf-8-sig" if "encoding" in settings else "utf-8"
            )
        },
    )
    if "encoding" in settings:
        path.write_bytes(path.read_text("utf-8-sig").encode("utf-16"))
    assert warning in notices(path, **settings)
    assert "Warning" not in notices(path, input_format="csv", text_field="body")
    assert read(path, input_format="csv", text_field="body") == [f"{PLAIN[0]}\n"]


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 312000\n"
PROTEIN = ">sp|P1|MADE_UP\nMKLVFEQPLIAGTRSEWLKDFPQYIEELMKKHGVSFEIPLD\n"


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("a.txt.gz", POINTER, "a Git LFS pointer"),
        ("a.parquet", POINTER, "a Git LFS pointer"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), r"a binary file \(image/png\)"),
        ("a.pkl", b"\x80\x04\x95\x10\x01\0\0\0\0\0\0" + TEXTS[0].encode() * 50, "a binary file"),
        ("a.fasta", PROTEIN, "FASTA of proteins"),
        ("proteins", PROTEIN, "FASTA of proteins"),
    ],
    ids=lambda value: str(value)[:12],
)
@pytest.mark.parametrize(
    "advice", [{}, {"on_error": "skip"}, {"encoding": "latin-1"}, {"kmer_size": 3, "on_error": "skip"}]
)
def test_what_is_no_corpus_is_named_whatever_the_flags(tmp_path, name, content, what, advice):
    with refused(f"{name} is {what}"):
        read(write(tmp_path, {name: content}), **advice)


def test_the_advice_at_undecodable_bytes_suits_the_file(tmp_path):
    russian = "Старый мельник жил у реки и каждое утро ходил на мельницу.\n" * 5
    with refused("With --encoding cp1251 it reads 'Старый мельник"):
        read(write(tmp_path, {"a.txt": russian.encode("cp1251")}))
    with refused(r"line 6 .*around it is sound. Repair it, or pass --on-error skip"):
        read(write(tmp_path, {"a.txt": russian.encode() + b"\xff"}))
    with refused("is UTF-8, which --encoding cp1252 would garble"):
        read(write(tmp_path, {"a.txt": russian}), encoding="cp1252")


def test_checksums_and_what_lies_beside_a_genome_are_skipped_with_a_notice(tmp_path):
    sums = f"{'0f' * 32}  a.txt\n"
    write(tmp_path / "text", {"a.txt": TEXTS[0], "SHA256SUMS": sums, "md5sum.txt": "How md5sum works."})
    assert read(tmp_path / "text") == [DOCUMENTS[0], "How md5sum works.\n"]
    assert notices(*sorted((tmp_path / "text").iterdir())).startswith("Skipping SHA256SUMS: not part of the corpus.")
    sidecars = {"g.fna.fai": "c\t9\t3\t9\t10\n", "protein.faa": PROTEIN, "sequence_report.jsonl": '{"a": 1}'}
    genome = write(tmp_path / "dna", {"data/g.fna": ">c\nACGTACGTA\n", "dataset_catalog.json": "{}", **sidecars})
    assert read(genome, kmer_size=3) == ["ACGTACGTA\n"]


def test_a_long_zstd_window_is_read_and_planned_for(tmp_path, vocab, monkeypatch):
    with xopen(tmp_path / "a.zst", "wb", threads=0) as file:
        file.write(b"cat dog .\nred fish .\n\n" * 9)
    packed = bytearray((tmp_path / "a.zst").read_bytes())
    assert not packed[4] & 0x20
    packed[5] = 21 << 3  # The header now asks for 2 GiB, as `zstd --long=31` does.
    (tmp_path / "a.zst").write_bytes(packed)
    assert len(read(tmp_path / "a.zst")) == 9

    monkeypatch.setattr("maskmill_pipeline.corpus.survey._BEST_COMPRESSION", 1 << 40)
    monkeypatch.setattr("maskmill_pipeline.execution.machine.usable_cores", lambda: 8)
    monkeypatch.setattr("maskmill_pipeline.execution.machine.usable_memory", lambda: 8 << 30)
    events = []
    forecast(
        PrepareSpec(inputs=tmp_path / "a.zst", tokenizer=vocab, recipe="roberta", out=tmp_path / "o"), events.append
    )
    assert "each of the 2 worker(s) may need 2.1 GB" in events[1].message


def test_records_under_a_key_are_streamed_past_the_limit_of_one_record(tmp_path, monkeypatch):
    monkeypatch.setattr("maskmill.corpus.formats.json_walk.RECORD_LIMIT", 1 << 16)
    frame = pd.concat([FRAME] * 2000, ignore_index=True)
    for content in (frame.to_json(), json.dumps({"version": 1, "data": frame.to_dict("records"), "more": [1]})):
        assert read(write(tmp_path, {"a.json": content})) == DOCUMENTS * 2000


@pytest.mark.parametrize("column", ["strings", "large chunk", "lists", "deltas"])
def test_parquet_that_repeats_a_long_value_is_read_in_bounded_batches(tmp_path, monkeypatch, column):
    if column == "large chunk":
        monkeypatch.setattr("maskmill.corpus.formats.columnar.parquet._MOST_BATCH_BYTES", 1 << 19)
    value = "long text " * 100_000
    coded = pa.DictionaryArray.from_arrays(pa.array([0] * 100, pa.int32()), [value])
    values = pa.ListArray.from_arrays(list(range(0, 101, 2)), coded) if column == "lists" else coded
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"} if column == "deltas" else {}
    pq.write_table(
        pa.table({"text": values}), tmp_path / "a.parquet", store_schema=False, data_page_size=1 << 30, **options
    )
    batches, _ = read_batches(tmp_path / "a.parquet", 1 << 27)
    assert sum(len(batch.text) for batch in batches) == len(coded) * len(value)
    assert max(len(batch.text) for batch in batches) <= 17 << 20


def test_a_row_of_lists_that_stands_for_more_than_the_limit_is_refused(tmp_path):
    coded = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000, pa.int32()), ["x" * 1_000_000])
    pq.write_table(
        pa.table({"text": pa.ListArray.from_arrays([0, 100_000], coded)}), tmp_path / "a.parquet", store_schema=False
    )
    with refused("row 1: a record is over the limit"):
        read(tmp_path / "a.parquet")
