"""The two losses, kept as sums so that batches of any size and mask count, zero included, add up exactly."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from maskmill_trainer.batch import Batch
from maskmill_trainer.hardware import Hardware
from maskmill_trainer.model import Bert


@dataclass(frozen=True)
class Scores:
    """A loss or an accuracy is None where there was nothing to score."""

    masked_lm_loss: float | None
    masked_lm_accuracy: float | None
    num_masked: int
    next_sentence_loss: float | None
    next_sentence_accuracy: float | None
    num_examples: int


class Totals:
    """Sums over batches. They stay on the device until asked for, so that a GPU need not wait."""

    def __init__(self, device: torch.device) -> None:
        self._sums = torch.zeros(4, dtype=torch.float64, device=device)
        self._masked = self._examples = self._pairs = 0

    def add(self, batch: Batch, *sums: Tensor) -> None:
        self._sums += torch.stack([value.detach().double() for value in sums])
        self._masked += len(batch.masked_lm_ids)
        self._examples += len(batch.first_rows)
        self._pairs += 0 if batch.next_sentence_labels is None else len(batch.first_rows)

    def scores(self) -> Scores:
        counts = (self._masked, self._masked, self._pairs, self._pairs)
        means = [total / count if count else None for total, count in zip(self._sums.tolist(), counts, strict=True)]
        return Scores(means[0], means[1], self._masked, means[2], means[3], self._examples)


def summed_losses(model: Bert, batch: Batch, hardware: Hardware, totals: Totals) -> tuple[Tensor, Tensor]:
    """The masked-LM loss summed over predictions, and the next-sentence loss summed over examples."""
    with hardware.autocast():
        word_logits, sentence_logits = model(batch)
    word_loss, words_right = _score(word_logits, batch.masked_lm_ids)
    sentence_loss = sentences_right = word_loss.new_zeros(())
    if batch.next_sentence_labels is not None:
        sentence_loss, sentences_right = _score(sentence_logits, batch.next_sentence_labels)
    totals.add(batch, word_loss, words_right, sentence_loss, sentences_right)
    return word_loss, sentence_loss


def _score(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    loss = functional.cross_entropy(logits.float(), labels, reduction="sum")
    # On the CPU, NumPy's argmax is vectorised and PyTorch's is not.
    best = torch.from_numpy(logits.detach().float().numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)
    return loss, (best == labels).sum()
