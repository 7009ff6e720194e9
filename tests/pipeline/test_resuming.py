"""A `prepare` that was cut off keeps what it had finished, and ends with an unbroken one's bytes."""

import contextlib
import os
import random
import shutil
import time

import pytest

from maskmill import PrepareSpec
from maskmill.data.dataset import Dataset
from maskmill.phrases import flag_of
from maskmill_pipeline import prepare
from maskmill_pipeline.stages import exchange
from tests.refusals import refused
from tests.runs import flip_a_byte, started
from tests.samples import files_of, numbered_documents, write_corpus
from tests.stages import in_hops


def finished_work(out):
    """Each file that holds some, and which writing of it this is."""
    work, found = out / ".maskmill-work", {}
    shards = [out / path.relative_to(work / "receipts").with_suffix("") for path in work.glob("receipts/*/[!.]*")]
    for path in (*work.glob("scanned/[!.]*"), *work.glob("spill/[!.]*"), *shards):
        found[path] = path.stat().st_ino, path.stat().st_mtime_ns
    return found


def assert_untouched(work):
    assert {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in work} == work


def run(out, stop_in=None, **settings):
    notices = []

    def listener(event):
        notices.append(getattr(event, "message", ""))
        if getattr(event, "stage", "") == stop_in and event.done > event.total / 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) if stop_in else contextlib.nullcontext():
        prepare(PrepareSpec(out=out, **settings), listener)
    return "\n".join(notices)


@pytest.fixture
def settings(corpus, vocab, tmp_path):
    inputs = [shutil.copy(corpus, tmp_path)]
    return {"inputs": inputs, "tokenizer": vocab, "format": "tfrecord", "split_size": "2kB", "shard_size": "10kB"}


def test_each_stage_goes_on_where_it_was_and_a_damaged_shard_is_made_again(tmp_path, settings):
    run(tmp_path / "unbroken", **settings)
    out, work = tmp_path / "resumed", {}
    for stage in ("Reading", "Tokenizing", "Building"):
        assert ("Going on with" in run(out, stage, **settings)) == bool(work)
        assert_untouched(work)
        work = finished_work(out)
        assert work
        with refused("is not finished"):
            Dataset(str(out))
    shards = {path: writing for path, writing in work.items() if path.suffix == ".tfrecord"}
    flip_a_byte(shards.popitem()[0], 100)
    (out / "train/.part-00003-of-00070.tfrecord.0123.partial").touch()
    run(out, **settings, workers=1)
    assert_untouched(shards)
    assert (bool(shards), files_of(out)) == (True, files_of(tmp_path / "unbroken"))


@pytest.mark.parametrize("first_hops", [1, 2])
def test_a_relayed_exchange_frees_its_spills_and_tokenizes_nothing_twice(tmp_path, settings, monkeypatch, first_hops):
    """An earlier release took one hop at any size, and its spills are relayed as they are."""
    run(tmp_path / "unbroken", **settings)
    out = tmp_path / "resumed"
    with in_hops(first_hops):
        run(out, "Shuffling" if first_hops == 2 else "Building", **settings)
    monkeypatch.setattr(exchange, "tokenize", None)
    with in_hops(2):
        run(out, "Building", **settings)
        assert [path.name for path in out.glob(".maskmill-work/spill/*")] == ["relayed"]
        run(out, **settings)
    assert files_of(out) == files_of(tmp_path / "unbroken")


def test_a_changed_input_or_setting_is_named_and_nothing_stale_is_kept(tmp_path, settings):
    out, (path,) = tmp_path / "out", settings["inputs"]
    run(out, "Building", **settings)
    assert "--seed went from 12345 to 7" in run(out, "Building", **settings, seed=7)
    before = os.stat(path)  # noqa: PTH116
    (tmp_path / "corpus.txt").write_text((tmp_path / "corpus.txt").read_text().replace("cat", "dog"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"{path} has changed" in run(out, **settings, seed=7)
    run(tmp_path / "fresh", **settings, seed=7)
    assert files_of(out) == files_of(tmp_path / "fresh")


def test_a_finished_dataset_is_not_read_again_until_a_file_has_changed(tmp_path, settings):
    out = tmp_path / "out"
    run(out, **settings)
    before = {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in out.rglob("*.*")}
    assert run(out, **settings).strip() == f"{out} already holds this dataset, and was left as it is."
    (tmp_path / "corpus.txt").touch()
    compared = run(out, **settings)
    assert ("Expecting" in compared, "already holds this dataset" in compared) == (True, True)
    assert_untouched(before)
    assert not (out / ".maskmill-work").exists()


@pytest.mark.acceptance
def test_twenty_kills_at_random_moments_resume_to_the_same_bytes_and_redo_nothing(tmp_path, vocab):
    text = write_corpus(tmp_path / "corpus.txt", numbered_documents(2000) * 30)
    settings = {"tokenizer": vocab, "split_size": "128kB", "shard_size": "256kB", "dupe_factor": 4}
    run(tmp_path / "unbroken", inputs=[text], **settings)
    expected, draw, kills = files_of(tmp_path / "unbroken"), random.Random(0), 0
    flags = [f"{flag_of(name)}={value}" for name, value in settings.items()]
    for round_ in range(4):
        out, work = tmp_path / f"killed-{round_}", {}
        for _ in range(5):
            with started("-m", "maskmill_cli", "prepare", text, "--out", out, *flags) as process:
                wanted = len(work) + draw.randint(1, 80)
                while len(list(out.glob(".maskmill-work/s[cp]*/[!.]*")) + list(out.glob("train/[!.]*"))) < wanted:
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.002)
                process.kill(), process.communicate()
            time.sleep(0.2)
            kills += not (out / "manifest.json").exists()
            assert_untouched(work)
            work = finished_work(out)
        run(out, inputs=[text], **settings)
        assert_untouched({path: writing for path, writing in work.items() if path.suffix == ".parquet"})
        assert files_of(out) == expected
    assert kills == 20
