"""JSON Lines. A file that is one array, or objects spread over lines, is streamed too, but by one worker."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from maskmill.storage import open_file
from maskmill_pipeline.corpus.decoding import Decoder, Place
from maskmill_pipeline.corpus.faults import RECORD_LIMIT, BrokenRecordError, Faults, too_large
from maskmill_pipeline.corpus.records import SAMPLE_RECORDS, Records, Wanted, batched, group_of, text_of

_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*")
_BLANK = b" \t\r\n\x1a"
_BYTE_ORDER_MARK = "\ufeff".encode()


def has_one_record_a_line(head: str) -> bool:
    return not re.match(r"\s*(\[|\{\s*[\r\n])", head)


def read_json(decoder: Decoder, wanted: Wanted) -> Iterator[Records]:
    return batched(_texts(decoder, wanted))


def _texts(decoder: Decoder, wanted: Wanted) -> Iterator[tuple[str, int | None]]:
    fields = None
    for line, record in _values(decoder):
        try:
            if not isinstance(record, dict):
                raise BrokenRecordError("the record is not a JSON object")
            text, group = fields = fields or wanted.find(decoder.name, _samples(decoder))
            yield text_of(_field(record, text), text), group_of(_field(record, group), group) if group else None
        except BrokenRecordError as error:
            decoder.faults.broken(Place(decoder, line), error)


def _samples(decoder: Decoder) -> dict[str, list[Any]]:
    """From the file's start, so that all splits of it take the same field."""
    samples = defaultdict(list)
    with open_file(decoder.name) as file:
        values = _values(Decoder(file, decoder.encoding, Faults(skip=True)))
        for record in itertools.islice((value for _, value in values if isinstance(value, dict)), SAMPLE_RECORDS):
            for name, value in _leaves(record):
                samples[name].append(value)
    return samples


def _leaves(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", leaf) for inner, leaf in _leaves(value))
        else:
            yield name, value


def _field(record: dict[str, Any], name: str) -> Any:
    if name in record:
        return record[name]
    for path, value in _leaves(record):
        if path == name:
            return value
    raise BrokenRecordError(f"the record has no {name!r}")


def _values(decoder: Decoder) -> Iterator[tuple[int, Any]]:
    """Each with the number of lines before it."""
    if not has_one_record_a_line(decoder.head):
        yield from _spread_values(decoder)
        return
    for number, line in enumerate(itertools.chain.from_iterable(decoder.lines())):
        if content := line.removeprefix(_BYTE_ORDER_MARK).rstrip(_BLANK):
            try:
                value = from_json(content, cache_strings="keys")
            except ValueError as error:
                decoder.faults.broken(Place(decoder, number), f"not valid JSON ({error})".replace("line 1 ", ""))
            else:
                yield number, value


def _spread_values(decoder: Decoder) -> Iterator[tuple[int, Any]]:
    parser, text, line = json.JSONDecoder(), "", 0
    unclosed = decoder.head.lstrip().startswith("[")
    for more in itertools.chain(decoder.texts(), [None]):
        text, done = text + (more or ""), 0
        while (start := _BETWEEN_VALUES.match(text, done).end()) < len(text):  # type: ignore[union-attr]
            try:
                _, end = parser.raw_decode(text, start)
                value = from_json(text[start:end])  # It refuses half a surrogate pair, as it does in a line.
            except (ValueError, RecursionError) as error:
                at = getattr(error, "pos", start)
                may_go_on = at > len(text) - 16 or str(error).startswith("Unterminated")
                if more is not None and may_go_on:
                    break
                # There is no telling where the next record starts.
                cause = f"not valid JSON ({getattr(error, 'msg', error)})"
                decoder.faults.broken(Place(decoder, line + text.count("\n", done, at)), cause)
                decoder.faults.counts["cut_off_files"] += 1
                return
            yield line + text.count("\n", done, start), value
            line, done = line + text.count("\n", done, end), end
        text = text[done:]
        if len(text) > RECORD_LIMIT:
            raise too_large(Place(decoder, line))
    if unclosed and "]" not in text:
        decoder.faults.broken(Place(decoder, line), "the file ends inside its array")
