"""Results as one JSON value, and as text for people."""

import shlex
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Report:
    data: dict[str, Any]
    text: str
    next_command: list[str] | None = None
    failed: bool = False

    @property
    def next_line(self) -> str:
        return shlex.join(["maskmill", *self.next_command]) if self.next_command else ""


def table(rows: list[list[str]]) -> str:
    """The first column is aligned left, the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  " + "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    )
