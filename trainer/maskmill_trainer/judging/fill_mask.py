"""Showing what a model has learned: its guesses for the masks of some examples, or of a sentence."""

from dataclasses import dataclass

import numpy as np
import torch

from maskmill.data.examples import Examples
from maskmill.errors import InputError
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.phrases import Phrase
from maskmill.specs.judging import MASK, FillSpec
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.spelling import Speller, readable
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.judging.contenders import tokenizer_of
from maskmill_trainer.objectives import make_model


@dataclass(frozen=True)
class Guess:
    token: str  # As readable text.
    probability: float


@dataclass(frozen=True, repr=False)
class FillResult:
    """A sentence, and for each of its masks the model's best guesses, the likeliest first."""

    sentence: str
    masks: list[list[Guess]]

    def __repr__(self) -> str:
        rows = (", ".join(f"{guess.token} ({guess.probability:.1%})" for guess in own) for own in self.masks)
        return "\n".join([self.sentence, *(f"  {number}: {row}" for number, row in enumerate(rows, 1))])


@torch.no_grad()
def guess(checkpoint_name: str, examples: Examples, count: int) -> list[list[int]]:
    """Return the `count` likeliest ids for each prediction, in the order of `examples.masked_lm_ids`."""
    checkpoint = Checkpoint(checkpoint_name)
    model = make_model(checkpoint.architecture, pairs=False).eval()
    load_weights(model, checkpoint.weights)
    guesses = []
    for row in range(len(examples)):
        word_logits = model(model.batch_of(examples.take(np.array([row]))))["masked_lm"]
        guesses += word_logits.topk(count).indices.tolist()
    return guesses


@torch.no_grad()
def fill(spec: FillSpec) -> FillResult:
    """Guess a token for each mask of a sentence, on the CPU."""
    checkpoint = Checkpoint(spec.checkpoint)
    tokenizer = tokenizer_of(checkpoint)
    ids = np.array(_encoded(spec.sentence, tokenizer), np.int32)
    if len(ids) > (most := checkpoint.architecture.max_length):
        raise InputError(
            Phrase("{sentence} has {:,} tokens, and the model takes {:,}.", len(ids), most), "Shorten it."
        )
    model = make_model(checkpoint.architecture, pairs=False).eval()
    if "masked_lm" in load_weights(model, checkpoint.weights).heads:
        raise InputError(f"{checkpoint} has no masked-LM head, so it cannot guess words.", "Name a model that has.")
    positions = np.flatnonzero(ids == tokenizer.special_ids.mask).astype(np.int32)
    example = Examples(np.array([0, len(ids)]), ids, np.array([0, len(positions)]), positions, ids[positions])
    shares = model(model.batch_of(example))["masked_lm"].float().softmax(-1)[:, : tokenizer.vocab_size]
    best, speller = shares.topk(min(spec.guesses, tokenizer.vocab_size)), Speller(tokenizer)
    masks = [
        [Guess(readable(speller.bytes_of(index)).removeprefix(" "), share) for index, share in zip(*own, strict=True)]
        for own in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]
    return FillResult(spec.sentence, masks)


def _encoded(sentence: str, tokenizer: Tokenizer) -> list[int]:
    """Return a sentence's ids. A mask takes the space before it along, as the token of a word does."""
    special, ids = tokenizer.special_ids, []
    *before_masks, last = sentence.split(MASK)
    for text in before_masks:
        ids += [*tokenizer.backend.encode(text.rstrip(" "), add_special_tokens=False).ids, special.mask]
    return [special.cls, *ids, *tokenizer.backend.encode(last, add_special_tokens=False).ids, special.sep]
