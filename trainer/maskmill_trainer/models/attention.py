"""Attention over documents that lie one after another in a flat [tokens, width] tensor."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from maskmill.numeric.arrays import Array, lengths_of, offsets_of, positions_of
from maskmill_trainer.models.dropout import drop
from maskmill_trainer.models.kernel_choice import Method

MOST_PADDED = 1.25  # Padding makes a group of documents at most this many times as long.


@dataclass(frozen=True)
class Grouping:
    """Which keys belong to which queries, in the form that one method of attention needs."""

    method: Method
    pairs: int  # How many products of a real query and a real key there are.

    @staticmethod
    def of(query_offsets: Array, key_offsets: Array, method: Method) -> "Grouping":
        queries, keys = lengths_of(query_offsets), lengths_of(key_offsets)
        pairs = int(queries.astype(np.int64) @ keys)
        if method == "flash":
            offsets = [torch.from_numpy(each.astype(np.int32)) for each in (query_offsets, key_offsets)]
            return Spans(method, pairs, offsets[0], offsets[1], int(queries.max(initial=2)), int(keys.max(initial=2)))
        bounds = _equal_runs(keys) if method == "grouped" else _similar_runs(keys)
        sizes = lengths_of(bounds)
        query_widths, key_widths = (np.maximum.reduceat(lengths, bounds[:-1]) for lengths in (queries, keys))
        has_padding = np.minimum.reduceat(keys, bounds[:-1]) < key_widths
        padded_queries, query_is_real = _padding(query_offsets, query_widths.repeat(sizes))
        padded_keys, key_is_real = _padding(key_offsets, key_widths.repeat(sizes))
        return Groups(
            method,
            pairs,
            shapes=list(map(Shape, sizes.tolist(), query_widths.tolist(), key_widths.tolist(), has_padding.tolist())),
            padded_queries=padded_queries,
            real_queries=None if query_is_real is None else torch.from_numpy(np.flatnonzero(query_is_real)),
            padded_keys=padded_keys,
            key_is_real=None if key_is_real is None else torch.from_numpy(key_is_real),
        )

    @property
    def is_for_gpu(self) -> bool:
        """Whether the model takes its GPU path, which has fewer and larger products, and differs only in rounding."""
        return self.method != "grouped"


@dataclass(frozen=True)
class Spans(Grouping):
    """Where each document's queries and keys lie, for FlashAttention."""

    query_offsets: Tensor  # int32 [documents + 1]
    key_offsets: Tensor
    most_queries: int  # No document has more. It is at least 2, as PyTorch would compile anew for a 1.
    most_keys: int


class Shape(NamedTuple):
    documents: int
    queries: int
    keys: int
    has_padded_keys: bool


@dataclass(frozen=True)
class Groups(Grouping):
    """How to view flat queries and keys as a few dense [documents, length, width] groups."""

    shapes: list[Shape]
    padded_queries: Tensor | None  # The flat row that fills each place; None where nothing needs padding.
    real_queries: Tensor | None  # The places that are not padding.
    padded_keys: Tensor | None
    key_is_real: Tensor | None  # bool [places]


def _equal_runs(lengths: Array) -> Array:
    """Return the bounds of the runs of documents that have one length."""
    return np.concatenate([[0], np.flatnonzero(lengths[1:] != lengths[:-1]) + 1, [len(lengths)]])


def _similar_runs(lengths: Array) -> Array:
    """Return the bounds of runs of documents, each of which ends before its padding would pass `MOST_PADDED`."""
    bounds = [0]
    while len(rest := lengths[bounds[-1] :]):
        padded = np.maximum.accumulate(rest) * np.arange(1, len(rest) + 1)
        too_long = np.flatnonzero(padded > MOST_PADDED * rest.cumsum())
        bounds.append(bounds[-1] + (too_long[0] if len(too_long) else len(rest)))
    return np.array(bounds)


