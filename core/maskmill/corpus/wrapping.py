"""Joining the lines of prose that was wrapped at a fixed width, so that its sentences are whole."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np

from maskmill.corpus.records import Records
from maskmill.numeric.arrays import offsets_of

# In bytes. A shorter line was ended on purpose, as a heading or a verse is, unless the next goes on in lower case.
_USUAL_WIDTH, _NARROWEST = 40, 20
_WIDEST, _LONGEST_WORD, _FEWEST_SIGNS = 132, 15, 10
_STARTS_ANEW = re.compile(r"([-*+•◦▪>|]|#+|\d{1,2}[.)]|\(\w{1,3}\))\s|[\W_]*$")  # A list's item, a heading or a rule.
_WORD = re.compile(r"[^\W_]")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")
_BLOCK_CHARACTERS = 1 << 20


def unwrapped(lines: Iterable[str], width: int = _USUAL_WIDTH) -> Iterator[str]:
    """Yield the text in parts, without the line ends inside paragraphs. Those of lines under `width` mostly stay."""
    before, indent_before = None, 0
    for line in lines:
        line = line.rstrip()
        text = line.lstrip()
        indent = len(line) - len(text)
        if before is None:
            yield line
        elif _goes_on(before, text, indent > indent_before, width):
            yield _gap(before, text) + text
        else:
            yield "\n" + line
        before, indent_before = text, indent
    yield "\n"


def unwrapped_blocks(lines: Iterable[str]) -> Iterator[bytes]:
    """Yield a stream's unwrapped text as blocks of UTF-8."""
    parts, size = [], 0
    for part in unwrapped(lines):
        parts.append(part)
        if (size := size + len(part)) > _BLOCK_CHARACTERS:
            yield "".join(parts).encode()
            parts, size = [], 0
    yield "".join(parts).encode()


def unwrapped_records(records: Records) -> Records:
    texts = (records.data[start:end].tobytes() for start, end in itertools.pairwise(records.offsets.tolist()))
    joined = ["".join(unwrapped(map(bytes.decode, text.splitlines()))).encode() for text in texts]
    sizes = np.fromiter(map(len, joined), np.int64)
    return dataclasses.replace(records, data=np.frombuffer(b"".join(joined), np.uint8), offsets=offsets_of(sizes))


def one_line(paragraph: str) -> str:
    """Join all lines of what is known to be one paragraph."""
    lines = [line for line in map(str.strip, paragraph.split("\n")) if line]
    return "".join([*(line + _gap(line, following) for line, following in itertools.pairwise(lines)), *lines[-1:]])


def wrapped_share(text: str) -> float:
    """Return the share of the lines that were surely wrapped: they are about equally long and end in mid-sentence."""
    lines = text.split("\n")
    widths = [
        len(line)
        for line, following in itertools.pairwise(lines)
        if _USUAL_WIDTH <= len(line) <= _WIDEST and line[-1] not in ".!?" and following[:1].islower()
    ]
    if len(widths) < _FEWEST_SIGNS:
        return 0
    # Lower-cased sentences without stops, one a line, also pass that test, but have all lengths.
    width = int(np.percentile(widths, 90))
    alike = sum(width - _LONGEST_WORD <= each for each in widths)
    longer = sum(len(line) > width + _LONGEST_WORD for line in lines)
    return alike / len(lines) if alike > 0.7 * len(widths) and longer < alike / 4 else 0


def _goes_on(line: str, following: str, is_further_in: bool, width: int) -> bool:
    if _STARTS_ANEW.match(following) or not _WORD.search(line) or (is_further_in and line[-1] in '.!?:"”'):
        return False
    size = len(line.encode())
    return size >= width or (size >= _NARROWEST and following[0].islower())


def _gap(line: str, following: str) -> str:
    """Return the space between two joined lines. There is none after "well-", or in a script without spaces."""
    is_hyphenated = line[-1] == "-" and line[-2:-1].isalpha()
    return "" if is_hyphenated or _UNSPACED.fullmatch(line[-1] + following[0]) else " "
