from fractions import Fraction

import numpy as np
import pytest
import torch

from maskmill import TrainSpec
from maskmill_trainer.models import exported_name
from maskmill_trainer.optim import make_optimizer
from maskmill_trainer.optim.schedule import Schedule
from tests.refusals import refused
from tests.runs import EXAMPLES, gradients, random_model, stepper_of

RATE, BETAS, EPSILON, DECAY = 0.02, (0.88, 0.95), 1e-3, 0.1


def plain_updates(name, weight, all_gradients, optimizer, corrected):
    """The published rules in float64, which choose the exempt tensors by name."""
    exempt = any(part in name for part in ("LayerNorm", "layer_norm", "bias"))
    mean = square = 0
    for step, gradient in enumerate(all_gradients, 1):
        mean = BETAS[0] * mean + (1 - BETAS[0]) * gradient
        square = BETAS[1] * square + (1 - BETAS[1]) * gradient**2
        first, second = (1 - beta**step if corrected else 1 for beta in BETAS)
        update = mean / first / (np.sqrt(square / second) + EPSILON) + (0 if exempt else DECAY) * weight
        norms = np.linalg.norm(weight), np.linalg.norm(update)
        trust = norms[0] / norms[1] if optimizer == "lamb" and not exempt and all(norms) else 1
        weight = weight - RATE * trust * update
    return weight


@pytest.mark.parametrize("family", ["bert", "albert"])
@pytest.mark.parametrize("corrected", [True, False])
@pytest.mark.parametrize("name", ["adamw", "lamb"])
def test_updates_match_the_plain_twin(name, corrected, family):
    model, draw = random_model(model_type=family, vocab_size=50), np.random.default_rng(0)
    model.heads.next_sentence.pooler.weight.data.zero_()  # Where LAMB's ratio has nothing to go by.
    settings = {"beta1": BETAS[0], "beta2": BETAS[1], "epsilon": EPSILON, "weight_decay": DECAY}
    spec = TrainSpec(dataset="data", out="run", optimizer=name, bias_correction=corrected, **settings)
    optimizer, weights = make_optimizer(model, spec), dict(model.named_parameters())
    drawn = {key: draw.normal(0, 0.01, (4, *weight.shape)) for key, weight in weights.items()}
    expected = {
        key: plain_updates(exported_name(model.config, key), weight.data.double().numpy(), drawn[key], name, corrected)
        for key, weight in weights.items()
    }
    for step in range(4):
        for key, weight in weights.items():
            weight.grad = torch.from_numpy(drawn[key][step]).float()
        for group in optimizer.param_groups:
            group["lr"] = RATE
        optimizer.step()
    for key, weight in weights.items():
        np.testing.assert_allclose(weight.data, expected[key], atol=1e-6, err_msg=key)


@pytest.mark.parametrize("limit", [0, 0.1])
def test_the_gradient_is_clipped_as_a_whole_and_its_norm_is_reported_unclipped(limit):
    model = random_model()
    found = gradients(model, EXAMPLES, 4)[0]
    norm = torch.cat([gradient.flatten() for gradient in found.values()]).norm().item()
    model.zero_grad()
    before = model.heads.masked_lm.bias.data.clone()
    # With so large an epsilon, the first update is the gradient over it.
    step = stepper_of(model, max_grad_norm=limit, epsilon=1e6).take(0, [model.batch_of(EXAMPLES)], rate=1e6)
    assert step.gradient_norm == pytest.approx(norm, rel=1e-4)
    assert norm > 1
    torch.testing.assert_close(
        before - model.heads.masked_lm.bias.data, found["heads.masked_lm.bias"] * ((limit or norm) / norm)
    )


def schedule_of(rows=1000, **settings):
    spec = TrainSpec.parse({"dataset": "data", "out": "run", **settings})
    return Schedule.of(spec, spec.lengths_over(rows, Fraction(100)), width=128)


MLPERF = {"learning_rate": 0.00288293, "steps": 600, "warmup_steps": 287, "start_warmup_step": -76}
BERT = {"learning_rate": 1, "steps": 100, "warmup_steps": 10}


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        (BERT, {0: 0, 5: 0.5, 9: 0.9, 10: 0.9, 50: 0.5, 99: 0.01}),
        ({**BERT, "poly_power": 2}, {5: 0.5, 10: 0.81, 50: 0.25}),
        ({**BERT, "poly_power": 0, "warmup_steps": 0}, {0: 1, 99: 1}),
        ({**BERT, "start_warmup_step": 20}, {0: 0, 19: 0, 25: 0.5, 30: 0.7}),
        (MLPERF, {0: 7.634240e-4, 210: 2.872885e-3, 211: 1.869100e-3, 599: 4.804883e-6}),
    ],
)
def test_the_schedule_matches_values_worked_out_from_its_formula(settings, rates):
    assert {step: schedule_of(**settings).rate(step) for step in rates} == pytest.approx(rates, rel=1e-6)


def test_epochs_become_steps_without_a_rounding_error():
    assert [schedule_of(100, epochs=epochs, batch_size=10).steps for epochs in (1.1, 0.01, 2.55)] == [11, 1, 26]
    with refused("--epochs 1 is 10 steps, and the warm-up needs 50"):
        schedule_of(100, epochs=1, batch_size=10, warmup_steps=50)
