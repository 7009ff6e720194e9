"""Telling a file's format from its name and its first lines."""

import re
from pathlib import Path

from maskmill.errors import InputError
from maskmill.specs.data import CorpusSettings

_COMPRESSION_SUFFIX = re.compile(r"\.(gz|gzip|bgz|bz2|xz|zst|zstd)$")
_SUFFIXES = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".fa", ".fasta", ".fna", ".ffn", ".fas", ".fsa"], "fasta"),
    ".csv": "csv",
    ".parquet": "parquet",
}
_OPENINGS = {
    r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:': "jsonl",
    r"(?i)\s*>[^\r\n]*\s+[ACGTUN]{20}": "fasta",
    r'(?i)\s*((\w*\t)+"?text"?[\t\r\n]|"?text"?\t)': "tsv",  # A spreadsheet's "Unicode text" is named .txt.
}


def format_of_name(path: str | Path) -> str | None:
    return _SUFFIXES.get(Path(_COMPRESSION_SUFFIX.sub("", str(path).lower())).suffix)


def is_parquet(path: str, magic: bytes, settings: CorpusSettings) -> bool:
    """`magic` is the file's first bytes. An empty file is read as text, of which it has none."""
    if settings.input_format:
        return bool(magic) and settings.input_format == "parquet"
    return magic.startswith(b"PAR1\x15") or (bool(magic) and path.lower().endswith(".parquet"))


def format_of_text(path: str, head: str, settings: CorpusSettings, is_dna: bool) -> str:
    if not head.strip():
        return "text"
    opening = next((name for pattern, name in _OPENINGS.items() if re.match(pattern, head)), None)
    found = settings.input_format or format_of_name(path) or opening or "text"
    if found == "parquet":
        raise InputError(f"{path} is not a plain Parquet file. Unpack it, or name its format with --input-format.")
    if found == "fasta" and not is_dna:
        raise InputError(f"{path} is FASTA, which needs k-mers as tokens. Pass --tokenizer dna6, or another k.")
    return found
