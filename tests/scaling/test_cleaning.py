"""`clean` gives the same bytes in a bucket and on the other runners."""

import pytest

from maskmill_pipeline import clean_driver
from tests.cleaning import cleaned, mixed_pages, write_records
from tests.refusals import refused
from tests.samples import files_of
from tests.stages import calling, running_on, this_process
from tests.stores import objects_of, upload

STEPS = {"filters": "web", "repeated_lines": 5, "keep_dropped": True}


@pytest.fixture
def pages(tmp_path, monkeypatch):
    monkeypatch.setattr(clean_driver, "_SMALLEST_UNIT", 40_000)
    return write_records(tmp_path / "pages.jsonl", mixed_pages(200))


def expected_of(corpus, folder):
    with running_on(this_process):
        cleaned(folder, corpus, **STEPS)
    return files_of(folder)


@pytest.mark.servers
@pytest.mark.acceptance
def test_dask_cleans_to_the_same_bytes(pages, tmp_path):
    events = []
    cleaned(tmp_path / "out", pages, runner="dask", workers=2, listener=events.append, **STEPS)
    assert files_of(tmp_path / "out") == expected_of(pages, tmp_path / "expected")
    assert (events[-1].stage, events[-1].done) == ("Writing", events[-1].total)


@pytest.mark.servers
def test_a_cleaning_from_a_bucket_to_a_bucket_resumes_and_is_read_only_once_finished(bucket, pages, tmp_path, make):
    def until_a_file_is_written(step, *arguments):
        if "part-000000.parquet" in objects_of(f"{bucket}/out"):
            raise KeyboardInterrupt
        return step(*arguments)

    corpus = upload({"pages.jsonl": pages.read_bytes()}, f"{bucket}/text")
    with running_on(calling(until_a_file_is_written)), pytest.raises(KeyboardInterrupt):
        cleaned(f"{bucket}/out", corpus, **STEPS)
    with running_on(this_process):
        with refused("out is not finished"):
            make(f"{bucket}/out")
        result = cleaned(f"{bucket}/out", corpus, **STEPS)
        assert make(f"{bucket}/out", max_unknown=1).manifest.sources[0].documents == result.documents_out
    assert objects_of(f"{bucket}/out") == expected_of(corpus, tmp_path / "expected")
