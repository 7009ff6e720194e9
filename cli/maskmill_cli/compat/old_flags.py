"""Reading flags as absl and argparse did, and showing the native command that does the same."""

import difflib
import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.storage.folder import Folder
from maskmill_cli.flags import command_words

_TRUTHS = {**dict.fromkeys(("true", "t", "1"), True), **dict.fromkeys(("false", "f", "0"), False)}
_OF_LOGGING = {"logtostderr": False, "alsologtostderr": False, "verbosity": "", "stderrthreshold": "", "log_dir": ""}


@dataclass(frozen=True)
class Script:
    """An old script's flags with their defaults, which also give their types."""

    honoured: Mapping[str, Any]
    required: Sequence[str]
    meaningless: Mapping[str, Any] = field(default_factory=dict)
    refused: Mapping[str, tuple[Any, str]] = field(default_factory=dict)  # The harmless value, and what to do instead.

    def parse(self, words: Sequence[str], listener: Listener) -> dict[str, Any]:
        """Return the honoured flags that were given. Refuse those that cannot be honoured."""
        meaningless = {**self.meaningless, **_OF_LOGGING}
        if {"--help", "-h", "--helpfull"} & set(words):
            for name, default in self.honoured.items():
                print(f"--{name:32}{'required' if name in self.required else default}")
            print(f"--{'json':32}prints the result as one JSON value")
            raise SystemExit(0)
        harmless = {name: value for name, (value, _) in self.refused.items()}
        given = _read(list(words), {**self.honoured, **meaningless, **harmless})
        for name, (value, advice) in self.refused.items():
            if given.get(name, value) != value:
                raise InputError(f"--{name} cannot be honoured.", advice)
        if missing := [name for name in self.required if not given.get(name)]:
            raise InputError(f"--{missing[0]} is required.")
        note_unused((name for name in given if name not in self.honoured), "here", listener)
        return {name: value for name, value in given.items() if name in self.honoured}


def note_unused(names: Iterable[str], where: str, listener: Listener) -> None:
    if flags := ", ".join(f"--{name}" for name in names):
        listener(Notice(f"Without effect {where}: {flags}."))


def _read(words: list[str], defaults: Mapping[str, Any]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    while words:
        word = words.pop(0)
        if not word.startswith("-"):
            raise InputError(
                f"{word} belongs to no flag.", "Put a pattern in quotes, and join several files with commas."
            )
        name, has_value, text = word.lstrip("-").partition("=")
        name = name.replace("-", "_")
        if name not in defaults and isinstance(defaults.get(name.removeprefix("no")), bool) and not has_value:
            given[name.removeprefix("no")] = False
            continue
        if name not in defaults:
            close = difflib.get_close_matches(name, defaults, n=1)
            raise InputError(
                f"--{name} is not a flag of this script.", f"Did you mean --{close[0]}?" if close else "See --help."
            )
        if not has_value and isinstance(defaults[name], bool):
            text = words.pop(0) if words and words[0].lower() in _TRUTHS else "true"
        elif not has_value:
            if not words or words[0].startswith("--"):
                raise InputError(f"--{name} needs a value.", "Give it one.")
            text = words.pop(0)
        given[name] = _converted(name, text, defaults[name])
    return given


def _converted(name: str, text: str, default: Any) -> Any:
    try:
        value = _TRUTHS[text.lower()] if isinstance(default, bool) else type(default)(text)
        if not isinstance(value, float) or math.isfinite(value):
            return value
    except (KeyError, ValueError):
        pass
    wanted = {bool: "True or False", int: "a whole number", float: "a number"}[type(default)]
    raise InputError(f"--{name} is {text!r}.", f"Give {wanted}.")


def comma_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def announce(command: str, values: Mapping[str, Any], listener: Listener) -> dict[str, Any]:
    """Print the native command, and return those of `values` that it has."""
    values = {name: value for name, value in values.items() if value not in (None, "", [])}
    listener(Notice(f"The same natively: {shlex.join(['maskmill', command, *command_words(values)])}"))
    return values


def write_results(folder: Folder, results: Mapping[str, Any]) -> str:
    lines = "".join(f"{name} = {value}\n" for name, value in sorted(results.items()))
    folder.put("eval_results.txt", lines.encode())
    return f"Wrote {folder.shown('eval_results.txt')}"
