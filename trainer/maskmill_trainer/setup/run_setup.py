"""The model, optimizer and state that a command starts from, with every default worked out."""

import dataclasses
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from maskmill.data.inspection.warnings import glued_lines_warning
from maskmill.data.manifest import Layout
from maskmill.events import Listener, Notice
from maskmill.model_files.architecture import read_architecture
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.model_files.sentence_modules import sentence_files_in
from maskmill.phrases import Phrase
from maskmill.runs.checkpoint_store import CONFIG, OPTIMIZER, WEIGHTS
from maskmill.runs.mix import Mix
from maskmill.runs.state import DataPosition, RunSettings, RunState, SamplerState
from maskmill.specs.training import TrainSpec
from maskmill.storage.folder import Folder
from maskmill.storage.local_folder import LocalFolder
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.checkpoint.optimizer_state import load_optimizer
from maskmill_trainer.checkpoint.provenance import about, origin_of
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.data.candidates import CandidateSampler
from maskmill_trainer.data.counting import TokenSample
from maskmill_trainer.data.loader import Feed, Loader, usual_lanes, usual_tracks
from maskmill_trainer.data.ramps import Ramps
from maskmill_trainer.data.sampler import SAMPLER_VERSION
from maskmill_trainer.distributed.gpus import Gpu
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.models.kernel_choice import attention_kernel
from maskmill_trainer.objectives import make_model
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.optim import make_optimizer
from maskmill_trainer.optim.optimizer import Optimizer
from maskmill_trainer.optim.schedule import Schedule, head_steps_of
from maskmill_trainer.setup import resuming
from maskmill_trainer.setup.branching import parent_of
from maskmill_trainer.setup.compile_choice import compiler_works, compiles_by_default
from maskmill_trainer.setup.from_counts import initialise_from_counts
from maskmill_trainer.setup.micro_batch import find_micro_batch_size
from maskmill_trainer.setup.starting_model import architecture_for, starting_model


@dataclass(frozen=True)
class RunSetup:
    """A run that is ready for its next step. Its settings are in its state."""

    mix: Mix
    loader: Loader
    tokenizer: Tokenizer | None  # The data's, or else the checkpoint's.
    hardware: Hardware
    world: World
    model: Model
    optimizer: Optimizer
    sampler: CandidateSampler | None
    state: RunState

    def announce(self, listener: Listener) -> None:
        """Say what the run will do, with the choices that were made for the user."""
        mix, settings = self.mix, self.state.settings
        steps, batch_size = settings.steps, settings.batch_size
        examples = round(steps * batch_size * Ramps.of(settings).mean_share(mix.shape.length))
        extent = mix.extent(examples) or "data that is still being prepared"
        tokens = round(examples * mix.tokens_per_example)
        lines = [
            f"Training {self.model.size / 1e6:.1f}M parameters ({self.model.config.model_type}) for {steps:,} steps "
            f"of {batch_size:,} examples: {extent}, about {tokens:,} tokens.",
            f"On {self.world.size} × {self.hardware.device.type} in {self.hardware.precision}, "
            f"{settings.micro_batch_size:,} examples at once. {settings.optimizer} with a peak rate of "
            f"{settings.learning_rate:.3g} after {settings.warmup_steps:,} steps of warm-up.",
        ]
        if settings.head_steps:
            first = f"The first {settings.head_steps:,} steps train only the new head, with the rest frozen"
            lines.append(Phrase("{}; {head_steps} changes that.", first))
        if self.hardware.is_cuda:
            lines.append(self._gpu_choices())
        if len(mix.names) > 1:
            for name, weight, own in zip(mix.names, mix.weights, mix.extents(examples), strict=True):
                lines.append(f"{name}: {weight:.1%} of the tokens, {own}.")
        if self.state.step:
            lines.append(f"Resuming from the checkpoint of step {self.state.step:,}.")
        if not mix.held_out:
            lines.append("The dataset has no held-out split, so only the training loss is reported.")
        for line in lines:
            listener(Notice(line))
        for dataset in mix.all_datasets:
            if warning := glued_lines_warning(str(dataset), dataset.manifest, dataset.known_tokenizer):
                listener(Notice(warning, warning=True))

    def _gpu_choices(self) -> str:
        capability, compiles = Gpu.at(self.hardware.device.index).capability, self.state.settings.compile
        has_flash = torch.backends.cuda.is_flash_attention_available()
        kernel = attention_kernel(self.model.config, self.hardware.precision, capability, has_flash)
        compiling = "The layers are compiled first" if compiles else "The layers are not compiled"
        return Phrase("Attention is {}. {}; {compile} changes that.", str(kernel), compiling, compile=not compiles)

    def try_compiler(self, listener: Listener) -> None:
        """Compile now, and go on uncompiled if that fails. This is for a run that was not told to compile."""
        settings, layout = self.state.settings, _largest_layout(self.loader.feeds, self.mix)
        if settings.compile and not compiler_works(
            self.model, layout, self.hardware, settings.micro_batch_size, listener
        ):
            self.state.settings = settings.model_copy(update={"compile": False})


