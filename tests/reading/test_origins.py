"""Where each document came from, and its record's other fields, however the file is divided."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from maskmill.events import ignore
from maskmill.specs.data import CorpusSettings
from maskmill_pipeline.corpus.files import divide, find_inputs
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.survey import survey
from tests.corpora import pieces_of
from tests.corpus_files import SENTENCES, answer, page, wiki_article, write, zip_of

ROWS = [{"ID": str(number), "text": f"Text {number}." if number % 7 else ""} for number in range(100)]


def traced(path, fields=("id", "url"), split_size=1 << 20, **options):
    """Each piece as its text, its member, its row, and the fields' values."""
    settings = CorpusSettings(inputs=[path], **options)
    inputs = survey(find_inputs(settings.inputs, [], "out", ignore), settings, ignore)
    reader, found, before = Reader(settings, inputs[0].choice, Purpose(kept_fields=fields)), [], 0
    for span in (
        span for unit in divide(inputs, lambda _, name: reader.division(name), split_size) for span in unit.spans
    ):
        for batch in reader.read(span, lambda _: None):
            columns = zip(pieces_of([batch]), batch.origins.rows, *batch.origins.values.values(), strict=True)
            found += [(text.strip(), batch.origins.member, before + row, *rest) for (text, _), row, *rest in columns]
        before += reader.rows_passed
    return found


@pytest.mark.parametrize("split_size", [300, 1 << 20])
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.parquet", "coded.parquet"])
def test_records_keep_their_rows_and_fields(tmp_path, name, split_size):
    contents = {
        "a.jsonl": "".join(f"{json.dumps(row)}\n" for row in ROWS),
        "a.json": json.dumps(ROWS, indent=1),
        "a.csv": "ID,text\n" + "".join(f"{row['ID']},{row['text']}\n" for row in ROWS),
    }
    if name in contents:
        write(tmp_path, {name: contents[name]})
    else:
        pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / name, row_group_size=9, use_dictionary="coded" in name)
    expected = [(row["text"], "", number, row["ID"], None) for number, row in enumerate(ROWS) if row["text"]]
    assert traced(tmp_path / name, split_size=split_size) == expected
    assert traced(tmp_path / name, (), split_size) == [each[:3] for each in expected]


@pytest.mark.parametrize("split_size", [30, 1 << 20])
def test_broken_records_and_plain_documents_are_counted(tmp_path, split_size):
    content = '{"text": "a\\nb", "meta": {"n": 1}}\n{"text": \n{"text": "c"}\n{"text": 5}\n{"text": "d"}\n'
    found = traced(write(tmp_path, {"a.jsonl": content}), ("meta.n",), split_size, on_error="skip", documents="line")
    assert found == [("a", "", 0, 1), ("b", "", 0, 1), ("c", "", 2, None), ("d", "", 4, None)]
    plain = traced(write(tmp_path, {"a.txt": "\n\n".join(SENTENCES)}), ("id",), split_size)
    assert plain == [(text, "", number, None) for number, text in enumerate(SENTENCES)]


def test_members_pages_and_articles_name_their_places(tmp_path):
    first, second, third = SENTENCES
    files = {"a/b.html": page(first), "c.warc": answer(page(second)), "wiki_00": wiki_article(7, "Pass", third)}
    assert traced(write(tmp_path, {"a.zip": zip_of(files)}), ("url", "date", "id"), 100) == [
        (first, "a/b.html", 0, None, None, None),
        (second, "c.warc", 0, "https://a.test/", "2024-05-18T01:58:10Z", None),
        (f"Pass\n{third}", "wiki_00", 0, "https://w.test/?curid=7", None, "7"),
    ]
