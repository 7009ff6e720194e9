"""Reaching S3, Cloud Storage and the Hugging Face hub through fsspec, and waiting out their passing failures."""

import errno
import functools
import io
import logging
import os
import random
import time
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple, TypeVar

from maskmill.errors import InputError, MaskmillError, UnreachableError, require_extra
from maskmill.system import environment

Result = TypeVar("Result")
_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "hf": "hf"}
_CREDENTIALS = {
    "s3": "your AWS credentials; for a public bucket, set FSSPEC_S3_ANON=true",
    "gs": "your Google credentials (gcloud auth application-default login)",
    "hf": "HF_TOKEN",
}
_PASSING_STATUSES = (408, 429)
# No network causes these, and waiting would only hide the traceback of a bug or of a broken installation.
_PROGRAMMING_ERRORS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    ImportError,
    LookupError,
    NameError,
    RecursionError,
    SyntaxError,
    TypeError,
)
_LONGEST_PAUSE = 8
_FIRST_READ, _LARGEST_READ = 1 << 17, 1 << 23
_answered: set[str] = set()


class Entry(NamedTuple):
    size: int
    stamp: str  # It changes when the content does.


def plain_url(url: str) -> str:
    """With the scheme's usual name, and no slash at the end."""
    scheme, _, path = url.partition("://")
    if scheme.lower() not in _SCHEMES:
        raise InputError(f"{url} is not a place that this reads. Give a path, or an s3://, gs:// or hf:// URL.")
    if not (parts := [part for part in path.split("/") if part]):
        raise InputError(f"{url} names no bucket. Write it as {scheme}://BUCKET/PATH.")
    return f"{_SCHEMES[scheme.lower()]}://{'/'.join(parts)}"


@functools.cache
def _filesystem(scheme: str, process: int) -> Any:
    """One for each process: a forked one must not share its parent's connections."""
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
    else:
        require_extra("gcp", "gcsfs")
        # The package's default class asks Google about a bucket, emulator or not.
        from gcsfs.core import GCSFileSystem

        logging.getLogger("gcsfs").addHandler(logging.NullHandler())  # It logs the errors that it raises.
        token = {"token": "anon"} if os.environ.get("STORAGE_EMULATOR_HOST") else {}
        filesystem = GCSFileSystem(consistency="size", requests_timeout=300, **token, **options)
    filesystem.retries = 1
    return filesystem


def call(url: str, action: Callable[[Any, str], Result]) -> Result:
    """`action` gets the file system and the path, and must be safe to repeat."""
    scheme, _, path = url.partition("://")
    patience = environment.retry_seconds(scheme in _answered, at_first=10)
    deadline, pause = None, 0.05
    while True:
        try:
            result = action(_filesystem(scheme, os.getpid()), path)
        except FileNotFoundError:
            _answered.add(scheme)
            raise FileNotFoundError(errno.ENOENT, "No such bucket or object", url) from None
        except (MaskmillError, FileExistsError, MemoryError, *_PROGRAMMING_ERRORS):
            raise
        except Exception as error:  # Each library has its own kinds, and most of them pass.
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")[:300]
            if _is_refusal(error):
                raise InputError(f"{url}: {cause}. Check the name, and {_CREDENTIALS[scheme]}.") from None
            deadline = deadline or time.monotonic() + patience
            if time.monotonic() >= deadline:
                raise UnreachableError(
                    f"{url} cannot be reached ({cause}). Check the network and the store."
                ) from None
            time.sleep(random.uniform(0.5, 1) * (pause := min(2 * pause, _LONGEST_PAUSE)))
        else:
            _answered.add(scheme)
            return result


def _is_refusal(error: Exception) -> bool:
    """Whether asking again cannot help."""
    response = getattr(error.__cause__, "response", None) or getattr(error, "response", None)
    status = getattr(error, "code", None) or getattr(response, "status_code", None)
    if isinstance(response, dict) and response.get("Error", {}).get("Code") != "RequestTimeout":
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if isinstance(status, int):
        return 400 <= status < 500 and status not in _PASSING_STATUSES
    words = ("Credential", "ParamValidation", "ProfileNotFound", "RefreshError")
    is_setting = any(word in type(error).__name__ for word in words) or type(error) is ValueError
    return is_setting or isinstance(error, PermissionError | NotImplementedError) or str(error).startswith("Forbidden")


def _entry(info: dict[str, Any]) -> Entry:
    stamps = (info.get(key) for key in ("ETag", "generation", "blob_id"))
    return Entry(int(info["size"]), str(next(filter(None, stamps), "")))


def describe(url: str) -> Entry | None:
    """None if it is no object."""
    try:
        info = call(url, lambda filesystem, path: filesystem.info(path))
    except FileNotFoundError:
        return None
    return _entry(info) if info["type"] == "file" else None


def children(url: str) -> dict[str, Entry | None]:
    """By name. None stands for a folder."""
    try:
        found = call(url, lambda filesystem, path: filesystem.ls(path, detail=True))
    except FileNotFoundError:
        return {}
    return _relative(url, {info["name"]: _entry(info) if info["type"] == "file" else None for info in found})


def objects_under(url: str) -> dict[str, Entry]:
    """By their paths inside it, at any depth."""
    try:
        found = call(url, lambda filesystem, path: filesystem.find(path, detail=True))
    except FileNotFoundError:
        return {}
    return _relative(url, {name: _entry(info) for name, info in found.items() if info["type"] == "file"})


def _relative(url: str, found: dict[str, Result]) -> dict[str, Result]:
    """Consoles make an empty object whose name ends in a slash to stand for a folder."""
    if url.startswith("hf://"):  # The hub's listing may spell the revision in its own way.
        url = "hf://" + call(url, lambda filesystem, path: filesystem.resolve_path(path).unresolve())
    start = url.partition("://")[2] + "/"
    return {name[len(start) :]: item for name, item in found.items() if name.startswith(start) and name[-1] != "/"}


def open_object(url: str) -> BinaryIO:
    if not (entry := describe(url)):
        raise FileNotFoundError(errno.ENOENT, "No such bucket or object", url)
    return io.BufferedReader(_Ranges(url, entry.size))


class _Ranges(io.RawIOBase):
    """Each range is a request that can be repeated. They grow while the reading goes straight on."""

    def __init__(self, url: str, size: int) -> None:
        self.name, self._size = url, size
        self._position = self._start = 0
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= (at := self._position - self._start) < len(self._held):
            ahead = 4 * len(self._held) if at == len(self._held) else 0
            length = min(max(len(buffer), ahead, _FIRST_READ), _LARGEST_READ, self._size - self._position)
            self._start, self._held, at = self._position, memoryview(self._fetch(self._position, length)), 0
        part = self._held[at : at + len(buffer)]
        memoryview(buffer).cast("B")[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _fetch(self, start: int, length: int) -> bytes:
        def whole_range(filesystem: Any, path: str) -> bytes:
            data: bytes = filesystem.cat_file(path, start=start, end=start + length)
            if len(data) != length:
                raise OSError(f"{len(data):,} bytes came where {length:,} were asked for")
            return data

        return call(self.name, whole_range)
