"""A bounded table from the raw bytes of recent words to their tokens.

An entry is one cache line: 32 bytes of the word, seven int32 tokens, then size << 8 | count. A word has one slot, and
takes it from whichever was there. Slots get their entries in the order of first use, so a small text touches little
memory and common words lie together.

The table is larger than the processor's cache. So an engine lists a batch of words, has `locate` start fetching all
their entries, and only then calls `recall` for each.
"""

from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import copy, inlined, load_uint64, prefetch

SLOT_BITS = 19
BATCH_WORDS = 256
MOST_TOKENS = 7  # `recall` always writes so many, so the ids need that much room to spare.

_KEY_BYTES, _ENTRY_BYTES = 32, 64
_TOKENS_AT, _SIZES_AT, _ENTRY_INTS = 8, 15, 16
_KEY_MASKS = np.where(np.arange(_KEY_BYTES) < np.arange(_KEY_BYTES + 1)[:, None], 255, 0).astype(np.uint8).view("<u8")
_NO_SLOT = -1


class WordTable(NamedTuple):
    entries: Array  # uint32 [slots]. Entry 0 stays empty, for the slots not used yet.
    used: Array  # int64 [1]: the last entry given out
    keys: Array  # The entries as uint64 [1 + slots, 8].
    values: Array  # The same memory as int32 [(1 + slots) * 16].
    # The batch, each int64 [BATCH_WORDS]. A word is `text[starts[word]:ends[word]]`.
    starts: Array
    ends: Array
    slots: Array


def empty_table(slot_bits: int) -> WordTable:
    slots = 1 << slot_bits
    memory = np.zeros((slots + 2) * _ENTRY_BYTES, np.uint8)
    aligned = memory[-memory.ctypes.data % _ENTRY_BYTES :][: (slots + 1) * _ENTRY_BYTES]
    keys, values = aligned.view(np.uint64).reshape(-1, 8), aligned.view(np.int32)
    return WordTable(
        np.zeros(slots, np.uint32), np.zeros(1, np.int64), keys, values, *np.zeros((3, BATCH_WORDS), np.int64)
    )


@inlined
def _key(text: Array, start: Any, size: Any) -> tuple[Any, Any, Any, Any]:
    masks = _KEY_MASKS[np.uint64(size)]
    a, b = load_uint64(text, start) & masks[0], load_uint64(text, start + 8) & masks[1]
    if size <= 16:
        return a, b, np.uint64(0), np.uint64(0)
    return a, b, load_uint64(text, start + 16) & masks[2], load_uint64(text, start + 24) & masks[3]


@inlined
def locate(table: WordTable, text: Array, words: Any) -> None:
    """Find the slots of the batch's first `words`. One that is long, or too near the text's end to load, has none."""
    for word in range(words):
        start, size = table.starts[word], table.ends[word] - table.starts[word]
        if size > _KEY_BYTES or start + _KEY_BYTES > len(text):
            table.slots[word] = _NO_SLOT
            continue
        a, b, c, d = _key(text, start, size)
        mixed = (a + d) * np.uint64(0x9E3779B97F4A7C15) + b * np.uint64(0xBF58476D1CE4E5B9) + c
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)
        table.slots[word] = slot = (mixed >> np.uint64(40)) & np.uint64(len(table.entries) - 1)
        prefetch(table.entries, slot)
    for word in range(words):
        prefetch(table.values, table.entries[np.uint64(max(table.slots[word], 0))] * _ENTRY_INTS)


@inlined
def recall(table: WordTable, text: Array, word: Any, ids: Array, at: Any) -> Any:
    """Write the tokens of a word of the batch to `ids[at:]`. Return how many they are, or -1 if it is not here."""
    start, size, slot = table.starts[word], table.ends[word] - table.starts[word], table.slots[word]
    if slot == _NO_SLOT:
        return -1
    entry = table.entries[np.uint64(slot)]
    key, sizes = table.keys[entry], table.values[entry * _ENTRY_INTS + _SIZES_AT]
    a, b, c, d = _key(text, start, size)
    if (key[0] ^ a) | (key[1] ^ b) | (key[2] ^ c) | (key[3] ^ d) or sizes >> 8 != size:
        return -1
    copy(ids, at, table.values, entry * _ENTRY_INTS + _TOKENS_AT, MOST_TOKENS)
    return sizes & 0xFF


@inlined
def remember(table: WordTable, text: Array, word: Any, ids: Array, at: Any, count: Any) -> None:
    """Keep `ids[at:at + count]` as the tokens of a word of the batch, if they fit."""
    start, size, slot = table.starts[word], table.ends[word] - table.starts[word], table.slots[word]
    if slot == _NO_SLOT or count > MOST_TOKENS:
        return
    if not table.entries[slot]:
        table.entries[slot] = table.used[0] = table.used[0] + 1
    entry = table.entries[slot]
    key = table.keys[entry]
    key[0], key[1], key[2], key[3] = _key(text, start, size)
    copy(table.values, entry * _ENTRY_INTS + _TOKENS_AT, ids, at, MOST_TOKENS)
    table.values[entry * _ENTRY_INTS + _SIZES_AT] = size << 8 | count
