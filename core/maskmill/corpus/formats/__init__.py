"""The table of corpus formats, and telling a file's format from its name and its start."""

import functools
import re
from pathlib import Path

from maskmill.corpus.foreign import refuse_known_signature
from maskmill.corpus.formats.base import CorpusFile, Format
from maskmill.corpus.formats.columnar.arrow import Arrow
from maskmill.corpus.formats.columnar.parquet import Parquet
from maskmill.corpus.formats.documents.html import Html
from maskmill.corpus.formats.documents.markdown import Markdown
from maskmill.corpus.formats.documents.pdf import Pdf
from maskmill.corpus.formats.documents.rst import Rst
from maskmill.corpus.formats.fastq import Fastq
from maskmill.corpus.formats.json_records import Json
from maskmill.corpus.formats.plain import Fasta, PlainText
from maskmill.corpus.formats.tables.reader import Csv, Tsv
from maskmill.corpus.formats.warc import Warc
from maskmill.corpus.formats.wiki import WikiExtractor
from maskmill.errors import InputError, MissingExtraError, require_extra
from maskmill.phrases import Phrase

# By the choices of `CorpusSettings.input_format`.
FORMATS: dict[str, Format] = {
    "text": PlainText(),
    "wikiextractor": WikiExtractor(),  # Before JSON, which it may be.
    "jsonl": Json(),
    "fasta": Fasta(),
    "csv": Csv(),
    "tsv": Tsv(),
    "parquet": Parquet(),
    "arrow": Arrow(),
    "html": Html(),
    "markdown": Markdown(),
    "rst": Rst(),
    "pdf": Pdf(),
    "warc": Warc(),
    "fastq": Fastq(),
}
_PLAIN = FORMATS["text"]
_BY_SUFFIX = {suffix: each for each in FORMATS.values() for suffix in each.suffixes}
_SUFFIX = re.compile(r"(\.rst\.txt|\.\w+)??(\.(gz|gzip|bgz|bz2|xz|zst|zstd))?$")


def suffix_of(path: str | Path) -> str:
    """Return the suffix in lower case, with that of a compression taken off first."""
    found = _SUFFIX.search(str(path)[-32:].lower())
    return (found[1] or "") if found else ""


def format_of_name(path: str | Path) -> Format | None:
    return _BY_SUFFIX.get(suffix_of(path))


def format_of(file: CorpusFile) -> Format:
    """Return the file's format, or refuse it as what it is. A file without text is plain text."""
    refuse_known_signature(file.name, file.magic)
    stated = FORMATS[name] if (name := file.settings.input_format) else None
    found = _binary_format(file, stated) or _text_format(file, stated)
    try:
        _require_libraries(found)
    except MissingExtraError as error:
        fix = Phrase("Leave such files out with {exclude}, or install it. {}", error.fix)
        raise MissingExtraError(f"{file.name} is {found.title}. {error.cause}", fix) from None
    found.check(file)
    return found


@functools.cache
def _require_libraries(kind: Format) -> None:
    require_extra(kind.extra, *kind.modules)


def _binary_format(file: CorpusFile, stated: Format | None) -> Format | None:
    if not file.magic or (stated and stated.magic):
        return stated if file.magic else None
    for each in FORMATS.values():
        if (
            each.jumps
            and not stated
            and (file.magic.startswith(each.magic) or file.name.lower().endswith(each.suffixes))
        ):
            return each
    found = next((each for each in FORMATS.values() if file.unpacked.head.startswith(each.magic)), None)
    if found and not (stated or found.jumps):
        return found
    if found and not found.has_raw_reading:
        fix = Phrase("Leave {input_format} out.") if stated else "Unpack it, as it is compressed within already."
        raise InputError(f"{file.name} is {found.title}.", fix)
    by_name = format_of_name(file.name)
    is_damaged = by_name and by_name.magic and not (stated or by_name.jumps) and file.unpacked.head.strip()
    return by_name if is_damaged else None


def _text_format(file: CorpusFile, stated: Format | None) -> Format:
    head = file.text.head
    if not head or head.isspace():
        return _PLAIN
    file.text.require_text()
    by_name = format_of_name(file.name)
    if by_name and (by_name.magic or (by_name.is_markup and not file.settings.strip_markup)):
        by_name = None
    by_opening = (each for each in FORMATS.values() if each.opening and re.match(each.opening, head))
    return stated or by_name or next(by_opening, _PLAIN)
