"""`budget`, on a pretend machine whose clock moves only as steps are taken."""

import itertools
import json
import os
import shutil
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest

from maskmill import PrepareSpec, StoppedError, TrainSpec
from maskmill.data.dataset import Dataset
from maskmill.runs.budget import TRAINING_PLAN, Clock
from maskmill_pipeline import prepare
from maskmill_trainer.budget import pacing, planning, rules, starting
from maskmill_trainer.budget.speed import Speed, layer_weights
from maskmill_trainer.distributed import hardware
from maskmill_trainer.judging.scorer import Scorer
from maskmill_trainer.training import train_by
from tests.refusals import refused
from tests.runs import SHAPE, assert_same_weights, metrics_of, notices, saved_steps, trained

BUDGET = 1000


@pytest.fixture(scope="module")
def texts(tmp_path_factory, corpus, vocab):
    out = tmp_path_factory.mktemp("texts") / "data"
    prepare(PrepareSpec(inputs=[corpus], tokenizer=vocab, out=out, recipe="roberta", max_seq_length=64))
    return Dataset(str(out))


class Machine:
    """It measures as taking 25 s a step, and then takes `seconds_of(step)`."""

    def __init__(self, monkeypatch, tmp_path, dataset):
        self.now, self.said, self.dataset, self.config = 0.0, [], dataset, tmp_path / "config.json"
        self.config.write_text(json.dumps(SHAPE))
        for module in (pacing, starting):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(planning, "measure", lambda *_: Speed(1e-9, 25))

    def train(self, out, seconds_of=lambda step: 25, **settings):
        def listen(event):
            if getattr(event, "unit", "") == "steps":
                self.now += seconds_of(event.done) if listen.has_begun else 0
                listen.has_begun = True
            self.said.append(getattr(event, "message", ""))

        self.now, listen.has_begun = 0.0, False
        usual = {"budget": BUDGET, "model": self.config, "batch_size": 4, "device": "cpu", "log_every": 1}
        spec = TrainSpec.parse({"dataset": str(self.dataset.folder), "out": out, **usual, **settings})
        return train_by(Clock(0.0), spec, listen)


@pytest.fixture
def machine(monkeypatch, tmp_path, texts):
    return Machine(monkeypatch, tmp_path, texts)


@pytest.mark.parametrize(
    "seconds_of",
    [lambda step: 12, lambda step: 40, lambda step: 12 if step < 55 else 24],
    ids=["faster than measured", "slower", "slowing in the decay"],
)
def test_a_run_ends_on_time_with_its_rate_decayed(machine, tmp_path, seconds_of):
    result = machine.train(tmp_path / "run", seconds_of)
    assert machine.now == pytest.approx(BUDGET, rel=0.05)
    assert (result.ended_by, result.chosen["steps"]) == ("steps", result.steps)
    rates = [line["learning_rate"] for line in metrics_of(tmp_path / "run")]
    decay = rates[rates.index(max(rates)) :]
    assert decay == sorted(decay, reverse=True)
    assert decay[-1] < 0.12 * decay[0]


