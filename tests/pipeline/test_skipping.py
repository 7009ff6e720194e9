"""--on-error skip keeps every sound record, counts the rest truly, and stops a job that would lose much."""

import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill import VocabSpec
from maskmill_pipeline import train_vocab
from maskmill_pipeline.preflight import sampling
from tests.corpora import read_skipping
from tests.refusals import refused
from tests.runs import flip_a_byte
from tests.samples import as_text, numbered_documents
from tests.stages import prepared

SHAPES = {
    "lines": lambda records: "\n".join(records),
    "indented": lambda records: "\n".join(record.replace("{", "{\n ", 1) for record in records),
    "array": lambda records: f"[{', '.join(records)}]",
    "array of lines": lambda records: "[\n{}\n]".format(",\n".join(records)),
    "lines under a key": lambda records: '{{"data": [\n{}\n]}}'.format(",\n".join(records)),
    "under a key": lambda records: f'{{"version": 1, "data": [{", ".join(records)}], "more": {{"a": 1}}}}',
}
DAMAGE = [
    lambda record: record.replace('"id":', '"id"', 1),
    lambda record: record.replace('text": "', 'text": "a "quoted" ', 1),
    lambda record: record[: record.index("number")],
    lambda record: record.replace("number", "\\ud83d"),
    lambda record: record.replace("number", "\\q"),
]


@given(st.sampled_from(list(SHAPES)), st.dictionaries(st.integers(0, 7), st.sampled_from(DAMAGE), max_size=4))
def test_no_sound_json_record_is_lost_after_a_broken_one(tmp_path, shape, damage):
    records = [json.dumps({"id": n, "tags": [{"x": 1}, {"x": 2}], "text": f"number {n}"}) for n in range(8)]
    (tmp_path / "a.json").write_text(SHAPES[shape]([damage.get(n, str)(record) for n, record in enumerate(records)]))
    documents, counts = read_skipping(tmp_path / "a.json", text_field="data.text" if "key" in shape else "text")
    assert documents == [f"number {n}\n" for n in range(8) if n not in damage]
    assert counts == ({"broken_records": len(damage)} if damage else {})


def test_a_damaged_row_group_costs_only_its_own_rows(tmp_path):
    texts = [f"row {number}" for number in range(30)]
    pq.write_table(
        pa.table({"text": texts}), path := tmp_path / "a.parquet", row_group_size=10, write_page_checksum=True
    )
    chunk = pq.read_metadata(path).row_group(1).column(0)
    flip_a_byte(path, chunk.dictionary_page_offset + chunk.total_compressed_size - 1)
    assert read_skipping(path) == ([f"{text}\n" for text in texts[:10] + texts[20:]], {"broken_records": 10})


def _records(broken_every):
    texts = (json.dumps({"text": lines}) for lines in numbered_documents(200))
    return "\n".join("{" if number % broken_every == 1 else text for number, text in enumerate(texts)).encode()


def _damaged_gzip():
    packed = bytearray(gzip.compress(as_text(numbered_documents(2000, seed=1) * 40).encode(), 1))
    packed[100_000:100_400] = random.Random(0).randbytes(400)
    return packed


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.jsonl", lambda: _records(5), {}, "20% of it, and the limit is 10%.*a.jsonl: not valid JSON"),
        ("a.txt", lambda: "cat мельник\n\n".encode("cp1251") * 900, {}, "54% .* it is not valid UTF-8"),
        ("a.gz", _damaged_gzip, {}, "100% .* it is damaged"),
        ("a.txt", lambda: b"ACGTACGTMKLVEEFPQLIKKEWL\n" * 900, {"tokenizer": "dna3", "recipe": "dna"}, "not DNA"),
    ],
    ids=["records", "bytes", "archive", "proteins"],
)
@pytest.mark.parametrize("window", [128, sampling.WINDOW_BYTES], ids=["found by Scan", "found in the sample"])
def test_losing_over_a_tenth_of_an_input_stops_the_job(
    tmp_path, monkeypatch, corpus, vocab, name, content, settings, message, window
):
    monkeypatch.setattr(sampling, "WINDOW_BYTES", window)
    (tmp_path / name).write_bytes(content())
    sound = [] if settings else [corpus]  # Each input is judged alone.
    settings = {"tokenizer": vocab, "recipe": "roberta", "on_error": "skip", "max_unknown": 1, **settings}
    with refused(f"{name}: --on-error skip would leave out .*{message}.*--max-skipped"):
        prepared(tmp_path / "out", *sound, tmp_path / name, **settings)
    assert not (tmp_path / "out").exists()


def test_nothing_is_kept_of_an_archive_that_fails_its_checksum(tmp_path, vocab):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text(as_text(numbered_documents(200)))
    (tmp_path / "in/b.gz").write_bytes(gzip.compress(b"cat dog .\n\nred fish .\n" * 5000))
    flip_a_byte(tmp_path / "in/b.gz", -8)
    with refused("--on-error skip to leave the file out"):
        prepared(tmp_path / "out", tmp_path / "in", tokenizer=vocab)
    (source,) = prepared(tmp_path / "out", tmp_path / "in", tokenizer=vocab, on_error="skip").manifest.sources
    assert (source.documents, source.skipped) == (200, {"damaged_files": 1})


def test_the_limit_can_be_raised_and_holds_for_a_vocabulary_too(tmp_path, vocab):
    (path := tmp_path / "a.jsonl").write_bytes(_records(5))
    (source,) = prepared(tmp_path / "out", path, tokenizer=vocab, on_error="skip", max_skipped=0.25).manifest.sources
    assert (source.documents, source.skipped, source.read_as) == (
        160,
        {"broken_records": 40},
        ["JSON, text in 'text'"],
    )
    with refused("would leave out 20%"):
        train_vocab(VocabSpec(inputs=[path], out=tmp_path / "vocab", on_error="skip"))
