"""The plan that a command starts with: a new one, or the one that its run has stored."""

import time

from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase
from maskmill.runs.budget import TRAINING_PLAN, Clock, TrainingPlan, as_settings, stored
from maskmill.runs.mix import Mix
from maskmill.runs.state import RunState
from maskmill.specs.training import TrainSpec
from maskmill.storage import folder_at
from maskmill_trainer.budget.planning import Planner
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World


def plan_of(
    spec: TrainSpec,
    saved: RunState | None,
    mix: Mix,
    hardware: Hardware,
    world: World,
    clock: Clock,
    listener: Listener,
) -> TrainingPlan | None:
    """Return the same plan in every process, or None for a run without a budget."""
    if not spec.budget:
        if not (saved or spec.needs_counts):
            hint = Phrase("Tip: {budget} chooses the settings that make the best model in that time.", budget="10m")
            listener(Notice(hint))
        return None
    plan = None
    with world.together():
        if saved and world.is_first:
            plan = _stored_plan(spec, saved)
        elif not saved:  # All measure, as they will share the machine when they train.
            plan = _new_plan(spec, Planner(spec, mix, hardware, world.size), clock, listener)
    first: TrainingPlan | None = world.gather(plan)[0]
    return first


def _new_plan(spec: TrainSpec, planner: Planner, clock: Clock, listener: Listener) -> TrainingPlan:
    end = clock.started + (spec.budget or 0) - clock.closing
    candidates = list(planner.candidates(end - time.monotonic()))
    seconds = end - time.monotonic()
    best = planner.best_of(candidates, seconds)
    plan = planner.plan(best, seconds)
    listener(Notice(Phrase("The budget chose: {}", as_settings(plan.chosen))))
    for notice in planner.advice(best, seconds):
        listener(notice)
    return plan


def _stored_plan(spec: TrainSpec, saved: RunState) -> TrainingPlan | None:
    """Return the checkpoint's plan, with the decisions that were taken after it. What the user now gives wins."""
    if not (plan := saved.plan):
        return None
    later = stored(TrainingPlan, folder_at(spec.out), TRAINING_PLAN)
    if later and later.decisions[: len(plan.decisions)] == plan.decisions:
        plan = later
    given = spec.stated
    chosen = {name: value for name, value in plan.chosen.items() if name not in given}
    return plan.model_copy(update={"chosen": chosen}, deep=True)
