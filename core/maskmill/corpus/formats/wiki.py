"""WikiExtractor's output: articles between a line with a <doc> tag and one with </doc>, or as JSON Lines."""

import html
import re
from collections.abc import Iterator, Mapping
from typing import Any

from maskmill.corpus.decoding import Place
from maskmill.corpus.faults import RECORD_LIMIT, BrokenRecordError, too_large
from maskmill.corpus.formats.base import CorpusFile, Format, Request
from maskmill.corpus.formats.json_walk import JsonWalk
from maskmill.corpus.records import Record, Records, batched

_START = re.compile(r'<doc id="(?P<id>[^"]*)"( revid="[^"]*")? url="(?P<url>[^"]*)" title="(?P<title>.*)">')
# What it leaves in the text: links if they were asked for, style sheets, and switches such as __NOTOC__.
_LEFTOVERS = re.compile(
    r"</?(a|br|ref|nowiki|templatestyles|section|onlyinclude|poem)\b[^<>\n]{0,500}>|__[A-Z]{3,20}__"
)
_ESCAPE = re.compile(r"&#?\w{2,8};")


class WikiExtractor(Format):
    title = "WikiExtractor's output"
    opening = r'\s*(<doc id="[^"]*"( revid="[^"]*")? url="|\{"id": "\d+", "revid": "\d*", "url": "[^"]*", "title": )'
    has_records = has_fields = True
    fixed_fields = ("id", "url", "title")

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        read = _json_articles if file.text.head.lstrip().startswith("{") else _articles
        return batched(read(file, request), file.faults)


def _json_articles(file: CorpusFile, request: Request) -> Iterator[Record]:
    for _, article in (walk := JsonWalk(file.text)):
        try:
            if not isinstance(article, dict) or not isinstance(article.get("text"), str):
                raise BrokenRecordError("the record has no 'text'")
            yield _record(file, request, article["text"], article)
        except BrokenRecordError as error:
            file.faults.broken(walk, error, walk.record_size)


def _articles(file: CorpusFile, request: Request) -> Iterator[Record]:
    start, first_line, lines, size = None, 0, list[str](), 0
    for number, line in enumerate(file.text.lines()):
        bare = line.strip().strip("\ufeff\x1a")
        following = _START.fullmatch(bare) if bare.startswith("<doc ") else None
        if following or bare == "</doc>":
            try:
                if start and not following:
                    yield _record(file, request, "\n".join(lines), start.groupdict())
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


def _record(file: CorpusFile, request: Request, text: str, fields: Mapping[str, Any]) -> Record:
    """Return an article without escapes and leftovers. A redirect has only its title, and so counts as empty."""
    values = {name: _unescaped(str(fields.get(name, ""))) for name in WikiExtractor.fixed_fields}
    text = _LEFTOVERS.sub("", _unescaped(text)).strip()
    return request.record(file.name, "" if text == values["title"] else text, values)


def _unescaped(text: str) -> str:
    """Undo only escapes that end in a semicolon, as `html.unescape` would also change an address's "&copy=1"."""
    return _ESCAPE.sub(lambda found: html.unescape(found[0]), text)
