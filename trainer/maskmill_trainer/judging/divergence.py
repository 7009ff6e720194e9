"""Noticing that training has diverged, before it spoils a checkpoint."""

import torch

from maskmill.errors import InputError, MaskmillError
from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase
from maskmill.runs.state import RunState
from maskmill_trainer.checkpoint.run_record import RunRecord
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.judging.scorer import Scorer


class DivergenceWatch:
    def __init__(self, state: RunState, record: RunRecord, scorer: Scorer, listener: Listener) -> None:
        self._state, self._record, self._scorer, self._listener = state, record, scorer, listener
        self._good_batches: list[Batch] = []  # One of the latest step that had no fault, to try the weights on.
        self._bad_steps = 0  # In a row.

    def note(self, fault: str | None, batches: list[Batch]) -> None:
        """Take note of a step. Warn of a fault, and end the run at too many in a row."""
        if not fault:
            self._bad_steps, self._good_batches = 0, batches[:1]
            return
        self._bad_steps += 1
        if self._bad_steps < self._state.settings.max_bad_steps:
            self._listener(Notice(f"Step {self._state.step:,} is skipped: {fault}.", warning=True))
            return
        if self._bad_steps > 1:
            fault += f", and no step from {self._state.step - self._bad_steps + 1:,} on was usable"
        raise self.error(fault)

    def require_a_good_step(self) -> None:
        if 0 < self._state.step == self._bad_steps:
            raise self.error("no step had a finite loss")

    def require_sound_weights(self) -> None:
        """Refuse weights that an update has spoiled although its own loss was finite."""
        finite = bool(torch.stack([weight.isfinite().all() for weight in self._scorer.model.parameters()]).all())
        retried = self._scorer.sums_of(self._good_batches)
        if self._scorer.world.any(not finite) or not retried.is_finite:
            raise self.error("the weights no longer give a finite loss")

    def error(self, cause: str) -> MaskmillError:
        """Return the error that ends the run. `cause` is a clause."""
        if self._state.step == 0:
            fix = Phrase("Check {init_checkpoint}, or use {precision}.", precision="fp32")
            return InputError(f"Before the first step, {cause}.", fix)
        fix = Phrase("Lower {learning_rate} (it is {:g})", self._state.settings.learning_rate)
        if (saved := self._record.saved_step) is not None:
            fix += Phrase(
                " and pass {allow_changes}, to go on from the checkpoint of step {:,}", saved, allow_changes=True
            )
        return MaskmillError(f"Training diverged at step {self._state.step:,}: {cause}.", fix + ".")
