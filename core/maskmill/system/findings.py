"""What `doctor` finds out about a machine."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Finding:
    """One topic of the report. A note is something that the machine lacks, and a problem would stop a run."""

    topic: str
    text: str
    facts: dict[str, Any] = field(default_factory=dict)  # What the text says, for programs.
    status: Literal["ok", "note", "problem"] = "ok"
    fix: str = ""
