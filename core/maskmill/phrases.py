"""Sentences that name settings. Each front end spells those its own way: as flags, as keys or as arguments."""

import reprlib
from collections.abc import Callable, Iterable
from string import Formatter
from typing import Any, LiteralString, NamedTuple

# The settings that the command line takes without a flag.
POSITIONAL = {
    "inputs": "INPUT",
    "dataset": "DATASET",
    "source": "CHECKPOINT",
    "checkpoints": "CHECKPOINT",
    "job": "JOB",
    "holder": "NAME",
}


def shortened(value: object, most: int = 200) -> str:
    """Return a user's value as text that is fit to quote: the middle of a long one is left out."""
    text = reprlib.repr(value) if isinstance(value, list | dict) else str(value)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def first_line(error: BaseException) -> str:
    """Return the start of a library's error, to quote inside a sentence of ours, or its type if it has no text."""
    return str(error).strip().partition("\n")[0].rstrip().rstrip(".")[:300] or type(error).__name__


def flag_of(field: str) -> str:
    return "--" + field.replace("_", "-")


class Setting(NamedTuple):
    """A mention of a spec's field, alone or with a value."""

    name: str
    value: Any = None


Wording = Callable[[Setting], str]


def as_flag(setting: Setting) -> str:
    """Spell a setting for the command line: `--on-error skip`, `--no-lowercase`."""
    name, value = setting
    if isinstance(value, bool):
        return flag_of(name if value else f"no_{name}")
    flag = POSITIONAL.get(name) or flag_of(name)
    return flag if value is None else f"{flag} {shortened(value)}"


def as_key(setting: Setting) -> str:
    """Spell a setting for a job's spec or its form: `on_error: skip`, `lowercase: false`."""
    name, value = setting
    if isinstance(value, bool):
        return f"{name}: {str(value).lower()}"
    return name if value is None else f"{name}: {shortened(value)}"


def as_argument(setting: Setting) -> str:
    """Spell a setting for Python: `on_error='skip'`, `lowercase=False`."""
    name, value = setting
    return f"`{name}`" if value is None else f"{name}={shortened(repr(value))}"


class Phrase(str):
    """A string that remembers which of its words are settings. As a plain string, it spells them as flags.

    In the template, `{name}` is a setting, and a keyword argument gives it a value. Each `{}` takes the next
    positional argument: a Setting, a Phrase, or any other value, which stays text. The template is never an f-string.

        Phrase("{} is FASTA. Pass {tokenizer}, or leave {encoding} out.", path, tokenizer="dna6")

    `+` and `joined` keep the settings. An f-string or `str.join` leaves only the flags.
    """

    parts: tuple[str | Setting, ...]

    def __new__(cls, template: LiteralString, /, *values: object, **settings: object) -> "Phrase":
        parts: list[str | Setting] = []
        remaining = iter(values)
        for text, name, style, _ in Formatter().parse(template):
            parts.append(text)
            if name:
                parts.append(Setting(name, settings.get(name)))
            elif name is not None:
                value = next(remaining)
                parts.append(value if isinstance(value, Phrase | Setting) else format(value, style or ""))
        return phrase_of(*parts)

    def __add__(self, other: str) -> "Phrase":
        return phrase_of(self, other)

    def __radd__(self, other: str) -> "Phrase":
        return phrase_of(other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return phrase_of, self.parts

    @property
    def settings(self) -> list[str]:
        return [part.name for part in self.parts if isinstance(part, Setting)]

    def edited(self, edit: Callable[[str], str]) -> "Phrase":
        """Return the phrase with `edit` applied to all but the settings."""
        return phrase_of(*(part if isinstance(part, Setting) else edit(part) for part in self.parts))

    def renamed(self, **names: str) -> "Phrase":
        """Return the phrase for a spec that has other names for some of its settings."""
        return phrase_of(
            *(
                Setting(names.get(part.name, part.name), part.value) if isinstance(part, Setting) else part
                for part in self.parts
            )
        )


def phrase_of(*pieces: str | Setting) -> Phrase:
    """Return texts, phrases and settings, one after another, as one phrase."""
    parts = tuple(part for piece in pieces for part in (piece.parts if isinstance(piece, Phrase) else [piece]))
    phrase = str.__new__(Phrase, _spelled(parts, as_flag))
    phrase.parts = parts
    return phrase


def joined(separator: str, pieces: Iterable[str | Setting]) -> Phrase:
    """Join pieces as `str.join` does, and keep their settings."""
    return phrase_of(*[part for piece in pieces for part in (separator, piece)][1:])


def worded(text: str, wording: Wording) -> str:
    """Return a text with its settings, if it is a Phrase, spelled by `wording`."""
    return _spelled(text.parts, wording) if isinstance(text, Phrase) else text


def _spelled(parts: Iterable[str | Setting], wording: Wording) -> str:
    return "".join(wording(part) if isinstance(part, Setting) else part for part in parts)
