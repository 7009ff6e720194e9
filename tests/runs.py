"""Starting, stopping and looking at training runs, and small models to train."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch

from maskmill import EvalSpec, StoppedError, TrainSpec
from maskmill.model_files.architecture import ARCHITECTURES
from maskmill.model_files.architecture.bert import ROBERTAS
from maskmill.phrases import flag_of
from maskmill_trainer import evaluate, train
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.objectives import make_model
from maskmill_trainer.optim import make_optimizer
from maskmill_trainer.step import Stepper
from tests.samples import MASK, VOCABULARY, pair_examples

CPU = Hardware(torch.device("cpu"), "fp32")
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
QUICK = {"steps": 3, "batch_size": 4, "device": "cpu", "precision": "fp32"}
# Longest first, as a batch orders them. Two have one length, and one has nothing masked.
EXAMPLES = pair_examples(
    [
        ([MASK, 9, 30, MASK, 11], [12, MASK, 13]),
        ([9, 9, MASK], [14, 15, 16, 17, 18]),
        ([20, 21], [22, 23]),
        ([MASK], [7]),
    ],
    [{1: 40, 4: 41, 8: 42}, {3: 43}, {}, {1: 44, 3: 7}],
    [0, 1, 1, 0],
)


def config_of(family):
    """What a family needs besides SHAPE, to take our tests' vocabulary."""
    own = {
        "albert": {"embedding_size": 16},
        **{name: {"type_vocab_size": 1} for name in ROBERTAS},
        "mpnet": {"pad_token_id": 1},
        "esm": {"position_embedding_type": "rotary"},
    }
    return {"pad_token_id": 0, **own.get(family, {})}


def random_model(pairs=True, model_type="bert", **config):
    torch.manual_seed(0)
    values = {"model_type": model_type, "vocab_size": len(VOCABULARY), **SHAPE, **config}
    model = make_model(ARCHITECTURES[model_type].model_validate(values), pairs).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model


def stepper_of(model, hardware=CPU, **settings):
    spec = TrainSpec(dataset="data", out="run", **settings)
    return Stepper(model, make_optimizer(model, spec), spec.seed, hardware, World(hardware.device))


def gradients(model, examples, micro_batch_size, hardware=CPU):
    model.zero_grad()
    batches = [model.batch_of(part, hardware.attention) for part in examples.in_batches(micro_batch_size)]
    sums = stepper_of(model, hardware).accumulate_gradients(batches)
    return {name: parameter.grad.cpu().clone() for name, parameter in model.named_parameters()}, sums.scores()


def trained(dataset, out, listener=lambda _: None, **settings):
    return train(TrainSpec.parse({"dataset": str(dataset.folder), "out": out, **QUICK, **settings}), listener)


def scored(dataset, checkpoint, **settings):
    return evaluate(EvalSpec(dataset=str(dataset.folder), checkpoint=checkpoint, **{"device": "cpu", **settings}))


def notices(dataset, out, **settings):
    events = []
    trained(dataset, out, events.append, **settings)
    return "\n".join(event.message for event in events if hasattr(event, "message"))


def at_step(step, action):
    """A listener that acts when that step has been taken."""
    return lambda event: getattr(event, "unit", "") == "steps" and event.done == step and action()


def stop_at(step, dataset, out, number=signal.SIGTERM, **settings):
    with pytest.raises(StoppedError, match="The run is saved"):
        trained(dataset, out, at_step(step, lambda: os.kill(os.getpid(), number)), **settings)


def command_of(dataset, out, **settings):
    flags = [f"{flag_of(name)}={value}" for name, value in {**QUICK, **settings}.items()]
    return ["-m", "maskmill_cli", "train", str(dataset.folder), "--out", str(out), *flags]


def started(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *map(str, arguments)], text=True, **pipes, **options)


def wait_for_step(process, out, step):
    while not any(line["step"] >= step for line in metrics_of(out)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def metrics_of(out, split="train"):
    path = Path(out, "metrics.jsonl")
    whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [line for line in map(json.loads, whole_lines) if line["split"] == split]


def weights_of(out):
    return safetensors.torch.load_file(Path(out, "model/model.safetensors"))


def assert_same_weights(first, second, tolerance=0):
    torch.testing.assert_close(weights_of(first), weights_of(second), atol=tolerance, rtol=0)


def saved_steps(out):
    return sorted(int(path.name.removeprefix("step-")) for path in Path(out, "checkpoints").glob("step-*"))


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def flip_a_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0xFF
    path.write_bytes(content)
