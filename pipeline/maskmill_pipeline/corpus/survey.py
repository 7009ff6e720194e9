"""Choosing once how each input is read, from a look at some of its files, and telling the user."""

import dataclasses
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from maskmill.corpus.formats import suffix_of
from maskmill.corpus.formats.base import Format, Glimpse
from maskmill.corpus.formats.choices import Choice, TableShape
from maskmill.corpus.formats.fields import listing, obvious_field, required_field
from maskmill.corpus.formats.tables.rows import PADDED, quoting_of, unclear_quotes
from maskmill.corpus.unpacking import unpacking_memory
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase, Setting
from maskmill.specs.data import CorpusSettings
from maskmill_pipeline.corpus.files import Input
from maskmill_pipeline.corpus.first_parts import FirstParts
from maskmill_pipeline.corpus.parts import Part
from maskmill_pipeline.corpus.sidecars import company_of_data
from maskmill_pipeline.corpus.sifting import company_of, listed

_FILES_A_SUFFIX, _MOST_SUFFIXES = 12, 12
_MOST_FIELDS = 256
_BEST_COMPRESSION = 100  # Text seldom packs better, so a small file cannot fill a large window.
_TABLE_HEADER = re.compile(r'(?i)\s*("?\w*"?[,;|])+"?text"?[,;|\r\n]|\s*"?text"?[,;|]\w')


@dataclass(frozen=True)
class _Look:
    """What one file showed."""

    path: str
    is_member: bool
    format: Format
    encoding: str | None
    unpacking_bytes: int
    has_table_header: bool
    fields: tuple[str, ...]
    text_field: str | None
    table: TableShape | None
    quotes: Counter[str]


@dataclass
class _Findings:
    """What one input showed."""

    looks: list[_Look] = dataclasses.field(default_factory=list)
    company: tuple[str, ...] = ()
    skipped_members: set[str] = dataclasses.field(default_factory=set)


def survey(inputs: Sequence[Input], settings: CorpusSettings, listener: Listener) -> list[Input]:
    """Return the inputs with their choices, which are printed. Where two readings are possible, ask."""
    with ThreadPoolExecutor(8) as pool:
        findings = list(pool.map(lambda item: _look_at_input(item, settings), inputs))
    everything = [look for own in findings for look in own.looks]
    _require_one_field(everything, across_inputs=True)
    chosen = [
        dataclasses.replace(item, choice=_choose(own, settings)) for item, own in zip(inputs, findings, strict=True)
    ]

    names = defaultdict(list)
    for item in chosen:
        if item.choice.descriptions:
            names[item.choice.descriptions].append(item.name)
    for descriptions, own in names.items():
        more = f" and {len(own) - 3:,} more" if len(own) > 3 else ""
        listener(Notice(f"Reading {', '.join(own[:3])}{more} as {'; and as '.join(descriptions)}."))
    if skipped := {path for own in findings for path in own.skipped_members}:
        listener(Notice(f"Skipping {listed(skipped)} among the archives' first members: not part of the corpus."))
    for warning in _setting_warnings(everything, settings):
        listener(Notice(warning, warning=True))
    return chosen


