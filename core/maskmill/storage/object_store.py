"""Reaching S3, Cloud Storage and the Hugging Face hub through fsspec, and waiting out their passing failures."""

import contextlib
import errno
import functools
import gzip
import logging
import os
import types
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from maskmill.errors import InputError, MaskmillError, UnreachableError, require_extra
from maskmill.phrases import first_line
from maskmill.system import environment
from maskmill.system.retrying import retrying

Result = TypeVar("Result")
_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "hf": "hf"}
_CREDENTIALS = {
    "s3": "your AWS credentials; for a public bucket, set FSSPEC_S3_ANON=true",
    "gs": "your Google credentials (gcloud auth application-default login)",
    "hf": "HF_TOKEN",
}
GZIP_MAGIC = b"\x1f\x8b"
_GOOGLE_CHUNK_BYTES = 50 << 20
_SMALL_FILE_BYTES = 5 << 20  # gcsfs sends any larger file in chunks.
_PASSING_STATUSES = (408, 429)
# No network causes these, and waiting would only hide the traceback of a bug or of a broken installation.
_BUGS = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, RecursionError, TypeError)
_NOT_THE_STORES = (*_BUGS, ImportError, SyntaxError, MaskmillError, FileExistsError, MemoryError)
_answered: set[str] = set()  # The schemes whose store has answered this process.


class Entry(NamedTuple):
    """What a listing says of an object."""

    size: int
    stamp: str  # It changes when the content does.


def plain_url(url: str) -> str:
    """Return a URL with its scheme's usual name, and with no slash doubled or at the end."""
    scheme, _, path = url.partition("://")
    if scheme.lower() not in _SCHEMES:
        raise InputError(f"{url} is not a place that this reads.", "Give a path, or an s3://, gs:// or hf:// URL.")
    if not (parts := [part for part in path.split("/") if part]):
        raise InputError(f"{url} names no bucket.", f"Write it as {scheme}://BUCKET/PATH.")
    return f"{_SCHEMES[scheme.lower()]}://{'/'.join(parts)}"


@functools.cache
def _filesystem(scheme: str, process: int) -> Any:
    """Return fsspec's file system. It is cached by `process`, as a forked one must not share connections."""
    if scheme == "hf":
        from huggingface_hub import HfFileSystem

        return HfFileSystem(skip_instance_cache=True)
    options = {"use_listings_cache": False, "skip_instance_cache": True}
    if scheme == "s3":
        require_extra("s3", "s3fs")
        from s3fs import S3FileSystem

        # Left on, botocore's retries would multiply with those of s3fs and with ours.
        settings = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 32}
        filesystem = S3FileSystem(config_kwargs=settings, **options)
        filesystem.retries = 1
    else:
        require_extra("gcp", "gcsfs")
        # The package's default class asks Google about a bucket, emulator or not.
        from gcsfs.core import GCSFileSystem

        logging.getLogger("gcsfs").addHandler(logging.NullHandler())  # It logs the errors that it raises.
        token = {"token": "anon"} if os.environ.get("STORAGE_EMULATOR_HOST") else {}
        filesystem = GCSFileSystem(consistency="size", requests_timeout=300, **token, **options)
        # No setting turns off its own retries, which would send a write again after the claim was lost.
        filesystem._request = types.MethodType(GCSFileSystem._request.__wrapped__, filesystem)
        # aiohttp would try to unpack each range of a gzip-encoded object by itself.
        as_sent = {"auto_decompress": False, "headers": {"Accept-Encoding": "identity"}}
        filesystem.session_kwargs = {**filesystem.session_kwargs, **as_sent}
    return filesystem


def call(url: str, action: Callable[[Any, str], Result], patience: float | None = None) -> Result:
    """Return what `action` makes of the URL's file system and path, and repeat it while the store is away.

    `action` must be safe to repeat. A missing object raises FileNotFoundError, a refusal InputError, and a store that
    stays away UnreachableError. `patience` is the seconds to wait for it, if not the user's usual ones.
    """
    scheme, _, path = url.partition("://")
    if patience is None:
        patience = environment.retry_seconds(scheme in _answered, at_first=10)
    try:
        result = retrying(_is_passing, patience, longest_pause=8)(
            lambda: action(_filesystem(scheme, os.getpid()), path)
        )
    except FileNotFoundError:
        _answered.add(scheme)
        raise missing(url) from None
    except _NOT_THE_STORES:
        raise
    except Exception as error:
        if _is_refusal(error):
            raise InputError(f"{url}: {first_line(error)}.", f"Check the name, and {_CREDENTIALS[scheme]}.") from None
        cause = f"{url} cannot be reached ({first_line(error)})."
        raise UnreachableError(cause, "Check the network and the store.") from None
    _answered.add(scheme)
    return result


