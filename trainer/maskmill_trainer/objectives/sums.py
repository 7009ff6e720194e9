"""The two losses, kept as sums so that batches of any size and mask count, zero included, add up exactly."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from maskmill.runs.scores import Scores
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.distributed.hardware import Hardware


class Sums(NamedTuple):
    word_loss: float = 0
    words_right: float = 0
    sentence_loss: float = 0
    sentences_right: float = 0
    predictions: float = 0
    pairs: float = 0
    examples: float = 0
    tokens: float = 0

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def scores(self) -> Scores:
        def mean(total: float, count: float) -> float | None:
            return total / count if count else None

        return Scores(
            masked_lm_loss=mean(self.word_loss, self.predictions),
            masked_lm_accuracy=mean(self.words_right, self.predictions),
            num_masked=int(self.predictions),
            next_sentence_loss=mean(self.sentence_loss, self.pairs),
            next_sentence_accuracy=mean(self.sentences_right, self.pairs),
            num_examples=int(self.examples),
        )


class Totals:
    """Sums over batches. They stay on the device until asked for, so that a GPU need not wait."""

    def __init__(self, device: torch.device) -> None:
        self._scored = torch.zeros(4, dtype=torch.float64, device=device)
        self._counted = Sums()

    def add(self, batch: Batch, pairs: bool, *scored: Tensor) -> None:
        self._scored += torch.stack([value.detach().double() for value in scored])
        examples, predictions, tokens = batch.examples, len(batch.masked_lm_ids), len(batch.input_ids)
        counts = Sums(predictions=predictions, pairs=examples * pairs, examples=examples, tokens=tokens)
        self._counted = self._counted.plus(counts)

    def sums(self) -> Sums:
        return self._counted.plus(Sums(*self._scored.tolist()))


def summed_losses(model: nn.Module, batch: Batch, hardware: Hardware, totals: Totals) -> tuple[Tensor, Tensor]:
    """The masked-LM loss summed over predictions, and the next-sentence loss summed over examples.

    The first has the batch's weights. `totals` gets the plain one, so that all reported losses compare.
    """
    batch = batch.to(hardware.device)
    with hardware.autocast():
        word_logits, sentence_logits = model(batch)
    word_losses, words_right = _score(word_logits, batch.masked_lm_ids)
    word_loss = word_losses.sum()
    sentence_loss = sentences_right = word_loss.new_zeros(())
    labels = None if sentence_logits is None else batch.next_sentence_labels
    if labels is not None:
        sentence_losses, sentences_right = _score(sentence_logits, labels)
        sentence_loss = sentence_losses.sum()
    totals.add(batch, labels is not None, word_loss, words_right, sentence_loss, sentences_right)
    return word_loss if batch.loss_weights is None else (word_losses * batch.loss_weights).sum(), sentence_loss


def _score(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and how many are right. It uses the logits up."""
    logits = logits.float()
    # On the CPU, NumPy's argmax is vectorised and PyTorch's is not.
    best = torch.from_numpy(logits.detach().numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)
    return _CrossEntropy.apply(logits, labels[:, None], best[:, None]), (best == labels).sum()  # type: ignore[no-untyped-call]


class _CrossEntropy(torch.autograd.Function):
    """The logits are a step's largest tensor. PyTorch's loss makes three more of that size, and this works in them."""

    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, best: Tensor) -> Tensor:
        shifted = logits.detach().sub_(logits.gather(1, best))
        of_labels = shifted.gather(1, labels)
        sums = shifted.exp_().sum(1, keepdim=True)
        context.save_for_backward(shifted, sums, labels)
        return (sums.log() - of_labels)[:, 0]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (powers, sums, labels), scales = context.saved_tensors, gradients[0][:, None]
        return powers.mul_(scales / sums).scatter_add_(1, labels, -scales), None, None
