"""Choosing the tokens to predict, and corrupting them. The pipeline and the trainer both mask with this."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from maskmill.data.examples import Examples
from maskmill.data.manifest import Layout
from maskmill.data.strands import Strands
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, positions_of, rows_of
from maskmill.numeric.draws import below, uniform
from maskmill.numeric.kernels import inlined, kernel
from maskmill.tokenizer.base import Tokenizer

# What a token is to the masker. A group is what is masked together: one token, or one word.
_CONTINUES_GROUP, _STARTS_GROUP, _NEVER_MASKED = 0, 1, 2
_Layout = TypeVar("_Layout", bound=Layout)


class _Policy(NamedTuple):
    budgets: Array  # The most tokens to predict, by row length.
    ngram_odds: Array  # The cumulative odds of a run of 1, 2, … groups.
    span: int  # If not 0, mask so many tokens around random centres.
    centre_rate: float  # The chance that a token is such a centre.


class _Corruption(NamedTuple):
    thresholds: Array  # A draw below the first gives [MASK], and else one below the second a random token.
    mask_id: int
    replacements: Array  # The ids that a random token is drawn from.


class Masker:
    """Masks examples as a split's layout says."""

    def __init__(self, tokenizer: Tokenizer, layout: Layout, shares: Sequence[float] = (80, 10, 10)) -> None:
        """`shares` are the percentages of the chosen tokens that become [MASK], become a random token, and stay."""
        special, masking = tokenizer.special_ids, layout.masking
        self._whole_word = masking.whole_word
        self._roles = np.full(tokenizer.vocab_size, _STARTS_GROUP, np.uint8)
        if masking.whole_word and tokenizer.continuation_ids is not None:
            self._roles[tokenizer.continuation_ids] = _CONTINUES_GROUP
        self._roles[[special.pad, special.cls, special.sep, special.mask]] = _NEVER_MASKED
        self._corruption = _Corruption(np.cumsum(shares[:2]) / 100, special.mask, tokenizer.ordinary_ids)
        self._strands = Strands(tokenizer) if masking.reverse_complement else None
        weights = np.cumsum(1 / np.arange(1, masking.ngram + 1))
        # A token stays visible only if none of the `span` centres that would cover it is drawn.
        centre_rate = round(1 - (1 - masking.probability) ** (1 / (masking.span or 1)), 12)
        self._policy = _Policy(budgets(layout), weights / weights[-1], masking.span or 0, centre_rate)

    def mask(self, examples: Examples, keys: Array) -> Examples:
        """Mask uncorrupted examples. A row's mask depends on that row and its uint64 key alone."""
        if self._strands:
            examples = self._strands.draw(examples, keys)
        if examples.position_ids is None:
            return self._mask_rows(examples, keys)
        # Each document has its own budget, so that none goes without a target.
        documents = examples.documents()
        firsts = np.searchsorted(documents.token_offsets, examples.token_offsets)
        own_keys = draws.keys(
            draws.stream("documents"), keys[rows_of(firsts)] + positions_of(firsts).astype(np.uint64)
        )
        return self._mask_rows(documents, own_keys).with_rows(examples.token_offsets)

    def _mask_rows(self, examples: Examples, keys: Array) -> Examples:
        ids, token_offsets, counters = examples.input_ids.copy(), examples.token_offsets, keys.copy()
        roles = self._roles.take(ids)
        if self._whole_word and examples.token_boundary is not None:
            roles = np.where(roles == _NEVER_MASKED, roles, examples.token_boundary.astype(np.uint8))
        offsets = np.zeros(len(examples) + 1, np.int64)
        positions, labels = np.empty((2, self._policy.budgets[examples.lengths].sum() + 1), np.int32)
        scratch = np.empty((4, len(self._policy.budgets)), np.int32)
        _choose_rows(roles, token_offsets, counters, self._policy, scratch, offsets, positions)
        _corrupt(ids, token_offsets, counters, offsets, positions, self._corruption, labels)
        count = offsets[-1]
        return dataclasses.replace(
            examples,
            input_ids=ids,
            mask_offsets=offsets,
            masked_lm_positions=positions[:count],
            masked_lm_ids=labels[:count],
        )


def at_rate(layout: _Layout, rate: float | None) -> _Layout:
    """Return a dynamic split's layout with another masking rate, and a cap on predictions to suit that rate."""
    if rate in (None, layout.masking.probability) or not layout.masking.dynamic:
        return layout
    cap = layout.max_seq_length - 2
    if not (layout.is_packed or layout.masking.span):
        cap = math.ceil(round(layout.max_seq_length * (rate or 0), 6))
    masking = layout.masking.model_copy(update={"probability": rate})
    return layout.model_copy(update={"masking": masking, "max_predictions": max(1, cap)})


def budgets(layout: Layout) -> Array:
    """Return the most tokens to predict in a row of each length, rounding ties to even.

    As in BERT, special tokens count towards the length. They do not in a packed document, which may have few others.
    """
    rate = 1 if layout.masking.span else layout.masking.probability
    counted = np.arange(layout.max_seq_length + 1) - (2 if layout.is_packed else 0)
    capped: Array = np.clip(np.rint(counted * rate), 1, layout.max_predictions)
    return capped.astype(np.int64)


