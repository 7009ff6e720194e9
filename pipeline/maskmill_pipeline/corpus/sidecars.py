"""The files that come with a corpus and are no part of it: checksums, indexes, catalogues and a README."""

import functools
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import BinaryIO

from maskmill.corpus.formats import format_of_name
from maskmill.corpus.unpacking import Source, is_damage
from maskmill.storage import open_file

DATA, MANUAL, GENOME = "data", "manual", "genome"
ARCHIVE_NAME = re.compile(r"(?i)\.(zip|tgz|tar(\.\w+)?)$")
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


def company_of_data(paths: Collection[str]) -> set[str]:
    """Return whether these files are a folder of data, such as tables or genomes, and of what else."""
    formats = [(path, format_of_name(path)) for path in paths if not is_paperwork(path)]
    data = sum(
        bool(ARCHIVE_NAME.search(path) or (kind and (kind.has_fields or kind.is_dna))) for path, kind in formats
    )
    markdown = sum(bool(kind and kind.is_markup) for _, kind in formats)
    has_genome = any(kind and kind.is_dna and not _OF_GENOMES.fullmatch(path) for path, kind in formats)
    return {name for name, holds in ((DATA, data), (MANUAL, markdown >= max(1, data)), (GENOME, has_genome)) if holds}


def paperwork_among(files: Collection[Path]) -> set[Path]:
    """Return the README and the like of a folder of tables or genomes. In a folder of text, they are text too."""
    paperwork = {file for file in files if _PAPERWORK.fullmatch(file.name)}
    company = company_of_data([str(file) for file in files]) if paperwork else set()
    return {file for file in paperwork if _is_skipped_paperwork(file.name, company)}


def is_paperwork(path: str) -> bool:
    return bool(_PAPERWORK.fullmatch(path.rpartition("/")[2]))


def _is_skipped_paperwork(name: str, company: Collection[str]) -> bool:
    is_page = MANUAL in company and name.lower().startswith("readme")
    return DATA in company and is_paperwork(name) and not is_page


def is_sidecar(member: Source, company: Collection[str]) -> bool:
    """Return whether a member of an archive is one of those files."""
    name = member.name.rpartition("/")[2]
    if _is_skipped_paperwork(name, company) or (GENOME in company and _OF_GENOMES.fullmatch(name)):
        return True
    return bool(_CHECKSUM_NAME.search(name)) and _holds_checksums(name, member.open)


def sidecars_among(paths: Collection[str]) -> set[str]:
    """Return the lists of checksums, and what accompanies a genome. A shell's `*` names these too."""
    names = {path: path.rpartition("/")[2] for path in paths}
    sidecars = {
        path
        for path, name in names.items()
        if _CHECKSUM_NAME.search(name) and _holds_checksums(path, functools.partial(open_file, path))
    }
    if of_genomes := {path for path, name in names.items() if _OF_GENOMES.fullmatch(name)}:
        formats = (format_of_name(path) for path in paths if path not in of_genomes)
        if any(each and each.is_dna for each in formats):
            sidecars |= of_genomes
    return sidecars if len(sidecars) < len(paths) else set()


def _holds_checksums(path: str, open_it: Callable[[], BinaryIO]) -> bool:
    if format_of_name(path):
        return False
    try:
        with open_it() as file:
            lines = file.read(4096).removeprefix(b"\xef\xbb\xbf").strip().splitlines()[:3]
    except (OSError, EOFError) as error:
        if not is_damage(error):
            raise
        return False  # The reading will name it.
    return bool(lines) and all(_CHECKSUM_LINE.fullmatch(line.strip()) for line in lines)
