"""The bits that a model needs to spell hidden words."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from maskmill.data.examples import Examples
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.tokenizer.info import SpecialIds
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.judging.compare.hiding import Question
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.objectives.sums import Totals

# An unknown token says nothing of its text, which must then be spelled out.
_BITS_AN_UNKNOWN_BYTE = 8


class Surprise(NamedTuple):
    """For each question, the bits of its hidden words, and how many of their bytes were in unknown tokens."""

    bits: Array
    unknown_bytes: Array


class _Row(NamedTuple):
    question: int
    ids: Array
    positions: Array  # Of the pieces to guess.
    answers: Array


@torch.no_grad()
def surprise_of(
    model: Model,
    number: int,
    special: SpecialIds,
    questions: Sequence[Question],
    hardware: Hardware,
    batch_size: int,
    advance: Callable[[int], None],
) -> Surprise:
    """Score the model that has this `number` in the passages' spellings. `advance` is told of the questions done."""
    nats, totals = np.zeros(len(questions)), Totals(model, hardware)
    rows = (row for index, question in enumerate(questions) for row in _rows(index, question, number, special))
    while batch := sorted(itertools.islice(rows, batch_size), key=lambda row: -len(row.ids)):
        totals.add(model.batch_of(_as_examples(batch), hardware.attention))
        owners = np.repeat([row.question for row in batch], [len(row.answers) for row in batch])
        np.add.at(nats, owners, totals.latest_losses["masked_lm"].cpu().numpy())
        advance(int(owners.max()))
    unknown = np.array([_unknown_bytes(question, number, special.unk) for question in questions])
    return Surprise(nats / math.log(2) + _BITS_AN_UNKNOWN_BYTE * unknown, unknown)


def _rows(index: int, question: Question, number: int, special: SpecialIds) -> Iterator[_Row]:
    """Yield a row that asks for the first piece of each word, then one that shows those and asks for the second."""
    spelling = question.passage.spellings[number]
    ids = np.array([special.cls, *spelling.ids, special.sep], np.int32)
    words = [spelling.tokens_of(*word) for word in question.words]
    for shown in range(max(map(len, words))):
        masked = ids.copy()
        for word in words:
            masked[1:-1][word.start + min(shown, len(word)) : word.stop + spelling.overlap] = special.mask
        positions = np.array([1 + word[shown] for word in words if shown < len(word)], np.int32)
        yield _Row(index, masked, positions, ids[positions])


def _as_examples(rows: Sequence[_Row]) -> Examples:
    return Examples(
        token_offsets=offsets_of(np.array([len(row.ids) for row in rows])),
        input_ids=np.concatenate([row.ids for row in rows]),
        mask_offsets=offsets_of(np.array([len(row.answers) for row in rows])),
        masked_lm_positions=np.concatenate([row.positions for row in rows]),
        masked_lm_ids=np.concatenate([row.answers for row in rows]),
    )


def _unknown_bytes(question: Question, number: int, unknown_id: int) -> int:
    text, spelling = question.passage.text, question.passage.spellings[number]
    tokens = (token for word in question.words for token in spelling.tokens_of(*word))
    unknown = (token for token in tokens if spelling.ids[token] == unknown_id)
    return sum(len(text[spelling.starts[token] : spelling.ends[token]].encode()) for token in unknown)
