"""Which field of a record holds the text, judged by the fields' names and their first values."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from maskmill.errors import InputError
from maskmill.phrases import Phrase, Setting

SAMPLE_RECORDS = 200
USUAL_NAMES = ("text", "content", "body", "document", "article", "sentence", "sentences", "sequence", "seq")
_TITLE_NAMES = ("title", "headline", "heading", "subject", "name")

Samples = Mapping[str, Sequence[Any]]


def plain_name(name: str) -> str:
    """Return a form that is alike for `Patient ID` and `patient_id`."""
    return re.sub(r"[\s_\ufeff-]+", "", unicodedata.normalize("NFKC", name).casefold())


def listing(fields: Iterable[str]) -> str:
    names = [repr(name[:40]) for name in fields]
    return ", ".join([*names[:20], "…"] if len(names) > 20 else names)


def field_named(fields: Collection[str], name: str) -> str | None:
    if name in fields:
        return name
    alike = [field for field in fields if plain_name(field) == plain_name(name)]
    return alike[0] if len(alike) == 1 else None


def required_field(path: str, fields: Collection[str], name: str, setting: str) -> str:
    if (found := field_named(fields, name)) is None:
        raise InputError(
            f"{path} has no field {name!r}.", Phrase("Give {} one of {}.", Setting(setting), listing(fields))
        )
    return found


def chosen_field(path: str, fields: Collection[str], chosen: Sequence[str]) -> str:
    """Return the one of its input's text fields that this file has."""
    for name in chosen:
        if (found := field_named(fields, name)) is not None:
            return found
    raise InputError(
        f"{path} has no field {listing(chosen) or 'that is known'}, which holds the text in the other files of its "
        f"input. Its fields are {listing(fields)}.",
        "Give it as an input of its own, or leave it out.",
    )


def is_prose(value: Any) -> bool:
    """Return whether a value is several words, a long run of an unspaced script, or DNA, and so no date or id."""
    text = " ".join(map(str, value[:8])) if isinstance(value, list) else value
    if not isinstance(text, str) or len(text := text[:400].strip()) < 12:
        return False
    if len(re.findall(r"[^\W\d]\s", text)) >= 4 or re.fullmatch(r"(?i)[ACGTUN]{20,}", text):
        return True
    return sum(character > "\u0e00" for character in text) > 10


def obvious_field(path: str, samples: Samples) -> str:
    """Return the field that is plainly the text, or ask for it."""
    if len(named := [field for field in samples if plain_name(field) == "text"]) == 1:
        return named[0]
    texts = [field for field, values in samples.items() if any(isinstance(value, str | list) for value in values)]
    prose = [field for field in texts if 2 * sum(map(is_prose, samples[field])) >= sum(map(bool, samples[field])) > 0]
    usual = [field for field in texts if plain_name(field) in USUAL_NAMES and (field in prose or not prose)]
    for candidates in (usual, _nested_text(prose), prose, texts):
        if len(candidates) == 1:
            _refuse_title_as_stand_in(path, candidates[0], samples)
            return candidates[0]
    raise InputError(
        f"{path}: no field is plainly the text.", Phrase("Name it with {text_field}: {}.", listing(samples))
    )


def _nested_text(prose: Sequence[str]) -> list[str]:
    """Find `data.text` beside `data.title`, where the records lie under a key."""
    parents = {field.rpartition(".")[0] for field in prose}
    return [field for field in prose if len(parents) == 1 and plain_name(field.rpartition(".")[2]) == "text"]


def _refuse_title_as_stand_in(path: str, field: str, samples: Samples) -> None:
    empty = [name for name, values in samples.items() if values and all(value in (None, "") for value in values)]
    if empty and plain_name(field.rpartition(".")[2]) in _TITLE_NAMES:
        raise InputError(
            f"{path}: the text may be in {listing(empty)}, which is empty in the first records, or in {field!r}.",
            Phrase("Name it with {text_field}."),
        )
