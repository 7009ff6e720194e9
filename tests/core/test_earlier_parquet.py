"""Version 0.1.0 stored the same Parquet rows in another encoding. Work that it left must go on."""

import shutil
from pathlib import Path

import pytest

from maskmill import PrepareSpec
from maskmill.data.dataset import Dataset
from maskmill.data.inspection.verify import verify
from maskmill.data.manifest import WORK_FOLDER
from maskmill.data.unfinished import Receipt, receipt_name
from maskmill_pipeline import prepare
from tests.runs import trained
from tests.samples import checksums


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/1", tmp_path / "stored"))
    return Dataset("parquet")


def prepare_again(manifest, **settings):
    return prepare(
        PrepareSpec(inputs=["corpus.txt"], tokenizer="vocab.txt", out="parquet", **manifest.spec, **settings)
    )


def test_a_preparation_that_it_left_half_done_ends_whole(stored):
    train, held_out = stored.split("train"), stored.split("eval")
    receipt = Receipt(fingerprint=stored.manifest.fingerprint, shard=train.shards[0], text=train.text)
    (stored.folder / WORK_FOLDER).put(receipt_name(receipt.shard.path), receipt.to_json())
    for name in ("manifest.json", held_out.shards[0].path):
        stored.folder.remove(name)
    finished = prepare_again(stored.manifest)
    assert finished.splits["train"] == train
    assert finished.splits["eval"].shards[0].sha256 != held_out.shards[0].sha256
    assert verify(Dataset("parquet")) == []


def test_its_stopped_run_ends_as_it_would_have_on_the_dataset_prepared_again(stored):
    again = prepare_again(stored.manifest, overwrite=True)
    assert not checksums(again).items() & checksums(stored.manifest).items()
    settings = {"model": "config.json", "steps": 12, "batch_size": 8, "dropout": 0, "learning_rate": 0.02}
    events = []
    result = trained(Dataset("parquet"), "run", events.append, **settings)
    assert next(event.done for event in events if getattr(event, "unit", "") == "steps") == 5
    assert result.after.masked_lm_loss == pytest.approx(3.702434, abs=1e-4)
