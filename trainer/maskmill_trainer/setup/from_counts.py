"""First weights from counts: a model that knows at once which tokens are common, which are alike, and where to look.

Counting is thousands of times as fast as training, so it sees far more text than a short run does.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from maskmill.numeric.arrays import Array
from maskmill_trainer.objectives.masked_lm import WORD_BIAS
from maskmill_trainer.objectives.model import Model

_CONTEXTS = 1000  # A token is described by how often each of the commonest tokens stands near it.
_MOST_DESCRIBED = 1 << 15  # Rarer tokens get random vectors. This bounds the table of counts to 400 MB.
_REACH = 4
_WORD_NORM = 1.7  # Also the deviation of the first logits, as the head projects onto the same vectors.
_GAIN, _OUTPUT_GAIN = 0.55, 1.5 * math.sqrt(2)
_OUTPUTS = ("attention_output.weight", "contract.weight")


@torch.no_grad()
def initialise_from_counts(model: Model, ids: Array, shares: Array) -> None:
    """Draw a new model's weights, given a sample of its data's `ids` and each token's share of those."""
    encoder, depth = model.encoder, model.config.num_hidden_layers
    for name, weight in model.named_parameters():
        if weight.ndim > 1:
            gain = _GAIN * (_OUTPUT_GAIN / math.sqrt(depth) if name.endswith(_OUTPUTS) else 1)
            weight.normal_(std=gain / math.sqrt(weight.shape[1]))
        elif name == WORD_BIAS:
            weight.copy_(torch.from_numpy(np.log(shares) - np.log(shares).mean()))
        elif name.endswith("bias"):
            weight.zero_()
    words, taken = encoder.words.weight, encoder.features_for_places
    deviation = _WORD_NORM / math.sqrt(words.shape[1])
    words[:, taken:] = deviation * word_vectors(ids, len(words), words.shape[1] - taken)
    encoder.look_at_neighbours(deviation)


def word_vectors(ids: Array, vocab_size: int, width: int) -> Tensor:
    """Return [vocab_size, width] with a mean square of 1, in which tokens that keep the same company lie close."""
    counts = np.bincount(ids, minlength=vocab_size)
    described = np.argsort(-counts, kind="stable")[: min(_MOST_DESCRIBED, np.count_nonzero(counts))]
    ranks = np.full(vocab_size, len(described))
    ranks[described] = np.arange(len(described))
    company = _surprising_company(ranks[ids], len(described))
    left, strengths, _ = torch.svd_lowrank(company, min(width, *company.shape), niter=1)
    spread = nn.init.orthogonal_(torch.empty(len(strengths), width))  # Adam prefers features of one size.
    vectors = torch.randn(vocab_size, width)
    vectors[described] = (left * strengths) @ spread + 1e-4 * vectors[described]  # No two may be the same.
    return nn.functional.normalize(vectors) * math.sqrt(width)


def _surprising_company(ranks: Array, described: int) -> Tensor:
    """Return how much more often than by chance each context is just before, just after, and near each token.

    `ranks` is the text, with each token as its rank by frequency. The result is [described, 3 * contexts].
    """
    contexts = min(_CONTEXTS, described)
    table = np.zeros((described + 1, 3, contexts), np.float32)
    places = np.flatnonzero(ranks[_REACH:-_REACH] < contexts) + _REACH
    columns, ones = ranks[places], np.ones(len(places), np.float32)
    for offset in (*range(-_REACH, 0), *range(1, _REACH + 1)):
        part = {1: 0, -1: 1}.get(offset, 2)
        np.add.at(table.reshape(-1), (ranks[places + offset] * 3 + part) * contexts + columns, ones)
    table[:, 2] /= _REACH - 1
    found = torch.from_numpy(table[:described]).flatten(1)
    # The added counts keep what was seen once or twice from looking like a rule.
    expected = ((found.sum(1, keepdim=True) + 5) / (found.sum() + 1)) * (found.sum(0) + 1)
    company = found.div_(expected.add_(0.5)).log1p_()
    company /= company.norm(dim=1, keepdim=True) + 1e-3
    return company.sub_(company.mean(0))
