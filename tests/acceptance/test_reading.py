"""Files that other programs wrote, and each format through each command and the service."""

import pytest

from tests.corpora import read
from tests.corpus_files import SENTENCES, in_every_format, write

pytestmark = pytest.mark.acceptance


@pytest.mark.parametrize(
    ("name", "kept", "dropped"),
    [
        ("whirlwind.warc", "Escopete ye un municipio d'a provincia de Guadalachara", "Menú principal"),
        ("whirlwind.warc.gz", "Escopete ye un municipio d'a provincia de Guadalachara", "Menú principal"),
        ("whirlwind.warc.wet.gz", "Escopete ye un municipio d'a provincia de Guadalachara", "WARC-"),
        ("example.warc.gz", "This domain is established to be used for illustrative examples", "<"),
        ("example-iana.org-chunked.warc", "The global coordination of the DNS Root", "Privacy Policy"),
    ],
)
def test_real_crawls_give_their_one_page(data, name, kept, dropped):
    (document,) = read(data / "web" / name)
    assert kept in document
    assert dropped not in document


def test_a_folder_that_datasets_saved_and_then_mapped_gives_each_row_once(tmp_path):
    import datasets

    texts = [f"{number}: {SENTENCES[number % 3]}" for number in range(2500)]
    rows = datasets.Dataset.from_dict({"id": list(range(2500)), "story": texts})
    datasets.DatasetDict(train=rows, test=rows.select([0])).save_to_disk(tmp_path, num_shards={"train": 3, "test": 1})
    datasets.load_from_disk(tmp_path).map(lambda row: {"story": row["story"].upper()})
    assert list(tmp_path.glob("train/cache-*.arrow"))
    assert read(tmp_path, exclude="test") == [f"{text}\n" for text in texts]


def test_every_format_goes_through_run_and_compare(cli, tmp_path):
    folder, reading = write(tmp_path / "texts", in_every_format()), ["--exclude", "drafts", "--strip-markup"]
    run = tmp_path / "run"
    flags = ["--steps", 2, "--batch-size", 2, "--recipe", "roberta", "--max-seq-length", 64, "--eval-fraction", 0]
    assert (
        cli("run", folder, *reading, *flags, "--out", run, "--json").json["dataset"]["splits"]["train"]["documents"]
        == 9
    )
    outcome = cli("compare", run, "--text", folder, *reading)
    assert (outcome.status, "WARC" in outcome.err, "Skipping logo.png" in outcome.err) == (0, True, True), outcome


def test_every_format_can_be_uploaded(cluster, cli, tmp_path, monkeypatch):
    cluster.serve()
    monkeypatch.setenv("MASKMILL_SERVER", cluster.url)
    upload = cli("jobs", "upload", write(tmp_path / "texts", in_every_format())).out.strip()
    reading = ["--exclude", "drafts", "--strip-markup", "--wait", "--json"]
    tokenizer = cli("jobs", "submit", "vocab", upload, "--size", 200, *reading).json["result"]["tokenizer"]
    flags = ["--tokenizer", tokenizer, "--recipe", "roberta", "--eval-fraction", 0]
    prepared = cli("jobs", "submit", "prepare", upload, *flags, *reading).json
    assert prepared["result"]["splits"]["train"]["documents"] == 9
