"""One process's part in a run: take up its folder, start or resume, and run the loop."""

import contextlib
import math

from maskmill.data.fit import require_examples_for
from maskmill.errors import InputError
from maskmill.events import Listener, ignore
from maskmill.runs.mix import Mix
from maskmill.runs.run_folder import RunFolder
from maskmill.specs.training import TrainSpec
from maskmill_trainer.checkpoint.run_record import RunRecord
from maskmill_trainer.distributed.hardware import Hardware, explain_failures
from maskmill_trainer.distributed.world import World, joined
from maskmill_trainer.loop import Loop
from maskmill_trainer.metrics.result import TrainResult, result_of
from maskmill_trainer.setup.run_setup import new_plan, resumed_plan

_MEMORY_FIX = "Lower --micro-batch-size, or use --activation-checkpointing. The run keeps its checkpoints."


def open_data(spec: TrainSpec, processes: int, listener: Listener) -> Mix:
    """Also refuses what can be refused without a model or a device."""
    require_examples_for(processes, spec.batch_size)
    RunFolder(spec.out).require_kept(spec.first_weights, spec.overwrite)
    return Mix(spec, listener)


def train_in_this_process(
    spec: TrainSpec, listener: Listener, started: float, rendezvous: str = "env://"
) -> TrainResult:
    """--max-time counts from `started`, a value of time.monotonic."""
    hardware, run = Hardware.choose(spec.device, spec.precision), RunFolder(spec.out)
    with joined(hardware.device, rendezvous) as world, explain_failures(_MEMORY_FIX), contextlib.ExitStack() as claim:
        listener, saved = listener if world.is_first else ignore, None
        with world.together():
            mix = open_data(spec, world.size, listener)
            if world.is_first:
                mix.require_shards()
                claim.enter_context(run.claim(listener))
                run.require_usable(spec.overwrite)
                saved = None if spec.overwrite else run.checkpoints.newest_whole(listener)
        saved = world.gather(saved)[0]
        _require_agreement(spec, mix, world)
        with world.together():
            if saved:
                plan = resumed_plan(spec, mix, hardware, world, listener, saved, run.checkpoints.at(saved.step))
            else:
                plan = new_plan(spec, mix, hardware, world, listener)
        plan.state.settings["micro_batch_size"] = min(world.gather(plan.micro_batch_size))
        plan.announce(listener)
        record = RunRecord(run, plan, saved)
        record.start(listener)
        ending = Loop(plan, record, listener, deadline=started + (spec.max_time or math.inf)).run()
    return result_of(ending, plan.state, run, mix)


def _require_agreement(spec: TrainSpec, mix: Mix, world: World) -> None:
    """Processes that disagree would train on wrong batches, or wait for each other for ever."""
    own = spec.model_dump(exclude={"out", "max_time"})
    own["dataset"] = ", ".join(dataset.manifest.fingerprint for dataset in mix.datasets)
    own["eval_datasets"] = [dataset.manifest.fingerprint for dataset, _ in mix.held_out.values()]
    first, *others = world.gather(own)
    for rank, theirs in enumerate(others, 1):
        if name := next((name for name in first if first[name] != theirs.get(name)), None):
            raise InputError(
                f"Rank 0 has {name} {first[name]} and rank {rank} has {theirs.get(name)}. Give all the same command."
            )
