"""Files as the body of a request, read a piece and a file at a time."""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from maskmill.errors import InputError
from maskmill.storage.folder import local_path
from maskmill_api.schemas import is_file_name

_CHUNK = 1 << 20


def chunks_of(file: BinaryIO, size: int, on_bytes: Callable[[int], object]) -> Iterator[bytes]:
    """Yield a file in chunks, but no more than the `size` that the request announced, even if the file has grown."""
    while size and (chunk := file.read(min(size, _CHUNK))):
        size -= len(chunk)
        on_bytes(len(chunk))
        yield chunk


class Form:
    """A multipart/form-data body that opens one file at a time. An HTTP library would want them all open at once."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]], on_bytes: Callable[[int], object]) -> None:
        boundary, files = uuid.uuid4().hex, files_to_upload(paths)
        self._parts = [(_part_header(boundary, name), path, path.stat().st_size) for name, path in files.items()]
        self._ending, self._on_bytes = f"--{boundary}--\r\n".encode(), on_bytes
        length = sum(len(header) + size + 2 for header, _, size in self._parts) + len(self._ending)
        self.headers = {"Content-Type": f"multipart/form-data; boundary={boundary}", "Content-Length": str(length)}

    def chunks(self) -> Iterator[bytes]:
        for header, path, size in self._parts:
            yield header
            with path.open("rb") as file:
                yield from chunks_of(file, size, self._on_bytes)
            yield b"\r\n"
        yield self._ending


def _part_header(boundary: str, name: str) -> bytes:
    quoted = name.replace('"', '\\"')
    return f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="{quoted}"\r\n\r\n'.encode()


def files_to_upload(paths: Sequence[str | os.PathLike[str]]) -> dict[str, Path]:
    """Return the files under `paths`, by the names that they get in an upload.

    A name is the file's path inside a lone folder, or else inside the deepest folder that holds them all.
    """
    given = [Path(os.path.normpath(local_path(os.fspath(path)).absolute())) for path in paths]
    if not given:
        raise InputError("There is nothing to upload.", "Name a file or a folder.")
    if missing := next((path for path in given if not path.exists()), None):
        raise InputError(f"{missing} is not there.", "Check the path.")
    is_lone_folder = len(given) == 1 and given[0].is_dir()
    base = given[0] if is_lone_folder else os.path.commonpath([path.parent for path in given])
    files = [file for path in given for file in (_visible_files(path) if path.is_dir() else [path])]
    found = {str(file.relative_to(base)): file for file in files}
    for name, file in found.items():
        if not (is_file_name(name) and file.is_file()):
            raise InputError(f"{file} is no plain file, or its name cannot be sent.", "Rename it, or leave it out.")
    return found


def _visible_files(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files under a folder that are not hidden. A link back to one of `ancestors` is not followed."""
    ancestors = (*ancestors, folder.resolve())
    for entry in sorted(folder.glob("[!.]*")):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in ancestors:
            yield from _visible_files(entry, ancestors)
