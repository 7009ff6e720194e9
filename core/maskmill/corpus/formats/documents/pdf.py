"""A PDF's text, as PDFium reads it, without running heads and page numbers and with its lines joined."""

import contextlib
import io
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence

from maskmill.corpus.faults import RECORD_LIMIT, BrokenRecordError
from maskmill.corpus.formats.base import CorpusFile
from maskmill.corpus.formats.documents.base import Document, over_limit
from maskmill.corpus.wrapping import unwrapped

MOST_PAGES = 20_000
_ONE_PDF_AT_A_TIME = threading.Lock()  # PDFium is not safe for threads.
_EDGE_LINES = 2  # So many at a page's top and at its bottom may be a running head.
_FEWEST_REPEATS = 3
_NUMBER = re.compile(r"\d+|\b[ivxlc]{1,7}\b")
_CONTENTS_LINE = re.compile(r"(?:\. ?){5}\s*\w{1,7}$")
# PDFium marks the hyphen of a word that was broken at a line's end, and gives control codes for unknown glyphs.
_SPELLINGS = dict.fromkeys([*range(9), *range(11, 32), 0xAD, 0xFFFE]) | {
    0xFB00 + at: letters for at, letters in enumerate(["ff", "fi", "fl", "ffi", "ffl", "st", "st"])
}


class Pdf(Document):
    title = "PDF"
    suffixes = (".pdf",)
    magic = (b"%PDF-",)
    extra, modules = "documents", ("pypdfium2",)
    limit = 256 << 20

    def extract(self, file: CorpusFile) -> str:
        with _ONE_PDF_AT_A_TIME:  # Taken before the file is read, so that waiting workers hold none.
            data = io.BytesIO()
            for block in file.unpacked.blocks():
                if data.write(block) and data.tell() > self.limit:
                    raise over_limit(self.title, self.limit)
            pages = list(_pages(data))
        lines = [line for line in _without_running_heads(pages) if not _CONTENTS_LINE.search(line[-40:])]
        if not lines:
            file.faults.counts["PDFs_without_text"] += 1
            return ""
        full_width = sorted(len(line.encode()) for line in lines)[len(lines) * 3 // 4]
        return "".join(unwrapped(lines, width=full_width * 3 // 4))


def _pages(data: io.BytesIO) -> Iterator[list[str]]:
    """Yield the lines of each page."""
    import pypdfium2

    try:
        with contextlib.closing(pypdfium2.PdfDocument(data.getvalue())) as pdf:
            if len(pdf) > MOST_PAGES:
                raise BrokenRecordError(f"it has {len(pdf):,} pages, and the limit is {MOST_PAGES:,}")
            size = 0
            for page in pdf:
                with contextlib.closing(page), contextlib.closing(page.get_textpage()) as layer:
                    if (size := size + layer.count_chars()) > RECORD_LIMIT:
                        raise over_limit("a PDF's text", RECORD_LIMIT)
                    text = layer.get_text_range().translate(_SPELLINGS)
                yield [line for line in map(str.strip, text.split("\n")) if line]
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise BrokenRecordError("the PDF needs a password", "Save a copy without one.") from None
        raise BrokenRecordError(f"the PDF is damaged or cut off ({str(error).rstrip('.')})") from None


def _without_running_heads(pages: Sequence[Sequence[str]]) -> Iterator[str]:
    """Leave out the lines that stand at the edge of several pages, whatever numbers they hold."""
    edges = Counter(
        shape for page in pages for shape in {_shape(line) for line in (*page[:_EDGE_LINES], *page[-_EDGE_LINES:])}
    )
    for page in pages:
        for at, line in enumerate(page):
            is_at_edge = min(at, len(page) - 1 - at) < _EDGE_LINES and len(page) > 2 * _EDGE_LINES
            if not (is_at_edge and edges[_shape(line)] >= _FEWEST_REPEATS):
                yield line


def _shape(line: str) -> str:
    return _NUMBER.sub("0", line)
