"""Finding the records in a stream of JSON, however large. The standard library parses each of them.

They may be lines, indented objects, the members of an array, or the members of arrays that lie in one object.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from maskmill.corpus.decoding import Decoder, Place
from maskmill.corpus.faults import RECORD_LIMIT, too_large

_GAP = re.compile(r"[\s,\ufeff\x1a]*")
_CLOSERS = {"[": "]", "{": "}"}
_KEY = r'"(?:[^"\\\n]|\\.){0,200}"'
_FIRST_KEY = re.compile(rf"\{{\s*({_KEY})")
_LINE_END, _UNINDENTED_OBJECT = re.compile(r"[\r\n]"), re.compile(r"[\r\n](?=\{)")
_REST_OF_LINE = re.compile(r"[ \t,]*([\r\n]|\Z)")
_FURTHER_LINE, _FURTHER_OBJECT = re.compile(r"[\r\n]\s*\S"), re.compile(r"[^,\[\s][ \t]*[\r\n]+\{")
_OVERLAP = 4096  # Characters that a window shares with the next, so that no match is lost between them.


class _MalformedError(Exception):
    """A value is not valid JSON. The message says why."""


class _OversizedError(Exception):
    pass


def has_one_record_a_line(head: str) -> bool:
    is_list_a_line = re.match(r"\s*\[[^{\n][^\n]*\]\s*\n\s*\[", head)
    return bool(is_list_a_line) or not re.match(r"\s*(\[|\{\s*[\r\n]|\{[^\r\n]*:\s*\[[ \t]*[\r\n])", head)


class JsonWalk:
    """Yields each record with the dotted path of the keys above it. As a string it is the last record's place."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._blocks, self._parse = decoder, decoder.texts(), json.JSONDecoder().raw_decode
        self._text, self._at, self._start = "", 0, 0  # A window, the next character, and the last record's first.
        self._lines_before = 0  # The lines before the window.
        self._has_given_up = False

    def __str__(self) -> str:
        return str(Place(self._decoder, self._lines_before + self._count_lines(self._start)))

    @property
    def record_size(self) -> int:
        return self._at - self._start

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        by_line, is_first = has_one_record_a_line(self._decoder.head), self._decoder.start < 4
        try:
            while character := self._peek():
                if character == "[" and not by_line:
                    yield from self._members("")
                    continue
                try:
                    value = self._value()
                    if character != "{" and not _REST_OF_LINE.match(self._text, self._at):
                        raise _MalformedError("not valid JSON (Extra data)")
                    yield "", value
                    yield from self._further_objects()
                except (_MalformedError, _OversizedError) as error:
                    further = _FURTHER_LINE if by_line else _FURTHER_OBJECT
                    if is_first and character == "{" and not further.search(self._text, self._at):
                        # It may hold all of the file's records. If it is a broken record itself, none of it is kept.
                        yield from self._members("", only_rows=isinstance(error, _MalformedError))
                    else:
                        self._skip(error, _LINE_END if by_line else _UNINDENTED_OBJECT)
                is_first = False
        except (_OversizedError, RecursionError):
            raise too_large(self) from None

    def _further_objects(self) -> Iterator[tuple[str, Any]]:
        """Yield the sound objects that follow in the window, a line each. This is where JSON Lines spends its time."""
        text, parse, end = self._text, self._parse, self._at
        try:
            while text.startswith("\n{", end) or text.startswith("\r\n{", end):
                start = text.index("{", end)
                value, end = parse(text, start)
                self._start, self._at = start, end
                yield "", value
        except (ValueError, RecursionError):
            return

    def _members(self, path: str, only_rows: bool = False) -> Iterator[tuple[str, Any]]:
        """Go through the array or the object that starts here. Keys that are numbers, as pandas writes, are rows."""
        closer, first_keys, last = _CLOSERS[self._text[self._at]], set[str](), ""
        self._at += 1
        while (character := self._peek()) != closer:
            if not character:
                if not self._has_given_up:
                    self._has_given_up = True
                    kind = "array" if closer == "]" else "object"
                    self._decoder.faults.broken(self, f"the file ends inside its {kind}")
                return
            if len(first_keys) < 100 and (found := _FIRST_KEY.match(self._text, self._at)):
                first_keys.add(found[1])
            try:
                key = self._key() if closer == "}" else "0"
                inner = path if key.isdigit() else f"{path}.{key}".removeprefix(".")
                if not key.isdigit() and self._peek() in _CLOSERS:
                    yield from self._members(inner, only_rows)
                else:
                    value = self._value()
                    if key.isdigit() or not only_rows:
                        yield inner, value
                last = character
            except _MalformedError as error:
                self._skip(error, _next_member(closer, last or character, first_keys))
        self._at += 1

    def _key(self) -> str:
        key = self._value()
        if not isinstance(key, str) or self._peek() != ":":
            raise _MalformedError("not valid JSON (a key and a colon are expected)")
        self._at += 1
        self._peek()
        return key

    def _peek(self) -> str:
        """Pass over what stands between values, and return the next character, or "" at the end."""
        while True:
            end = _GAP.match(self._text, self._at).end()  # type: ignore[union-attr]
            if end < len(self._text):
                self._at = self._start = end
                return self._text[end]
            if not self._read_on():
                self._at = len(self._text)
                return ""

    def _value(self) -> Any:
        while True:
            try:
                value, end = self._parse(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if not (may_go_on and self._read_on()):
                    raise _MalformedError(f"not valid JSON ({error.msg.removesuffix(' at')})") from None
            except (ValueError, RecursionError):
                raise _MalformedError("the record is nested too deeply, or has an endless number") from None
            else:
                if end - self._at > RECORD_LIMIT:
                    raise _OversizedError
                if end < len(self._text) - 16 or not isinstance(value, int | float) or not self._read_on():
                    self._at = end
                    return value

    def _read_on(self) -> bool:
        """Move the window to the next character, and at least double what it holds from there."""
        held = len(self._text) - self._at
        if held > RECORD_LIMIT:
            raise _OversizedError
        parts, size = [], 0
        while size <= min(held, RECORD_LIMIT - held) and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            size += len(block)
        if size:
            self._lines_before += self._count_lines(self._at)
            self._text, self._at, self._start = "".join([self._text[self._at :], *parts]), 0, 0
        return size > 0

    def _count_lines(self, end: int) -> int:
        return self._text.count("\n", 0, end) or self._text.count("\r", 0, end)

    def _skip(self, error: Exception, next_record: re.Pattern[str]) -> None:
        """Stop, or count the broken record and go on at the next. A sound one is never passed over."""
        if isinstance(error, _OversizedError):
            raise error
        self._decoder.faults.broken(self, error)
        skipped, search_from = 0, self._at + 1
        while not (found := next_record.search(self._text, search_from)):
            kept = max(self._at, len(self._text) - _OVERLAP)
            skipped, self._at = skipped + kept - self._at, kept
            if not self._read_on():
                self._has_given_up = True
                break
            search_from = 1
        end = found.end() if found else len(self._text)
        self._decoder.faults.lose("bytes", skipped + end - self._at, error)
        self._at = end


def _next_member(closer: str, opener: str, first_keys: set[str]) -> re.Pattern[str]:
    """Return a pattern for the gap before a member like the others, which all start with `opener`."""
    if closer == "}":
        return re.compile(rf",\s*(?={_KEY}\s*:)")
    if opener == "{":
        keys = "|".join(map(re.escape, sorted(first_keys)))
        return re.compile(rf",\s*(?=\{{\s*(?:{keys}))")
    return re.compile(r"\]\s*,\s*(?=\[)" if opener == "[" else r'(?:"\s*,|\n)\s*(?=")')
