"""Choosing the tokens to predict, and corrupting them 80/10/10."""

import dataclasses
from typing import Any

import numpy as np

from maskmill.arrays import Array
from maskmill.draws import below, uniform
from maskmill.examples import Examples
from maskmill.kernels import kernel
from maskmill.manifest import Layout
from maskmill.tokenizer import Tokenizer

# What a token is to the masker. A group is what is masked together: one token, or one word.
_STARTS_GROUP, _CONTINUES_GROUP, _NEVER_MASKED = 0, 1, 2


class Masker:
    def __init__(self, tokenizer: Tokenizer, layout: Layout) -> None:
        special = tokenizer.special_ids
        self._roles = np.full(tokenizer.vocab_size, _STARTS_GROUP, np.uint8)
        if layout.masking.whole_word:
            self._roles[tokenizer.continuation_ids] = _CONTINUES_GROUP
        self._roles[[special.pad, special.cls, special.sep, special.mask]] = _NEVER_MASKED
        self._replacements = tokenizer.ordinary_ids
        self._mask_id = special.mask
        self._budgets = budgets(layout)

    def mask(self, examples: Examples, keys: Array) -> Examples:
        """Mask uncorrupted examples. A row's mask depends on that row and its uint64 key alone."""
        input_ids = examples.input_ids.copy()
        offsets = np.zeros(len(examples) + 1, np.int64)
        positions, labels = np.empty((2, len(examples) * self._budgets[-1] + 1), np.int32)
        scratch = np.empty((3, len(self._budgets)), np.int32)
        counters = keys.copy()
        _choose_rows(
            input_ids, examples.token_offsets, counters, self._roles, self._budgets, scratch, offsets, positions
        )
        _corrupt(
            input_ids, examples.token_offsets, counters, offsets, positions, self._mask_id, self._replacements, labels
        )
        return dataclasses.replace(
            examples,
            input_ids=input_ids,
            mask_offsets=offsets,
            masked_lm_positions=positions[: offsets[-1]],
            masked_lm_ids=labels[: offsets[-1]],
        )


def budgets(layout: Layout) -> Array:
    """How many tokens to predict in a row of each length, special tokens included, rounding ties to even."""
    wanted = np.rint(np.arange(layout.max_seq_length + 1) * layout.masking.probability)
    capped: Array = np.clip(wanted, 1, layout.max_predictions).astype(np.int64)
    return capped


@kernel
def _choose_rows(
    ids: Array,
    token_offsets: Array,
    counters: Array,
    roles: Array,
    budgets: Array,
    scratch: Array,
    mask_offsets: Array,
    positions: Array,
) -> None:
    """Fill `mask_offsets` [rows + 1] and the ascending `positions`. `scratch` is [3, longest row + 1]."""
    starts, ends, chosen = scratch[0], scratch[1], scratch[2]
    count = 0
    for row in range(len(counters)):
        tokens = ids[token_offsets[row] : token_offsets[row + 1]]
        groups = _find_groups(tokens, roles, starts, ends)
        chosen[: len(tokens)] = 0
        _choose_groups(starts[:groups], ends[:groups], budgets[len(tokens)], counters[row : row + 1], chosen)
        for position in range(len(tokens)):
            positions[count] = position
            count += chosen[position]  # No branch: it would be mispredicted at every mask.
        mask_offsets[row + 1] = count


@kernel
def _find_groups(tokens: Array, roles: Array, starts: Array, ends: Array) -> int:
    """Write each group's start and end, and return how many there are. No group crosses a special token."""
    groups = 0
    after_special = True
    for position in range(len(tokens)):
        role = roles[np.uint32(tokens[position])]
        if role == _NEVER_MASKED:
            after_special = True
            continue
        starts[groups] = position
        groups += (role == _STARTS_GROUP) | after_special
        ends[groups - 1] = position + 1
        after_special = False
    return groups


@kernel
def _choose_groups(starts: Array, ends: Array, budget: Any, counter: Array, chosen: Array) -> None:
    """Set `chosen` [length] for groups in random order, passing over any that would overshoot the budget."""
    left = budget
    start = 0
    for remaining in range(len(starts), 0, -1):
        pick = below(counter, remaining)
        start, end = starts[pick], ends[pick]
        starts[pick], ends[pick] = starts[remaining - 1], ends[remaining - 1]
        if end - start <= left:
            chosen[start:end] = 1
            left -= end - start
            if left == 0:
                return
    if left == budget and len(starts):  # Every word is longer than the budget: mask the start of one.
        chosen[start : start + budget] = 1


@kernel
def _corrupt(
    ids: Array,
    token_offsets: Array,
    counters: Array,
    mask_offsets: Array,
    positions: Array,
    mask_id: int,
    replacements: Array,
    labels: Array,
) -> None:
    """Save each chosen token in `labels`, then mask it, replace it or keep it in `ids`."""
    for row in range(len(counters)):
        counter = counters[row : row + 1]
        for prediction in range(mask_offsets[row], mask_offsets[row + 1]):
            at = token_offsets[row] + positions[prediction]
            labels[prediction] = ids[at]
            draw = uniform(counter)
            if draw < 0.8:
                ids[at] = mask_id
            elif draw < 0.9:
                ids[at] = replacements[below(counter, len(replacements))]
