"""WikiExtractor's output: each article stands between a line with its <doc> tag and one with </doc>."""

import html
import re
from collections.abc import Iterator

from maskmill.corpus.decoding import Place
from maskmill.corpus.faults import RECORD_LIMIT, BrokenRecordError, too_large
from maskmill.corpus.formats.base import CorpusFile, Format, Request
from maskmill.corpus.records import Record, Records, batched

_START = re.compile(r'<doc id="(?P<id>[^"]*)"( revid="[^"]*")? url="(?P<url>[^"]*)" title="(?P<title>.*)">')
# What it leaves in the text: links if they were asked for, style sheets, and switches such as __NOTOC__.
_LEFTOVERS = re.compile(
    r"</?(a|br|ref|nowiki|templatestyles|section|onlyinclude|poem)\b[^<>\n]{0,500}>|__[A-Z]{3,20}__"
)
_ESCAPE = re.compile(r"&#?\w{2,8};")


class WikiExtractor(Format):
    title = "WikiExtractor's output"
    opening = r'\s*<doc id="[^"]*"( revid="[^"]*")? url="'
    has_records = has_fields = True
    fixed_fields = ("id", "url", "title")

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        return batched(_articles(file, request), file.faults)


def _articles(file: CorpusFile, request: Request) -> Iterator[Record]:
    start, first_line, lines, size = None, 0, list[str](), 0
    for number, line in enumerate(file.text.lines()):
        bare = line.strip().strip("\ufeff\x1a")
        following = _START.fullmatch(bare) if bare.startswith("<doc ") else None
        if following or bare == "</doc>":
            try:
                if start and not following:
                    yield request.record(file.name, _text_of(lines, start["title"]), start.groupdict())
                elif start or lines:
                    raise BrokenRecordError(_fault(start))
            except BrokenRecordError as error:
                file.faults.broken(Place(file.text, first_line), error, size)
            start, first_line, lines, size = following, number, [], 0
        elif bare or lines:
            first_line = first_line if start or lines else number
            lines.append(line.rstrip())
            if (size := size + len(line)) > RECORD_LIMIT:
                raise too_large(Place(file.text, first_line))
    if start or lines:
        file.faults.broken(Place(file.text, first_line), _fault(start), size)


def _fault(start: re.Match[str] | None) -> str:
    return "the article has no </doc>" if start else "the text has no <doc> above it"


def _text_of(lines: list[str], title: str) -> str:
    """Return an article's text, or nothing for a redirect, which has only its title."""
    text = _ESCAPE.sub(lambda found: html.unescape(found[0]), "\n".join(lines))
    text = _LEFTOVERS.sub("", text).strip()
    return "" if text in (title, html.unescape(title)) else text
