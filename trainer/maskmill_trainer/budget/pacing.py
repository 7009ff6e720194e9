"""Keeping a run on time, by changing its number of steps as its real speed shows."""

import math
import time
from collections.abc import Callable

from maskmill.events import Listener, Notice
from maskmill.runs.budget import Clock, Decision, TrainingPlan
from maskmill.runs.state import RunState
from maskmill_trainer.budget import rules
from maskmill_trainer.data.ramps import Ramps
from maskmill_trainer.distributed.world import World
from maskmill_trainer.optim.schedule import Schedule

_LOOKS = 50  # At the clock, in a whole run.
_AIM, _TOLERANCE = 0.99, 0.01  # Shares of the budget.
_FIXED_WORK = 0.25  # What a step costs whatever its length, beside 1 for whole examples.
_OVERFITTED = 0.03  # In nats above the best held-out loss, once the text has been seen a few times.
_PASSES_BEFORE_OVERFITTING = 4


class Pacer:
    """The first process reads the clock and decides for all. Each decision is stored before it takes effect."""

    def __init__(
        self,
        state: RunState,
        plan: TrainingPlan,
        clock: Clock,
        length: int,
        world: World,
        store: Callable[[TrainingPlan], None],
        listener: Listener,
    ) -> None:
        """Keep to `plan`, which may reach beyond the state. `length` is that of the data's examples."""
        self._state, self._plan, self._clock, self._length = state, plan, clock, length
        self._world, self._store, self._listener = world, store, listener
        self._budget, self._spent_before = state.settings.budget or math.inf, state.budget_spent
        last = plan.decisions[-1] if plan.decisions else None
        # A run that had begun its decay when it was cut off ends as it was planned then.
        self._next_look = math.inf if last and last.is_in_decay else max(state.step, last.step + 1 if last else 0) + 1
        self._work, self._marks = 0.0, list[tuple[float, float]]()  # Each is the seconds spent, and the work done.
        self._evaluation_seconds = 0.0

    def spent(self) -> float:
        return self._spent_before + time.monotonic() - self._clock.started

    def note_step(self) -> None:
        length = Ramps.of(self._state.settings).length(self._state.step, self._length)
        self._work += _FIXED_WORK + length / self._length
        self._state.budget_spent = self.spent()

    def note_evaluation(self, seconds: float) -> None:
        """Count an evaluation's time, which the run will need once more after its last step."""
        # The first one takes longer, as it also counts tokens.
        self._evaluation_seconds = min(seconds, self._evaluation_seconds or seconds)

    def adjust(self) -> bool:
        """Take the decision of this step, if it has one, into the state. Return whether it has."""
        state, plan = self._state, self._plan
        settings, step = state.settings, state.step
        decision = next((each for each in plan.decisions if each.step == step), None)
        starts_decay = step == Schedule.saved(settings).stable_until
        is_free = not (plan.decisions and step <= plan.decisions[-1].step) and self._next_look != math.inf
        if is_free and (step >= self._next_look or starts_decay or self._is_overfitted()):
            self._next_look = step + max(3, settings.steps // _LOOKS)
            decision, plan.most_steps = self._world.gather((self._decided(starts_decay), plan.most_steps))[0]
            if decision:
                plan.decisions.append(decision)
                with self._world.together():
                    if self._world.is_first:
                        self._store(plan)
        if decision:
            state.settings = settings.model_copy(update=decision.settings)
            state.plan = plan.model_copy(update={"decisions": [each for each in plan.decisions if each.step <= step]})
        return decision is not None

    def _is_overfitted(self) -> bool:
        state = self._state
        if not (state.latest and state.best and state.latest.step == state.step):
            return False
        rise = (state.latest.scores.masked_lm_loss or 0) - (state.best.scores.masked_lm_loss or 0)
        return rise > _OVERFITTED and state.tokens > _PASSES_BEFORE_OVERFITTING * self._plan.text_tokens

    def _decided(self, starts_decay: bool) -> Decision | None:
        step, steps = self._state.step, self._state.settings.steps
        self._marks.append((self.spent(), self._work))
        soon = step + max(rules.FEWEST_STEPS, step // 10)
        if self._is_overfitted() and soon < min(steps, self._plan.most_steps):
            self._plan.most_steps = soon
            message = "The held-out loss is rising, as the model learns its text by heart. So the run ends early."
            self._listener(Notice(message, warning=True))
        wanted = steps
        if len(self._marks) > 1:  # The speed is that of the last fifth of a run, with its evaluations and saves.
            (then, work_then), (now, work) = self._marks[max(0, len(self._marks) - 1 - _LOOKS // 5)], self._marks[-1]
            wanted = self._steps_in_time((now - then) / (work - work_then))
        fewest = min(steps, step + 1 + (steps - step) // 10)  # One stall is not to end the run.
        wanted = max(fewest, min(wanted, self._plan.most_steps))
        return self._ending_at(wanted) if wanted != steps or starts_decay else None

    def _steps_in_time(self, seconds_of_work: float) -> int:
        """Return the run's length that ends on time, which is the present one if that is near enough."""
        settings, step = self._state.settings, self._state.step
        closing = self._evaluation_seconds + self._plan.closing_seconds + self._clock.closing
        left, steps = _AIM * self._budget - closing - self.spent(), settings.steps

        def step_seconds(steps: int) -> float:
            share = Ramps(steps, settings.start_length).mean_share(self._length, step)
            return seconds_of_work * (_FIXED_WORK + share)

        if abs((steps - step) * step_seconds(steps) - left) <= _TOLERANCE * self._budget:
            return steps
        for _ in range(3):  # The examples' lengths depend on the steps.
            steps = step + max(1, round(left / step_seconds(steps)))
        return steps

    def _ending_at(self, steps: int) -> Decision:
        """Return the lengths of a run of so many steps, whose rate goes on from where it is."""
        settings, step, chosen = self._state.settings, self._state.step, self._plan.chosen
        warmup, decay, head = settings.warmup_steps, settings.decay_steps, settings.head_steps or 0
        if "warmup_steps" in chosen and step < head + warmup:
            warmup = math.ceil(rules.WARMUP_SHARE * steps)
        if decay and (left := settings.steps - step) < decay:
            decay = min(steps, round((steps - step) * decay / left))
        elif decay is not None:
            decay = min(round(rules.DECAY_SHARE * steps) if "decay_steps" in chosen else decay, steps - step)
        return Decision(step=step, steps=steps, warmup_steps=min(warmup, steps - (decay or 0)), decay_steps=decay)