def new_run(spec: TrainSpec, mix: Mix, hardware: Hardware, world: World, listener: Listener) -> RunSetup:
    """Set up a run at step 0: from random weights, from a checkpoint's, or as a branch of another run."""
    folder, parent = parent_of(spec.branch_from) if spec.branch_from else (None, None)
    first_weights = str(folder) if folder else spec.init_checkpoint
    checkpoint = Checkpoint(first_weights, spec.model) if first_weights else None
    model, new_weights, vocabulary = starting_model(spec, spec.seed, mix.shape, checkpoint, listener)
    sample = TokenSample(mix, model.config.vocab_size)
    if spec.initialisation == "counts":
        initialise_from_counts(model, sample.ids, sample.shares)
    spec = spec.model_copy(update={"head_steps": head_steps_of(spec, mix.lengths(spec), bool(new_weights))})
    # A branch reads on in the datasets that its parent had, and does not see their first examples again.
    reached = {data.fingerprint: data.position for data in parent.data} if parent else {}
    data = []
    for dataset, weight in zip(mix.datasets, mix.weights, strict=True):
        start = reached.get(fingerprint := dataset.manifest.fingerprint, 0)
        data.append(
            DataPosition(fingerprint=fingerprint, weight=weight, position=start, start=start, about=about(dataset))
        )
    lanes = parent.sampler.lanes if parent else usual_lanes(spec.batch_size)
    tracks = parent.sampler.tracks if parent else usual_tracks(spec.batch_size)
    sampler = SamplerState(version=SAMPLER_VERSION, lanes=lanes, tracks=tracks)
    state = RunState(settings=_resolved(spec, mix, model, hardware, world), data=data, sampler=sampler)
    state.random_head = any(name.startswith("heads.masked_lm.") for name in new_weights)
    state.new_weights, state.vocabulary = new_weights, vocabulary
    if checkpoint:
        state.origin = origin_of(checkpoint)
    setup = _set_up(state, mix, sample, model, checkpoint, hardware, world, find_size=not spec.micro_batch_size)
    if folder and parent:
        load_optimizer(model, setup.optimizer, folder.on_disk([OPTIMIZER]) / OPTIMIZER)
        setup.optimizer.after_branching(parent.updates)
        state.inherited_updates = parent.updates
        listener(Notice(f"Branching from {folder}, with its optimizer's state."))
    return setup


