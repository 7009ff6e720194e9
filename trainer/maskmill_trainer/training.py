"""`train`: start the processes, and in each take up the run's folder, start or resume, and run the loop."""

import contextlib
import dataclasses
import gc
import math
import time
from functools import partial

from maskmill.data.fit import require_examples_for
from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.model_files.checkpoint import refuse_named_size
from maskmill.phrases import Phrase
from maskmill.runs.budget import TRAINING_PLAN, Clock, TrainingPlan
from maskmill.runs.mix import Mix
from maskmill.runs.run_folder import RunFolder
from maskmill.specs.training import TrainSpec
from maskmill.tasks.reading import task_of_run
from maskmill_trainer.budget.pacing import Pacer
from maskmill_trainer.budget.starting import plan_of
from maskmill_trainer.checkpoint.run_record import RunRecord
from maskmill_trainer.distributed.hardware import Hardware, explain_failures, gpu_count
from maskmill_trainer.distributed.launcher import launch
from maskmill_trainer.distributed.world import World, is_launched, joined
from maskmill_trainer.loop import Loop, RestartNeededError
from maskmill_trainer.metrics.result import TrainResult, result_of
from maskmill_trainer.setup.branching import with_inherited
from maskmill_trainer.setup.run_setup import new_run, resumed_run

_MEMORY_FIX = Phrase(
    "Lower {micro_batch_size}, or use {activation_checkpointing}. The run keeps its checkpoints.",
    activation_checkpointing=True,
)


def train(spec: TrainSpec, listener: Listener = ignore) -> TrainResult:
    """Start the run in `spec.out`, or go on with it, in a process for each GPU.

    At Ctrl-C or SIGTERM it saves, and raises StoppedError. The same call then goes on from there.
    """
    return train_by(Clock(time.monotonic()), spec, listener)


def train_by(clock: Clock, spec: TrainSpec, listener: Listener) -> TrainResult:
    """Do as `train` does, for a command that has more to do within the budget."""
    deadline, gpus = time.monotonic() + (spec.max_time or math.inf), gpu_count(spec.device)
    spec = with_inherited(spec)
    while True:
        try:
            return _start(spec, gpus, deadline, clock, listener)
        except RestartNeededError as error:
            if is_launched():  # Only their launcher can end the other processes.
                raise
            size = error.micro_batch_size
            sequel = Phrase("The run goes on from its last checkpoint with {micro_batch_size}.", micro_batch_size=size)
            listener(Notice(Phrase("{} {}", error.cause, sequel), warning=True))
        gc.collect()  # The failed attempt's tensors.
        has_checkpoint = bool(RunFolder(spec.out).checkpoints.steps())  # Any that are there are ours.
        overwrite = spec.overwrite and not has_checkpoint
        if has_checkpoint:  # It knows the time that was spent on it.
            clock = clock._replace(started=time.monotonic())
        spec = spec.model_copy(update={"micro_batch_size": size, "overwrite": overwrite})


def _start(spec: TrainSpec, gpus: int, deadline: float, clock: Clock, listener: Listener) -> TrainResult:
    count = spec.processes or (min(gpus, spec.batch_size) if spec.has_batch_size else gpus)
    if is_launched() or count <= 1:
        return _train_here(spec, deadline, clock, listener)
    if 0 < gpus < count:
        raise InputError(
            Phrase("{processes} is more than this machine's {} GPUs.", gpus, processes=count), "Lower it."
        )
    _open_data(spec, count, listener)
    return launch(partial(_train_here, spec, deadline, clock), count, listener)


def _open_data(spec: TrainSpec, processes: int, listener: Listener) -> Mix:
    """Refuse what can be refused without a model or a device, and open the datasets."""
    if spec.init_checkpoint:
        refuse_named_size(spec.model)
    if spec.has_batch_size:
        require_examples_for(processes, spec.batch_size)
    RunFolder(spec.out).require_kept(spec.first_weights, spec.overwrite)
    return Mix(spec, listener)


def _train_here(
    spec: TrainSpec, deadline: float, clock: Clock, listener: Listener, rendezvous: str = "env://"
) -> TrainResult:
    """Do this process's part of the run. `deadline` is a value of time.monotonic."""
    hardware, run = Hardware.choose(spec.device, spec.precision), RunFolder(spec.out)
    with joined(hardware.device, rendezvous) as world, explain_failures(_MEMORY_FIX), contextlib.ExitStack() as claim:
        listener, saved = listener if world.is_first else ignore, None
        with world.together():
            task = task_of_run(spec, listener)
            mix = _open_data(spec, world.size, listener)
            if world.is_first:
                mix.require_shards()
                claim.enter_context(run.claim(listener))
                run.require_usable(spec.overwrite)
                saved = None if spec.overwrite else run.checkpoints.newest_whole(listener)
        saved = world.gather(saved)[0]
        _require_agreement(spec, mix, world)
        clock = clock.once_data_is_ready(spec.budget or 0)
        if plan := plan_of(spec, saved, mix, hardware, world, clock, listener):
            spec = spec.model_copy(update=plan.settings_at(saved.step if saved else 0))
            hardware = Hardware.choose(spec.device, spec.precision)
        with world.together():
            if saved:
                setup = resumed_run(spec, mix, hardware, world, listener, saved, run.checkpoints.at(saved.step))
            else:
                setup = new_run(spec, mix, hardware, world, listener)
        setup.state.set_micro_batch_size(min(world.gather(setup.state.settings.micro_batch_size)))
        setup.announce(listener)
        if spec.compile is None:
            setup.try_compiler(listener)
        record = RunRecord(run, saved, setup.state, setup.model, setup.optimizer, setup.tokenizer, world)
        record.start(listener)
        pacer = None
        if plan:
            setup.state.plan = setup.state.plan or plan.model_copy(deep=True)
            store = partial(TrainingPlan.store, folder=run.folder, name=TRAINING_PLAN)
            pacer = Pacer(setup.state, plan, clock, mix.shape.length, world, store, listener)
        ending = Loop(setup, record, listener, task, pacer).run(deadline)
    result = result_of(ending, setup.state, run, mix)
    if plan and plan.compared_words and result.model and world.is_first:
        from maskmill_trainer.judging.compare.before_and_after import before_and_after

        return dataclasses.replace(result, comparison=before_and_after(spec, mix, plan.compared_words, listener))
    return result


def _require_agreement(spec: TrainSpec, mix: Mix, world: World) -> None:
    """Refuse processes with different settings or data. They would train on wrong batches, or wait for ever."""
    own = spec.model_dump(exclude={"out", "max_time"})
    own["dataset"] = ", ".join(dataset.manifest.fingerprint for dataset in mix.datasets)
    own["eval_datasets"] = [dataset.manifest.fingerprint for dataset, _ in mix.held_out.values()]
    first, *others = world.gather(own)
    for rank, theirs in enumerate(others, 1):
        if name := next((name for name in first if first[name] != theirs.get(name)), None):
            raise InputError(
                f"Rank 0 has {name} {first[name]} and rank {rank} has {theirs.get(name)}.",
                "Give all the same command.",
            )
