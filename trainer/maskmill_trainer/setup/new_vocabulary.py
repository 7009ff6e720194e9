"""Giving a trained model other tokens. A row that it has is copied, and a new one is composed from the old pieces."""

import itertools
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.matching import pieces_of


def tables_for(
    tables: Mapping[str, Tensor], size: int, copied: Mapping[int, int], old: Tokenizer | None, new: Tokenizer | None
) -> dict[str, Tensor]:
    """Return tables with `size` rows, one for each token. `copied` has the old id of each row that stays as it is."""
    composed = [index for index in range(size) if index not in copied]
    pieces = pieces_of(old, new, composed) if old and new else [[] for _ in composed]
    ordinary = old.ordinary_ids if old else slice(None)
    remade = {}
    for name, table in tables.items():
        rows = table.new_empty(size, *table.shape[1:])
        rows[list(copied)] = table[list(copied.values())]
        rows[composed] = _composed(table.view(len(table), -1), pieces, table[ordinary]).view(-1, *table.shape[1:])
        remade[name] = rows
    return remade


def _composed(table: Tensor, pieces: list[list[int]], usual: Tensor) -> Tensor:
    """Return the mean of each token's pieces. One without pieces is drawn near the mean of the `usual` rows."""
    lengths = torch.tensor(list(map(len, pieces)), dtype=torch.int64)
    ids = torch.tensor(list(itertools.chain(*pieces)), dtype=torch.int64)
    rows = functional.embedding_bag(ids, table, lengths.cumsum(0) - lengths, mode="mean")
    unspelled = lengths == 0
    rows[unspelled] = usual.mean(0) + 0.5 * usual.std(0) * torch.randn_like(rows[unspelled])
    return rows
