"""reStructuredText without its markup, as docutils parses it. Sphinx's roles and directives give their text too."""

import functools
import re
import textwrap
import threading
from collections.abc import Iterator
from typing import Any

from maskmill.corpus.faults import BrokenRecordError
from maskmill.corpus.formats.base import CorpusFile
from maskmill.corpus.formats.documents.base import Document
from maskmill.corpus.formats.documents.markdown import MARKUP_LIMIT
from maskmill.corpus.wrapping import one_line

_ONE_PARSE_AT_A_TIME = threading.Lock()  # docutils keeps state in its modules.
_ROLE = re.compile(r"(?s):[\w:.+-]+:`(.*)`|`(.*)`:[\w:.+-]+:")
_TITLE_AND_TARGET = re.compile(r"(?s)(.*\S)\s*<[^<>]+>")
_DIRECTIVE = re.compile(r"(?s)\.\. +(?:[\w.+-]+:)*([\w.+-]+) ?::(.*?)(?:\n[ \t]*\n(.*))?")
_OPTIONS = re.compile(r"(?s)\n\s+:[\w-]+:(\s.*)?\Z")
_WITHOUT_TEXT = re.compile(
    r"toctree|index|(current)?module|\w*author|highlight|auto\w+|(literal)?include|raw|image|contents|meta|math|"
    r"tabularcolumns|graphviz|test(setup|cleanup)|program|(default-)?(role|domain)|rst-class|cssclass"
)
_CODE = re.compile(r"code(-block)?|sourcecode|doctest|test(code|output)|productionlist|ipython")
_WITH_SETTING = re.compile(r"only|ifconfig|container|tabs|hlist|figure")  # Their first line is no text.
_SILENT_NODES = {"comment", "substitution_definition", "target", "raw", "image", "label", "footnote_reference"}


class Rst(Document):
    title = "reStructuredText"
    suffixes = (".rst", ".rest", ".rst.txt")
    extra, modules = "pipeline", ("docutils",)
    is_markup = is_page = True
    limit = MARKUP_LIMIT

    def extract(self, file: CorpusFile) -> str:
        source = self.whole_text(file)
        try:
            with _ONE_PARSE_AT_A_TIME:
                return "\n\n".join(filter(None, _Reading().blocks_of(source)))
        except MemoryError:
            raise
        except Exception as error:  # docutils fails in many ways on what it did not foresee.
            raise BrokenRecordError(f"docutils cannot parse it ({type(error).__name__}: {error})"[:200]) from None


@functools.cache
def _settings() -> Any:
    """Return settings under which a document reads no other file or URL, and prints nothing."""
    from docutils.frontend import get_default_settings
    from docutils.parsers.rst import Parser

    settings = get_default_settings(Parser)
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.report_level = settings.halt_level = 5
    settings.syntax_highlight, settings.line_length_limit = "none", MARKUP_LIMIT
    return settings


class _Reading:
    """The reading of one file. What docutils does not know, it hands back as source, which is then parsed in turn."""

    def __init__(self) -> None:
        self._substitutions: dict[str, str] = {}

    def blocks_of(self, source: str) -> Iterator[str]:
        from docutils.parsers.rst import Parser
        from docutils.utils import new_document

        document = new_document("", _settings())
        Parser().parse(source, document)
        for name, definition in document.substitution_defs.items():
            is_fixed = "date::" not in definition.rawsource  # Today's date would make each day's reading another.
            self._substitutions[name] = self._words(definition.children)[:200] if is_fixed else ""
        return self._blocks(document)

    def _blocks(self, node: Any) -> Iterator[str]:
        from docutils import nodes

        if node.tagname in _SILENT_NODES or node.tagname == "math_block":
            return
        if node.tagname == "system_message":
            for child in node.children:
                if child.tagname == "literal_block":
                    yield from self._unparsed(child.astext())
        elif node.tagname in ("literal_block", "doctest_block"):
            yield node.astext()
        elif node.tagname == "row":
            yield "\t".join(one_line("\n".join(self._blocks(cell))) for cell in node.children)
        elif node.tagname in ("tbody", "line_block"):
            yield "\n".join(block for child in node.children for block in self._blocks(child))
        elif node.tagname == "field":
            name, *body = (block for child in node.children for block in self._blocks(child))
            yield from [f"{name}: {body[0]}", *body[1:]] if body else []
        elif isinstance(node, nodes.TextElement) or node.tagname == "option_group":
            yield one_line(self._words(node.children))
        else:
            for child in node.children:
                yield from self._blocks(child)

    def _words(self, children: Any) -> str:
        parts = []
        for node in children:
            if node.tagname == "#text":
                parts.append(node.astext())
            elif node.tagname == "problematic":
                parts.append(_text_of_role(node.astext()))
            elif node.tagname == "substitution_reference":
                parts.append(self._substitutions.get(node["refname"], node.astext()))
            elif node.tagname not in _SILENT_NODES or (node.tagname == "target" and node.children):
                parts.append(self._words(node.children))
        return "".join(parts)

    def _unparsed(self, source: str) -> Iterator[str]:
        """Yield the text of a directive that only Sphinx knows, or of a table or a title that is malformed."""
        if not (found := _DIRECTIVE.fullmatch(source)):
            if not source.startswith("..") and source.count("\n") > 2:
                yield "\n".join(line for line in source.splitlines() if re.search(r"[^\W_]", line))
            return
        name, head, body = found[1].lower(), _OPTIONS.sub("", found[2]), textwrap.dedent(found[3] or "")
        if _CODE.fullmatch(name):
            yield body
        elif not _WITHOUT_TEXT.fullmatch(name):
            if "(" in head and ":" not in head.partition("(")[0] and "`" not in head:  # Signatures, one a line.
                yield "\n".join(map(str.strip, head.replace("\\\n", "").splitlines()))
            elif not _WITH_SETTING.fullmatch(name):
                yield from self.blocks_of(one_line(_without_version(name, head)))
            yield from self.blocks_of(body) if body else ()


def _without_version(name: str, head: str) -> str:
    return re.sub(r"\A\s*(\d[\w.]*\s*)+", "", head) if name.startswith(("version", "deprecated")) else head


def _text_of_role(source: str) -> str:
    """Return what Sphinx shows: "open" for :func:`~io.open`, and "the guide" for :ref:`the guide <guide>`."""
    if not (found := _ROLE.fullmatch(source)):
        return source
    text = found[1] or found[2] or ""
    if titled := _TITLE_AND_TARGET.fullmatch(text):
        return titled[1]
    return text.rpartition(".")[2].lstrip("~") if text.startswith("~") else text.lstrip("!")
