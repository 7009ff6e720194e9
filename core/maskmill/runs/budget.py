"""What a run with a time budget has decided. The clock is asked once, and a resumed run reads the answers here."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from maskmill.errors import InputError
from maskmill.phrases import Phrase, Setting, joined
from maskmill.storage.folder import Folder

BUDGET_FORMAT_VERSION = 1
DATA_PLAN, TRAINING_PLAN = "budget-data.json", "budget-training.json"


class Clock(NamedTuple):
    """The part of a budget that the caller of the trainer uses."""

    started: float  # When the command began, as a value of time.monotonic.
    closing: float = 0.0  # The seconds that it needs after the model is written.
    fewest: float = 0.0  # The seconds that training gets, however long the data took.

    def once_data_is_ready(self, budget: float) -> "Clock":
        """Return the clock with a later start if less than `fewest` of the budget is left."""
        late = time.monotonic() - self.started - max(0.0, budget - self.fewest)
        return self._replace(started=self.started + late) if self.fewest and late > 0 else self


class Choices(BaseModel):
    """The settings that a budget chose. Those that the user gave are not among them."""

    format_version: int = BUDGET_FORMAT_VERSION
    chosen: dict[str, Any]

    def store(self, folder: Folder, name: str) -> None:
        folder.put(name, self.model_dump_json(indent=1).encode(), durable=True)


class Decision(BaseModel):
    """The lengths that hold from one step on. The others are the settings of the same names."""

    step: int
    steps: int
    warmup_steps: int
    decay_steps: int | None

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(exclude={"step"})

    @property
    def is_in_decay(self) -> bool:
        return self.decay_steps is not None and self.step >= self.steps - self.decay_steps


class TrainingPlan(Choices):
    most_steps: int  # More would overfit the data.
    text_tokens: int  # Of one pass over all training text.
    closing_seconds: float  # For what follows the last evaluation.
    compared_words: int = 0  # For the comparison with the starting weights, if there is to be one.
    decisions: list[Decision] = []

    def settings_at(self, step: int) -> dict[str, Any]:
        """Return all that had been chosen when the run reached this step."""
        taken = [decision for decision in self.decisions if decision.step <= step]
        return {**self.chosen, **(taken[-1].settings if taken else {})}


_Stored = TypeVar("_Stored", bound=Choices)


def stored(kind: type[_Stored], folder: Folder, name: str) -> _Stored | None:
    if not folder.exists(name):
        return None
    try:
        choices = kind.model_validate_json(folder.read(name))
    except ValidationError:
        raise InputError(f"{folder.shown(name)} is damaged.", "Remove it, and those choices are made again.") from None
    if choices.format_version > BUDGET_FORMAT_VERSION:
        raise InputError(f"{folder.shown(name)} was written by a later maskmill.", "Upgrade to go on with this run.")
    return choices


def as_settings(chosen: Mapping[str, Any]) -> Phrase:
    """Return choices as the front end spells settings, which in a shell is as flags."""
    return joined(" ", (Setting(name, value) for name, value in chosen.items()))
