"""The loss of token frequencies, the intervals, what is said of them, and the curve."""

import dataclasses
import shutil
from collections import Counter

import numpy as np
import pytest
import torch

from maskmill.data.dataset import Dataset
from maskmill.runs.scores import Scores, weighted_mean
from maskmill.storage import folder_at
from maskmill_trainer.checkpoint.saving import save_model
from maskmill_trainer.distributed.world import World
from maskmill_trainer.judging import yardstick
from tests.runs import assert_same_weights, metrics_of, random_model, saved_steps, scored, stop_at, trained
from tests.samples import CLS, SEP, whole_split


def scores_of(loss, gain, margin, masks=5000, documents=50):
    ends = (loss - margin, loss + margin, loss + gain, gain - margin, gain + margin)
    return Scores(loss, 0.1, masks, None, None, 300, *ends, documents)


def test_the_yardstick_is_the_loss_of_the_training_splits_frequencies(run, dataset):
    counts = Counter(whole_split(dataset, "train").original_ids.tolist())
    del counts[CLS], counts[SEP]
    answers = whole_split(dataset, "eval").masked_lm_ids.tolist()
    seen = [-np.log(counts[answer] / counts.total()) for answer in answers if answer in counts]
    # Each held-out document has a token of its own, which must cost much, and not infinitely much.
    of_unseen = (run[1].after.frequency_loss * len(answers) - sum(seen)) / (len(answers) - len(seen))
    assert np.log(dataset.split("train").text.tokens) < of_unseen < 20
    assert run[1].before.frequency_loss == pytest.approx(run[1].after.frequency_loss)
    assert run[1].before.gain_high < 0


def test_a_packed_row_counts_as_its_documents_in_any_batch_size(packed, small, tmp_path):
    after = trained(packed, tmp_path, model=small, steps=1).after
    assert after.num_documents == packed.split("eval").text.documents > after.num_examples
    assert dataclasses.asdict(scored(packed, tmp_path, batch_size=1)) == pytest.approx(dataclasses.asdict(after))


def test_only_a_bounded_part_of_the_training_split_is_read(run, dataset, monkeypatch):
    read, read_block = [], Dataset.read_block
    monkeypatch.setattr(Dataset, "read_block", lambda *given: read.append(given[1].path) or read_block(*given))
    monkeypatch.setattr(yardstick, "COUNTED_TOKENS", 1000)
    assert scored(dataset, run[0]).frequency_loss == pytest.approx(run[1].after.frequency_loss, abs=0.2)
    assert len(dataset.split("train").shards) > sum(path.startswith("train") for path in read) == 1


def test_a_held_out_split_is_still_scored_without_its_training_shards(cli, run, dataset, tmp_path):
    shutil.copytree(dataset.folder.path, tmp_path / "data", ignore=shutil.ignore_patterns("train"))
    outcome = cli("eval", tmp_path / "data", "--checkpoint", run[0], "--json")
    assert (outcome.json["frequency_loss"], "Token frequencies are left out" in outcome.err) == (None, True)
    assert outcome.json["masked_lm_loss_low"] == pytest.approx(run[1].after.masked_lm_loss_low, abs=1e-3)


@pytest.mark.parametrize(
    ("scores", "verdict", "is_too_small"),
    [
        (scores_of(5, 1.5, 0.1), "beats token frequencies: its loss is lower by 1.500 ± 0.100", False),
        (scores_of(6.85, 0.01, 0.05), "has not beaten token frequencies beyond noise", False),
        (scores_of(7, -0.3, 0.1), "has not beaten token frequencies: its loss is higher by 0.300 ± 0.100", False),
        (scores_of(7, 0.3, 0.6, masks=75), "75 masked tokens", True),
        (scores_of(7, 0.3, 0.6, documents=2), "from 2 document", True),
    ],
)
def test_the_verdict_is_plain(scores, verdict, is_too_small):
    assert verdict in str(scores)
    assert ("too small to tell" in str(scores)) == is_too_small


@pytest.mark.parametrize(("knows", "verdict"), [(0, "At [MASK] the model has not beaten"), (0.2, "The model beats")])
def test_copying_the_unchanged_tokens_does_not_count_as_beating_frequencies(dataset, tokenizer, knows, verdict):
    examples, mask = whole_split(dataset, "train"), tokenizer.special_ids.mask
    is_unchanged = examples.input_ids[examples.masked_indices] == examples.masked_lm_ids
    losses = np.where(is_unchanged, 0.7, np.random.default_rng(0).normal(8.02 - knows, 0.1, len(is_unchanged)))
    measure = yardstick.Yardstick(dataset.split("train"), np.full(tokenizer.vocab_size, 8.0), mask)
    measure.add(examples, losses)
    alone = World(torch.device("cpu"))
    scores = measure.added_to(Scores(losses.mean(), 0.1, len(losses), None, None, len(examples)), alone)
    assert scores.gain_low > 0.4
    assert (scores.hidden_gain_low + scores.hidden_gain_high) / 2 == pytest.approx(knows - 0.02, abs=0.01)
    assert verdict in str(scores)


def test_the_errors_of_mixed_datasets_add_in_squares():
    mixed = weighted_mean([(scores_of(4, 1, 0.6), 1), (scores_of(6, 3, 0.8), 1)])
    assert (mixed.masked_lm_loss_low, mixed.frequency_loss, mixed.gain_high) == pytest.approx((4.5, 7, 2.5))


def test_a_score_of_a_random_head_is_named_also_after_resuming(run, dataset, tokenizer, tmp_path):
    model = random_model()
    del model.heads["masked_lm"]
    save_model(model, tokenizer, folder_at(tmp_path / "bare"))
    stop_at(1, dataset, tmp_path / "run", init_checkpoint=tmp_path / "bare")
    assert "that of a random one" in str(trained(dataset, tmp_path / "run", init_checkpoint=tmp_path / "bare"))
    assert "that of a random one" in (tmp_path / "run/model/README.md").read_text()
    assert "random" not in str(run[1])


def test_a_short_run_has_a_cheap_curve_that_changes_nothing_else(dataset, small, tmp_path):
    settings = {"model": small, "steps": 20, "batch_size": 8}
    stop_at(6, dataset, tmp_path / "curve", **settings)
    with_curve = trained(dataset, tmp_path / "curve", **settings)
    without = trained(dataset, tmp_path / "plain", eval_every=1000, **settings)
    curve = metrics_of(tmp_path / "curve", "eval")
    assert [line["step"] for line in curve] == list(range(0, 21, 2))
    assert sum(line["num_examples"] for line in curve[1:-1]) <= 20 * 8 / 4
    assert [curve[0], curve[-1]] == metrics_of(tmp_path / "plain", "eval")
    assert (with_curve.after, saved_steps(tmp_path / "curve")) == (without.after, [6, 20])
    assert_same_weights(tmp_path / "curve", tmp_path / "plain")
