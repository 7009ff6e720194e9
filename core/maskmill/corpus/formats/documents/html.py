"""The main content of an HTML page, as Resiliparse finds it."""

import codecs
import io
import re
from collections import Counter

from maskmill.corpus.decoding import is_utf8
from maskmill.corpus.faults import BrokenRecordError
from maskmill.corpus.formats.base import CorpusFile
from maskmill.corpus.formats.documents.base import Document
from maskmill.corpus.unpacking import BlockStream

PAGE_LIMIT, DEPTH_LIMIT = 16 << 20, 1000
_CHARSET = re.compile(rb"""(?i)<(?:meta|\?xml)\s[^<>]{0,200}?(?:charset|encoding)\s*=\s*["']?\s*([\w-]{1,30})""")
# The navigation that Resiliparse's own rules pass: that of DocBook, Sphinx, Texinfo and MediaWiki.
_NAVIGATION = (
    ".navheader, .navfooter, .docnav, .toc, .toctree-wrapper, .headerlink, .sphinxsidebar, .nav-panel, "
    ".mw-editsection, sup.reference, .navbox, .printfooter, .catlinks"
)
_TAG = re.compile(r"(?is)<(?:!--.*?(?:-->|\Z)|(script|style)\b.*?(?:</\1|\Z)|(/?)([a-z][\w:-]*+)([^<>]*+)>)")
_EMPTY = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "wbr"}
_ENDED_BY_THE_NEXT = {"a", "dd", "dt", "li", "option", "p", "td", "th", "tr"}
_BLOCKS = {"article", "aside", "blockquote", "center", "div", "dl", "nav", "ol", "section", "table", "ul"}
_LIST_TAG, _TAG_OR_SPACE = re.compile(r"(?i)<(/?)ul(?=[\s>])"), re.compile(r"<[^<>]*+>?|\s+")
_LINK = re.compile(r"(?is)<a\s.*?(</a\s*>|\Z)")
# Resiliparse takes any character of three bytes that stands alone between two tags for an icon, and drops it: a curly
# quote, a dash, a Chinese word. So each gets a noncharacter beside it for the time of the extraction.
_LONE_CHARACTER = re.compile(r">\s*+([\u0800-\ud7ff\uf900-\uffff]|&(?!nbsp)#?\w{2,12};)(?=\s*<)")
_COMPANION = "\ufdd0"
_LINE_END_SPACE, _BLANK_LINES = re.compile(r"(?<![ \t])[ \t]++\n"), re.compile(r"\n{3,}")


class Html(Document):
    title = "HTML"
    suffixes = (".html", ".htm", ".xhtml", ".shtml")
    opening = r"(?is)\s*(<\?xml[^>]*>\s*)?(?><!--.*?-->\s*)*<(!doctype\s+html|html[\s>])"
    extra, modules = "documents", ("resiliparse",)
    is_page = True
    limit = PAGE_LIMIT

    def extract(self, file: CorpusFile) -> str:
        is_open = file.text.encoding == "utf-8" and not file.text.start and not file.settings.encoding
        declared = declared_encoding(file.unpacked.head)
        # What is valid UTF-8 is that, as editors convert pages without changing what they declare.
        if is_open and declared and not is_utf8(_start_of(file)):
            file.assume_encoding(declared)
        return main_text(self.whole_text(file))


def _start_of(file: CorpusFile) -> bytes:
    with file.unpacked.again() as again:
        return io.BufferedReader(BlockStream(again.blocks())).read(PAGE_LIMIT)


def declared_encoding(page: bytes) -> str | None:
    """Return the encoding that a page states in its head, unless that is one of Unicode's."""
    found = _CHARSET.search(page, 0, 1 << 13)
    encoding = browsers_codec(found[1].decode() if found else None)
    return encoding if encoding and not encoding.startswith("utf") else None


def browsers_codec(label: str | None) -> str | None:
    """Return the codec that browsers use for this name, such as cp1252 for latin1, if there is one."""
    from resiliparse.parse.encoding import map_encoding_to_html5

    try:
        return codecs.lookup(map_encoding_to_html5(label or "", fallback_utf8=False) or "").name
    except LookupError:
        return None


def main_text(page: str) -> str:
    """Return a page's text without its navigation, with a blank line between paragraphs."""
    from resiliparse.extract.html2text import extract_plain_text

    _require_shallow(page)
    page = _LONE_CHARACTER.sub(rf"\g<0>{_COMPANION}", _with_prose_lists_numbered(page))
    text = extract_plain_text(
        page, main_content=True, list_bullets=False, alt_texts=False, skip_elements=[_NAVIGATION]
    )
    return _BLANK_LINES.sub("\n\n", _LINE_END_SPACE.sub("\n", text.replace(_COMPANION, "")))


def _with_prose_lists_numbered(page: str) -> str:
    """Turn each list that is mostly not links into a numbered one, as Resiliparse takes most others for menus."""
    parts, done, start, depth = [], 0, 0, 0
    for found in _LIST_TAG.finditer(page):
        if not found[1]:
            start, depth = start if depth else found.start(), depth + 1
        elif depth and not (depth := depth - 1):
            outermost = page[start : found.end()]
            if 2 * _text_size(_LINK.sub("", outermost)) > _text_size(outermost):
                parts += [page[done:start], _LIST_TAG.sub(r"<\1ol", outermost)]
                done = found.end()
    return "".join([*parts, page[done:]])


def _text_size(markup: str) -> int:
    return len(_TAG_OR_SPACE.sub("", markup))


def _require_shallow(page: str) -> None:
    """Refuse a page whose tags nest without end, as parsing takes time by the square of the depth.

    It follows a browser roughly: a block's end also ends what was left open in it, and `<div/>` only opens.
    """
    if page.count("<") <= DEPTH_LIMIT:
        return
    stack, is_open = list[str](), Counter[str]()
    for _, is_end, name, rest in _TAG.findall(page):
        if not (name := name.lower()) or name in _EMPTY:
            continue
        if name in _ENDED_BY_THE_NEXT:
            while is_end and name != "a" and stack and stack[-1] not in _BLOCKS:
                is_open[stack.pop()] -= 1
        elif not is_end and (name in _BLOCKS or not rest.endswith("/")):
            stack.append(name)
            is_open[name] += 1
            if len(stack) > DEPTH_LIMIT:
                raise BrokenRecordError(f"its tags are nested deeper than the limit of {DEPTH_LIMIT:,}")
        elif is_end and is_open[name] and (name in _BLOCKS or stack[-1] not in _BLOCKS):
            while (ended := stack.pop()) != name:
                is_open[ended] -= 1
            is_open[name] -= 1
