"""A look at a dataset: its examples as readable text, and their lengths."""

from typing import Any

import numpy as np

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.tokenizer.spelling import Speller


def decode_examples(dataset: Dataset, split: str, count: int) -> list[dict[str, Any]]:
    """Return the first examples, each as the vocabulary's tokens and as pieces of readable text."""
    speller = Speller(dataset.known_tokenizer)
    blocks = dataset.masked_blocks(split, count)
    return [_decoded(example, speller) for block in blocks for example in block.in_batches(1)]


def _decoded(example: Examples, speller: Speller) -> dict[str, Any]:
    ids, positions = example.input_ids.tolist(), example.masked_lm_positions.tolist()
    originals, labels = example.masked_lm_ids.tolist(), example.next_sentence_labels
    return {
        "tokens": list(map(speller.token, ids)),
        "masked_lm_positions": positions,
        "masked_lm_tokens": list(map(speller.token, originals)),
        "next_sentence_label": None if labels is None else int(labels[0]),
        "pieces": speller.pieces(ids, dict(zip(positions, originals, strict=True))),
    }


def length_histogram(dataset: Dataset, split: str, most_rows: int, bins: int) -> tuple[int, list[int]]:
    """Return the width of a bin, and the examples in each bin from length 1 up.

    Only the first `most_rows` are read. Rows are stored shuffled, so those are a fair sample.
    """
    longest = dataset.split(split).max_seq_length
    width = -(-longest // bins)
    counts = np.zeros(-(-longest // width), np.int64)
    for block in dataset.blocks(split, most_rows):
        np.add.at(counts, (block.lengths - 1) // width, 1)
    return width, counts.tolist()