def _sampled_files(item: Input) -> list[str]:
    """Take some of each suffix from all over, with the smallest and the largest, which are likeliest to be odd."""
    by_suffix = defaultdict(list)
    for path, size in item.files.items():
        if size:
            by_suffix[suffix_of(path)].append(path)
    sampled = set()
    for paths in sorted(by_suffix.values(), key=len, reverse=True)[:_MOST_SUFFIXES]:
        sampled |= {*paths[:: -(-len(paths) // _FILES_A_SUFFIX)]}
        sampled |= {min(paths, key=item.files.__getitem__), max(paths, key=item.files.__getitem__)}
    return sorted(sampled)


def _look_at_input(item: Input, settings: CorpusSettings) -> _Findings:
    """Look at some files. If they are archives, their members' names decide which of those a second look passes."""
    members: list[str] = []
    for path in (paths := _sampled_files(item)):
        deque(start := FirstParts(path, item.files[path], settings, ()), maxlen=0)
        members += start.members
    found = _Findings(company=tuple(sorted(company_of(members, settings) | company_of_data(members))))
    taken = Counter[str]()
    for path in paths:
        for part in (start := FirstParts(path, item.files[path], settings, found.company)):
            taken[suffix := suffix_of(part.file.name)] += 1
            if not part.file.source.member or taken[suffix] <= _FILES_A_SUFFIX:
                window = min(unpacking_memory(start.magic), _BEST_COMPRESSION * item.files[path])
                found.looks.append(_look_at(part, window, found.looks))
        found.skipped_members.update(start.skipped)
    return found


def _look_at(part: Part, window: int, earlier: Sequence[_Look]) -> _Look:
    file, kind = part.file, part.format()
    glimpse = kind.glimpse(file, _table_choice(earlier))
    text = None if kind.magic else file.text
    return _Look(
        path=file.name,
        is_member=bool(file.source.member),
        format=kind,
        encoding=text.encoding if text else None,
        unpacking_bytes=window,
        has_table_header=bool(text and not kind.has_records and _TABLE_HEADER.match(text.head)),
        fields=tuple(glimpse.samples),
        text_field=_text_field(file.name, glimpse, file.settings.text_field, earlier),
        table=glimpse.table,
        quotes=glimpse.quotes,
    )


def _text_field(path: str, glimpse: Glimpse, stated: str | None, earlier: Sequence[_Look]) -> str | None:
    if not glimpse.samples:
        return None
    if not stated:
        try:
            return obvious_field(path, glimpse.samples)
        except InputError:
            if settled := next((look.text_field for look in earlier if look.text_field in glimpse.samples), None):
                return settled
            raise
    columns = glimpse.table.columns if glimpse.table else ()
    if stated.isdecimal() and stated not in columns and 0 < int(stated[:9]) <= len(columns):
        return columns[int(stated) - 1]
    return required_field(path, glimpse.samples, stated, "text_field")


def _require_one_field(looks: Sequence[_Look], across_inputs: bool = False) -> None:
    """Refuse to read one file by a field that another file has too, but is not read by."""
    distinct = {(look.fields, look.text_field): look for look in reversed(looks) if look.text_field}
    for one in distinct.values():
        for other in distinct.values():
            is_alike = set(one.fields) == set(other.fields) or not across_inputs
            if is_alike and other.text_field != one.text_field and other.text_field in one.fields:
                raise InputError(
                    f"The text seems to be in {one.text_field!r} in {one.path}, and in {other.text_field!r} in "
                    f"{other.path}.",
                    Phrase("Name one field for both with {text_field}: {}.", listing(one.fields)),
                )


def _table_choice(looks: Sequence[_Look]) -> Choice:
    """Return how the tables seen so far are known again: by a name in their header, or by their columns."""
    names, headerless = [], []
    for look in looks:
        if look.table and look.table.has_header:
            own = [name for name in (look.text_field, *look.table.columns) if name]
            names.append(next((name for name in own if not name.isdigit()), own[0]))
        elif look.table:
            headerless.append(look.table)
    return Choice(header_names=tuple(dict.fromkeys(names)), headerless=next(iter(headerless), None))


def _choose(findings: _Findings, settings: CorpusSettings) -> Choice:
    looks = findings.looks
    _require_one_field(looks)
    tables = [(look, look.table) for look in looks if look.table]
    signs = sum((look.quotes for look, _ in tables), Counter[str]())
    quoting = settings.quoting
    if quoting is None and tables:
        telling, shape = max(tables, key=lambda table: table[0].quotes.total())
        if (quoting := quoting_of(signs, shape.separator)) is None:
            raise unclear_quotes(telling.path)
    stated = (settings.text_field,) if settings.text_field else ()  # For records that lie deep in an archive.
    return dataclasses.replace(
        _table_choice(looks),
        text_fields=tuple(dict.fromkeys(look.text_field for look in looks if look.text_field)) or stated,
        fields=tuple(dict.fromkeys(name for look in looks for name in look.fields or look.format.fixed_fields))[
            :_MOST_FIELDS
        ],
        company=findings.company,
        quoting=bool(quoting),
        spaces_after_quotes=bool(signs[PADDED]),
        unpacking_bytes=max((look.unpacking_bytes for look in looks), default=0),
        descriptions=tuple(dict.fromkeys(_describe(look, bool(quoting)) for look in looks)),
    )


def _describe(look: _Look, quoting: bool) -> str:
    parts = [f"{look.format.title} in an archive" if look.is_member else look.format.title]
    if look.encoding not in (None, "utf-8"):
        parts.append(f"in {look.encoding}")
    if table := look.table:
        parts += table.described(quoting)
    if look.text_field:
        is_number = table and look.text_field.isdigit()
        parts.append(f"text in column {look.text_field}" if is_number else f"text in {look.text_field[:40]!r}")
    return ", ".join(parts)


def _setting_warnings(looks: Sequence[_Look], settings: CorpusSettings) -> Iterator[str]:
    """Warn of each setting that has no effect on any input."""
    fix = Phrase("Leave it out, or name the input's format, as in {input_format}.", input_format="csv")
    if settings.text_field and not any(look.format.has_fields and not look.format.fixed_fields for look in looks):
        yield Phrase("{text_field} has no effect, as no input is read as a table or as JSON. {}", fix)
    elif not settings.input_format and (table := next((look for look in looks if look.has_table_header), None)):
        cause = f"{table.path} starts as a table does, and is read as plain text."
        yield Phrase("{} If it is one, pass {input_format}.", cause, input_format="csv")
    has_table = any(look.format.is_table for look in looks)
    for name in ("separator", "header", "quoting"):
        if not has_table and (value := getattr(settings, name)) is not None:
            setting = Setting(name, value if isinstance(value, bool) else None)
            yield Phrase("{} has no effect, as no input is read as CSV or TSV. {}", setting, fix)
    if settings.encoding and not any((look.encoding or "").startswith(settings.encoding) for look in looks):
        yield Phrase("{encoding} has no effect, as the inputs state their own. Leave it out.")
    if settings.on_error != "skip" and settings.max_skipped != CorpusSettings.model_fields["max_skipped"].default:
        yield Phrase("{max_skipped} has no effect without {on_error}. Add that, or leave it out.", on_error="skip")
