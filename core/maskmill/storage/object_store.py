"""Reaching S3, Cloud Storage and the Hugging Face hub through fsspec, and waiting out their passing failures."""

import contextlib
import errno
import functools
import logging
import os
from collections.abc import Callable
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
    """Return what `action` makes of the URL's file system and path, and repeat it while the store is away.

    `action` must be safe to repeat. A missing object raises FileNotFoundError, a refusal InputError, and a store that
    stays away UnreachableError.
    """
    scheme, _, path = url.partition("://")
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
    return not _is_refusal(error)


def _is_refusal(error: Exception) -> bool:
    """Return whether the store or its client has rejected the request, so that asking again cannot help."""
    response = getattr(error.__cause__, "response", None) or getattr(error, "response", None)
    status = getattr(error, "code", None) or getattr(response, "status_code", None)
    if isinstance(response, dict) and response.get("Error", {}).get("Code") != "RequestTimeout":
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if isinstance(status, int):
        return 400 <= status < 500 and status not in _PASSING_STATUSES
    words = ("Credential", "ParamValidation", "ProfileNotFound", "RefreshError")
    is_setting = any(word in type(error).__name__ for word in words) or type(error) is ValueError
    return is_setting or isinstance(error, PermissionError | NotImplementedError) or str(error).startswith("Forbidden")


def _entry(info: dict[str, Any]) -> Entry | None:
    """Return what fsspec's `info` says of an object, or None for a folder."""
    stamps = (info.get(key) for key in ("ETag", "generation", "blob_id"))
    return Entry(int(info["size"]), str(next(filter(None, stamps), ""))) if info["type"] == "file" else None


def describe(url: str) -> Entry | None:
    """Return an object's size and stamp, or None if there is no such object."""
    with contextlib.suppress(FileNotFoundError):
        return _entry(call(url, lambda filesystem, path: filesystem.info(path)))
    return None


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
