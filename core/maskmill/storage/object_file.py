"""An object as a file that can seek. Only the ranges that are read are fetched.

Cloud Storage keeps an upload with `Content-Encoding: gzip` packed, and lists the packed size.
"""

import gzip
import io
import zlib
from typing import Any, BinaryIO, cast

from fsspec.spec import AbstractBufferedFile

from maskmill.errors import InputError
from maskmill.storage import object_store
from maskmill.storage.object_store import GZIP_MAGIC

_LEAST_AHEAD, _MOST_AHEAD = 1 << 17, 1 << 23  # Bytes that are fetched beyond those that a reader asks for.
# How the files start that cannot be read from inside gzip: gzip, zstd, xz, bzip2, ZIP, Parquet and Arrow.
_PACKED = (GZIP_MAGIC, b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh", b"PK\x03\x04", b"PAR1", b"ARROW1")


def open_stored(url: str) -> BinaryIO:
    """Open the bytes that a listing counts. To the readers of a corpus, a gzip-encoded object is a gzip file."""
    file, inner_head = _open(url)
    if inner_head and inner_head.startswith(_PACKED):
        raise InputError(
            f"{url} was packed already, and its upload has packed it again (Content-Encoding: gzip).",
            "Upload it without gsutil's -z or -Z, or gcloud's --gzip-local or --gzip-local-all.",
        )
    return file


def open_content(url: str) -> BinaryIO:
    """Open the file that was uploaded. Some programs mark a .gz file as gzip-encoded, and leave it as it is."""
    file, inner_head = _open(url)
    if inner_head is None or (url.endswith(".gz") and not inner_head.startswith(GZIP_MAGIC)):
        return file
    return cast(BinaryIO, gzip.GzipFile(fileobj=file, mode="rb"))


def _open(url: str) -> tuple[BinaryIO, bytes | None]:
    """Return the stored bytes and, if they are gzip-encoded, the first few of what they hold."""
    size, encoding = object_store.size_and_encoding(url)
    raw = _ObjectFile(None, url, size=size)
    raw.name = url
    file = io.BufferedReader(raw)
    if encoding != "gzip":
        return file, None
    try:
        return file, zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(file.peek(), 8)
    except zlib.error:  # Nothing checks that the mark is true.
        return file, None


class _ObjectFile(AbstractBufferedFile):  # type: ignore[misc]
    """fsspec's file, with each range fetched by us, so that a failure repeats only that range."""

    def read(self, length: int = -1) -> Any:
        """Read a bounded amount. Fetch further ahead while the reading goes straight on, and little after a jump."""
        cache = self.cache
        ahead = 4 * (cache.end - cache.start) if cache.start <= self.loc <= cache.end else 0
        cache.blocksize = min(max(ahead, _LEAST_AHEAD), _MOST_AHEAD)
        return super().read(length if 0 <= length < _MOST_AHEAD else _MOST_AHEAD)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return object_store.read_range(self.path, start, end)
