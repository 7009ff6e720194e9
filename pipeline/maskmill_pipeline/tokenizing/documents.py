"""Encoding pieces of documents for a recipe, so that a line end always separates words."""

from dataclasses import dataclass

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.specs.data import ExampleSettings
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.line_ends import LineEnds
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.sentences import NO_CUTS, find_cuts
from maskmill_pipeline.tokenizing import make_engine


@dataclass(frozen=True)
class Coding:
    """How ids are stored between Tokenize and Build."""

    vocab_size: int
    has_marks: bool  # Whether tokens that continue a word, or in DNA those of repeats, are marked.

    @property
    def word_type(self) -> str:
        return "<u2" if self.vocab_size * (1 + self.has_marks) < 1 << 16 else "<u4"


@dataclass(frozen=True)
class LinePolicy:
    """What becomes of the line ends inside a document, and where its sentences end."""

    whole_documents: bool = False  # The tokenizer is given a document at a time, and not a line.
    as_spaces: bool = False  # Each line end is replaced with a space first.
    keep_layout: bool = False  # Blank lines and indentation stay.
    has_sentences: bool = False  # A line end also ends a sentence.
    splits_lines: bool = False  # Sentences are looked for inside lines too.
    # In a pair, a line end starts the next sentence, as a space does. If it ended its own, a segment that ends
    # with one and a segment that starts with a space would give away that they do not belong together.
    line_end_leads: bool = False

    @staticmethod
    def of(settings: ExampleSettings, tokenizer: Tokenizer, algorithm_version: int) -> "LinePolicy":
        """Choose the policy. Version 1 encoded line by line with any tokenizer, and its runs are finished that way."""
        recipe = settings.traits
        whole, as_spaces, keep_layout = recipe.is_packed, False, False
        if recipe.is_text and algorithm_version > 1:
            line_ends = LineEnds.of(tokenizer)
            whole = recipe.is_packed or line_ends.need_whole_documents
            as_spaces = whole and not line_ends.are_understood
            keep_layout = recipe.is_packed and line_ends.are_tokens
        splits_lines = recipe.has_sentences and settings.split_sentences
        return LinePolicy(
            whole, as_spaces, keep_layout, recipe.has_sentences, splits_lines, recipe.has_pairs or as_spaces
        )


class DocumentTokenizer:
    """An engine, with a recipe's policy for line ends and sentences."""

    def __init__(self, tokenizer: Tokenizer, policy: LinePolicy, coding: Coding) -> None:
        self.engine = make_engine(tokenizer, coding.has_marks, policy.whole_documents)
        self._policy = policy

    def encode(self, text: Array, offsets: Array) -> tuple[Array, Array]:
        """Return the pieces' ids, with a marker after each sentence, and their offsets in them."""
        cuts = find_cuts(text, offsets) if self._policy.splits_lines else NO_CUTS
        if self._policy.whole_documents and (self._policy.has_sentences or self._policy.as_spaces):
            line_ends = _inner_line_ends(text, offsets)
            if self._policy.has_sentences:
                line_cuts = line_ends if self._policy.line_end_leads else line_ends + 1
                cuts = np.sort(np.concatenate([cuts, line_cuts]), kind="stable")
            if self._policy.as_spaces:
                text = text.copy()
                text[line_ends] = ord(" ")
        return self.engine.encode(text, offsets, cuts)


def _inner_line_ends(text: Array, offsets: Array) -> Array:
    is_line_end = text == LF
    is_line_end[offsets[1:] - 1] = False
    return np.flatnonzero(is_line_end)
