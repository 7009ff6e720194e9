"""Finding files: those that a name on the command line stands for, and all those of a folder."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from maskmill.errors import InputError
from maskmill.storage.folder import LITTER, local_path
from maskmill.storage.object_store import Entry, describe, objects_under, plain_url

_LEFT_BEHIND = ("__MACOSX", "_SUCCESS", "_cleaning.json", "_dropped")


def expand(name: str, out: Path, sift: Callable[[list[Path]], list[Path]]) -> Iterator[str]:
    """Yield the sorted absolute paths of the files that a path, a folder or a pattern stands for.

    `sift` picks among a folder's files. Folders and patterns give nothing from `out`, which is our own output.
    """
    return map(readable, expand_unchecked(name, out, sift))


def readable(path: str) -> str:
    """Return the path, unless it is a broken link or anything else that cannot be read as a file."""
    if not Path(path).is_file() or not os.access(path, os.R_OK):
        raise InputError(f"{path} is not a readable, regular file.", "Save it to one, or check permissions.")
    return path


def expand_unchecked(name: str, out: Path, sift: Callable[[list[Path]], list[Path]]) -> list[str]:
    """Do as `expand`, for a caller that leaves some files out and checks only the rest."""
    path = local_path(name)
    named = path.exists()  # Asked first, because "notes[1].txt" is a name and not a pattern.
    matches = [path] if named else [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if not matches:
        cause = "matches no file" if glob.has_magic(name) else "does not exist"
        raise InputError(f"{name} {cause}.", "Check the path.")
    files: list[Path] = []
    for match in matches:
        if match.is_dir():
            files.extend(sift(list(_walk(match, out, ancestors=()))) if named or not _is_stray(match) else [])
        elif named or not (_is_stray(match) or out in match.parent.resolve().parents):
            files.append(match)
    if not files:
        raise InputError(f"{name} holds no files.", "Name a folder that does.")
    return [str(file.absolute()) for file in sorted(files)]


def expand_url(name: str, out: str, sift: Callable[[list[Path]], list[Path]]) -> dict[str, Entry]:
    """Do as `expand` for a URL, and return each object's entry too. It lists once, however many the objects are."""
    from fsspec.utils import glob_translate

    if named := describe(url := plain_url(name)):
        return {url: named}
    parts = url.split("/")
    fixed = next((at for at, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    root, pattern = "/".join(parts[:fixed]), "/".join(parts[fixed:])
    if fixed < 3:
        raise InputError(f"{name} has a pattern where the bucket should be.", "Name one bucket.")
    found = {Path(path): entry for path, entry in objects_under(root).items()}
    matches = re.compile(glob_translate(pattern or "**")).match
    files = [
        path
        for path in found
        if any(matches(str(part)) for part in (path, *path.parents[:-1]))
        and not is_stray_path(str(path))
        and not (f"{root}/{path}".startswith(f"{out}/") and out != root)
    ]
    if not files:
        cause = "matches no file" if pattern else "does not exist, or holds no file"
        raise InputError(f"{name} {cause}.", "Check the URL.")
    return {f"{root}/{path}": found[path] for path in sorted(files if pattern else sift(files))}


def files_under(folder: Path) -> list[str]:
    """Return the relative path of every file in a folder, at any depth and hidden ones too."""
    return sorted(
        str(Path(parent, name).relative_to(folder)) for parent, _, names in os.walk(folder) for name in names
    )


def _walk(folder: Path, out: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    ancestors = (*ancestors, folder.resolve())
    for entry in folder.iterdir():
        if _is_stray(entry):
            continue
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in (out, *ancestors):  # Our own output, or a link that loops.
            yield from _walk(entry, out, ancestors)


def is_stray_path(relative: str) -> bool:
    """Return whether a file, or a folder above it, is hidden or was left behind by a program."""
    return any(_is_stray(Path(part)) for part in relative.split("/") if part not in (".", ".."))


def _is_stray(path: Path) -> bool:
    """Return whether a file is hidden, or was left behind by a file manager, an editor, Spark or `maskmill clean`."""
    return path.name.startswith((".", "~$")) or path.name.lower() in LITTER or path.name in _LEFT_BEHIND
