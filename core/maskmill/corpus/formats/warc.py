"""Web archives, as FastWARC reads them: the pages of a WARC file, and the texts of a WET file."""

import re
from collections.abc import Iterator
from typing import Any

from maskmill.corpus.decoding import is_utf8
from maskmill.corpus.faults import BrokenRecordError, Faults
from maskmill.corpus.formats.base import CorpusFile, Format, Request
from maskmill.corpus.formats.documents.html import PAGE_LIMIT, browsers_codec, declared_encoding, main_text
from maskmill.corpus.records import Record, Records, batched
from maskmill.corpus.unpacking import BlockStream, is_damage

_HTML_TYPES, _PLAIN_TYPE = ("text/html", "application/xhtml+xml"), "text/plain"
_NOT_CONTENT = re.compile(r"^<?(metadata|urn|dns):|/robots\.txt>?$")
_HEADER_BYTES = 1 << 18


class Warc(Format):
    title = "WARC"
    suffixes = (".warc", ".wet")
    magic = (b"WARC/1.", b"WARC/0.")
    extra, modules = "documents", ("fastwarc", "resiliparse")
    has_records = has_fields = has_raw_reading = True
    fixed_fields = ("url", "date")

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        return batched(_pages(file, request), file.faults)


def _pages(file: CorpusFile, request: Request) -> Iterator[Record]:
    """Yield the pages and plain texts. After damage between records, no later record can be found."""
    from fastwarc.warc import ArchiveIterator

    stream: Any = BlockStream(file.unpacked.blocks())
    last_sound = 0  # How far the stored file had been read at the last whole record.
    try:
        for record in ArchiveIterator(stream, parse_http=False, stream_detect=False):
            url = (record.headers.get("WARC-Target-URI") or "").strip("<>")
            try:
                if (text := _text_of(record, file.faults)) is not None:
                    yield request.record(file.name, text, {"url": url, "date": record.headers.get("WARC-Date")})
            except BrokenRecordError as error:
                file.faults.broken(f"{file.name}, the page {url[:200]!r}", error, record.content_length)
            last_sound = file.raw.tell() if file.unpacked.is_packed else record.stream_pos
    except (OSError, EOFError, ValueError) as error:
        if not is_damage(error):
            raise
        if not file.unpacked.has_given_up:
            cause = f"{error}, after about {stream.tell():,} unpacked bytes"
            file.faults.cut_off(file.name, cause, max(0, file.raw.seek(0, 2) - last_sound))


def _text_of(record: Any, faults: Faults) -> str | None:
    """Return the text of a record that holds a page. Count any other answer, such as an image or a redirect."""
    size, content = record.content_length, record.reader.read(PAGE_LIMIT + _HEADER_BYTES)
    if len(content) + record.consume() < size or "Content-Length" not in record.headers:
        raise EOFError("it ends inside a record")
    if record.headers.get("WARC-Type") not in ("response", "resource", "conversion"):
        return None
    record.set_bytes_content(content)
    try:
        page = _page_in(record)
    except OSError as error:
        raise BrokenRecordError(f"its HTTP answer cannot be decoded ({error})") from None
    if page is None:
        faults.counts["answers_without_a_page"] += 1
        return None
    kind, charset, body = page
    if len(body) > PAGE_LIMIT:
        raise BrokenRecordError(f"it is over the limit of {PAGE_LIMIT >> 20} MiB for a page")
    text = _decoded(body, charset)
    return text if kind == _PLAIN_TYPE else main_text(text)


def _page_in(record: Any) -> tuple[str, str | None, bytes] | None:
    """Return the type, the stated character set and the body of a page. Other bodies are not unpacked."""
    content_type, charset = record.headers.get("Content-Type"), None
    if record.is_http:
        record.parse_http(auto_decode="all", max_header_len=_HEADER_BYTES)
        if not 200 <= (record.http_headers.status_code or 0) < 300:
            return None
        content_type, charset = record.http_content_type, record.http_charset
    kind = (content_type or "").partition(";")[0].strip().lower()
    # A crawler's own logs are plain text too, and so is robots.txt.
    is_text = kind == _PLAIN_TYPE and not _NOT_CONTENT.search(record.headers.get("WARC-Target-URI") or "")
    return (kind, charset, record.reader.read(PAGE_LIMIT + 1)) if is_text or kind in _HTML_TYPES else None


def _decoded(body: bytes, charset: str | None) -> str:
    """Decode a page as leniently as a browser does, since nobody can repair a crawl."""
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding

    if is_utf8(body):
        return body.decode("utf-8-sig", "ignore")
    encoding = browsers_codec(charset) or declared_encoding(body) or browsers_codec(detect_encoding(body))
    return bytes_to_str(body, encoding or "utf-8")
