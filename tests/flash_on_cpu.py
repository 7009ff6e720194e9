"""A plain twin of PyTorch's FlashAttention operators, registered for the CPU, so that the GPU path runs there.

Only the two kernels are swapped. Their schema, their gradient formula and their compiling are PyTorch's own. The twin
refuses what the CUDA kernel refuses, except float32, which lets tests compare closely.
"""

import contextlib
import itertools

import torch


def _documents(q, k, v, query_offsets, key_offsets, most_queries, most_keys, dropout, seed, left, right):
    """Yield each document's rows of queries and keys, its weights [heads, queries, keys], and dropout's factors."""
    assert q.dtype == k.dtype == v.dtype
    assert query_offsets.dtype == key_offsets.dtype == torch.int32
    assert q.stride(2) == k.stride(2) == v.stride(2) == 1
    assert q.shape[2] % 8 == 0
    assert (query_offsets[-1], key_offsets[-1]) == (len(q), len(k))
    assert query_offsets.diff().max() <= most_queries
    assert key_offsets.diff().max() <= most_keys
    draws = torch.Generator().manual_seed(seed)
    spans = (itertools.starmap(slice, itertools.pairwise(each.tolist())) for each in (query_offsets, key_offsets))
    for queries, keys in zip(*spans, strict=True):
        scores = torch.einsum("qhd,khd->hqk", q[queries].float(), k[keys].float()) * q.shape[2] ** -0.5
        if left is not None:  # The kernel aligns the last query with the last key.
            _, rows, columns = scores.shape
            ahead = torch.arange(columns) - torch.arange(columns - rows, columns)[:, None]
            scores = scores.masked_fill((ahead < -left) | (ahead > right), -torch.inf)
        yield queries, keys, scores.softmax(2), (torch.rand(scores.shape, generator=draws) >= dropout) / (1 - dropout)


@contextlib.contextmanager
def flash_on_cpu():
    """Register the twin for the length of the block. Yield a list that gets each call's dropout and window."""
    calls = []

    @torch.autocast("cpu", enabled=False)
    def forward(q, k, v, *rest, window_size_left=None, window_size_right=None):
        *spans, dropout, is_causal, return_debug_mask = rest
        assert (is_causal, return_debug_mask) == (False, False)
        calls.append((dropout, window_size_left))
        seed, out = int(torch.randint(1 << 62, ())) if dropout else 0, torch.empty_like(q)
        for queries, keys, weights, kept in _documents(
            q, k, v, *spans, dropout, seed, window_size_left, window_size_right
        ):
            out[queries] = torch.einsum("hqk,khd->qhd", weights * kept, v[keys].float())
        state, unused = torch.tensor([seed, 0], dtype=torch.uint64), torch.empty((), dtype=torch.uint64)
        return out, torch.zeros(q.shape[1], len(q)), state, unused, q.new_empty(0)

    @torch.autocast("cpu", enabled=False)
    def backward(of_out, q, k, v, out, _, *rest, window_size_left=None, window_size_right=None):
        *spans, dropout, _, state, _ = rest
        of_q, of_k, of_v = map(torch.empty_like, (q, k, v))
        for queries, keys, weights, kept in _documents(
            q, k, v, *spans, dropout, state.tolist()[0], window_size_left, window_size_right
        ):
            of_v[keys] = torch.einsum("hqk,qhd->khd", weights * kept, of_out[queries].float())
            of_weights = torch.einsum("qhd,khd->hqk", of_out[queries].float(), v[keys].float()) * kept
            of_scores = weights * (of_weights - (of_weights * weights).sum(2, keepdim=True)) * q.shape[2] ** -0.5
            of_q[queries] = torch.einsum("hqk,khd->qhd", of_scores, k[keys].float())
            of_k[keys] = torch.einsum("hqk,qhd->khd", of_scores, q[queries].float())
        return of_q, of_k, of_v

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_flash_attention_forward", forward, "CPU")
        library.impl("_flash_attention_backward", backward, "CPU")
        yield calls