def resumed_run(
    spec: TrainSpec, mix: Mix, hardware: Hardware, world: World, listener: Listener, saved: RunState, folder: Folder
) -> RunSetup:
    """Set up a run from its checkpoint in `folder`, and the data alone: its first weights may be long gone."""
    resuming.require_same_run(saved, mix, spec)
    stored, folder = folder, LocalFolder(folder.on_disk())
    config = read_architecture(folder.path / CONFIG)
    if not spec.first_weights:
        named = architecture_for(spec, mix.shape)
        resuming.require_same_model(config, named.with_dropout(saved.settings.dropout), spec.out)
        config = named
    config.require_fit(mix.shape.vocab_size, mix.shape.length, mix.shape.pairs)  # `eval_datasets` may be new.
    model = make_model(config.with_dropout(spec.dropout), mix.shape.pairs)
    load_weights(model, folder.path / WEIGHTS)
    model.sentence_files = sentence_files_in(stored)
    if spec.head_steps is None or not saved.new_weights:
        spec = spec.model_copy(update={"head_steps": saved.settings.head_steps})
    if spec.has_stable_phase and spec.warmup_steps is None and spec.warmup_tokens is None:
        # The default warm-up depends on the length, and a stable run may be made longer.
        spec = spec.model_copy(update={"warmup_steps": saved.settings.warmup_steps})
    state = saved.model_copy(update={"settings": _resolved(spec, mix, model, hardware, world)}, deep=True)
    # Dropout is drawn for each micro-batch, so a run keeps their size for as long as it fits.
    earlier = saved.settings.micro_batch_size if saved.settings.processes == world.size else None
    sample = TokenSample(mix, model.config.vocab_size)
    setup = _set_up(
        state, mix, sample, model, Checkpoint(str(folder)), hardware, world, not spec.micro_batch_size, earlier
    )
    resuming.require_same_settings(saved, state.settings, listener)
    load_optimizer(model, setup.optimizer, folder.path / OPTIMIZER)
    return setup


def _resolved(spec: TrainSpec, mix: Mix, model: Model, hardware: Hardware, world: World) -> RunSettings:
    """Work out the defaults. That of the micro-batch is a process's whole share, until its memory has been tried."""
    schedule = Schedule.of(spec, mix.lengths(spec), model.config.hidden_size)
    share = math.ceil(spec.batch_size / world.size)
    chosen = {
        "micro_batch_size": min(share, spec.micro_batch_size or share),
        "processes": world.size,
        "device": hardware.device.type,
        "precision": hardware.precision,
    }
    settings = RunSettings.model_validate(spec.model_dump() | dataclasses.asdict(schedule) | chosen)
    if spec.compile is not None:
        return settings
    tokens = float(settings.steps * settings.batch_size * mix.tokens_per_example)
    return settings.model_copy(update={"compile": compiles_by_default(settings, model.config, tokens, hardware)})


def _largest_layout(feeds: Sequence[Feed], mix: Mix) -> Layout:
    layouts = [*(feed.split for feed in feeds), *(data.split(split) for data, split in mix.held_out.values())]
    return max(layouts, key=lambda layout: (layout.max_seq_length, layout.masking.probability))


def _set_up(
    state: RunState,
    mix: Mix,
    sample: TokenSample,
    model: Model,
    checkpoint: Checkpoint | None,
    hardware: Hardware,
    world: World,
    find_size: bool,
    at_most: int | None = None,
) -> RunSetup:
    """Put the model on its device. With `find_size`, lower the micro-batch's size until it fits there."""
    settings, lanes, tracks = state.settings, state.sampler.lanes, state.sampler.tracks
    feeds = [
        Feed(dataset, settings.seed, lanes, data.start, settings.mask_prob, settings.mask_shares, tracks)
        for dataset, data in zip(mix.datasets, state.data, strict=True)
    ]
    model.to(hardware.device).encoder.recompute_layers = settings.activation_checkpointing
    optimizer = make_optimizer(model, settings)
    if find_size:
        largest, neighbours = _largest_layout(feeds, mix), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        size = find_micro_batch_size(model, largest, hardware, settings.micro_batch_size, neighbours, at_most)
        state.set_micro_batch_size(size)
    if settings.compile:
        model.compile_with()
    tokenizer = mix.shape.tokenizer or (checkpoint.tokenizer if checkpoint else None)
    loader = Loader(feeds, mix.example_shares, settings.batch_size)
    sampler = CandidateSampler(sample.shares, settings.vocab_sample, settings.seed) if settings.vocab_sample else None
    return RunSetup(mix, loader, tokenizer, hardware, world, model, optimizer, sampler, state)
