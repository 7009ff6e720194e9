"""The table of what builds each recipe's examples from a bucket of tokens."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from maskmill.data.examples import Examples
from maskmill.data.fit import needs_word_marks
from maskmill.data.manifest import Layout
from maskmill.data.masking import Masker
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array
from maskmill.specs.data import ExampleSettings
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.recipes.best_fit import BestFitPacker
from maskmill_pipeline.recipes.bucket import Bucket, CutSettings
from maskmill_pipeline.recipes.pairs import Pairer
from maskmill_pipeline.recipes.single import Packer, Tiler, Windower
from maskmill_pipeline.recipes.words import WordStarts


class Cutter(Protocol):
    """Decides which tokens of one bucket make each example."""

    def draw(self, key: np.uint64) -> tuple[Array, int]:
        """Make one pass. Return a table with a row for each example, and how many tokens truncation dropped."""

    def lay_out(self, table: Array) -> Examples:
        """Return these rows of a table as examples with their special tokens, and nothing masked yet."""


# By the names of `maskmill.specs.recipes.RECIPES`.
CUTTERS: dict[str, Callable[[Bucket, CutSettings], Cutter]] = {
    "bert": Pairer,
    "mlperf": Pairer,
    "albert": functools.partial(Pairer, swaps=True),
    "roberta": Packer,
    "modernbert": BestFitPacker,
    "dnabert": Windower,
    "dna": Tiler,
    "dnabert2": Tiler,
    "protein": Tiler,
}


class ExampleMaker:
    """Cuts a bucket by its recipe, and adds what all recipes share: the order, word starts, repeats and masks."""

    def __init__(self, bucket: Bucket, settings: ExampleSettings, tokenizer: Tokenizer, layout: Layout) -> None:
        self._layout, self._words = layout, WordStarts(settings, tokenizer)
        self._has_boundaries = "token_boundary" in layout.features or needs_word_marks(settings, tokenizer)
        self._masker = None if layout.masking.dynamic else Masker(tokenizer, layout)
        self._first_marked = tokenizer.vocab_size + 1
        own = CutSettings(
            settings.max_seq_length,
            tokenizer.special_ids,
            self._words.continues,
            settings.short_seq_prob,
            tokenizer.kmer_size or 0,
        )
        self.cutter = CUTTERS[settings.recipe](bucket, own)

    def shuffled_blocks(self, table: Array, key: np.uint64) -> Iterator[Examples]:
        """Yield the table's examples in random order. Tokens are laid out a block at a time, to bound memory."""
        order = draws.permutation(draws.stream(key, "order"), len(table))
        for start in range(0, len(order), self._layout.block_rows):
            rows = order[start : start + self._layout.block_rows]
            examples = self.cutter.lay_out(table[rows])
            if self._has_boundaries:
                examples = self._words.add_boundaries(examples)
            if "soft_masked" in self._layout.features:
                marks, ids = np.divmod(examples.input_ids, self._first_marked)
                examples = dataclasses.replace(examples, input_ids=ids, soft_masked=marks)
            if self._masker:
                examples = self._masker.mask(examples, draws.keys(draws.stream(key, "masks"), rows))
            yield examples
