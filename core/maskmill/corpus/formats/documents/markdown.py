"""Markdown without its markup, as markdown-it-py parses CommonMark and GitHub's tables."""

import functools
import html
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from maskmill.corpus.formats.base import CorpusFile
from maskmill.corpus.formats.documents.base import Document
from maskmill.corpus.wrapping import one_line

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MARKUP_LIMIT = 4 << 20
_FRONT_MATTER = re.compile(
    r"\A\s*(---|\+\+\+)[ \t]*\n(?=\s*(#.*\n\s*)*+[\w\"-]+ *[:=])(?s:.*?)\n(\1|\.\.\.)[ \t]*(\n|\Z)"
)
# What site generators add: Hugo's shortcodes, Liquid's tags, a heading's {#id}, footnotes and GitHub's alerts.
_ADDITIONS = re.compile(
    r"\{\{[<%][^{}]{0,500}[>%]\}\}|\{%[^{}]{0,500}%\}"
    r"| ?\{[#:][^{}\n]{1,80}\}$|\[\^[\w-]{1,40}\]:?|^\[![A-Z]{3,9}\]|^:::.*"
)
_HIDDEN_HTML = re.compile(r"(?is)<!--.*?(-->|\Z)|<(script|style)\b.*?(</\2\s*>|\Z)")
_BLOCK_TAG = re.compile(r"(?i)</?(br|p|div|li|t[rdh]|h\d|d[dt]|summary)\b[^<>]*>")
_TAG = re.compile(r"<[/!?]?[A-Za-z][^<>]*>")
# What ends each kind of block. The paragraphs of a tight list are hidden, and its items get a line each.
_ENDS = {"th_close": "\t", "td_close": "\t", "tr_close": "\n"} | dict.fromkeys(
    ("heading_close", "paragraph_close", "table_close", "bullet_list_close", "ordered_list_close"), "\n\n"
)


class Markdown(Document):
    title = "Markdown"
    suffixes = (".md", ".markdown", ".mdown", ".mkd")
    extra, modules = "pipeline", ("markdown_it",)
    is_markup = is_page = True
    limit = MARKUP_LIMIT

    def extract(self, file: CorpusFile) -> str:
        tokens = _parser().parse(_FRONT_MATTER.sub("", self.whole_text(file)))
        return "".join(_blocks(tokens))


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.parse("a")  # It builds its tables of rules on first use, which threads must not do at once.
    return parser


def _blocks(tokens: Sequence["Token"]) -> Iterator[str]:
    for token in tokens:
        if token.type == "inline":
            yield "\n".join(map(one_line, "".join(_words(token.children or [])).split("\0")))
        elif token.type in ("fence", "code_block"):
            yield token.content + "\n"
        elif token.type == "html_block":
            text = _TAG.sub("", _BLOCK_TAG.sub("\0", _HIDDEN_HTML.sub("", token.content)))
            yield "\n".join(filter(None, (one_line(html.unescape(part)) for part in text.split("\0")))) + "\n\n"
        elif end := _ENDS.get(token.type):
            yield "\n" if token.hidden else end


def _words(tokens: Sequence["Token"]) -> Iterator[str]:
    """Yield a paragraph's text, with a zero for each line break that is meant. The parser lets no other zero pass."""
    for token in tokens:
        if token.type == "text":
            yield _ADDITIONS.sub("", token.content)
        elif token.type == "code_inline":
            yield token.content
        elif token.type == "softbreak":
            yield "\n"
        elif token.type == "hardbreak" or (token.type == "html_inline" and _BLOCK_TAG.match(token.content)):
            yield "\0"
