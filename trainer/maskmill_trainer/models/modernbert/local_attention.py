"""Attention to near tokens of the same document, in time and memory that grow only with the number of tokens.

The flat tokens are cut into blocks as long as a token's reach, so each block's queries need three blocks of keys.
"""

import torch
from torch import Tensor
from torch.nn import functional


def _in_blocks(values: Tensor, size: int, margin: int, fill: int = 0) -> Tensor:
    """Return [tokens, …] as [blocks, size, …], with `margin` more blocks of padding at either end."""
    padding = (0, 0) * (values.ndim - 1) + (margin * size, margin * size + -len(values) % size)
    return functional.pad(values, padding, value=fill).reshape(-1, size, *values.shape[1:])


def _with_neighbours(values: Tensor, size: int, fill: int = 0) -> Tensor:
    """Return [tokens, …] as [blocks, 3 * size, …]: each block between the one before it and the one after."""
    blocks = _in_blocks(values, size, 1, fill)
    return torch.cat([blocks[:-2], blocks[1:-1], blocks[2:]], dim=1)


def window_mask(positions: Tensor, reach: int) -> Tensor:
    """Return whether each query may see each key, as bool [blocks, 1, reach, 3 * reach].

    Padding sees padding, so that no row is empty.
    """
    documents = (positions == 0).cumsum(0)
    places = torch.arange(3 * reach, device=positions.device)
    is_near = (places[reach : 2 * reach, None] - places).abs() <= reach
    is_own = _in_blocks(documents, reach, 0, -1)[:, :, None] == _with_neighbours(documents, reach, -1)[:, None, :]
    return (is_own & is_near)[:, None]


def attend_locally(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, heads: int, dropout: float) -> Tensor:
    """Attend within the `window_mask`. Queries, keys, values and the result are [tokens, width]."""
    (tokens, width), size = queries.shape, mask.shape[2]
    blocks = (_in_blocks(queries, size, 0), _with_neighbours(keys, size), _with_neighbours(values, size))
    q, k, v = (part.view(len(part), -1, heads, width // heads).transpose(1, 2) for part in blocks)
    attended = functional.scaled_dot_product_attention(q, k, v, attn_mask=mask, dropout_p=dropout)
    return attended.transpose(1, 2).reshape(-1, width)[:tokens]
