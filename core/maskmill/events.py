"""What a running job tells whoever started it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

BUILDING = "Building"  # The stage of `prepare` that writes shards. Training can start once it has finished one.
TRAINING = "Training"  # The stage that counts a run's steps.


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
    unit: Literal["bytes", "shards", "steps", "examples", "files", "pieces"]
    metrics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Notice:
    message: str  # A Phrase, if it names a setting.
    warning: bool = False
    runner_job: "RunnerJob | None" = None  # Whose change of state it tells of.


RunnerState = Literal["pending", "running", "cancelling", "succeeded", "failed", "cancelled"]


@dataclass(frozen=True)
class RunnerJob:
    """A job in a runner's own service."""

    id: str
    state: RunnerState
    url: str

    @property
    def is_active(self) -> bool:
        return self.state in ("pending", "running", "cancelling")


Event = Progress | Notice
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a caller who wants silence."""
