"""What a look at the start of a corpus shows, before any work is done on it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class InputPreview:
    """How one input will be read. If it would be refused, only its columns are known."""

    reading: tuple[str, ...] = ()  # As the commands print it, for each kind of file in it.
    columns: dict[str, list[str]] = field(default_factory=dict)  # Each one's first values, cut short.
    text_field: str | None = None
    text: str = ""  # The start of its text.
