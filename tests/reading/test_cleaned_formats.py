"""Every format goes through `clean`, whose folder the other commands then read."""

import pytest

from maskmill import PrepareSpec, VocabSpec
from maskmill.corpus.faults import Faults
from maskmill.specs.tasks import TaskSettings
from maskmill.tasks.files import read_records
from maskmill_pipeline import prepare, train_vocab
from tests.cleaning import cleaned, rows_of
from tests.corpus_files import in_every_format, notices, write
from tests.refusals import refused


def test_each_format_is_cleaned_with_its_source_and_then_prepared(tmp_path):
    texts, out = write(tmp_path / "texts", in_every_format()), tmp_path / "clean"
    cleaned(out, texts, exclude="drafts", duplicates="exact", keep_dropped=True)
    found = [(row["text"].split()[-1], row["source_file"].rpartition("texts/")[2], row["url"]) for row in rows_of(out)]
    assert found == [
        ("arrow.", "a.arrow", None),
        ("html.", "b.html", None),
        ("markdown.", "c.md", None),
        ("pdf.", "d.pdf", None),
        ("rst.", "e.rst", None),
        ("tar.", "f.tar.gz::in/a.html", None),
        ("warc.", "g.warc.gz", "https://a.test/"),
        ("zip.", "h.zip::in/a.pdf", None),
        ("wiki.", "wiki_00", "https://w.test/?curid=1"),
    ]
    assert notices(out) == f"Reading {out} as Parquet, text in 'text'."
    train_vocab(VocabSpec(inputs=out, size=200, out=tmp_path / "vocab"))
    spec = PrepareSpec(inputs=out, tokenizer=tmp_path / "vocab", recipe="roberta", out=tmp_path / "data")
    assert prepare(spec).sources[0].documents == 9


@pytest.mark.parametrize("name", ["b.html", "d.pdf", "g.warc.gz", "wiki_00"])
def test_a_format_without_labels_is_refused_as_a_task(tmp_path, name):
    path = write(tmp_path, {name: in_every_format()[name]})
    with refused("which has no labels"):
        read_records(str(path), TaskSettings.model_construct(), ["text"], Faults(skip=False))
