import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill import PrepareSpec, TrainSpec
from maskmill.data.dataset import Dataset
from maskmill.runs.mix import Mix
from maskmill_pipeline import prepare
from maskmill_trainer import train
from maskmill_trainer.data.loader import Feed, Loader, apportion
from tests.refusals import refused
from tests.runs import QUICK, SHAPE, assert_same_weights, metrics_of, scored, stop_at, trained
from tests.samples import ragged


@pytest.fixture(scope="module")
def short(tmp_path_factory, corpus, vocab):
    out = tmp_path_factory.mktemp("mix") / "short"
    prepare(
        PrepareSpec(inputs=[corpus], tokenizer=vocab, out=out, recipe="roberta", max_seq_length=24, masking="static")
    )
    return Dataset(str(out))


def loader_of(*datasets, batch_size=16, **settings):
    mix = Mix(TrainSpec(dataset=list(map(str, datasets)), out="run", **settings))
    return mix, Loader([Feed(dataset, 1, 4) for dataset in mix.datasets], mix.example_shares, batch_size)


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=6), st.integers(0, 10**12))
def test_each_example_comes_from_one_dataset_and_none_falls_behind_its_share(weights, count):
    shares = [Fraction(weight, sum(weights)) for weight in weights]
    before, after = apportion(count, shares), apportion(count + 1, shares)
    assert sorted(np.subtract(after, before)) == [0] * (len(shares) - 1) + [1]
    assert all(abs(part - count * share) < len(shares) for part, share in zip(before, shares, strict=True))


@pytest.mark.parametrize("settings", [{"weights": [1, 3]}, {"weights": [0.9, 0.1]}, {"temperature": 3}, {}])
def test_token_shares_are_within_one_percent_of_the_weights_though_lengths_differ(packed, short, settings):
    mix, loader = loader_of(packed, short, **settings)
    tokens = np.zeros(2)
    for step in range(300):
        for index, part in loader.parts(step).items():
            tokens[index] += len(part.input_ids)
    wanted = np.array(
        settings.get("weights") or [split.tokens ** (1 / settings.get("temperature", 1)) for split in mix.splits]
    )
    assert tokens / tokens.sum() == pytest.approx(wanted / wanted.sum(), rel=0.01)


@pytest.mark.parametrize("world_size", [2, 3, 7])
def test_any_number_of_ranks_draws_the_same_mixed_batch(packed, short, world_size):
    def rows(*batches):
        return sorted(row for batch in batches for row in ragged(batch.input_ids, batch.token_offsets))

    _, loader = loader_of(packed, short, batch_size=7, weights=[3, 1])
    for step in range(0, 500, 41):
        assert rows(*(loader.batch(step, rank, world_size) for rank in range(world_size))) == rows(loader.batch(step))


def test_a_mixed_run_reports_on_each_dataset_and_resumes_exactly(packed, short, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SHAPE))
    both = {"dataset": [str(packed), str(short)], "weights": [2, 1], "model": tmp_path / "config.json", "steps": 12}

    def run(out, **settings):
        return train(TrainSpec.parse({**QUICK, **both, "out": out, "eval_every": 5, **settings}))

    result = run(tmp_path / "a")
    assert sum(own.tokens for own in result.datasets.values()) == result.tokens
    assert metrics_of(tmp_path / "a")[-1]["tokens/short"] == result.datasets["short"].tokens
    losses = [own.after.masked_lm_loss for own in result.datasets.values()]
    assert losses[1] == pytest.approx(scored(short, result.model).masked_lm_loss, abs=1e-5)
    assert result.after.masked_lm_loss == pytest.approx((2 * losses[0] + losses[1]) / 3)

    for _ in range(7):
        assert run(tmp_path / "b", max_time=1e-6).ended_by == "max_time"
    with refused(r"by the weights 0\.6667 0\.3333, and not 0\.5 0\.5"):
        run(tmp_path / "b", weights=[1, 1])
    assert run(tmp_path / "b").datasets == result.datasets
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    assert metrics_of(tmp_path / "b", "eval/short") == metrics_of(tmp_path / "a", "eval/short")


def test_a_dataset_that_is_only_scored_is_scored_from_step_0_and_changes_nothing(packed, short, tmp_path):
    trained(packed, tmp_path / "a")
    stop_at(1, packed, tmp_path / "b", eval_datasets=[str(short)])
    own = trained(packed, tmp_path / "b", eval_datasets=[str(short)]).datasets["short"]
    assert [line["step"] for line in metrics_of(tmp_path / "b", "eval/short")] == [0, 1, 2, 3]
    assert (own.tokens, own.after.masked_lm_loss < own.before.masked_lm_loss) == (0, True)
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    assert json.loads((tmp_path / "a/model/config.json").read_text())["model_type"] == "modernbert"


def test_datasets_that_do_not_go_together_are_refused(packed, dataset, tmp_path, make, corpus):
    with refused("holds sentence pairs, and"):
        loader_of(packed, dataset)
    with refused("are the same dataset"):
        loader_of(packed, packed)
    with refused(r"The tokenizers differ: .* lower-cased.* cased"):
        loader_of(packed, make(corpus, recipe="roberta", lowercase=False))