def test_a_resumed_run_replays_the_decisions_whatever_the_clock_says(machine, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    keeping = {"save_every": 8, "keep_checkpoints": 99, "vocab_sample": 16}
    machine.train(first, lambda step: 20 if step < 30 else 45, **keeping)
    decisions = json.loads((first / TRAINING_PLAN).read_text())["decisions"]
    assert len({each["steps"] for each in decisions if each["step"] > 8}) > 1
    shutil.copytree(first, second, ignore=shutil.ignore_patterns("model"))
    for step in saved_steps(second)[1:]:
        shutil.rmtree(second / f"checkpoints/step-{step:08}")
    machine.train(second, lambda step: 1, **keeping)
    assert_same_weights(first, second)
    with refused("--budget 1000.0 → 2000.0"):
        machine.train(second, budget=2000, **keeping)


def test_the_time_of_earlier_commands_counts(machine, tmp_path):
    def stopping(step):
        if step == 12:
            os.kill(os.getpid(), signal.SIGTERM)
        return 25

    with pytest.raises(StoppedError):
        machine.train(tmp_path / "run", stopping)
    machine.train(tmp_path / "run")
    assert 12 * 25 + machine.now == pytest.approx(BUDGET, rel=0.05)


def test_what_the_user_sets_stays_and_the_rest_is_printed_as_flags(machine, tmp_path):
    given = {"optimizer": "adamw", "learning_rate": 1e-4, "mask_prob": 0.1, "decay_steps": 5}
    result = machine.train(tmp_path / "run", **given)
    spec = json.loads((tmp_path / "run/run.json").read_text())["spec"]
    assert {name: spec[name] for name in given} == given
    (line,) = [line for line in machine.said if line.startswith("The budget chose")]
    assert "--initialisation counts" in line
    assert not any(flag in line for flag in ("--optimizer", "--learning-rate", "--mask-prob", "--decay-steps"))
    assert (result.chosen["start_length"], spec["start_length"]) == (32, 32)
    assert any("--init-checkpoint" in line and "far better" in line for line in machine.said)


@pytest.mark.parametrize(("given", "expected"), [({}, "fp32"), ({"precision": "auto"}, "bf16")])
def test_a_narrow_model_trains_in_fp32_on_a_cpu_that_has_bf16(machine, tmp_path, monkeypatch, given, expected):
    monkeypatch.setattr(hardware, "_best_cpu_precision", lambda: "bf16")
    machine.train(tmp_path / "run", lambda step: 100, **given)
    assert any(f"cpu in {expected}" in line for line in machine.said)


def test_a_small_text_ends_the_run_early(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(rules, "most_tokens", lambda spec, text_tokens: 3000)
    result = machine.train(tmp_path / "run", lambda step: 1)
    assert result.tokens == pytest.approx(3000, rel=0.15)
    assert any("would overfit" in line for line in machine.said)


def test_a_held_out_loss_that_rises_ends_the_run_early(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(pacing, "_PASSES_BEFORE_OVERFITTING", 0)
    score, losses = Scorer.score, itertools.count(4)
    monkeypatch.setattr(Scorer, "score", lambda *given: replace(score(*given), masked_lm_loss=next(losses)))
    result = machine.train(tmp_path / "run", eval_every=3)
    assert result.steps == 6 + rules.FEWEST_STEPS
    assert any("held-out loss is rising" in line for line in machine.said)


def test_stored_masks_and_pairs_are_left_as_they_are(machine, dataset, tmp_path):
    machine.dataset = dataset
    chosen = machine.train(tmp_path / "run", lambda step: 80).chosen
    assert chosen["optimizer"] == "muon"
    assert not chosen.keys() & {"mask_prob", "start_length"}


def test_adapting_keeps_the_weights_and_ends_with_a_comparison(machine, texts, tmp_path):
    base = trained(texts, tmp_path / "base", model=machine.config).model
    result = machine.train(tmp_path / "run", lambda step: 60, model=None, init_checkpoint=base, learning_rate=3e-3)
    assert not result.chosen.keys() & {"initialisation", "optimizer", "model"}
    before, after = result.comparison.results
    assert (before.checkpoint, after.score < before.score) == (base, True)
    assert str(result.comparison) in str(result)


def test_more_time_buys_a_larger_model_and_a_dry_run_writes_nothing(cli, texts, tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "measure", lambda config, *_: Speed(layer_weights(config) * 1e-13, 0))
    monkeypatch.setattr(rules, "most_tokens", lambda spec, text_tokens: 1e12)
    plans = [
        cli("train", texts.folder, "--out", tmp_path / "run", "--budget", budget, "--dry-run", "--json").json
        for budget in ("1s", "2m", "30d")
    ]
    assert [plan["model"] for plan in plans] == ["modernbert-micro", "modernbert-mini", "modernbert-large"]
    assert [size["is_measured"] for size in plans[1]["sizes"]] == [True] * 3 + [False] * 4
    assert not (tmp_path / "run").exists()


def test_a_dry_run_without_a_budget_times_the_steps(cli, dataset, tmp_path):
    shown = cli("train", dataset.folder, "--out", tmp_path / "run", "--steps", 7, "--dry-run", "--json").json
    tiny, *_, large = shown["sizes"]
    assert (shown["chosen"], tiny["model"], large["model"]) == ({}, "tiny", "large")
    split = dataset.split("train")
    assert tiny["tokens"] == round(7 * 32 * split.tokens / split.rows)
    assert large["seconds"] > 100 * tiny["seconds"] > 0


def test_without_a_budget_there_is_a_hint_and_with_one_no_other_length(dataset, tmp_path):
    assert "Tip: --budget 10m" in notices(dataset, tmp_path / "run")
    with refused("--budget and --steps both set the length"):
        trained(dataset, tmp_path / "other", budget="1m")