def _padding(offsets: Array, widths: Array) -> tuple[Tensor, Array] | tuple[None, None]:
    """Return, for each place of rows padded to `widths`, the flat index that fills it and whether it is real."""
    if widths.sum() == offsets[-1]:
        return None, None
    index, ends = positions_of(offsets_of(widths)) + offsets[:-1].repeat(widths), offsets[1:].repeat(widths)
    return torch.from_numpy(np.minimum(index, ends - 1)), index < ends


def select_rows(values: Tensor, index: Tensor | None) -> Tensor:
    """Return the rows at `index`, or all if that is None."""
    return values if index is None else values.index_select(0, index)


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    grouping: Grouping,
    heads: int,
    dropout: float,
    bias: Tensor | None = None,
) -> Tensor:
    """Attend within each document. `queries` and the result are [queries, width], and the others [tokens, width].

    A `bias` [heads, longest, longest] is added to each document's scores. It needs groups, and all tokens as queries.
    """
    if isinstance(grouping, Spans):
        return attend_by_flash(queries, keys, values, grouping, heads, dropout)
    assert isinstance(grouping, Groups)
    return _attend_in_groups(queries, keys, values, grouping, heads, dropout, bias)


def attend_by_flash(
    queries: Tensor, keys: Tensor, values: Tensor, spans: Spans, heads: int, dropout: float, reach: int | None = None
) -> Tensor:
    """Attend as `attend` does. With a `reach`, every token is a query, and sees only so far to either side.

    This operator is the one behind `varlen_attn`, which passes it no dropout, and behind attention on jagged tensors,
    which passes it no window. PyTorch has its gradient, and compiles it.
    """
    q, k, v = (torch.unflatten(part, 1, (heads, -1)) for part in (queries, keys, values))
    attended: Tensor = torch.ops.aten._flash_attention_forward.default(
        q,
        k,
        v,
        spans.query_offsets,
        spans.key_offsets,
        spans.most_queries,
        spans.most_keys,
        dropout_p=dropout,
        is_causal=False,
        return_debug_mask=False,
        window_size_left=reach,
        window_size_right=reach,
    )[0]
    return attended.flatten(1)


def _attend_in_groups(
    queries: Tensor, keys: Tensor, values: Tensor, groups: Groups, heads: int, dropout: float, bias: Tensor | None
) -> Tensor:
    width = queries.shape[1]
    query_sizes = [shape.documents * shape.queries for shape in groups.shapes]
    key_sizes = [shape.documents * shape.keys for shape in groups.shapes]
    parts = zip(
        torch.split(select_rows(queries, groups.padded_queries), query_sizes),
        torch.split(select_rows(keys, groups.padded_keys), key_sizes),
        torch.split(select_rows(values, groups.padded_keys), key_sizes),
        strict=True,
    )
    masks = () if groups.key_is_real is None else torch.split(groups.key_is_real, key_sizes)
    results = []
    for index, (shape, group) in enumerate(zip(groups.shapes, parts, strict=True)):
        q, k, v = (part.view(shape.documents, -1, heads, width // heads).transpose(1, 2) for part in group)
        mask = masks[index].view(shape.documents, 1, 1, -1) if shape.has_padded_keys else None
        if bias is not None:
            own = bias[None, :, : shape.queries, : shape.keys].to(q.dtype)
            mask = own if mask is None else torch.where(mask, own, -torch.inf)
        results.append(_attend_densely(q, k, v, mask, dropout).transpose(1, 2).reshape(-1, width))
    return select_rows(torch.cat(results) if len(results) > 1 else results[0], groups.real_queries)


def _attend_densely(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, dropout: float) -> Tensor:
    """Attend within one group. All but the mask are [documents, heads, length, head width]."""
    if dropout and mask is None and queries.is_cpu:  # PyTorch's fused CPU kernel has no dropout.
        scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
        return drop(scores.softmax(-1), dropout) @ values
    return functional.scaled_dot_product_attention(queries, keys, values, attn_mask=mask, dropout_p=dropout)
