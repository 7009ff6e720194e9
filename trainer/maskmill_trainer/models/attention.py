"""Attention over examples that lie one after another in a flat [tokens, width] tensor."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.varlen import varlen_attn

from maskmill.numeric.arrays import Array, lengths_of, offsets_of, positions_of
from maskmill_trainer.models.dropout import drop
from maskmill_trainer.models.kernel_choice import Method as Method


@dataclass(frozen=True)
class Grouping:
    """How to view flat queries and keys as a few dense [examples, length, width] groups."""

    shapes: list[tuple[int, int, int]]  # Examples, queries and keys of each group.
    padded_queries: Tensor | None  # The flat row that fills each place; None where nothing needs padding.
    real_queries: Tensor | None  # The places that are not padding.
    padded_keys: Tensor | None
    key_mask: Tensor | None  # bool [examples, 1, 1, keys]
    query_offsets: Tensor | None  # int32 [examples + 1], for FlashAttention
    key_offsets: Tensor | None
    pairs: int  # How many products of a real query and a real key there are.

    @staticmethod
    def of(query_offsets: Array, key_offsets: Array, method: Method) -> "Grouping":
        queries, keys = lengths_of(query_offsets), lengths_of(key_offsets)
        bounds = np.array([0, len(keys)])
        if method == "grouped":
            bounds = np.insert(bounds, 1, np.flatnonzero(keys[1:] != keys[:-1]) + 1)
        sizes = lengths_of(bounds)
        query_widths, key_widths = (np.maximum.reduceat(lengths, bounds[:-1]) for lengths in (queries, keys))
        padded_queries, query_is_real = _padding(query_offsets, query_widths.repeat(sizes))
        padded_keys, key_is_real = _padding(key_offsets, key_widths.repeat(sizes))

        def for_flash(offsets: Array) -> Tensor | None:
            return torch.from_numpy(offsets.astype(np.int32)) if method == "flash" else None

        return Grouping(
            shapes=list(zip(sizes.tolist(), query_widths.tolist(), key_widths.tolist(), strict=True)),
            padded_queries=padded_queries,
            real_queries=None if query_is_real is None else torch.from_numpy(np.flatnonzero(query_is_real)),
            padded_keys=padded_keys,
            key_mask=None if key_is_real is None else torch.from_numpy(key_is_real.reshape(len(keys), 1, 1, -1)),
            query_offsets=for_flash(query_offsets),
            key_offsets=for_flash(key_offsets),
            pairs=int(queries @ keys),
        )


def _padding(offsets: Array, widths: Array) -> tuple[Tensor, Array] | tuple[None, None]:
    """Return, for each place of rows padded to `widths`, the flat index that fills it and whether it is real."""
    if widths.sum() == offsets[-1]:
        return None, None
    index, ends = positions_of(offsets_of(widths)) + offsets[:-1].repeat(widths), offsets[1:].repeat(widths)
    return torch.from_numpy(np.minimum(index, ends - 1)), index < ends


def _select(values: Tensor, index: Tensor | None) -> Tensor:
    return values if index is None else values.index_select(0, index)


def attend(queries: Tensor, keys: Tensor, values: Tensor, grouping: Grouping, heads: int, dropout: float) -> Tensor:
    """Attend within each example. `queries` and the result are [queries, width], and the others [tokens, width]."""
    width = queries.shape[1]
    head_width = width // heads
    kernel_applies = not dropout and queries.element_size() == 2 and head_width % 8 == 0 and head_width <= 128
    if grouping.query_offsets is not None and kernel_applies:
        ((_, most_queries, most_keys),) = grouping.shapes
        q, k, v = (part.view(-1, heads, head_width) for part in (queries, keys, values))
        attended = varlen_attn(q, k, v, grouping.query_offsets, grouping.key_offsets, most_queries, most_keys)
        return cast(Tensor, attended).reshape(-1, width)
    return _attend_in_groups(queries, keys, values, grouping, heads, dropout)


def _attend_in_groups(
    queries: Tensor, keys: Tensor, values: Tensor, grouping: Grouping, heads: int, dropout: float
) -> Tensor:
    width = queries.shape[1]
    query_sizes = [examples * length for examples, length, _ in grouping.shapes]
    key_sizes = [examples * length for examples, _, length in grouping.shapes]
    groups = zip(
        torch.split(_select(queries, grouping.padded_queries), query_sizes),
        torch.split(_select(keys, grouping.padded_keys), key_sizes),
        torch.split(_select(values, grouping.padded_keys), key_sizes),
        strict=True,
    )
    results = []
    for (examples, _, _), group in zip(grouping.shapes, groups, strict=True):
        q, k, v = (part.view(examples, -1, heads, width // heads).transpose(1, 2) for part in group)
        results.append(_attend_densely(q, k, v, grouping.key_mask, dropout).transpose(1, 2).reshape(-1, width))
    return _select(torch.cat(results) if len(results) > 1 else results[0], grouping.real_queries)


def _attend_densely(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, dropout: float) -> Tensor:
    """Attend within one group. All but the mask are [examples, heads, length, head width]."""
    if dropout and mask is None and queries.is_cpu:  # PyTorch's fused CPU kernel has no dropout.
        scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
        return drop(scores.softmax(-1), dropout) @ values
    return functional.scaled_dot_product_attention(queries, keys, values, attn_mask=mask, dropout_p=dropout)
