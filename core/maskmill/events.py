"""What a running job tells whoever started it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
    unit: Literal["bytes", "shards", "steps", "examples", "files"]
    metrics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Notice:
    message: str
    warning: bool = False


Event = Progress | Notice
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a caller who wants silence."""
