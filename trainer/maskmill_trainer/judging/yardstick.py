"""The yardstick for a masked-LM loss, which is the loss of guessing by token frequencies, and the intervals of both.

Shards do not say which document an example is from, so the intervals bound what that could matter.
"""

import dataclasses
import math

import numpy as np

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.data.manifest import Split
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.numeric.arrays import Array, lengths_of, rows_of
from maskmill.runs.scores import Scores
from maskmill_trainer.data.counting import COUNTED_TOKENS, first_blocks
from maskmill_trainer.distributed.world import World
from maskmill_trainer.judging.intervals import ExampleMoments

_LONGEST_DOCUMENT = 1 << 14  # In tokens. A book or a chromosome counts as several.


class Frequencies:
    """How often each token occurs in a bounded sample of a dataset's training split."""

    def __init__(self, dataset: Dataset, world: World, listener: Listener) -> None:
        self._dataset, self._world, self._listener = dataset, world, listener
        self._losses: Array | None = None
        self._is_final = False

    def losses(self, vocab_size: int) -> Array | None:
        """Return the loss of each id, or None if the split cannot be read. The first process counts for all."""
        if not self._is_final:
            with self._world.together():
                if self._world.is_first:
                    self._count(vocab_size)
            self._losses, self._is_final = self._world.gather((self._losses, self._is_final))[0]
        return self._losses

    def _count(self, vocab_size: int) -> None:
        dataset, counts = self._dataset, np.zeros(vocab_size)
        dataset.grow(wait=False)
        # While the data is being prepared, training does not wait for us: we count again when there is more.
        self._is_final = not dataset.is_growing or dataset.split("train").tokens >= COUNTED_TOKENS
        tokenizer, split = dataset.known_tokenizer, dataset.split("train")
        try:
            for block in first_blocks(dataset, split, COUNTED_TOKENS):
                # Without a tokenizer, only the masked tokens are known not to be special.
                ids = block.original_ids if tokenizer else block.masked_lm_ids
                counts += np.bincount(ids, minlength=vocab_size)[:vocab_size]
        except InputError as error:
            self._listener(Notice(f"Token frequencies are left out: {error.cause}", warning=True))
            self._is_final = True
            return
        if tokenizer:
            special = tokenizer.special_ids
            counts[[special.pad, special.cls, special.sep, special.mask]] = 0
        if split.text and counts.sum() > split.text.tokens:  # Further passes over the text tell nothing new.
            counts *= split.text.tokens / counts.sum()
        # As in Good-Turing smoothing, unseen tokens are together as likely as those that were seen once.
        counts += (1 + np.count_nonzero((counts > 0) & (counts < 1.5))) / dataset.manifest.vocab_size
        self._losses = np.log(counts[: dataset.manifest.vocab_size].sum() / counts)


class Yardstick:
    """Collects a model's loss on each masked token of a split, beside that of token frequencies."""

    def __init__(self, split: Split, frequency_losses: Array | None, mask_id: int | None) -> None:
        self._split, self._frequency_losses, self._mask_id = split, frequency_losses, mask_id
        self._loss, self._gain, self._hidden_gain = ExampleMoments(), ExampleMoments(), ExampleMoments()

    def add(self, documents: Examples, losses: Array) -> None:
        """Take the `losses` [predictions] of examples that are not packed."""
        rows, counts = rows_of(documents.mask_offsets), lengths_of(documents.mask_offsets)
        self._loss.add(losses, rows, counts)
        if self._frequency_losses is not None:
            gains = self._frequency_losses[documents.masked_lm_ids] - losses
            self._gain.add(gains, rows, counts)
            hidden = documents.input_ids[documents.masked_indices] == self._mask_id
            self._hidden_gain.add(gains[hidden], rows[hidden], np.bincount(rows[hidden], minlength=len(counts)))

    def added_to(self, scores: Scores, world: World) -> Scores:
        """Return the scores of all processes with their intervals and their yardstick."""
        for moments in (self._loss, self._gain, self._hidden_gain):
            moments.sums = np.array(world.sum(moments.sums.tolist()))
        if scores.masked_lm_loss is None or not scores.is_finite:
            return scores
        examples, share, text = self._loss.examples, scores.num_examples / self._split.rows, self._split.text
        documents = max(text.documents, text.tokens // _LONGEST_DOCUMENT) if text else math.inf
        # With part of a split, an example has only that part of its document's others beside it.
        per_document = 1 + max(0, examples / documents - share)
        documents = min(documents, examples)
        loss = self._loss.interval(per_document, documents)
        scores = dataclasses.replace(
            scores, masked_lm_loss_low=loss.low, masked_lm_loss_high=loss.high, num_documents=int(documents)
        )
        if self._frequency_losses is None:
            return scores
        gain = self._gain.interval(per_document, documents)
        if self._hidden_gain.examples > 1:
            hidden = self._hidden_gain.interval(per_document, documents)
            scores = dataclasses.replace(scores, hidden_gain_low=hidden.low, hidden_gain_high=hidden.high)
        return dataclasses.replace(
            scores, frequency_loss=loss.score + gain.score, gain_low=gain.low, gain_high=gain.high
        )
