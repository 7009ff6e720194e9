"""What a command will do: the model, optimizer and state that it starts from, with every default worked out."""

import dataclasses
import math
import os
from dataclasses import dataclass

from torch.optim import Optimizer

from maskmill.data.inspection.warnings import glued_lines_warning
from maskmill.events import Listener, Notice
from maskmill.model_files.architecture import read_architecture
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.runs.checkpoint_store import CONFIG, OPTIMIZER, WEIGHTS, DataPosition, RunState, SamplerState
from maskmill.runs.mix import Mix
from maskmill.specs.training import TrainSpec
from maskmill.storage.folder import Folder
from maskmill.storage.local_folder import LocalFolder
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.data.loader import Feed, Loader, usual_lanes
from maskmill_trainer.data.sampler import SAMPLER_VERSION
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.objectives.model import Model, compile_layers, make_model
from maskmill_trainer.optim.adam import load_optimizer, make_optimizer, restate_bias_correction
from maskmill_trainer.optim.schedule import Schedule
from maskmill_trainer.setup import resuming
from maskmill_trainer.setup.branching import parent_of
from maskmill_trainer.setup.micro_batch import find_micro_batch_size
from maskmill_trainer.setup.starting_model import architecture_for, starting_model


@dataclass(frozen=True)
class Plan:
    spec: TrainSpec
    mix: Mix
    loader: Loader
    tokenizer: Tokenizer | None  # The data's, or else the checkpoint's.
    hardware: Hardware
    world: World
    model: Model
    optimizer: Optimizer
    schedule: Schedule
    state: RunState

    @property
    def micro_batch_size(self) -> int:
        return int(self.state.settings["micro_batch_size"])

    def announce(self, listener: Listener) -> None:
        mix, steps, batch_size = self.mix, self.schedule.steps, self.spec.batch_size
        parameters = sum(weight.numel() for weight in self.model.parameters())
        extent = mix.extent(steps * batch_size) or "data that is still being prepared"
        tokens = round(steps * batch_size * mix.tokens_per_example)
        lines = [
            f"Training {parameters / 1e6:.1f}M parameters ({self.model.config.model_type}) for {steps:,} steps of "
            f"{batch_size:,} examples: {extent}, about {tokens:,} tokens.",
            f"On {self.world.size} × {self.hardware.device.type} in {self.hardware.precision}, "
            f"{self.micro_batch_size:,} examples at once. {self.spec.optimizer} with a peak rate of "
            f"{self.schedule.learning_rate:.3g} after {self.schedule.warmup_steps:,} steps of warm-up.",
        ]
        if len(mix.names) > 1:
            for name, weight, own in zip(mix.names, mix.weights, mix.extents(steps * batch_size), strict=True):
                lines.append(f"{name}: {weight:.1%} of the tokens, {own}.")
        if self.state.step:
            lines.append(f"Resuming from the checkpoint of step {self.state.step:,}.")
        if not mix.held_out:
            lines.append("The dataset has no held-out split, so only the training loss is reported.")
        for line in lines:
            listener(Notice(line))
        for dataset in dict.fromkeys([*mix.datasets, *(dataset for dataset, _ in mix.held_out.values())]):
            if warning := glued_lines_warning(str(dataset), dataset.manifest, dataset.known_tokenizer):
                listener(Notice(warning, warning=True))


def new_plan(spec: TrainSpec, mix: Mix, hardware: Hardware, world: World, listener: Listener) -> Plan:
    folder, parent = parent_of(spec.branch_from) if spec.branch_from else (None, None)
    first_weights = str(folder) if folder else spec.init_checkpoint
    checkpoint = Checkpoint(first_weights, spec.model) if first_weights else None
    # A branch reads on in the datasets that its parent had, and does not see their first examples again.
    reached = {data.fingerprint: data.position for data in parent.data} if parent else {}
    data = []
    for dataset, weight in zip(mix.datasets, mix.weights, strict=True):
        start = reached.get(fingerprint := dataset.manifest.fingerprint, 0)
        data.append(DataPosition(fingerprint=fingerprint, weight=weight, position=start, start=start))
    lanes = parent.sampler.lanes if parent else usual_lanes(spec.batch_size)
    state = RunState(settings={}, data=data, sampler=SamplerState(version=SAMPLER_VERSION, lanes=lanes))
    plan = _plan(spec, mix, hardware, world, starting_model(spec, mix.shape, checkpoint, listener), state, checkpoint)
    if folder and parent:
        load_optimizer(plan.model, plan.optimizer, folder.on_disk([OPTIMIZER]) / OPTIMIZER)
        restate_bias_correction(plan.optimizer, spec.bias_correction, parent.updates)
        state.inherited_updates = parent.updates
        listener(Notice(f"Branching from {folder}, with its optimizer's state."))
    return plan


def resumed_plan(
    spec: TrainSpec, mix: Mix, hardware: Hardware, world: World, listener: Listener, saved: RunState, folder: Folder
) -> Plan:
    """Needs nothing but the checkpoint and the data: the weights that the run started from may be long gone."""
    resuming.require_same_run(saved, mix, spec)
    folder = LocalFolder(folder.on_disk())
    config = read_architecture(folder.path / CONFIG)
    if not spec.first_weights:
        named = architecture_for(spec, mix.shape)
        resuming.require_same_model(config, named.with_dropout(saved.settings["dropout"]), spec.out)
        config = named
    config.require_fit(mix.shape.vocab_size, mix.shape.length, mix.shape.pairs)  # --eval-datasets may be new.
    model = make_model(config.with_dropout(spec.dropout), mix.shape.pairs)
    load_weights(model, folder.path / WEIGHTS)
    if spec.schedule == "wsd" and spec.warmup_steps is None and spec.warmup_tokens is None:
        # Its default depends on the length, and a stable run may be made longer.
        spec = spec.model_copy(update={"warmup_steps": saved.settings["warmup_steps"]})
    plan = _plan(spec, mix, hardware, world, model, saved.model_copy(deep=True), Checkpoint(str(folder)))
    resuming.require_same_settings(saved, plan.state.settings, spec, listener)
    load_optimizer(model, plan.optimizer, folder.path / OPTIMIZER)
    return plan


def _plan(
    spec: TrainSpec,
    mix: Mix,
    hardware: Hardware,
    world: World,
    model: Model,
    state: RunState,
    checkpoint: Checkpoint | None,
) -> Plan:
    schedule = Schedule.of(spec, mix.lengths(spec), model.config.hidden_size)
    feeds = [
        Feed(dataset, spec.seed, state.sampler.lanes, data.start, spec.mask_prob, spec.mask_shares)
        for dataset, data in zip(mix.datasets, state.data, strict=True)
    ]
    layouts = [*(feed.split for feed in feeds), *(dataset.split(split) for dataset, split in mix.held_out.values())]
    split = max(layouts, key=lambda layout: (layout.max_seq_length, layout.masking.probability))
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
        compile_layers(model)
    state.settings = {
        **spec.model_dump(mode="json", exclude={"overwrite", "allow_changes", "follow"}),
        **dataclasses.asdict(schedule),
        "micro_batch_size": micro_batch_size,
        "processes": world.size,
        "device": hardware.device.type,
        "precision": hardware.precision,
    }
    tokenizer = mix.shape.tokenizer or (checkpoint.tokenizer if checkpoint else None)
    loader = Loader(feeds, mix.example_shares, spec.batch_size)
    return Plan(spec, mix, loader, tokenizer, hardware, world, model, optimizer, schedule, state)
