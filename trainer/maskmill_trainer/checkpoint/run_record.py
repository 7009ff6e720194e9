"""All that a run writes: metrics, checkpoints and the model. The first process writes, and all hear of a failure."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from maskmill.errors import MaskmillError
from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase
from maskmill.runs.checkpoint_store import CONFIG, OPTIMIZER, WEIGHTS
from maskmill.runs.mix import Mix
from maskmill.runs.run_folder import MODEL_CARD, RunFolder
from maskmill.runs.state import RunState
from maskmill.storage.folder import Log
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.checkpoint.model_card import model_card
from maskmill_trainer.checkpoint.optimizer_state import optimizer_tensors
from maskmill_trainer.checkpoint.provenance import with_data
from maskmill_trainer.checkpoint.saving import as_safetensors, model_files, save_model, weights_file
from maskmill_trainer.distributed.world import World
from maskmill_trainer.metrics.tensorboard_log import TensorBoardLog
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.optim.optimizer import Optimizer


def writes_behind(device: torch.device) -> bool:
    """Return whether checkpoints are written while training goes on. On the CPU, both would need the same memory."""
    return device.type == "cuda"


class RunRecord:
    def __init__(
        self,
        run: RunFolder,
        saved: RunState | None,
        state: RunState,
        model: Model,
        optimizer: Optimizer,
        tokenizer: Tokenizer | None,
        world: World,
    ) -> None:
        """Keep the record of a run that goes on from the checkpoint `saved`, and that changes `state` as it goes."""
        self._run, self._saved, self._state, self._world = run, saved, state, world
        self._model, self._optimizer, self._tokenizer = model, optimizer, tokenizer
        self._keep = state.settings.keep_checkpoints
        self._may_have_model = saved is not None
        self._metrics: Log | None = None
        self._board: TensorBoardLog | None = None
        self._log_failure: OSError | MaskmillError | None = None
        self._writer = ThreadPoolExecutor(1, "maskmill-save")
        self._writing: Future[None] | None = None
        self._begun: RunState | None = None  # The state of a save that is not yet settled.

    @property
    def saved_step(self) -> int | None:
        """The step of the newest checkpoint, which may still be on its way."""
        newest = self._begun or self._saved
        return newest.step if newest else None

    @property
    def has_failed(self) -> bool:
        """Whether this process knows of a failed write, which `settle` will raise."""
        return bool(self._log_failure or (self._writing and self._writing.done() and self._writing.exception()))

    def start(self, listener: Listener) -> None:
        """Remove what the run will write again, and open its logs."""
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
        settings, weights = self._state.settings, sum(weight.nbytes for weight in self._model.parameters())
        each = weights + sum(tensor.nbytes for tensor in optimizer_tensors(self._model, self._optimizer).values())
        for_good = settings.steps // settings.keep_every if settings.keep_every else 0
        # Besides the kept checkpoints there are the best, a new one, and the model.
        needed = each * (self._keep + for_good + 2 - len(self._run.checkpoints.steps())) + weights
        if (free := self._run.folder.free_bytes()) is not None and needed > free:
            message = (
                f"The checkpoints may take {needed / 1e9:,.2f} GB, and the disk of {self._run.folder} has "
                f"{free / 1e9:,.2f} GB free. "
            ) + Phrase("Free some space, or lower {keep_checkpoints}.")
            listener(Notice(message, warning=True))

    def log(self, split: str, figures: Mapping[str, float | None]) -> None:
        """Add a line. A failure is kept for `settle`, so that the processes need not meet for every line."""
        if self._metrics and self._board and not self._log_failure:
            line = json.dumps({"step": self._state.step, "split": split, **figures}, allow_nan=False)
            try:
                self._metrics.append(f"{line}\n".encode())
                self._board.add(self._state.step, split, figures)
            except (OSError, MaskmillError) as error:
                self._log_failure = error

    def save(self, behind: bool = False) -> None:
        """Bring the newest checkpoint up to the state, and remove those that are no longer kept.

        With `behind`, a GPU goes on as soon as its tensors are copied to main memory, and a thread writes them.
        """
        self.settle()
        state, behind = self._state.model_copy(deep=True), behind and writes_behind(self._world.device)
        with self._world.together():
            if self._metrics and self._board:  # The logs go first, as a resumed run will not repeat these steps.
                self._metrics.flush()
                self._board.log.flush()
            if self._world.is_first and state != self._saved:
                weights, optimizer = self._model.state_dict(), optimizer_tensors(self._model, self._optimizer)
                if behind:
                    self._writing = self._writer.submit(self._write, state, _copied(weights), _copied(optimizer))
                else:
                    self._write(state, weights, optimizer)
        self._begun = state
        if not behind:
            self.settle()

    def settle(self) -> None:
        """Wait for the checkpoint that is being written. Raise its failure, or the log's, in every process."""
        begun, writing, log_failure = self._begun, self._writing, self._log_failure
        self._begun = self._writing = self._log_failure = None
        with self._world.together():
            if writing:
                writing.result()
        if begun:
            self._saved = begun
            self._state.sha256, self._state.model_sha256 = begun.sha256, begun.model_sha256
        with self._world.together():
            if log_failure:
                raise log_failure

    def close(self) -> None:
        """Let a checkpoint that is on its way arrive, as a run that has failed goes on from it."""
        self._writer.shutdown()

    def _write(self, state: RunState, weights: dict[str, Tensor], optimizer: dict[str, Tensor]) -> None:
        def files() -> Iterator[tuple[str, bytes]]:
            yield OPTIMIZER, as_safetensors(optimizer)
            yield from model_files(self._model, self._tokenizer, weights=weights)

        if self._saved and state.step == self._saved.step:  # The same weights, evaluated since.
            self._run.checkpoints.update(state)
        else:
            if self._may_have_model:  # A finished run has been made longer, and may stop before its new end.
                self._run.retire_model()
                self._may_have_model = False
            self._run.checkpoints.save(state, files())
        self._run.checkpoints.prune(state, self._keep)

    def export(self, mix: Mix) -> None:
        """Write the final model. If it is there already it is left alone, with its owner's changes to the card."""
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
            folder.put(MODEL_CARD, model_card(self._model, self._tokenizer, with_data(state, mix)).encode())
            save_model(self._model, self._tokenizer, folder)


def _copied(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}