def missing(url: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such bucket or object", url)


def _is_passing(error: BaseException) -> bool:
    """Return whether to try again. Each library has its own kinds of error, so one that we do not know passes."""
    if not isinstance(error, Exception) or isinstance(error, (FileNotFoundError, *_NOT_THE_STORES)):
        return False
    # Renewing Google's token fails now and then. Credentials that have worked are worth another try.
    is_about_token = type(error).__name__ == "RefreshError" or getattr(error, "code", None) == 401
    return not _is_refusal(error) or (is_about_token and "gs" in _answered)


def _status_of(error: Exception) -> Any:
    """Return the HTTP status behind an error, if there is one. S3 sends its timeouts with that of a bad request."""
    response = getattr(error.__cause__, "response", None) or getattr(error, "response", None)
    if isinstance(response, dict) and response.get("Error", {}).get("Code") != "RequestTimeout":
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(error, "code", None) or getattr(response, "status_code", None)


def _is_refusal(error: Exception) -> bool:
    """Return whether the store or its client has rejected the request, so that asking again cannot help."""
    if isinstance(status := _status_of(error), int):
        return 400 <= status < 500 and status not in _PASSING_STATUSES
    words = ("Credential", "ParamValidation", "ProfileNotFound", "RefreshError")
    is_setting = any(word in type(error).__name__ for word in words) or type(error) is ValueError
    return is_setting or isinstance(error, PermissionError | NotImplementedError) or str(error).startswith("Forbidden")


def _entry(info: dict[str, Any]) -> Entry | None:
    """Return what fsspec's `info` says of an object, or None for a folder."""
    stamps = (info.get(key) for key in ("ETag", "generation", "blob_id"))
    return Entry(int(info["size"]), str(next(filter(None, stamps), ""))) if info["type"] == "file" else None


def describe(url: str, patience: float | None = None) -> Entry | None:
    """Return an object's size and stamp, or None if there is no such object."""
    with contextlib.suppress(FileNotFoundError):
        return _entry(call(url, lambda filesystem, path: filesystem.info(path), patience))
    return None


def size_and_encoding(url: str) -> tuple[int, str | None]:
    """Return the size of an object as it is stored, and the `Content-Encoding` that Cloud Storage has for it."""
    info = call(url, lambda filesystem, path: filesystem.info(path))
    if not (entry := _entry(info)):
        raise missing(url)
    return entry.size, info.get("contentEncoding")


def read(url: str, patience: float | None = None) -> bytes:
    """Return an object's content. One request fetches it, so one that is being replaced is never a mix of two."""

    def whole(filesystem: Any, path: str) -> bytes:
        if not url.startswith("gs://"):
            return bytes(filesystem.cat_file(path))
        headers, stored = _stored_on_google(filesystem, path, {})
        is_encoded = headers.get("Content-Encoding") == "gzip" and stored.startswith(GZIP_MAGIC)
        return gzip.decompress(stored) if is_encoded else stored

    return call(url, whole, patience)


def read_range(url: str, start: int, end: int) -> bytes:
    """Return a range of an object's bytes as they are stored, and fetch no more than that."""

    def whole_range(filesystem: Any, path: str) -> bytes:
        data: bytes
        if url.startswith("gs://"):
            _, data = _stored_on_google(filesystem, path, {"Range": f"bytes={start}-{end - 1}"})
        elif url.startswith("hf://"):  # This opens a file, whose cache would fetch 5 MiB more and throw them away.
            data = filesystem.cat_file(path, start=start, end=end, cache_type="none")
        else:
            data = filesystem.cat_file(path, start=start, end=end)
        if len(data) != end - start:
            raise OSError(f"{len(data):,} bytes came where {end - start:,} were asked for")
        return data

    return call(url, whole_range)


def _stored_on_google(filesystem: Any, path: str, headers: dict[str, str]) -> tuple[Any, bytes]:
    """Download, and accept gzip. Otherwise Cloud Storage unpacks a gzip-encoded object, and ignores any range."""
    answered, stored = filesystem.call("GET", filesystem.url(path), headers={**headers, "Accept-Encoding": "gzip"})
    return answered, stored


def put(url: str, content: bytes, check: Callable[[], None]) -> None:
    """Write an object, with `check` before each try."""
    options = {}
    if url.startswith("gs://") and content.endswith(b"\r") and len(content) < _GOOGLE_CHUNK_BYTES:
        # gcsfs puts a bare LF after content that is less than a chunk. A server may drop that and our CR as one
        # line break. A whole chunk is sent as it is.
        options["chunksize"] = len(content)
    change(url, lambda filesystem, path: filesystem.pipe_file(path, content, **options), check)


def upload(url: str, source: Path, check: Callable[[], None]) -> None:
    """Write a file as an object. A small one goes through `put`, which takes care of its last byte."""
    if source.stat().st_size < _SMALL_FILE_BYTES:
        put(url, source.read_bytes(), check)
    else:
        change(url, lambda filesystem, path: filesystem.put_file(str(source), path), check)


def put_if(url: str, content: bytes, stamp: str | None, patience: float | None = None) -> bool:
    """Write an object if it still has this stamp or, with None, does not exist. Return whether it was written.

    A store that has no conditional writes writes it anyway.
    """
    condition: dict[str, Any] = {"mode": "create"}
    if stamp is not None:
        condition = {"IfMatch": stamp} if url.startswith("s3://") else {"if_generation_match": int(stamp)}

    def put(filesystem: Any, path: str) -> bool:
        try:
            filesystem.pipe_file(path, content, **condition)
        except OSError as error:
            if _status_of(error) == HTTPStatus.NOT_IMPLEMENTED:
                filesystem.pipe_file(path, content)
            elif _is_failed_condition(error) or (stamp and isinstance(error, FileNotFoundError)):
                return False
            else:
                raise
        return True

    return call(url, put, patience)


def _is_failed_condition(error: OSError) -> bool:
    """Return whether another write came first. S3 answers with a conflict if that was at the same moment."""
    is_googles = isinstance(error, FileExistsError) or isinstance(error.__cause__, FileExistsError)
    return is_googles or _status_of(error) in (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT)


def change(
    url: str, action: Callable[[Any, str], object], check: Callable[[], None], patience: float | None = None
) -> None:
    """Do as `call`, with `check` before each try, as much may have happened since the one before."""

    def checked(filesystem: Any, path: str) -> None:
        check()
        action(filesystem, path)

    call(url, checked, patience)


def delete(url: str, check: Callable[[], None] = lambda: None, patience: float | None = None) -> None:
    with contextlib.suppress(FileNotFoundError):
        change(url, lambda filesystem, path: filesystem.rm_file(path), check, patience)


def children(url: str) -> dict[str, Entry | None]:
    """Return what lies directly in a folder, by name. None stands for an inner folder."""
    return _listing(url, lambda filesystem, path: {info["name"]: info for info in filesystem.ls(path, detail=True)})


def objects_under(url: str) -> dict[str, Entry]:
    """Return the objects in a folder at any depth, by their paths inside it."""
    found = _listing(url, lambda filesystem, path: filesystem.find(path, detail=True))
    return {name: entry for name, entry in found.items() if entry}


def _listing(url: str, action: Callable[[Any, str], dict[str, Any]]) -> dict[str, Entry | None]:
    """Return the entries that `action` lists, named relative to `url`.

    Names that end in a slash are left out: web consoles make such empty objects to stand for folders.
    """
    try:
        found = call(url, action)
    except FileNotFoundError:
        return {}
    if url.startswith("hf://"):  # The hub's listing may spell the revision in its own way.
        url = "hf://" + call(url, lambda filesystem, path: filesystem.resolve_path(path).unresolve())
    start = url.partition("://")[2] + "/"
    inside = (name for name in found if name.startswith(start) and not name.endswith("/"))
    return {name.removeprefix(start): _entry(found[name]) for name in inside}
