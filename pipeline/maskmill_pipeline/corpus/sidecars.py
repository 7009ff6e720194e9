"""The files that come with a corpus and are no part of it: checksums, indexes, catalogues and a README."""

import re
from collections.abc import Collection
from pathlib import Path

from maskmill.corpus.formats import format_of_name
from maskmill.storage import open_file

_PAPERWORK = re.compile(
    r"(?i)(readme|licen[cs]e|md5sum|checksums?)(\.(md|txt|rst))?|dataset_(infos?|dict)\.json|_(common_)?metadata"
)
_CHECKSUM_NAME = re.compile(r"(?i)md5|sha(1|224|256|384|512)|checksum|b2sum")
_CHECKSUM_LINE = re.compile(rb"[0-9a-fA-F]{32,128}([ \t].*)?|\w+ ?\(.+\) ?= [0-9a-fA-F]{32,128}|\d+ +\d+ \S+")
# Indexes, annotations and proteins, as genome archives and aligners put them beside a FASTA file.
_OF_GENOMES = re.compile(
    r"(?i).*\.(fai|gzi|dict|amb|ann|bwt|pac|sa|bt2l?|ht2|mmi|2bit|sizes|gff3?|gtf|gbff|gbk|gpff|bed|vcf|tbi|faa)(\.gz)?"
    r"|.*_(report|stats|feature_table)\.(jsonl|txt)(\.gz)?|dataset_catalog\.json|data_summary\.tsv"
)


def paperwork_among(files: Collection[Path]) -> set[Path]:
    """Return the README and the like of a folder of tables or genomes. In a folder of text, they are text too."""
    paperwork = {file for file in files if _PAPERWORK.fullmatch(file.name)}
    return paperwork if paperwork and any(format_of_name(file) for file in files if file not in paperwork) else set()


def sidecars_among(paths: Collection[str]) -> set[str]:
    """Return the lists of checksums, and what accompanies a genome. A shell's `*` names these too."""
    names = {path: path.rpartition("/")[2] for path in paths}
    sidecars = {path for path, name in names.items() if _CHECKSUM_NAME.search(name) and _holds_checksums(path)}
    if of_genomes := {path for path, name in names.items() if _OF_GENOMES.fullmatch(name)}:
        formats = (format_of_name(path) for path in paths if path not in of_genomes)
        if any(each and each.is_dna for each in formats):
            sidecars |= of_genomes
    return sidecars if len(sidecars) < len(paths) else set()


def _holds_checksums(path: str) -> bool:
    if format_of_name(path):
        return False
    with open_file(path) as file:
        lines = file.read(4096).removeprefix(b"\xef\xbb\xbf").strip().splitlines()[:3]
    return bool(lines) and all(_CHECKSUM_LINE.fullmatch(line.strip()) for line in lines)
