"""Reading a range of a gzip file's content, which can only be unpacked from its start.

The state at the end of each read is kept, so reading on costs nothing. A jump unpacks what lies between.
"""

import threading
import zlib
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, BinaryIO

_INPUT_BYTES, _STEP_BYTES = 1 << 14, 1 << 22
_MOST_KEPT = 256  # Cursors, of about 60 kB each.


def _new_decoder() -> Any:
    return zlib.decompressobj(wbits=31)


@dataclass
class GzipCursor:
    """A place in a gzip file, as an offset in the file and one in its content, with the decoder's state there."""

    packed: int = 0
    unpacked: int = 0
    decoder: Any = field(default_factory=_new_decoder)

    def copy(self) -> "GzipCursor":
        return GzipCursor(self.packed, self.unpacked, self.decoder.copy())

    def read(self, file: BinaryIO, size: int) -> bytes:
        """Return the next `size` bytes of content, or fewer at the file's end. Raise ValueError for a damaged file."""
        parts, stop = [], self.unpacked + size
        while self.unpacked < stop:
            file.seek(self.packed)
            data = file.read(_INPUT_BYTES)
            if self.decoder.eof:
                if not data:
                    break
                if padding := len(data) - len(data.lstrip(b"\0")):  # Zeros may follow each member.
                    self.packed += padding
                    continue
                self.decoder = _new_decoder()  # Another member follows, as in files that were joined.
            try:
                parts.append(self.decoder.decompress(data, stop - self.unpacked))
            except zlib.error as error:
                raise ValueError(f"its gzip stream is damaged near byte {self.packed:,} ({error})") from None
            if not (data or parts[-1] or self.decoder.eof):
                raise ValueError(f"its gzip stream is cut off at byte {self.packed:,}")
            self.packed += len(data) - len(self.decoder.unused_data or self.decoder.unconsumed_tail)
            self.unpacked += len(parts[-1])
        return b"".join(parts)


_kept: OrderedDict[tuple[object, int], GzipCursor] = OrderedDict()
_lock = threading.Lock()


def read_range(file: BinaryIO, identity: object, start: int, end: int) -> bytes:
    """Return the content from `start` to `end`. `identity` names the file, and must change if the file does."""
    with _lock:
        earlier = [cursor for (whose, at), cursor in _kept.items() if whose == identity and at <= start]
        cursor = max(earlier, key=lambda each: each.unpacked, default=GzipCursor()).copy()
    while cursor.unpacked < start and cursor.read(file, min(_STEP_BYTES, start - cursor.unpacked)):
        _keep(identity, cursor)  # The trainer reads neighbouring blocks in any order.
    data = cursor.read(file, end - start)
    _keep(identity, cursor)
    return data


def _keep(identity: object, cursor: GzipCursor) -> None:
    with _lock:
        _kept[identity, cursor.unpacked] = cursor.copy()
        while len(_kept) > _MOST_KEPT:
            _kept.popitem(last=False)
