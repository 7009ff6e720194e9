import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from maskmill import TrainSpec
from maskmill.phrases import flag_of
from maskmill_trainer.data.loader import Feed
from maskmill_trainer.optim import make_optimizer
from tests.refusals import refused
from tests.runs import SHAPE, assert_same_weights, metrics_of, saved_steps, trained
from tests.samples import MASK
from tests.trainer.test_optimizer import schedule_of


@pytest.fixture
def stable(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({**SHAPE, "model_type": "modernbert", "local_attention": 8}))
    return {"model": tmp_path / "config.json", "schedule": "wsd", "optimizer": "stableadamw", "learning_rate": 0.01}


@pytest.mark.parametrize(
    ("settings", "theirs", "options"),
    [
        ({"schedule": "cosine"}, "cosine", {}),
        ({"schedule": "cosine", "final_rate_share": 0.1}, "cosine_with_min_lr", {"min_lr_rate": 0.1}),
        ({"schedule": "wsd", "decay_steps": 90}, "linear", {}),
        (
            {"schedule": "wsd", "decay_steps": 30},
            "warmup_stable_decay",
            {"num_decay_steps": 30, "decay_type": "linear"},
        ),
        (
            {"schedule": "wsd", "decay_steps": 30, "decay_shape": "1-sqrt"},
            "warmup_stable_decay",
            {"num_decay_steps": 30, "decay_type": "1-sqrt"},
        ),
    ],
)
def test_schedules_equal_transformers(settings, theirs, options):
    ours, optimizer = (
        schedule_of(steps=100, warmup_steps=10, learning_rate=1, **settings),
        torch.optim.SGD([torch.zeros(1)], 1),
    )
    (rate,) = transformers.get_scheduler(theirs, optimizer, 10, 100, options).lr_lambdas
    assert list(map(ours.rate, range(100))) == pytest.approx(list(map(rate, range(100))))


def test_lengths_can_be_given_in_tokens():
    schedule = schedule_of(tokens="2M", warmup_tokens="1e5", decay_tokens="0.5m", schedule="wsd", batch_size=10)
    assert (schedule.steps, schedule.warmup_steps, schedule.decay_steps) == (2000, 100, 500)
    with refused("--decay-steps is for --schedule wsd"):
        schedule_of(decay_steps=5)


def test_stable_adamw_equals_optimis_also_through_a_spike():
    import optimi

    torch.manual_seed(0)
    ours, theirs = torch.nn.Linear(6, 4), torch.nn.Linear(6, 4)
    theirs.load_state_dict(ours.state_dict())
    first = make_optimizer(ours, TrainSpec(dataset="data", out="run", optimizer="stableadamw", weight_decay=0.1))
    groups = [{"params": [theirs.weight], "weight_decay": 0.1}, {"params": [theirs.bias], "weight_decay": 0}]
    second = optimi.StableAdamW(groups, lr=0.01, betas=(0.9, 0.999), eps=1e-6)
    for step in range(30):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = torch.randn_like(one) * (100 if step == 20 else 1)
            one.grad = other.grad.clone()
        for group in first.param_groups:
            group["lr"] = 0.01
        first.step(), second.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_an_extended_run_and_a_branch_both_end_as_the_longer_run_would_have(packed, tmp_path, stable):
    trained(packed, tmp_path / "long", **stable, steps=30, warmup_steps=1, decay_steps=6)
    trained(packed, tmp_path / "extended", **stable, steps=12, decay_steps=0)
    trained(packed, tmp_path / "extended", **stable, steps=30, decay_steps=6)
    assert_same_weights(tmp_path / "long", tmp_path / "extended")

    trained(packed, tmp_path / "short", **stable, steps=14, decay_steps=4, keep_checkpoints=1, keep_every=4)
    assert saved_steps(tmp_path / "short") == [4, 8, 10, 12, 14]
    with refused("--branch-from its checkpoint of step 10"):
        trained(packed, tmp_path / "short", **stable, steps=30, decay_steps=6)
    branch = {"branch_from": tmp_path / "short/checkpoints/step-00000010", "schedule": "wsd"}
    trained(packed, tmp_path / "branch", **branch, steps=5, decay_steps=0)
    shutil.rmtree(tmp_path / "short")
    trained(packed, tmp_path / "branch", **branch, steps=20, decay_steps=6)
    assert_same_weights(tmp_path / "long", tmp_path / "branch")


def test_a_branch_takes_other_data_another_length_and_another_rate(packed, dataset, dynamic, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({**SHAPE, "max_position_embeddings": 48}))
    trained(dynamic, tmp_path / "first", model=tmp_path / "config.json", schedule="wsd", decay_steps=0)
    trained(packed, tmp_path / "second", branch_from=tmp_path / "first", grow_positions=True, mask_prob=0.5, steps=10)
    last = metrics_of(tmp_path / "second")[-1]
    assert last["num_masked"] / last["num_examples"] / 128 == pytest.approx(0.47, abs=0.03)
    with refused("decayed to 0"):
        trained(packed, tmp_path / "third", branch_from=tmp_path / "second")
    with refused("has stored masks, which --mask-prob cannot change"):
        trained(dataset, tmp_path / "third", mask_prob=0.3)


@pytest.mark.parametrize("optimizer", ["adamw", "lamb"])
def test_a_branch_turns_bias_correction_off_and_on_again(packed, tmp_path, stable, optimizer):
    def branch(parent, name, **settings):
        result = trained(packed, tmp_path / name, branch_from=tmp_path / parent, **length, **settings)
        moments = safetensors.torch.load_file(f"{result.checkpoint}/optimizer.safetensors")
        return {count.item() for name, count in moments.items() if name.endswith(".step")}

    length = {"schedule": "wsd", "decay_steps": 0, "steps": 2}
    trained(packed, tmp_path / "on", **{**stable, **length, "optimizer": optimizer})
    (late,) = branch("on", "off", bias_correction=False)
    assert 1 - 0.999**late == 1  # The divisor of the correction.
    assert branch("off", "still off") == {late}
    assert branch("still off", "on again", bias_correction=True) == {8}


def test_what_a_branch_is_given_wins_even_where_it_is_the_default(cli, packed, tmp_path, stable):
    own = {"seed": 1, "beta1": 0.8, "beta2": 0.9, "epsilon": 1e-3, "weight_decay": 0.5, "max_grad_norm": 0}
    trained(packed, tmp_path / "parent", **stable, **own, bias_correction=False, dropout=0.2, decay_steps=0)
    given = {name: TrainSpec.model_fields[name].default for name in (*own, "optimizer", "batch_size")}
    flags = [f"{flag_of(name)}={value}" for name, value in given.items()]
    command = ["train", packed.folder, "--branch-from", tmp_path / "parent", "--out", tmp_path / "branch"]
    assert cli(*command, *flags, "--bias-correction", "--dropout=0", "--steps=1").status == 0
    used = json.loads((tmp_path / "branch/run.json").read_text())["spec"]
    assert {**given, "bias_correction": True}.items() <= used.items()
    assert json.loads((tmp_path / "branch/model/config.json").read_text())["mlp_dropout"] == 0


def test_the_rate_and_the_shares_of_dynamic_masks_are_the_runs_to_choose(dynamic):
    examples = Feed(dynamic, 1, 4, rate=0.4, shares="50/20/30").examples(0, 2000, np.ones(2000, bool))
    shown = examples.input_ids[examples.masked_indices]
    found = len(shown) / len(examples.input_ids), (shown == MASK).mean(), (shown == examples.masked_lm_ids).mean()
    assert found == pytest.approx((0.4, 0.5, 0.3), abs=0.01)
