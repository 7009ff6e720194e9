"""Which pieces of a text Unicode's normal form C would change. In most corpora they are very few."""

import numpy as np
import tokenizers

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import kernel

_NFC = tokenizers.normalizers.NFC()


def changed_by_nfc(text: Array, offsets: Array) -> Array:
    """Return for each piece whether NFC changes it. Only what is not ASCII, and the character before, can change."""
    excerpts, bounds = np.empty(len(text) + 1, np.uint8), np.zeros(len(offsets), np.int64)
    _excerpt(text, offsets, excerpts, bounds)
    changed = np.zeros(len(offsets) - 1, np.bool_)
    for piece in np.flatnonzero(np.diff(bounds)).tolist():
        excerpt = excerpts[bounds[piece] : bounds[piece + 1]].tobytes().decode()
        changed[piece] = _NFC.normalize_str(excerpt) != excerpt
    return changed


@kernel
def _excerpt(text: Array, offsets: Array, excerpts: Array, bounds: Array) -> None:
    """Copy each piece's runs beyond ASCII, with the character before, to `excerpts`. Fill `bounds` [pieces + 1]."""
    written = 0
    for piece in range(len(offsets) - 1):
        last = offsets[piece + 1] - 1
        for at in range(offsets[piece], last + 1):
            byte = excerpts[np.uint64(written)] = text[np.uint64(at)]
            written += (byte | text[np.uint64(min(at + 1, last))]) >> 7
        bounds[piece + 1] = written
