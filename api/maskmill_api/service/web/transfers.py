"""Files into and out of requests, in bounded memory."""

import errno
import hashlib
import os
import shutil
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from maskmill.errors import MaskmillError
from maskmill.storage.folder import Folder
from maskmill.storage.listing import files_under
from maskmill.storage.local_folder import sync_folder
from maskmill_api import limits
from maskmill_api.errors import RefusalError
from maskmill_api.schemas import FilePage, StoredFile, is_file_name
from maskmill_api.store.files import require_file_name

_CHUNK = 1 << 20
BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
FILE_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "The file.", "content": BINARY},
    206: {"description": "The range that was asked for.", "content": BINARY},
}


class Room(NamedTuple):
    """The most bytes that a body may have, and the refusal of one that has more."""

    bytes: float
    refusal: RefusalError


async def _pump(request: Request, write: Callable[[bytes], object], beside: Path, room: Room | None) -> None:
    """Pass a request's body to `write`, in a thread and a chunk at a time. A slow sender holds no thread.

    A body that would not fit, in `room` or on the disk of `beside`, is refused as soon as that shows.
    """
    received = 0

    def require_room(more: int) -> None:
        if room and received + more > room.bytes:
            raise room.refusal
        if more > shutil.disk_usage(beside).free - limits.RESERVED_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def store(chunk: bytes) -> None:
        nonlocal received
        require_room(len(chunk))
        write(chunk)
        received += len(chunk)

    require_room(int(request.headers.get("content-length", 0)))
    pending = bytearray()
    async for chunk in request.stream():
        pending += chunk
        if len(pending) >= _CHUNK:
            await run_in_threadpool(store, bytes(pending))
            pending.clear()
    await run_in_threadpool(store, bytes(pending))


def _make_durable(file: BinaryIO) -> None:
    with file:
        file.flush()
        os.fsync(file.fileno())
    sync_folder(Path(file.name).parent)


async def receive_file(request: Request, path: Path, room: Room | None = None) -> str:
    """Write a request's body to `path`, and return its SHA-256."""
    digest = hashlib.sha256()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:

        def write(chunk: bytes) -> None:
            digest.update(chunk)
            file.write(chunk)

        await _pump(request, write, path.parent, room)
        await run_in_threadpool(_make_durable, file)
    return digest.hexdigest()


class _Form:
    """The callbacks of a multipart parser, which write each file straight to its place without a temporary copy."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._header, self._name, self._count = folder, b"", "", 0
        self.file: BinaryIO | None = None
        self.is_whole = False

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end].lower()

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def on_header_end(self) -> None:
        if self._header.startswith(b"content-disposition"):
            options = parse_options_header(self._header.removeprefix(b"content-disposition"))[1]
            self._name = options.get(b"filename", b"").decode(errors="replace")
        self._header = b""

    def on_headers_finished(self) -> None:
        if not self._name:
            fix = "Send files alone, as in curl -F file=@NAME."
            raise RefusalError(422, "A part of the form is not a file.", fix, field="body")
        path, self._count = self._folder / require_file_name(self._name, "body"), self._count + 1
        if self._count > limits.FILES_IN_AN_UPLOAD:
            raise RefusalError(413, f"An upload holds at most {limits.FILES_IN_AN_UPLOAD:,} files.", "Make several.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self.file = path.open("xb")
        except (FileExistsError, NotADirectoryError):
            raise RefusalError(422, f"Two files share the name {self._name}.", "Rename one.", field="body") from None

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        assert self.file
        self.file.write(data[start:end])

    def on_part_end(self) -> None:
        assert self.file
        _make_durable(self.file)
        self._name = ""

    def on_end(self) -> None:
        self.is_whole = True


async def receive_form(request: Request, folder: Path, room: Room) -> None:
    """Write the files of a multipart/form-data body into `folder`."""
    boundary = parse_options_header(request.headers["content-type"])[1].get(b"boundary", b"")
    form = _Form(folder)
    callbacks: Any = {name: getattr(form, name) for name in vars(_Form) if name.startswith("on_")}
    try:
        await _pump(request, MultipartParser(boundary, callbacks).write, folder.parent, room)
    except FormParserError:
        form.is_whole = False
    finally:
        if form.file:
            form.file.close()
    if not form.is_whole:
        raise RefusalError(400, "The form is cut short, or is not multipart/form-data.", "Send it again.")


def page_of_files(folder: Path, cursor: str | None, limit: int) -> FilePage:
    names, start = files_under(folder), int(cursor or 0)
    items = []
    for name in names[start : start + limit]:
        try:
            items.append(StoredFile(path=name, bytes=(folder / name).stat().st_size))
        except FileNotFoundError:  # An old checkpoint was removed since the folder was listed.
            continue
    return FilePage(items=items, next_cursor=str(start + limit) if start + limit < len(names) else None)


def _no_such_file(name: str) -> RefusalError:
    return RefusalError(404, f"There is no file {name[:200]}.", "Check the path.")


def send_file(folder: Path, name: str) -> FileResponse:
    """Reply with a file, or with the range of it that is asked for.

    It always goes as a download, so that a user's HTML never runs as a page of ours.
    """
    if not (is_file_name(name) and (folder / name).is_file()):
        raise _no_such_file(name)
    response = FileResponse(folder / name, media_type="application/octet-stream", filename=Path(name).name)
    response.chunk_size = _CHUNK
    return response


def send_object(folder: Folder, name: str) -> StreamingResponse:
    """Reply with a whole file from a bucket."""
    try:
        if not is_file_name(name):
            raise FileNotFoundError
        file = folder.open(name)
    except FileNotFoundError:
        raise _no_such_file(name) from None
    except MaskmillError as error:
        raise RefusalError(503, error.cause, error.fix) from None
    chunks = iter(lambda: file.read(_CHUNK), b"")
    return StreamingResponse(
        chunks, headers={"Content-Disposition": "attachment"}, media_type="application/octet-stream"
    )


def send_archive(folder: Path, unpacked_name: str, filename: str) -> StreamingResponse:
    """Reply with a tar of a folder, made as it is sent, which unpacks to the folder `unpacked_name`."""
    members = []
    for name in files_under(folder):
        member, status = tarfile.TarInfo(f"{unpacked_name}/{name}"), (folder / name).stat()
        member.size, member.mtime = status.st_size, int(status.st_mtime)
        members.append((member.tobuf(), folder / name, -member.size % tarfile.BLOCKSIZE))
    ending = bytes(2 * tarfile.BLOCKSIZE)

    def chunks() -> Iterator[bytes]:
        for header, path, padding in members:
            yield header
            with path.open("rb") as file:
                while chunk := file.read(_CHUNK):
                    yield chunk
            yield bytes(padding)
        yield ending

    size = sum(len(header) + path.stat().st_size + padding for header, path, padding in members) + len(ending)
    headers = {"Content-Length": str(size), "Content-Disposition": f'attachment; filename="{filename}"'}
    return StreamingResponse(chunks(), media_type="application/x-tar", headers=headers)
