"""`run --clean`, and `clean` as a job."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

from tests.cleaning import mixed_pages, page, rows_of, write_records
from tests.runs import SHAPE
from tests.services import Service


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.json").write_text(json.dumps(SHAPE))


RUN = [
    "--model",
    "config.json",
    "--steps",
    2,
    "--batch-size",
    4,
    "--vocab-size",
    100,
    "--max-seq-length",
    32,
    "--json",
]


def test_a_run_trains_on_clean_text_and_keeps_it_when_the_files_are_gone(cli):
    Path("text").mkdir()
    for name, texts in (("train.csv", mixed_pages(40)), ("held.csv", [page(100), page(100), page(101), page(102)])):
        Path("text", name).write_text("title,body\n" + "".join(f'"A title","{text}"\n' for text in texts))
    command = ["run", "text", "--eval-input", "text/held.csv", "--text-field", "body", "--out", "run", *RUN]
    assert "--mask-pii has no effect without --clean" in cli(*command, "--mask-pii").err
    first = cli(*command, "--clean", "--mask-pii")
    kept = rows_of(Path("run/clean"))
    assert [source["documents"] for source in first.json["dataset"]["sources"]] == [len(kept), 4]
    assert (len(kept) < 30, f"kept {len(kept)} of 40" in first.err, "office@" in str(kept)) == (True, True, False)
    assert "cleaned with --mask-pii" in cli(*command, "--clean").err
    shutil.rmtree("text")
    again = cli(*command, "--clean", "--mask-pii")
    assert (again.json["dataset"], "keeps its clean text" in again.err) == (first.json["dataset"], True)


def test_a_run_splits_its_clean_text_by_a_field(cli):
    write_records(Path("a.jsonl"), list(map(page, range(40))), patient=[number // 10 for number in range(40)])
    result = cli(
        "run", "a.jsonl", "--clean", "--split-by", "patient", "--eval-fraction", 0.2, "--out", "run", *RUN
    ).json
    assert result["dataset"]["splits"]["eval"]["documents"] == 10


def test_a_clean_jobs_output_is_the_input_of_vocab_and_prepare_jobs(cli, tmp_path):
    write_records(Path("pages.jsonl"), mixed_pages(40))
    Path("test.txt").write_text(page(0))
    with contextlib.ExitStack() as stack:
        service = Service(stack, data_dir=tmp_path / "data")
        flags = ["--decontaminate", "test.txt", "--keep-dropped", "--upload", "--server", service.url, "--json"]
        text = cli("jobs", "submit", "clean", "pages.jsonl", *flags).json["id"]
        vocab = service.client.submit("vocab", {"inputs": [f"job:{text}"], "size": 100}).id
        last = service.client.submit("prepare", {"inputs": [f"job:{text}"], "tokenizer": f"job:{vocab}"}).id
        service.work_until(lambda: service.client.job(last).finished_at)
        cleaning, preparing = service.client.job(text), service.client.job(last)
        assert (cleaning.error, preparing.error) == (None, None)
        kept = rows_of(service.client.download(text, "downloaded"))
    assert preparing.result["sources"][0]["documents"] == cleaning.result["documents_out"] == len(kept)
    assert (cleaning.result["out"], cleaning.result["dropped"]["contaminated"] > 0) == (f"job:{text}", True)
    assert kept[0]["source_file"].startswith("upload:")
