"""Finding the characters that an engine has yet to ask `tokenizers` about."""

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import kernel, load_uint64
from maskmill_pipeline.corpus.text.utf8 import read_character

CODE_POINTS = 0x110000
UNSEEN = 0


def unseen_characters(text: Array, kinds: Array) -> str:
    """Return, once each, the characters beyond ASCII whose entry in `kinds` [CODE_POINTS] is UNSEEN."""
    codes = np.empty(min(len(text), CODE_POINTS), "<u4")
    return codes[: _list_unseen(text, kinds, codes)].tobytes().decode("utf-32-le")


@kernel
def _list_unseen(text: Array, kinds: Array, codes: Array) -> int:
    """Write the unseen code points of `text` (uint8) to `codes`, and return how many there are."""
    at, count = 0, 0
    while at < len(text):
        if at + 8 <= len(text) and not load_uint64(text, at) & np.uint64(0x8080808080808080):
            at += 8
            continue
        code, size = read_character(text, at)
        if size > 1 and kinds[code] == UNSEEN:
            codes[count], kinds[code] = code, UNSEEN + 1  # Only until the list is whole.
            count += 1
        at += size
    for code in codes[:count]:
        kinds[code] = UNSEEN
    return count
