"""Cutting a sentence that no example could hold."""

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import kernel
from maskmill_pipeline.recipes.bucket import Bucket


def split_long_lines(bucket: Bucket, room: int, continues: Array) -> tuple[Array, Array]:
    """Return the offsets of sentences and of pieces, with each line that is too long cut into several sentences.

    Truncation would lose most of such a line. Parts of about a quarter of the room leave pairs a choice of where A
    ends, and little to truncate. `continues` tells, by token, whether it continues a word.
    """
    first_parts = np.zeros_like(bucket.line_offsets)
    _count_parts(bucket.line_offsets, room, first_parts)
    sentences = np.zeros(first_parts[-1] + 1, first_parts.dtype)
    _cut_lines(bucket.tokens, bucket.line_offsets, first_parts, continues, sentences)
    return sentences, first_parts[bucket.piece_offsets]


@kernel
def _count_parts(line_offsets: Array, room: int, first_parts: Array) -> None:
    """Fill `first_parts` [lines + 1] with the number of each line's first sentence."""
    part = max(1, room // 4)
    for line in range(len(line_offsets) - 1):
        length = line_offsets[line + 1] - line_offsets[line]
        first_parts[line + 1] = first_parts[line] + (-(-length // part) if length > room else 1)


@kernel
def _cut_lines(tokens: Array, line_offsets: Array, first_parts: Array, continues: Array, sentences: Array) -> None:
    """Cut line `i` evenly into parts `first_parts[i]` to `first_parts[i + 1]`, before a word where there is one."""
    for line in range(len(line_offsets) - 1):
        start, end = line_offsets[line], line_offsets[line + 1]
        first, parts = first_parts[line], first_parts[line + 1] - first_parts[line]
        for part in range(1, parts):
            even = cut = start + (end - start) * part // parts
            earliest = start + (end - start) * (part - 1) // parts
            while cut > earliest and continues[tokens[cut]]:
                cut -= 1
            sentences[first + part] = cut if cut > earliest else even
        sentences[first + parts] = end
