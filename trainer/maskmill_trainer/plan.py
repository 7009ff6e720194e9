"""What a command will do: the model, optimizer and state that it starts from, with every default worked out."""

import dataclasses
import math
import os
from dataclasses import dataclass

from torch.optim import Optimizer

from maskmill.architecture import Architecture
from maskmill.checkpoint import CONFIG
from maskmill.checkpoint_store import OPTIMIZER, DataPosition, RunState, SamplerState
from maskmill.dataset import Dataset
from maskmill.events import Listener, Notice
from maskmill.specs.training import TrainSpec
from maskmill.storage import Folder
from maskmill_trainer import resuming
from maskmill_trainer.hardware import Hardware
from maskmill_trainer.loader import usual_lanes
from maskmill_trainer.micro_batch import find_micro_batch_size
from maskmill_trainer.model import Encoder
from maskmill_trainer.optimizer import make_optimizer, optimizer_tensors
from maskmill_trainer.sampler import SAMPLER_VERSION
from maskmill_trainer.schedule import Schedule
from maskmill_trainer.starting_model import named_architecture, starting_model
from maskmill_trainer.weights import WEIGHTS, load_weights, read_tensors
from maskmill_trainer.world import World


@dataclass(frozen=True)
class Plan:
    spec: TrainSpec
    dataset: Dataset
    hardware: Hardware
    world: World
    model: Encoder
    optimizer: Optimizer
    schedule: Schedule
    state: RunState

    @property
    def micro_batch_size(self) -> int:
        return int(self.state.settings["micro_batch_size"])

    def announce(self, listener: Listener) -> None:
        split, steps, batch_size = self.dataset.split("train"), self.schedule.steps, self.spec.batch_size
        parameters = sum(weight.numel() for weight in self.model.parameters())
        epochs = steps * batch_size / split.rows
        lines = [
            f"Training {parameters / 1e6:.1f}M parameters ({self.model.config.model_type}) for {steps:,} steps of "
            f"{batch_size:,} examples: {epochs:,.2f} epochs, about {round(epochs * split.tokens):,} tokens.",
            f"On {self.world.size} × {self.hardware.device.type} in {self.hardware.precision}, "
            f"{self.micro_batch_size:,} examples at once. {self.spec.optimizer} with a peak rate of "
            f"{self.schedule.learning_rate:.3g} after {self.schedule.warmup_steps:,} steps of warm-up.",
        ]
        if self.state.step:
            lines.append(f"Resuming from the checkpoint of step {self.state.step:,}.")
        if "eval" not in self.dataset.manifest.splits:
            lines.append("The dataset has no held-out split, so only the training loss is reported.")
        for line in lines:
            listener(Notice(line))


def new_plan(spec: TrainSpec, dataset: Dataset, hardware: Hardware, world: World, listener: Listener) -> Plan:
    model = starting_model(spec, dataset, listener)
    state = RunState(
        settings={},
        data=[DataPosition(fingerprint=dataset.manifest.fingerprint, weight=1, position=0)],
        sampler=SamplerState(version=SAMPLER_VERSION, lanes=usual_lanes(spec.batch_size)),
    )
    return _plan(spec, dataset, hardware, world, model, state)


def resumed_plan(
    spec: TrainSpec,
    dataset: Dataset,
    hardware: Hardware,
    world: World,
    listener: Listener,
    saved: RunState,
    checkpoint: Folder,
) -> Plan:
    """Needs nothing but the checkpoint and the dataset: --init-checkpoint may be long gone."""
    resuming.require_same_run(saved, dataset, spec)
    config = Architecture.read(checkpoint.path / CONFIG)
    if not spec.init_checkpoint:
        named = named_architecture(spec, dataset)
        resuming.require_same_model(config, named.with_dropout(saved.settings["dropout"]), spec.out)
        config = named
    model = Encoder(config.with_dropout(spec.dropout), dataset.split("train").has_pairs)
    load_weights(model, checkpoint.path / WEIGHTS)
    plan = _plan(spec, dataset, hardware, world, model, saved.model_copy(deep=True))
    resuming.require_same_settings(saved, plan.state.settings, spec, listener)
    stored = read_tensors(checkpoint.path / OPTIMIZER)
    for name, tensor in optimizer_tensors(model, plan.optimizer).items():
        tensor.copy_(stored[name])
    return plan


def _plan(
    spec: TrainSpec, dataset: Dataset, hardware: Hardware, world: World, model: Encoder, state: RunState
) -> Plan:
    split = dataset.split("train")
    schedule = Schedule.of(spec, split.rows, model.config.hidden_size)
    model.to(hardware.device).recompute_layers = spec.activation_checkpointing
    optimizer = make_optimizer(model, spec)
    share = math.ceil(spec.batch_size / world.size)
    # Dropout is drawn for each micro-batch, so a run keeps their size for as long as it fits.
    earlier = state.settings["micro_batch_size"] if state.settings.get("processes") == world.size else None
    if spec.micro_batch_size:
        micro_batch_size = min(share, spec.micro_batch_size)
    else:
        neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        micro_batch_size = find_micro_batch_size(model, split, hardware, share, neighbours, earlier)
    if spec.compile:
        model.compile_layers()
    state.settings = {
        **spec.model_dump(mode="json", exclude={"overwrite", "allow_changes"}),
        **dataclasses.asdict(schedule),
        "micro_batch_size": micro_batch_size,
        "processes": world.size,
        "device": hardware.device.type,
        "precision": hardware.precision,
    }
    return Plan(spec, dataset, hardware, world, model, optimizer, schedule, state)
