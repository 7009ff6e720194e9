"""An encoder with its heads."""

from collections.abc import Mapping
from typing import Any, cast

from torch import Tensor, nn

from maskmill.data.examples import Examples
from maskmill.model_files.architecture import Architecture
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.models import family_of
from maskmill_trainer.models.compiling import Compiler, compiled
from maskmill_trainer.models.kernel_choice import Method
from maskmill_trainer.objectives.objective import Objective
from maskmill_trainer.objectives.word_table import look_up


class Model(nn.Module):
    """Its weights are named "encoder.…" and "heads.OBJECTIVE.…"."""

    def __init__(self, config: Architecture, objectives: Mapping[str, type[Objective]]) -> None:
        super().__init__()
        self.config = config
        self.encoder = family_of(config).encoder(config)
        self.heads = nn.ModuleDict({name: kind(config) for name, kind in objectives.items()})
        self.carried: dict[str, Tensor] = {}  # A checkpoint's tensors that we do not train, by exported name.
        self.sentence_files: dict[str, bytes] = {}  # Those that made that checkpoint a sentence-transformer.

    @property
    def objectives(self) -> Mapping[str, Objective]:
        return cast(Mapping[str, Objective], self.heads)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(weight.numel() for weight in self.parameters())

    def batch_of(self, examples: Examples, method: Method = "grouped") -> Batch:
        heads = {name: objective.rows for name, objective in self.objectives.items()}
        return Batch.of(examples, heads, self.encoder.method_for(method))

    def compile_with(self, compiler: Compiler = compiled) -> None:
        """Have the layers and the loss compiled when they next run."""
        self.encoder.compile_layers(compiler)
        for objective in self.objectives.values():
            objective.compile_with(compiler)

    def forward(self, batch: Batch) -> dict[str, Any]:
        """Return each head's output, from one pass of the encoder."""
        for objective in self.objectives.values():
            batch = objective.corrupt(batch)
        words, word_table = look_up(self.encoder.words, batch.tokens.ids)
        states = self.encoder.encode(words, batch.tokens, batch.rows)
        parts = zip(batch.row_counts, states.split_with_sizes(list(batch.row_counts.values())), strict=True)
        return {name: self.heads[name](own, word_table, batch) for name, own in parts}

    def training_flops(self, batch: Batch) -> int:
        """Count the operations of a step's matrix products. Padding, skipped rows and recomputing do not count."""
        in_heads = sum(self.objectives[name].products(rows) for name, rows in batch.row_counts.items())
        if batch.candidates:
            left_out = self.config.vocab_size - len(batch.candidates.ids)
            in_heads -= len(batch.masked_lm_ids) * self.config.embedding_width * left_out
        # Each product is a multiplication and an addition, once forward and twice backward.
        return 6 * (self.encoder.products(batch.tokens, batch.rows) + in_heads)
