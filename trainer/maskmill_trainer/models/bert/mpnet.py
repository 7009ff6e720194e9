"""The encoder of MPNet, which adds to each score of attention a learned bias for the distance between the tokens."""

import math

import torch
from torch import Tensor, nn

from maskmill.model_files.architecture.mpnet import MPNetArchitecture
from maskmill_trainer.models.attention import Groups
from maskmill_trainer.models.bert.modules import BertEncoder
from maskmill_trainer.models.encoder import Rows, Tokens

_EXACT, _FARTHEST = 8, 128  # Distances below the first have a bias each. Up to the second, as many again share them.


def _buckets(offsets: Tensor) -> Tensor:
    """Return the row of the table of biases for each offset from a query to a key."""
    distances = offsets.abs()
    steps = torch.log(distances.clamp(min=_EXACT).float() / _EXACT) / math.log(_FARTHEST / _EXACT) * _EXACT
    by_distance = torch.where(distances < _EXACT, distances, _EXACT + steps.long().clamp(max=_EXACT - 1))
    return by_distance + 2 * _EXACT * (offsets > 0)


class MPNetEncoder(BertEncoder):
    def __init__(self, config: MPNetArchitecture) -> None:
        super().__init__(config)
        self.distances = nn.Embedding(config.relative_attention_num_buckets, config.num_attention_heads)

    def encode(self, words: Tensor, tokens: Tokens, rows: Rows | None) -> Tensor:
        """The last layer computes all rows too, so that one bias serves every layer and document."""
        assert isinstance(tokens.grouping, Groups)  # FlashAttention takes no bias.
        places = torch.arange(max(shape.keys for shape in tokens.grouping.shapes), device=words.device)
        bias = self.distances(_buckets(places - places[:, None])).permute(2, 0, 1).contiguous()
        hidden = self.embedded(words, tokens)
        for index in range(len(self.layers)):
            hidden = self.run_layer(index, hidden, tokens.grouping, None, bias)
        return hidden if rows is None else hidden.index_select(0, rows.computed[rows.asked])
