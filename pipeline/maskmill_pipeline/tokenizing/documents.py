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
class LinePolicy:
    """What becomes of the line ends inside a document."""

    whole_documents: bool = False  # The tokenizer is given a document at a time, and not a line.
    as_spaces: bool = False
    keep_layout: bool = False  # Blank lines and indentation stay.

    @staticmethod
    def of(settings: ExampleSettings, tokenizer: Tokenizer, algorithm_version: int) -> "LinePolicy":
        """Version 1 encoded line by line whatever the tokenizer. A run that began on such data is finished on it."""
        if settings.traits.is_dna or algorithm_version == 1:
            return LinePolicy(whole_documents=settings.traits.is_packed)
        line_ends = LineEnds.of(tokenizer)
        whole = settings.traits.is_packed or line_ends.need_whole_documents
        return LinePolicy(
            whole_documents=whole,
            as_spaces=whole and not line_ends.are_understood,
            keep_layout=settings.traits.is_packed and line_ends.are_tokens,
        )


class DocumentTokenizer:
    def __init__(self, tokenizer: Tokenizer, settings: ExampleSettings, policy: LinePolicy, marks: bool) -> None:
        self.encoder = make_engine(tokenizer, marks, policy.whole_documents)
        self._policy = policy
        self._has_sentences = not (settings.traits.is_dna or settings.traits.is_packed)
        self._splits_lines = self._has_sentences and settings.split_sentences
        # In a pair, a line end starts the next sentence, as a space does. If it ended its own, a segment that ends
        # with one and a segment that starts with a space would give away that they do not belong together.
        self._line_end_leads = settings.traits.has_pairs or policy.as_spaces

    def encode(self, text: Array, offsets: Array) -> tuple[Array, Array]:
        """Return the pieces' ids, with a marker after each sentence, and their offsets in them."""
        cuts = find_cuts(text, offsets) if self._splits_lines else NO_CUTS
        if self._policy.whole_documents and (self._has_sentences or self._policy.as_spaces):
            line_ends = _inner_line_ends(text, offsets)
            if self._has_sentences:
                line_cuts = line_ends if self._line_end_leads else line_ends + 1
                cuts = np.sort(np.concatenate([cuts, line_cuts]), kind="stable")
            if self._policy.as_spaces:
                text = text.copy()
                text[line_ends] = ord(" ")
        return self.encoder.encode(text, offsets, cuts)


def _inner_line_ends(text: Array, offsets: Array) -> Array:
    is_line_end = text == LF
    is_line_end[offsets[1:] - 1] = False
    return np.flatnonzero(is_line_end)
