"""The table of corpus formats, and telling a file's format from its name and its start."""

import re
from pathlib import Path

from maskmill.corpus.foreign import refuse_known_signature
from maskmill.corpus.formats.base import CorpusFile, Format
from maskmill.corpus.formats.json_records import Json
from maskmill.corpus.formats.parquet import Parquet
from maskmill.corpus.formats.plain import Fasta, PlainText
from maskmill.corpus.formats.tables.reader import Csv, Tsv
from maskmill.errors import InputError
from maskmill.phrases import Phrase

# By the choices of `CorpusSettings.input_format`.
FORMATS: dict[str, Format] = {
    "text": PlainText(),
    "jsonl": Json(),
    "fasta": Fasta(),
    "csv": Csv(),
    "tsv": Tsv(),
    "parquet": Parquet(),
}
_PLAIN = FORMATS["text"]
_BY_SUFFIX = {suffix: each for each in FORMATS.values() for suffix in each.suffixes}
_SUFFIX = re.compile(r"(\.\w+)??(\.(gz|gzip|bgz|bz2|xz|zst|zstd))?$")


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
    for each in FORMATS.values():
        if each.magic and file.magic:
            is_known = file.magic.startswith(each.magic) or file.name.lower().endswith(each.suffixes)
            if stated is each or (is_known and not stated):
                return each
    head = file.text.head
    if not head or head.isspace():
        return _PLAIN
    for each in FORMATS.values():
        if each.magic and head.startswith(each.magic.decode()):
            raise InputError(
                f"{file.name} is {each.title}.", Phrase("Unpack it if it is packed, and leave {input_format} out.")
            )
    file.text.require_text()
    by_name = format_of_name(file.name)
    by_opening = (each for each in FORMATS.values() if each.opening and re.match(each.opening, head))
    found = stated or (by_name if by_name and not by_name.magic else next(by_opening, _PLAIN))
    found.check(file)
    return found
