"""Examples as readable tokens."""

import dataclasses
from typing import Any

import numpy as np

from maskmill.dataset import Dataset
from maskmill.examples import Examples

LEGEND = "⟦shown→original⟧ marks a token to predict."
_CONTEXT = 8


def show_example(number: int, example: dict[str, Any], recipe: str) -> str:
    tokens = list(example["tokens"])
    for position, original in zip(example["masked_lm_positions"], example["masked_lm_tokens"], strict=True):
        tokens[position] = f"⟦{tokens[position]}→{original}⟧"
    label = example["next_sentence_label"]
    other = "comes before the first, or is random" if recipe == "albert" else "is random"
    second = "" if label is None else f"; the second segment {other if label else 'follows the first'}"
    return f"Example {number} ({len(tokens)} tokens{second})\n{' '.join(tokens)}"


def fill_masks(dataset: Dataset, checkpoint: str, count: int) -> list[dict[str, Any]]:
    """Hide one word in each of the first few examples, and ask the model for it."""
    from maskmill_trainer.fill_mask import guess

    tokenizer = dataset.tokenizer
    block = next(dataset.masked_blocks("eval" if "eval" in dataset.manifest.splits else "train"))

    def shown(index: int) -> str:
        return str(tokenizer.backend.decode([int(index)], skip_special_tokens=False).strip() or "?")

    filled = []
    for example in block.documents().in_batches(1):
        ids = example.original_ids
        words = [tokenizer.tokens[index].lstrip("▁Ġ") for index in ids]
        whole = [int(at) for at in example.masked_lm_positions if words[at].isalpha() and words[at + 1].isalpha()]
        if whole:
            at = whole[len(whole) // 2]
            answer, ids[at] = shown(ids[at]), tokenizer.special_ids.mask
            context = tokenizer.backend.decode(
                ids[max(1, at - _CONTEXT) : min(len(ids) - 1, at + _CONTEXT + 1)].tolist(), skip_special_tokens=False
            )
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
