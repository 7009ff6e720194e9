"""The training loop: step, log, evaluate, save, and know when to stop."""

import contextlib
import dataclasses
import threading
import time

import torch

from maskmill.errors import InputError, MaskmillError, StoppedError, UnreachableError
from maskmill.events import Listener, Notice, Progress
from maskmill.runs.checkpoint_store import Evaluation
from maskmill.runs.scores import weighted_mean
from maskmill_trainer.checkpoint.run_record import RunRecord
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.data.prefetch import Prefetcher
from maskmill_trainer.distributed.stop_signals import on_stop_signal
from maskmill_trainer.judging.evaluation import Scorer
from maskmill_trainer.metrics.flops import peak_tflops, training_flops
from maskmill_trainer.metrics.meter import Meter
from maskmill_trainer.metrics.result import Ending
from maskmill_trainer.setup.run_setup import Plan
from maskmill_trainer.step import Step, Stepper


class Loop:
    """Every process runs it, and decides each branch from values that all of them share."""

    def __init__(self, plan: Plan, record: RunRecord, listener: Listener, deadline: float) -> None:
        """`deadline` is a value of time.monotonic."""
        self.spec, self.state, self.schedule, self.mix = plan.spec, plan.state, plan.schedule, plan.mix
        self.model, self.world, self.loader = plan.model, plan.world, plan.loader
        self.record, self.listener, self.deadline = record, listener, deadline
        self.prefetcher = Prefetcher(
            plan.loader, plan.micro_batch_size, plan.schedule.steps, plan.hardware, plan.world
        )
        self.stepper = Stepper(plan.model, plan.optimizer, plan.spec, plan.hardware, plan.world)
        if plan.state.loss_scaler:
            self.stepper.scaler.load_state_dict(plan.state.loss_scaler)
        self.scorer = Scorer(plan.model, plan.hardware, plan.world, plan.micro_batch_size)
        self.peak_tflops = plan.spec.peak_tflops or peak_tflops(plan.hardware)
        self._signalled, self._meter = threading.Event(), Meter()
        self._figures: dict[str, float] = {}
        self._good_batch: Batch | None = None  # The latest that gave a finite loss.
        self._bad_steps = 0  # In a row.

    def run(self) -> Ending:
        with on_stop_signal(self._stop), contextlib.closing(self.prefetcher):
            try:
                ending = self._advance()
            except (InputError, UnreachableError, StoppedError) as error:  # For want of data, so no step is lost.
                self._save()
                raise type(error)(f"{error} {self._way_back()}") from None
            finally:
                self._stop_waiting()  # Or the prefetcher might wait on, for steps that will not be taken.
            finished = ending in ("steps", "target_accuracy")
            if finished and 0 < self.state.step == self._bad_steps:
                raise self._diverged("no step had a finite loss")
            self._save(even_at_start=finished)
            if ending is None:
                raise StoppedError(f"Stopped at step {self.state.step:,}. {self._way_back()}")
            if finished:
                self.record.export()
        return ending

    def _stop(self) -> None:
        self._signalled.set()
        self._stop_waiting()

    def _stop_waiting(self) -> None:
        for dataset in self.mix.datasets:
            dataset.stop_waiting()

    def _advance(self) -> Ending | None:
        """None if a signal ends it."""
        state, spec, first_step = self.state, self.spec, self.state.step
        while True:
            if self._is_due_for_evaluation() and not self._evaluate():
                return None
            if self._is_kept_for_good() and state.step not in state.kept:
                state.kept.append(state.step)
            if state.has_reached(spec.target_accuracy):
                return "target_accuracy"
            if state.step >= self.schedule.steps:
                return "steps"
            signalled, late = self.world.sum([self._signalled.is_set(), time.monotonic() >= self.deadline])
            if signalled:
                return None
            if late and state.step > first_step:  # However short the time, each start gets further.
                return "max_time"
            if (
                state.step % spec.save_every == 0
                or state.step in state.kept
                or (state.best and state.best.step == state.step)
            ):
                self._save()
            if state.step == first_step:
                self._report()
            self._step()

    def _step(self) -> None:
        state, started = self.state, time.perf_counter()
        with self.world.together():
            batches, tokens = self.prefetcher.fetch(state.step)
            waited = time.perf_counter() - started
        step = self.stepper.take(state.step, batches, self.schedule.rate(state.step))
        seconds = time.perf_counter() - started
        self._meter.add(step, sum(training_flops(self.model.config, batch) for batch in batches), seconds, waited)
        state.step += 1
        seen = self.world.sum(tokens) if len(tokens) > 1 else [0]
        for data, position, count in zip(state.data, self.loader.positions(state.step), seen, strict=True):
            data.position, data.tokens = position, data.tokens + int(count)
        state.tokens += int(step.sums.tokens)
        state.seconds += seconds
        state.skipped_steps += not step.applied
        self._note_fault(step, batches)
        if state.step % self.spec.log_every == 0 or state.step in (1, self.schedule.steps):
            self._log()
        self._report()

    def _note_fault(self, step: Step, batches: list[Batch]) -> None:
        if not step.fault:
            self._bad_steps, self._good_batch = 0, batches[0]
            return
        self._bad_steps += 1
        if self._bad_steps >= self.spec.max_bad_steps:
            first = self.state.step - self._bad_steps + 1
            raise self._diverged(step.fault + f", and no step from {first:,} on was usable" * (self._bad_steps > 1))
        self.listener(Notice(f"Step {self.state.step:,} is skipped: {step.fault}.", warning=True))

    def _report(self) -> None:
        self.listener(Progress("Training", self.state.step, self.schedule.steps, "steps", self._figures))

    def _log(self) -> None:
        if not self._meter.steps:
            return
        meter, self._meter = self._meter, Meter()
        self.state.train = meter.sums.scores()
        figures = meter.figures(self.world, self.peak_tflops)
        figures |= {"tokens": self.state.tokens, "skipped_steps": self.state.skipped_steps}
        if len(self.mix.names) > 1:
            figures |= {
                f"tokens/{name}": data.tokens for name, data in zip(self.mix.names, self.state.data, strict=True)
            }
        if self.stepper.scaler.is_enabled():
            figures["loss_scale"] = self.stepper.scaler.get_scale()
        self._figures = {name: value for name, value in figures.items() if value is not None}
        self.record.log("train", figures)

    def _is_kept_for_good(self) -> bool:
        """The last stable checkpoint is what a longer run, or another decay, branches from."""
        step, every = self.state.step, self.spec.keep_every
        return step > 0 and (
            bool(every and step % every == 0) or step == self.schedule.stable_until != self.schedule.steps
        )

    def _is_due_for_evaluation(self) -> bool:
        step, latest = self.state.step, self.state.latest
        due = step % self.spec.eval_every == 0 or step == self.schedule.steps
        return due and bool(self.mix.held_out) and not (latest and latest.step == step)

    def _evaluate(self) -> bool:
        """False if a signal cut it short. The resumed run then starts with it."""
        state = self.state
        self._log()
        by_dataset = {}
        for name, (dataset, split) in self.mix.held_out.items():
            by_dataset[name] = self.scorer.score(
                dataset, split, listener=self.listener, give_up=self._signalled.is_set
            )
            if by_dataset[name].num_examples < dataset.split(split).rows:
                return False
            if not by_dataset[name].is_finite:
                raise self._diverged("the held-out loss is not finite")
        # The datasets that are only scored count where no other has a held-out split.
        weights = {
            name: weight for name, weight in zip(self.mix.names, self.mix.weights, strict=True) if name in by_dataset
        }
        scores = weighted_mean([(by_dataset[name], weights.get(name, 1)) for name in weights or by_dataset])
        state.latest = Evaluation(step=state.step, scores=scores, by_dataset={} if self.mix.is_plain else by_dataset)
        state.first = state.first or state.latest
        self.record.log("eval", dataclasses.asdict(scores))
        for name, own in state.latest.by_dataset.items():
            self.record.log(f"eval/{name}", dataclasses.asdict(own))
        if (loss := scores.masked_lm_loss) is not None:
            if state.step and (not state.best or loss < (state.best.scores.masked_lm_loss or 0)):
                state.best = state.latest
            summary = f"loss {loss:.3f}, accuracy {scores.masked_lm_accuracy:.1%}"
            each = [f"; {name} {own.masked_lm_loss or 0:.3f}" for name, own in state.latest.by_dataset.items()]
            self.listener(Notice(f"Step {state.step:,}: held-out masked-LM {summary}{''.join(each)}"))
        return True

    def _save(self, even_at_start: bool = False) -> None:
        if self.state.step == 0 and not even_at_start:  # The seed gives those weights again.
            return
        if self.state.step != self.record.saved_step:
            self._require_sound_weights()
        self._log()
        self.state.loss_scaler = self.stepper.scaler.state_dict()
        self.record.save()

    def _require_sound_weights(self) -> None:
        """An update can spoil the weights although its own loss was finite. They must not push out good ones."""
        finite = bool(torch.stack([weight.isfinite().all() for weight in self.model.parameters()]).all())
        retried = self.scorer.score_batches(iter([self._good_batch] if self._good_batch else []))
        if self.world.any(not finite) or not retried.is_finite:
            raise self._diverged("the weights no longer give a finite loss")

    def _diverged(self, cause: str) -> MaskmillError:
        if self.state.step == 0:
            return InputError(f"Before the first step, {cause}. Check --init-checkpoint, or use --precision fp32.")
        saved = self.record.saved_step
        advice = f"Lower --learning-rate (it is {self.schedule.learning_rate:g})"
        if saved is not None:
            advice += f" and pass --allow-changes, to go on from the checkpoint of step {saved:,}"
        return MaskmillError(f"Training diverged at step {self.state.step:,}: {cause}. {advice}.")

    def _way_back(self) -> str:
        if (saved := self.record.saved_step) is None:
            return "The same command starts again."
        return f"The run is saved, and the same command goes on from step {saved:,}."
