"""All that a run writes: metrics, checkpoints and the model. The first process writes, and all hear of a failure."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping

from maskmill.events import Listener, Notice
from maskmill.runs.checkpoint_store import CONFIG, OPTIMIZER, WEIGHTS, RunState
from maskmill.runs.run_folder import MODEL_CARD, RunFolder
from maskmill.storage.folder import Log
from maskmill_trainer.checkpoint.model_card import model_card
from maskmill_trainer.checkpoint.weights import as_safetensors, export, model_files, weights_file
from maskmill_trainer.metrics.tensorboard_log import TensorBoardLog
from maskmill_trainer.optim.adam import optimizer_tensors
from maskmill_trainer.setup.run_setup import Plan


class RunRecord:
    def __init__(self, run: RunFolder, plan: Plan, saved: RunState | None) -> None:
        """`saved` is the checkpoint that the run goes on from."""
        self._run, self._saved, self._state = run, saved, plan.state
        self._model, self._optimizer, self._mix = plan.model, plan.optimizer, plan.mix
        self._tokenizer = plan.tokenizer
        self._world, self._keep = plan.world, plan.spec.keep_checkpoints
        self._may_have_model = saved is not None
        self._metrics: Log | None = None
        self._board: TensorBoardLog | None = None

    @property
    def saved_step(self) -> int | None:
        return self._saved.step if self._saved else None

    def start(self, listener: Listener) -> None:
        state, saved = self._state, self._saved
        with self._world.together():
            if not self._world.is_first:
                return
            if saved:
                self._run.checkpoints.prune(saved, self._keep)
            else:
                self._run.clear()
            self._metrics = self._run.start(state)
            self._board = TensorBoardLog(self._run.tensorboard, state.step + 1 if saved else 0)
            self._check_space(listener)

    def _check_space(self, listener: Listener) -> None:
        # Each checkpoint is the weights and two moments. There are the kept, the best, a new one, and the model.
        for_good = self._state.settings["steps"] // (self._state.settings["keep_every"] or math.inf)
        copies = 3 * (self._keep + 2 + for_good - len(self._run.checkpoints.steps())) + 1
        needed = copies * sum(weight.nbytes for weight in self._model.parameters())
        if (free := self._run.folder.free_bytes()) is not None and needed > free:
            message = (
                f"The checkpoints may take {needed / 1e9:,.2f} GB, and the disk of {self._run.folder} has "
                f"{free / 1e9:,.2f} GB free. Free some space, or lower --keep-checkpoints."
            )
            listener(Notice(message, warning=True))

    def log(self, split: str, figures: Mapping[str, float | None]) -> None:
        with self._world.together():
            if self._metrics and self._board:
                line = json.dumps({"step": self._state.step, "split": split, **figures}, allow_nan=False)
                self._metrics.append(f"{line}\n".encode())
                self._board.add(self._state.step, split, figures)

    def save(self) -> None:
        state = self._state
        with self._world.together():
            if self._metrics and self._board:  # First: a resumed run will not take these steps again.
                self._metrics.flush()
                self._board.log.flush()
            if self._world.is_first and state != self._saved:
                if state.step == self.saved_step:  # The same weights, evaluated since.
                    self._run.checkpoints.update(state)
                else:
                    if self._may_have_model:  # A finished run has been made longer, and may stop before its new end.
                        self._run.retire_model()
                        self._may_have_model = False
                    self._run.checkpoints.save(state, self._checkpoint_files())
                self._run.checkpoints.prune(state, self._keep)
        self._saved = state.model_copy(deep=True)

    def _checkpoint_files(self) -> Iterator[tuple[str, bytes]]:
        yield OPTIMIZER, as_safetensors(optimizer_tensors(self._model, self._optimizer))
        yield from model_files(self._model, self._tokenizer)

    def export(self) -> None:
        """A model that is there already is left alone, with any changes that its owner made to the card."""
        folder, state = self._run.model, self._state
        with self._world.together():
            if not self._world.is_first:
                return
            expected = (state.sha256[WEIGHTS], state.model_sha256)
            if folder.exists(CONFIG) and folder.exists(WEIGHTS) and folder.sha256(WEIGHTS) in expected:
                return
            if (checksum := hashlib.sha256(weights_file(self._model)).hexdigest()) not in expected:
                state.model_sha256 = checksum  # An earlier release saved the checkpoint, with other tensors.
                self._run.checkpoints.update(state)
            folder.remove(CONFIG)
            folder.put(MODEL_CARD, model_card(self._model, self._mix, state).encode())
            export(self._model, self._tokenizer, folder)
