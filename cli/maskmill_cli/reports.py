"""Results as one JSON value, and as text for people."""

import shlex
from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Report:
    """What a command prints: `data` with --json, or else `text` and the command to run next."""

    data: Any
    text: str
    next_command: list[str] | None = None
    failed: bool = False

    @property
    def next_line(self) -> str:
        return shlex.join(["maskmill", *self.next_command]) if self.next_command else ""


def listing(items: list[dict[str, Any]], columns: list[str]) -> Report:
    """Return a report whose JSON has all of each item, and whose text has these columns."""

    def cell(item: dict[str, Any], column: str) -> str:
        value = item[column]
        if column.endswith("_at") and value:
            return f"{datetime.fromisoformat(value).astimezone():%F %T}"
        return ", ".join(value) if isinstance(value, list) else " ".join(str("" if value is None else value).split())

    rows = [[column.upper() for column in columns], *([cell(item, column) for column in columns] for item in items)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return Report(items, "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
