"""The public loader."""

import itertools
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from torch.utils.data import DataLoader

from maskmill.data.examples import Examples
from maskmill_trainer import Batches
from maskmill_trainer.data.loader import Feed, Loader
from tests.peers import transformers_inputs
from tests.refusals import refused
from tests.runs import EXAMPLES, SHAPE, scored
from tests.samples import VOCABULARY, plain, whole_split


def first(batches, count):
    return list(itertools.islice(batches, count))


def test_they_are_the_trainers_batches_from_any_step_and_for_any_rank(dynamic):
    loader = Loader.of(dynamic, 6, seed=12345)
    found = first(Batches(dynamic.folder.path, 6, start_step=1000, rank=1, world_size=2), 3)
    torch.testing.assert_close(found, [transformers_inputs(loader.batch(step, 1, 2)) for step in (1000, 1001, 1002)])


def test_they_take_the_trainers_tracks_when_asked_and_else_keep_their_order(dataset):
    def drawn(**options):
        return first(Batches(dataset.folder.path, 128, rank=1, world_size=2, **options), 3)

    in_one_track = Loader([Feed(dataset, 12345, 32)], [Fraction(1)], 128)
    for found, loader in ((drawn(tracks=None), Loader.of(dataset, 128, seed=12345)), (drawn(), in_one_track)):
        torch.testing.assert_close(found, [transformers_inputs(loader.batch(step, 1, 2)) for step in range(3)])
    with refused("3 tracks cannot share a batch of 128"):
        drawn(tracks=3)


def test_steps_that_are_drawn_together_are_those_drawn_alone_and_workers_share_them(dynamic, monkeypatch):
    monkeypatch.setattr("maskmill_trainer.data.batches._MOST_STEPS", 3)
    monkeypatch.setattr("maskmill_trainer.data.batches.get_worker_info", lambda: SimpleNamespace(id=1, num_workers=2))
    loader, start = Loader.of(dynamic, 7, seed=12345), dynamic.split("train").rows // 7 - 4  # Across an epoch's end.
    found = first(Batches(dynamic.folder.path, 7, start_step=start, rank=2, world_size=3), 7)
    expected = [transformers_inputs(loader.batch(step, 2, 3)) for step in range(start + 1, start + 15, 2)]
    torch.testing.assert_close(found, expected)


def test_gathering_equals_taking_from_the_joined_parts_and_refuses_a_missing_row():
    parts, places = [EXAMPLES, EXAMPLES.take(np.array([3, 2, 1]))], [np.array([1, 2, 4]), np.array([0, 3])]
    found = Examples.gather(parts, places, np.array([2, 0, 2, 0, 0]))
    assert plain(found) == plain(Examples.join(parts).take(np.array([6, 0, 2, 4, 0])))
    with pytest.raises(IndexError, match="not all among 3"):
        Examples.gather(parts, places, np.array([3, 0, 2, 0, 0]))


@pytest.mark.parametrize(("method", "count"), [("fork", 2), ("spawn", 1)])
def test_the_workers_of_a_data_loader_change_nothing(dynamic, method, count):
    batches = Batches(dynamic.folder.path, 16)
    alone = first(batches, 20)
    workers = DataLoader(batches, batch_size=None, num_workers=count, multiprocessing_context=method)
    torch.testing.assert_close(first(workers, 20), alone)


def test_the_held_out_split_comes_once(dataset):
    stored = whole_split(dataset, "eval")
    found = list(Batches(dataset.folder.path, 7, split="eval"))
    torch.testing.assert_close(found, [transformers_inputs(part) for part in stored.in_batches(7)])
    shares = [Batches(dataset.folder.path, 7, split="eval", rank=rank, world_size=3) for rank in range(3)]
    assert sum(len(batch["labels"]) for share in shares for batch in share) == len(stored)


def test_transformers_trainer_learns_from_them(dynamic, tmp_path):
    config = transformers.BertConfig(vocab_size=len(VOCABULARY), **SHAPE)
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=30, learning_rate=5e-3, use_cpu=True, report_to="none", disable_tqdm=True
    )
    trainer = transformers.Trainer(
        transformers.BertForPreTraining(config), arguments, train_dataset=Batches(dynamic.folder.path, 8).examples()
    )
    trainer.train()
    trainer.save_model(tmp_path / "model")
    assert scored(dynamic, tmp_path / "model").masked_lm_loss < 6.8  # A model that knows nothing has 7.6.


def test_a_rank_outside_the_world_is_refused(dynamic):
    with refused("rank < world_size"):
        Batches(dynamic.folder.path, 8, rank=2, world_size=2)
