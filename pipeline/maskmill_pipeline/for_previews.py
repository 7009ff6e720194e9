"""What the service asks of the pipeline: how a corpus will be read, or why it will not. This needs no Beam."""

import contextlib
import itertools
import os
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from maskmill.corpus.formats.base import Request
from maskmill.corpus.formats.choices import Choice
from maskmill.corpus.formats.fields import Samples, required_field
from maskmill.corpus.previews import InputPreview
from maskmill.errors import InputError, MissingExtraError
from maskmill.events import Event, Listener, Notice, ignore
from maskmill.phrases import Phrase, Setting, shortened
from maskmill.specs.data import CorpusSettings
from maskmill_pipeline.corpus.files import Input, find_inputs
from maskmill_pipeline.corpus.first_parts import FirstParts
from maskmill_pipeline.corpus.parts import Part
from maskmill_pipeline.corpus.survey import survey

_COLUMNS, _VALUES, _VALUE_CHARACTERS = 200, 3, 120
_TEXT_CHARACTERS, _DOCUMENTS = 1000, 5


def check(settings: CorpusSettings, needed: Mapping[str, Sequence[str]]) -> None:
    """Refuse what a command would refuse at its start. `needed` has the fields that other settings name."""
    inputs = _surveyed(settings, ignore)
    known = list(dict.fromkeys(name for item in inputs for name in item.choice.fields))
    for setting, names in needed.items():
        for name in names:
            if not known:
                raise InputError(
                    f"The inputs have no fields, so no {name!r}.", Phrase("Leave {} out.", Setting(setting))
                )
            if len(known) < _COLUMNS:  # Of more, the survey may not have noted all.
                required_field(settings.inputs[0], known, name, setting)


def preview(settings: CorpusSettings) -> tuple[list[InputPreview], list[str], InputError | None]:
    """Return how each input will be read, and the notices on that. If they would be refused, the last says why."""
    events: list[Event] = []
    try:
        previews = [_preview_of(item, settings) for item in _surveyed(settings, events.append)]
    except MissingExtraError:
        raise
    except InputError as error:
        return [InputPreview(columns=_columns_of_refused(name, settings)) for name in settings.inputs], [], error
    return previews, [event.message for event in events if isinstance(event, Notice)], None


def _surveyed(settings: CorpusSettings, listener: Listener) -> list[Input]:
    def pass_on_warnings(event: Event) -> None:
        if isinstance(event, Notice) and event.warning:  # Its other notices say what the preview shows anyway.
            listener(event)

    return survey(find_inputs(settings.inputs, [], os.devnull, listener, settings), settings, pass_on_warnings)


def _preview_of(item: Input, settings: CorpusSettings) -> InputPreview:
    choice, text = item.choice, ""
    with contextlib.closing(_parts_of(item, settings)) as parts:
        for part in itertools.islice(parts, _DOCUMENTS):
            text = f"{text}\n\n{_start_of(part, choice)}".strip()
            if len(text) >= _TEXT_CHARACTERS:
                break
    text_field = next(iter(choice.text_fields), None)
    return InputPreview(choice.descriptions, _columns_of(item, settings), text_field, text[:_TEXT_CHARACTERS])


def _parts_of(item: Input, settings: CorpusSettings) -> Generator[Part, None, None]:
    for path, size in item.files.items():
        if size:
            yield from FirstParts(path, size, settings, item.choice.company)


def _start_of(part: Part, choice: Choice) -> str:
    if not (kind := part.format()).has_records:
        return bytes(next(iter(kind.blocks(part.file)), b"")[: 4 * _TEXT_CHARACTERS]).decode(errors="ignore")
    for records in kind.records(part.file, Request(choice, None, part.owned, part.reach)):
        bounds = itertools.pairwise(records.offsets[: _DOCUMENTS + 1].tolist())
        starts = (records.data[start:end][: 4 * _TEXT_CHARACTERS] for start, end in bounds)
        return "\n\n".join(start.tobytes().decode(errors="ignore") for start in starts)
    return ""


def _columns_of(item: Input, settings: CorpusSettings) -> dict[str, list[str]]:
    """Return the first values in the first of an input's first files that has columns."""
    with contextlib.closing(_parts_of(item, settings)) as parts:
        for part in itertools.islice(parts, _DOCUMENTS):
            if samples := dict(itertools.islice(part.format().glimpse(part.file, Choice()).samples.items(), _COLUMNS)):
                samples = _first_rows(part, samples) if part.format().jumps else samples
                return {name: list(map(_shown, values[:_VALUES])) for name, values in samples.items()}
    return {}


def _first_rows(part: Part, samples: Samples) -> dict[str, Sequence[Any]]:
    """Return a columnar file's first values. Its glimpse reads as few as it can, and shows which columns are text."""
    texts = tuple(name for name, values in samples.items() if values)
    request = Request(Choice(text_fields=texts), None, part.owned, part.reach, kept_fields=tuple(samples))
    with contextlib.suppress(InputError):
        for records in part.format().records(part.file, request):
            return dict(zip(samples, records.kept, strict=True))
    return dict.fromkeys(samples, ())


def _shown(value: Any) -> str:
    return "" if value is None else shortened(value, _VALUE_CHARACTERS).encode(errors="replace").decode()


def _columns_of_refused(name: str, settings: CorpusSettings) -> dict[str, list[str]]:
    settings = settings.model_copy(update={"text_field": None})
    try:
        return _columns_of(find_inputs([name], [], os.devnull, ignore, settings)[0], settings)
    except InputError:
        return {}
