"""From a bucket of tokens to the examples of a recipe."""

import dataclasses
from collections.abc import Iterator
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
from maskmill_pipeline.recipes.pairs import Pairer
from maskmill_pipeline.recipes.single import Packer, Tiler, Windower
from maskmill_pipeline.recipes.words import WordStarts
from maskmill_pipeline.stages.exchange import Bucket


class Cutter(Protocol):
    def draw(self, key: np.uint64) -> tuple[Array, int]:
        """One pass: a table with a row for each example, and the tokens that truncation dropped."""

    def lay_out(self, table: Array) -> Examples:
        """These rows of a table with their special tokens, and nothing masked yet."""


class ExampleMaker:
    def __init__(self, bucket: Bucket, settings: ExampleSettings, tokenizer: Tokenizer, layout: Layout) -> None:
        self._layout, self._words = layout, WordStarts(settings, tokenizer)
        self._has_boundaries = "token_boundary" in layout.features or needs_word_marks(settings, tokenizer)
        self._masker = None if layout.masking.dynamic else Masker(tokenizer, layout)
        self._first_marked = tokenizer.vocab_size + 1
        length, special = settings.max_seq_length, tokenizer.special_ids
        self.cutter: Cutter
        if settings.traits.has_pairs:
            self.cutter = Pairer(bucket, settings, special, self._words.continues)
        elif settings.traits.is_packed:
            self.cutter = BestFitPacker(bucket, length, special)
        elif tokenizer.takes_raw_dna:
            self.cutter = Tiler(bucket, length, special)
        elif tokenizer.kmer_size:
            self.cutter = Windower(bucket, length, special, tokenizer.kmer_size)
        else:
            self.cutter = Packer(bucket, length, special, self._words.continues)

    def shuffled_blocks(self, table: Array, key: np.uint64) -> Iterator[Examples]:
        """Only the table is shuffled whole. Tokens are laid out a block at a time."""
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
