"""A look at a dataset: its examples as readable tokens, and their lengths."""

from typing import Any

import numpy as np

from maskmill.dataset import Dataset


def decode_examples(dataset: Dataset, split: str, count: int) -> list[dict[str, Any]]:
    """Without a tokenizer, a token is shown as its id."""
    tokenizer = dataset.known_tokenizer
    tokens = tokenizer.tokens if tokenizer else list(map(str, range(dataset.manifest.vocab_size)))
    return [
        {
            "tokens": [tokens[index] for index in example.input_ids],
            "masked_lm_positions": example.masked_lm_positions.tolist(),
            "masked_lm_tokens": [tokens[index] for index in example.masked_lm_ids],
            "next_sentence_label": None
            if example.next_sentence_labels is None
            else int(example.next_sentence_labels[0]),
        }
        for block in dataset.masked_blocks(split, count)
        for example in block.in_batches(1)
    ]


def length_histogram(dataset: Dataset, split: str, most_rows: int, bins: int) -> tuple[int, list[int]]:
    """The width of a bin, and the counts from length 1 up. Rows are stored shuffled, so the first are a sample."""
    longest = dataset.split(split).max_seq_length
    width = -(-longest // bins)
    counts = np.zeros(-(-longest // width), np.int64)
    for block in dataset.blocks(split, most_rows):
        np.add.at(counts, (block.lengths - 1) // width, 1)
    return width, counts.tolist()
