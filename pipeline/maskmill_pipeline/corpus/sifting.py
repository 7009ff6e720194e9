"""Which files of a folder, a pattern or an archive are left unread: those that are excluded or are not corpus."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

from maskmill.corpus.archives import archive_of
from maskmill.corpus.faults import Faults
from maskmill.corpus.foreign import NotTextError
from maskmill.corpus.formats import format_of, format_of_name, suffix_of
from maskmill.corpus.formats.base import CorpusFile
from maskmill.errors import InputError
from maskmill.specs.data import CorpusSettings
from maskmill.storage import open_file

# What a folder holds, as far as that makes some of its other files no corpus.
SITE, SAVED_DATASET = "site", "saved dataset"

_NEVER_TEXT = re.compile(
    r"(?i)\.(png|jpe?g|gif|bmp|ico|webp|tiff?|svgz?|eps|psd|heic|avif|mp[34]|m4a|wav|ogg|flac|avi|mov|mkv|webm|woff2?|"
    r"ttf|otf|eot|docx?|xlsx?|pptx?|od[tsp]|epub|7z|rar|exe|dll|so|o|class|jar|whl|pyc|pkl|pickle|np[yz]|pth?|"
    r"safetensors|h5|sqlite3?|inv|mo|doctree)$"
)
_OF_SITES = re.compile(
    r"(?i)\.(css|scss|m?js|map|webmanifest|ya?ml|toml|cdx)$|(^|/)(makefile|make\.bat|conf\.py|requirements\.txt|"
    r"robots\.txt|cname|(sitemap|feed|atom|rss|opensearch)\.xml|(package(-lock)?|manifest|search_?index)\.json)$"
)
# Sphinx keeps a second copy of each page in _sources, and a browser saves a page's parts in NAME_files.
_FOLDERS_OF_SITES = re.compile(r"(^|/)(_static|_sources|_images|_downloads|_build|node_modules)/")
_FOLDER_OF_PAGE = re.compile(r"(.*?)_files/")
_OF_SAVED_DATASETS = re.compile(r"(^|/)(state\.json|cache-[0-9a-f]+(_\d+_of_\d+)?\.arrow)$")
_MOST_SCRIPTS_A_PAGE = 10  # With more, the folder is a program that has some pages, and its code is the corpus.
_FILES_TO_OPEN, _MOST_NAMES = 64, 10


def company_of(paths: Collection[str], settings: CorpusSettings) -> set[str]:
    """Return what a folder of these relative paths is."""
    company = {SAVED_DATASET} if any(path.endswith(".arrow") for path in paths) else set()
    own = [path for path in paths if not (_FOLDERS_OF_SITES.search(path) or _FOLDER_OF_PAGE.match(path))]
    pages = sum(_is_page(path, settings) for path in own)
    if pages and _MOST_SCRIPTS_A_PAGE * pages >= sum(bool(_OF_SITES.search(path)) for path in own):
        company.add(SITE)
    return company


def _is_page(path: str, settings: CorpusSettings) -> bool:
    """Return whether the file is a page whose text is extracted. A README does not make a site of a folder."""
    if not (kind := format_of_name(path)) or not kind.is_page or path.lower().rpartition("/")[2].startswith("readme"):
        return False
    if settings.input_format:
        return settings.input_format != "text"
    return settings.strip_markup or not kind.is_markup


def is_accessory(path: str, company: Collection[str]) -> bool:
    """Return whether a file's relative path shows that it is no corpus."""
    if _NEVER_TEXT.search(path) or (SAVED_DATASET in company and _OF_SAVED_DATASETS.search(path)):
        return True
    if SITE not in company:
        return False
    is_part_of_page = _FOLDER_OF_PAGE.match(path) and not format_of_name(path) and suffix_of(path) != ".txt"
    return bool(is_part_of_page or _OF_SITES.search(path) or _FOLDERS_OF_SITES.search(path))


def is_excluded(root: str, path: str, patterns: Sequence[str]) -> bool:
    """Return whether a pattern matches the end of the file's path, or of a folder between it and `root`."""
    if not patterns:
        return False
    below = [f"{root}/{part}" for part in (path, *PurePosixPath(path).parents[:-1])]
    return any(_compiled(pattern).match(each) for pattern in patterns for each in below)


@functools.lru_cache(1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    from fsspec.utils import glob_translate

    parts = [re.sub(r"\*{2,}", "*", part) if part != "**" else part for part in pattern.split("/")]
    return re.compile(glob_translate("/".join(["**", *(part for part in parts if part not in ("", "."))])), re.I)


def binary_among(paths: Iterable[str], settings: CorpusSettings) -> set[str]:
    """Return the files whose names tell nothing, and which hold no text.

    Of very many with one suffix only some are opened, unless one of those is binary.
    """

    def is_binary_at(path: str) -> bool:
        with open_file(path) as raw:
            return is_binary(CorpusFile(raw, settings, Faults(skip=True)))

    by_suffix: dict[str, list[str]] = {}
    for path in paths:
        if not format_of_name(path) and (suffix := suffix_of(path)) != ".txt":
            by_suffix.setdefault("" if suffix[1:].isdigit() else suffix, []).append(path)
    binary: set[str] = set()
    with ThreadPoolExecutor(16) as pool:  # In a bucket, each takes some requests.
        for group in by_suffix.values():
            step = -(-len(group) // _FILES_TO_OPEN) if len(group) > 16 * _FILES_TO_OPEN else 1
            if step == 1 or any(pool.map(is_binary_at, group[::step])):
                binary |= {path for path, found in zip(group, pool.map(is_binary_at, group), strict=True) if found}
    return binary


def is_binary(file: CorpusFile) -> bool:
    """Return whether a file is of no format that is read. Any other fault in it is left to the reading."""
    try:
        if not archive_of(file):
            format_of(file)
    except InputError as error:
        return isinstance(error, NotTextError)
    return False


def listed(paths: Collection[str]) -> str:
    """Return the files' names, or for many the count of each suffix."""
    names = sorted({path.rpartition("/")[2] for path in paths})
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    suffixes = Counter(suffix_of(path) for path in paths)
    kinds = Counter(
        f"*{suffix}" if suffix and suffixes[suffix] > 2 else path.rpartition("/")[2]
        for path, suffix in zip(sorted(paths), map(suffix_of, sorted(paths)), strict=True)
    )
    shown = [f"{kind} ({count:,})" if count > 1 else kind for kind, count in kinds.most_common(2 * _MOST_NAMES)]
    return f"{len(paths):,} files ({', '.join(shown)}{', …' if len(kinds) > len(shown) else ''})"
