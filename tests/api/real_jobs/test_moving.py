"""A job that moves to another worker keeps what it had finished."""

import shutil
from unittest import mock

import pytest

from maskmill_api.worker.link import Link
from maskmill_pipeline import clean_driver
from maskmill_pipeline.cleaning.stages import write
from maskmill_pipeline.stages import build
from tests.cleaning import mixed_pages, write_records
from tests.samples import files_of

PREPARE = {"inputs": ["corpus.txt"], "tokenizer": "vocab.txt", "dupe_factor": 1, "shard_size": "12kB", "workers": 1}
CLEAN = {"inputs": ["pages.jsonl"], "keep_dropped": True, "workers": 1}
CASES = {
    "parquet": ("prepare", PREPARE, build, "write_shard"),
    "tfrecord": ("prepare", {**PREPARE, "format": "tfrecord"}, build, "write_shard"),
    "clean": ("clean", CLEAN, write, "_write_files"),
}


@pytest.fixture
def stocked(service, corpus, vocab, monkeypatch):
    shutil.copy(corpus, service.data), shutil.copy(vocab, service.data)
    write_records(service.data / "pages.jsonl", mixed_pages(60))
    monkeypatch.setattr(clean_driver, "_SMALLEST_UNIT", 12 << 10)
    return service


def finished(service, job, module, writer, stop_after=None):
    """Run a job on a worker that keeps nothing between attempts, and count the parts that it writes to their end."""
    real, written = getattr(module, writer), []

    def counted(*arguments):
        if len(written) == stop_after:
            written.append(None)
            raise KeyboardInterrupt  # As a signal does.
        written.append(real(*arguments))
        return written[-1]

    with mock.patch.object(module, writer, counted):
        service.work_until(lambda: service.client.job(job).finished_at)
    return sum(part is not None for part in written)


@pytest.mark.parametrize("case", CASES)
def test_no_part_is_written_or_sent_twice_and_the_output_is_an_unbroken_jobs(stocked, case):
    kind, spec, *writer = CASES[case]
    unbroken = stocked.client.submit(kind, spec).id
    parts = finished(stocked, unbroken, *writer)
    moved = stocked.client.submit(kind, spec).id
    with mock.patch.object(Link, "upload", autospec=True, side_effect=Link.upload) as upload:
        assert finished(stocked, moved, *writer, stop_after=3) == parts > 4
    assert (stocked.client.job(moved).state, stocked.client.job(moved).attempt) == ("succeeded", 2)
    sent = [call.args[1] for call in upload.call_args_list if "part-" in call.args[1]]
    assert len(sent) == len(set(sent))
    assert files_of(stocked.context.data.of_job(moved)) == files_of(stocked.context.data.of_job(unbroken))


@pytest.mark.parametrize("case", ["parquet", "clean"])
def test_parts_of_text_that_has_changed_since_are_not_kept(start, stocked, case):
    kind, spec, *writer = CASES[case]
    service = start(data_dir=stocked.data.with_name("impatient"), max_retries=0)
    for path in stocked.data.glob("[!.]*"):
        shutil.copy(path, service.data)
    moved = service.client.submit(kind, spec).id
    assert finished(service, moved, *writer, stop_after=3) == 3
    text = service.data / spec["inputs"][0]
    text.write_text(text.read_text().replace("e", "o").replace('"toxt"', '"text"'))
    service.client.retry(moved)
    unbroken = service.client.submit(kind, spec).id
    finished(service, unbroken, *writer)
    assert service.client.job(moved).state == "succeeded"
    assert files_of(service.context.data.of_job(moved)) == files_of(service.context.data.of_job(unbroken))
