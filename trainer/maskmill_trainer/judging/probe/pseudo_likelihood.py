"""How likely a masked-LM finds a sentence: each token is masked in turn, and the log-probabilities are summed."""

import dataclasses
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from maskmill.numeric.arrays import Array, offsets_of, positions_of, rows_of
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.judging.probe.documents import Documents
from maskmill_trainer.objectives.model import Model

_SENTENCES_AT_ONCE = 256  # Their copies are in memory together.


@torch.no_grad()
def pseudo_likelihoods(
    model: Model, sentences: Documents, mask_id: int, hardware: Hardware, report: Callable[[int, int], None]
) -> Array:
    """Return each sentence's pseudo-log-likelihood (Salazar et al. 2020). `report` is told how many are done."""
    ordered, sums = sentences.longest_first(np.arange(len(sentences))), np.zeros(len(sentences))
    with hardware.autocast():  # Around all batches, so that the weights are cast once.
        for start in range(0, len(ordered), _SENTENCES_AT_ONCE):
            chosen = ordered[start : start + _SENTENCES_AT_ONCE]
            copies, owners = _copy_for_each_token(sentences.take(chosen))
            for batch in copies.batches(np.arange(len(copies)), hardware):
                np.add.at(
                    sums, chosen[owners[batch]], _log_probabilities(model, copies.take(batch), mask_id, hardware)
                )
            report(start + len(chosen), len(ordered))
    return sums


def _copy_for_each_token(sentences: Documents) -> tuple[Documents, Array]:
    """Return a copy for each token between [CLS] and [SEP], with that as its place, and each copy's sentence."""
    inner = offsets_of(sentences.lengths - 2)
    owners = rows_of(inner)
    return dataclasses.replace(sentences.take(owners), places=positions_of(inner) + 1), owners


def _log_probabilities(model: Model, copies: Documents, mask_id: int, hardware: Hardware) -> Array:
    """Mask each copy's place, and return the log-probability of the token that stood there."""
    batch = copies.as_batch(model.encoder, hardware, mask_id)
    logits = model(batch)["masked_lm"].float()
    return -functional.cross_entropy(logits, batch.masked_lm_ids, reduction="none").cpu().numpy()