@kernel
def _choose_rows(
    roles: Array,
    token_offsets: Array,
    counters: Array,
    policy: _Policy,
    scratch: Array,
    mask_offsets: Array,
    positions: Array,
) -> None:
    """Choose the tokens to predict in each row, from `roles` [tokens] and `token_offsets` [rows + 1].

    Fills `mask_offsets` [rows + 1] and `positions` [predictions + 1], which ascend in each row. `counters` is [rows],
    and `scratch` is [4, longest row + 1].
    """
    starts, ends, order, chosen = scratch[0], scratch[1], scratch[2], scratch[3]
    count = 0
    for row in range(len(counters)):
        length, counter = token_offsets[row + 1] - token_offsets[row], counters[row : row + 1]
        groups = _find_groups(roles[token_offsets[row] : token_offsets[row + 1]], starts, ends)
        chosen[:length] = 0
        if groups and policy.span:
            _choose_spans(starts[:groups], order, policy, policy.budgets[length], counter, chosen)
        elif groups:
            _choose_groups(starts[:groups], ends, order, policy.ngram_odds, policy.budgets[length], counter, chosen)
        for position in range(length):
            positions[count] = position
            count += chosen[position]  # No branch: it would be mispredicted at every mask.
        mask_offsets[row + 1] = count


@kernel
def _find_groups(roles: Array, starts: Array, ends: Array) -> int:
    """Fill `starts` and `ends` [length] with the groups of one row's `roles` [length], and return their number.

    No group crosses a special token.
    """
    groups = 0
    after_special = True
    for position, role in enumerate(roles):
        if role == _NEVER_MASKED:
            after_special = True
            continue
        starts[np.uint64(groups)] = position
        groups += (role == _STARTS_GROUP) | after_special
        ends[np.uint64(groups - 1)] = position + 1
        after_special = False
    return groups


@inlined
def _take_at_random(pool: Array, size: int, counter: Array) -> Any:
    """Return one of `pool[:size]`, and move the last of them into its place."""
    pick = below(counter, size)
    taken, pool[pick] = pool[pick], pool[size - 1]
    return taken


@kernel
def _choose_groups(
    starts: Array, ends: Array, order: Array, odds: Array, budget: Any, counter: Array, chosen: Array
) -> None:
    """Set `chosen` [length] for runs of groups in random order. A run is shortened to fit, and never overlaps.

    `starts`, `ends` and the scratch array `order` are [groups], `odds` is [ngram], and `counter` is [1].
    """
    for group in range(len(starts)):
        order[group] = group
    left, first = budget, 0
    for remaining in range(len(starts), 0, -1):
        first = last = _take_at_random(order, remaining, counter)
        draw = uniform(counter) if len(odds) > 1 else 0.0
        while draw >= odds[last - first] and last + 1 < len(starts):
            if starts[last + 1] != ends[last] or ends[last + 1] - starts[first] > left:
                break
            last += 1
        run = chosen[starts[first] : ends[last]]
        if len(run) <= left and run.sum() == 0:
            run[:] = 1
            left -= len(run)
            if left == 0:
                return
    if left == budget:  # Every word is longer than the budget: mask the start of one.
        chosen[starts[first] : starts[first] + budget] = 1


@kernel
def _choose_spans(maskable: Array, centres: Array, policy: _Policy, cap: Any, counter: Array, chosen: Array) -> None:
    """Set `chosen` [length] as DNABERT does, around centres that are drawn from the positions `maskable` [count].

    Neighbouring spans merge, and at most `cap` tokens are chosen. `centres` [count] is scratch, and `counter` is [1].
    """
    count = 0
    for index in range(len(maskable)):
        centres[count] = index
        count += uniform(counter) < policy.centre_rate
    if count == 0:
        centres[0], count = below(counter, len(maskable)), 1
    for remaining in range(count, 0, -1):  # In random order, so that a cap favours no end of the row.
        centre = _take_at_random(centres, remaining, counter)
        for position in maskable[max(0, centre - (policy.span - 1) // 2) : centre + policy.span // 2 + 1]:
            if cap and not chosen[position]:
                chosen[position] = 1
                cap -= 1


@kernel
def _corrupt(
    ids: Array,
    token_offsets: Array,
    counters: Array,
    mask_offsets: Array,
    positions: Array,
    corruption: _Corruption,
    labels: Array,
) -> None:
    """Save each chosen token in `labels` [predictions], then mask it, replace it or keep it in `ids` [tokens].

    Both offsets are [rows + 1], `counters` is [rows], and `positions` is [predictions].
    """
    thresholds, mask_id, replacements = corruption
    for row in range(len(counters)):
        counter = counters[row : row + 1]
        for prediction in range(mask_offsets[row], mask_offsets[row + 1]):
            at = token_offsets[row] + positions[prediction]
            labels[prediction] = ids[at]
            draw = uniform(counter)
            if draw < thresholds[0]:
                ids[at] = mask_id
            elif draw < thresholds[1]:
                ids[at] = replacements[below(counter, len(replacements))]
