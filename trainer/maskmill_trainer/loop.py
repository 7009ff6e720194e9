"""The training loop: evaluate, know when to stop, save, and step."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from functools import partial

from maskmill.errors import InputError, MaskmillError, StoppedError, UnreachableError
from maskmill.events import TRAINING, Listener, Notice, Progress
from maskmill.phrases import Phrase, joined
from maskmill.tasks.task import Task
from maskmill_trainer.budget.pacing import Pacer
from maskmill_trainer.checkpoint.run_record import RunRecord
from maskmill_trainer.data.prefetch import Fetched, Prefetcher
from maskmill_trainer.distributed.hardware import is_out_of_memory
from maskmill_trainer.distributed.stop_signals import on_stop_signal
from maskmill_trainer.distributed.world import Addends
from maskmill_trainer.judging.divergence import DivergenceWatch
from maskmill_trainer.judging.held_out import HeldOut
from maskmill_trainer.judging.scorer import Scorer
from maskmill_trainer.metrics.peak_flops import peak_tflops
from maskmill_trainer.metrics.result import Ending
from maskmill_trainer.metrics.training_log import Step, TrainingLog
from maskmill_trainer.optim.schedule import Schedule
from maskmill_trainer.setup.run_setup import RunSetup
from maskmill_trainer.step import BatchTooLargeError, Stepper


class RestartNeededError(MaskmillError):
    """Memory ran out where the run cannot go on in place: other processes may hang, or an update is half done."""

    micro_batch_size: int  # To go on with, from the last checkpoint.


class Loop:
    """Every process runs it, and decides each branch from values that all of them share."""

    def __init__(
        self,
        setup: RunSetup,
        record: RunRecord,
        listener: Listener,
        task: Task | None = None,
        pacer: Pacer | None = None,
    ) -> None:
        state, model, hardware, world = setup.state, setup.model, setup.hardware, setup.world
        settings = state.settings
        self.setup, self.state, self.record, self.listener = setup, state, record, listener
        self.pacer = pacer
        batch_of = partial(model.batch_of, method=hardware.attention)
        self.prefetcher = Prefetcher(setup.loader, batch_of, settings, world, setup.sampler)
        self.stepper = Stepper(model, setup.optimizer, settings.seed, hardware, world)
        if state.loss_scaler:
            self.stepper.scaler.load_state_dict(state.loss_scaler)
        peak = settings.peak_tflops or peak_tflops(hardware)
        self.log = TrainingLog(state, setup.mix.names, peak, record.log)
        self.scorer = scorer = Scorer(model, hardware, world, settings.micro_batch_size)
        self.watch = DivergenceWatch(state, record, scorer, listener)
        self.held_out = HeldOut(setup.mix, state, scorer, self.watch, record.log, listener)
        self._signalled = threading.Event()
        self._deadline = math.inf
        # Each step's exchange brings these for the next one, which else needs exchanges of its own.
        self._alarms: list[float] | None = None
        self._counts: list[float] | None = None
        self.tracker = None
        if task:
            from maskmill_trainer.judging.probe import tracking  # It loads scikit-learn.

            subject = tracking.subject_of(state, model, setup.tokenizer, hardware, listener)
            self.tracker = tracking.ProbeTracker(task, subject, state, world, record.log, listener)

    def _train(self) -> Ending | None:
        """Take steps until something ends the run, and return what did. None stands for a signal."""
        state, settings, first_step = self.state, self.state.settings, self.state.step
        while True:
            if self.held_out.is_due:
                self.log.write_line()
                started = time.monotonic()
                if not self.held_out.evaluate(give_up=self._signalled.is_set):
                    return None
                self._alarms = None  # They are old by now.
                if self.pacer:
                    self.pacer.note_evaluation(time.monotonic() - started)
            if self.pacer and not state.is_finished and self.pacer.adjust():
                self.prefetcher.follow(state.settings)
                self._counts = None
            if self.tracker:
                self.tracker.probe_if_due()
            if self._is_kept_for_good() and state.step not in state.kept:
                state.kept.append(state.step)
            if state.is_finished:
                return "target_accuracy" if state.has_reached_target else "steps"
            signalled, late, write_failed = self._alarms or self.setup.world.sum(self._own_alarms())
            if write_failed:
                self.record.settle()
            if signalled:
                return None
            if late and state.step > first_step:  # However short the time, each start gets further.
                return "max_time"
            is_best = state.best and state.best.step == state.step
            if state.step % settings.save_every == 0 or state.step in state.kept or is_best:
                self._save(behind=True)
            if state.step == first_step:
                self._report()
            self._step()
            if state.step % settings.log_every == 0 or state.step in (1, state.settings.steps):
                self.log.write_line()
            self.held_out.add_to_curve()
            self._report()

    def _step(self) -> None:
        state, setup, started = self.state, self.setup, time.perf_counter()
        step, fetched = self._take_step()
        seconds, summed, processes = time.perf_counter() - started, step.summed, setup.world.size
        self.log.add(step, summed["flops"][0] / processes, seconds, summed["waited"][0] / processes)
        self._alarms = summed["alarms"] if processes > 1 else None  # Alone, asking anew costs nothing.
        self._counts = summed["next counts"] if summed["next is ready"] == [processes] else None
        state.step += 1
        state.tokens += int(step.sums.tokens)
        state.seconds += seconds
        if self.pacer:
            self.pacer.note_step()
        state.skipped_steps += not step.applied
        seen = summed["tokens"] if len(state.data) > 1 else [0]  # A lone dataset has no count of its own.
        for data, position, count in zip(state.data, setup.loader.positions(state.step), seen, strict=True):
            data.position, data.tokens = position, data.tokens + int(count)
        self.watch.note(step.fault, fetched.batches)

    def _take_step(self) -> tuple[Step, Fetched]:
        """Fetch the step's data and take it. A lone process that runs out of memory halves its micro-batch."""
        index, world = self.state.step, self.setup.world
        self.stepper.train_only(self.state.new_weights if index < (self.state.settings.head_steps or 0) else None)
        while True:
            started = time.perf_counter()
            with contextlib.nullcontext() if self._counts else world.together():  # Data that is ready cannot fail.
                fetched = self.prefetcher.fetch(index)
                news = partial(self._news, fetched, time.perf_counter() - started)
            try:
                rate = Schedule.saved(self.state.settings).rate(index)
                return self.stepper.take(index, fetched.batches, rate, self._counts, news), fetched
            except BatchTooLargeError:
                if world.size > 1 or self.state.settings.micro_batch_size == 1:
                    raise
            size = self._smaller_size()
            self.state.set_micro_batch_size(size)
            self.prefetcher.follow(self.state.settings)
            self.scorer.batch_size = size
            message = Phrase(
                "Memory ran out at step {:,}, which is taken again with {micro_batch_size}.",
                index + 1,
                micro_batch_size=size,
            )
            self.listener(Notice(message, warning=True))

    def _news(self, fetched: Fetched, waited: float) -> Addends:
        """Return all that this process has to tell the others in a step, about this step and the next."""
        upcoming = self.prefetcher.peek(self.state.step + 1)
        return {
            "tokens": fetched.tokens,
            "flops": [sum(map(self.setup.model.training_flops, fetched.batches))],
            "waited": [waited],
            "alarms": self._own_alarms(),
            "next is ready": [upcoming is not None],
            "next counts": self.stepper.counts_of(upcoming.batches if upcoming else []),
        }

    def _own_alarms(self) -> list[float]:
        return [self._signalled.is_set(), time.monotonic() >= self._deadline, self.record.has_failed]

    def _smaller_size(self) -> int:
        return math.ceil(self.state.settings.micro_batch_size / 2)

    @contextlib.contextmanager
    def _restarting_if_memory_runs_out(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if not is_out_of_memory(error) or self.state.settings.micro_batch_size == 1:
                raise
            size = self._smaller_size()
            fix = Phrase("Add {micro_batch_size} to go on from the last checkpoint.", micro_batch_size=size)
            restart = RestartNeededError(f"Memory ran out after step {self.state.step:,}.", fix)
            restart.micro_batch_size = size
            raise restart from None

    def run(self, deadline: float) -> Ending:
        """Train, save however that ends, and export a finished model. `deadline` is a value of time.monotonic."""
        self._deadline = deadline
        with (
            on_stop_signal(self._stop),
            contextlib.closing(self.prefetcher),
            contextlib.closing(self.record),
            self._restarting_if_memory_runs_out(),
        ):
            try:
                ending = self._train()
            except (InputError, UnreachableError, StoppedError) as error:  # The data failed, and the steps are good.
                self._save()
                fix = joined(" ", filter(None, [error.fix, self._way_back()]))
                raise type(error)(error.cause, fix, field=error.field) from None
            finally:
                self.setup.mix.stop_waiting()  # Or the prefetcher might wait on, for steps that will not be taken.
            if finished := ending in ("steps", "target_accuracy"):
                self.watch.require_a_good_step()
            self._save(even_at_start=finished)
            if ending is None:
                raise StoppedError(f"Stopped at step {self.state.step:,}.", self._way_back())
            if finished:
                self.record.export(self.setup.mix)
        return ending

    def _stop(self) -> None:
        self._signalled.set()
        self.setup.mix.stop_waiting()

    def _report(self) -> None:
        self.listener(Progress(TRAINING, self.state.step, self.state.settings.steps, "steps", self.log.figures))

    def _is_kept_for_good(self) -> bool:
        """Return whether this step's checkpoint is never pruned. A longer run branches from the last stable one."""
        step, every, schedule = self.state.step, self.state.settings.keep_every, Schedule.saved(self.state.settings)
        return step > 0 and (bool(every and step % every == 0) or step == schedule.stable_until != schedule.steps)

    def _save(self, even_at_start: bool = False, behind: bool = False) -> None:
        if self.state.step == 0 and not even_at_start:  # The seed gives those weights again.
            return
        if self.state.step != self.record.saved_step:
            self.watch.require_sound_weights()  # Spoiled ones must not push out a good checkpoint.
        self.log.write_line()
        self.state.loss_scaler = self.stepper.scaler.state_dict()
        self.record.save(behind)

    def _way_back(self) -> str:
        if (saved := self.record.saved_step) is None:
            return "The same command starts again."
        return f"The run is saved, and the same command goes on from step {saved:,}."
