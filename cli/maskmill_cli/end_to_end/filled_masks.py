"""A first look at a trained model: its guesses for hidden words of the user's own text."""

import dataclasses
from typing import Any

import numpy as np

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.tokenizer.spelling import Speller, readable
from maskmill_cli.data.decoded import on_one_line

_CONTEXT = 8  # Tokens shown on each side, and the rest of the outermost word.
_FEWEST_LETTERS = 4


def fill_masks(dataset: Dataset, checkpoint: str, count: int) -> list[dict[str, Any]]:
    """Hide the middle one of the longer words in each of the first few examples, whatever the model makes of it.

    Return its `text`, the `answer` and the model's `guesses`.
    """
    from maskmill_trainer.judging.fill_mask import guess

    tokenizer = dataset.tokenizer
    speller, mask = Speller(tokenizer), tokenizer.special_ids.mask
    word_tails = set() if tokenizer.continuation_ids is None else set(tokenizer.continuation_ids.tolist())
    block = next(dataset.masked_blocks("eval" if "eval" in dataset.manifest.splits else "train"))

    def word(index: int) -> str:
        return readable(speller.bytes_of(index)).strip(" ")

    def shown(index: int) -> str:
        return on_one_line(word(index)) or "␣"

    def around(ids: list[int], at: int) -> str:
        """Return the text near a position, with the mask token in that place."""
        start, end = max(1, at - _CONTEXT), min(len(ids) - 1, at + _CONTEXT + 1)
        while start > 1 and ids[start] in word_tails:
            start -= 1
        while end < len(ids) - 1 and ids[end] in word_tails:
            end += 1
        before, after = ids[start:at], ids[at + 1 : end]
        if not tokenizer.word_marker:  # Its decoder joins a word's pieces.
            return str(tokenizer.backend.decode([*before, mask, *after], skip_special_tokens=False))
        space = b" " if speller.bytes_of(ids[at]).startswith(b" ") else b""
        parts = [*map(speller.bytes_of, before), space, speller.bytes_of(mask), *map(speller.bytes_of, after)]
        return on_one_line(readable(b"".join(parts))).strip()

    filled = []
    for example in block.documents().in_batches(1):
        ids = example.original_ids
        words = [word(index) for index in ids]
        whole = [at for at in range(2, len(ids) - 2) if all(map(str.isalpha, words[at - 1 : at + 2]))]
        # Anyone can guess "the". But in some scripts every token is short.
        whole = [at for at in whole if len(words[at]) >= _FEWEST_LETTERS] or whole
        if whole:
            at = whole[len(whole) // 2]
            context, answer = around(ids.tolist(), at), words[at]
            ids[at] = mask
            one_mask = {
                "mask_offsets": np.array([0, 1]),
                "masked_lm_positions": np.array([at]),
                "masked_lm_ids": ids[[at]],
            }
            filled.append((context, answer, dataclasses.replace(example, input_ids=ids, **one_mask)))
        if len(filled) == count:
            break
    if not filled:
        return []
    guesses = guess(checkpoint, Examples.join([example for _, _, example in filled]), 3)
    return [
        {"text": context, "answer": answer, "guesses": list(map(shown, best))}
        for (context, answer, _), best in zip(filled, guesses, strict=True)
    ]
