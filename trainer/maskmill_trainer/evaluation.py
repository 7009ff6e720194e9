"""Scoring a model on a split, each example exactly once."""

import dataclasses

import torch

from maskmill.checkpoint import Checkpoint
from maskmill.dataset import Dataset
from maskmill.errors import InputError
from maskmill.events import Listener, Progress, ignore
from maskmill.specs.training import EvalSpec
from maskmill_trainer.batch import Batch
from maskmill_trainer.hardware import Hardware, explain_out_of_memory
from maskmill_trainer.model import Bert
from maskmill_trainer.objective import Scores, Totals, summed_losses
from maskmill_trainer.weights import SENTENCE_HEAD, WORD_HEAD, load_weights


def evaluate(spec: EvalSpec, listener: Listener = ignore) -> Scores:
    dataset = Dataset(spec.dataset)
    split = dataset.split(spec.split)
    hardware = Hardware.choose(spec.device, spec.precision)
    checkpoint = Checkpoint(spec.checkpoint)
    checkpoint.require_fit(dataset.tokenizer, split.max_seq_length, split.has_pairs, listener)
    model = Bert(checkpoint.architecture)
    missing_heads = load_weights(model, checkpoint.weights)
    if WORD_HEAD in missing_heads:
        raise InputError(f"{spec.checkpoint} has no {WORD_HEAD}, so it cannot be scored. Train from it instead.")
    with explain_out_of_memory("--batch-size", spec.batch_size):
        scores = score(
            model.to(hardware.device), dataset, spec.split, spec.batch_size, hardware, listener, spec.max_examples
        )
    if SENTENCE_HEAD in missing_heads:
        return dataclasses.replace(scores, next_sentence_loss=None, next_sentence_accuracy=None)
    return scores


@torch.no_grad()
def score(
    model: Bert,
    dataset: Dataset,
    split: str,
    batch_size: int,
    hardware: Hardware,
    listener: Listener,
    most_rows: int | None = None,
) -> Scores:
    was_training = model.training
    model.eval()
    totals = Totals(hardware.device)
    done, total = 0, dataset.split(split).rows
    total = min(total, most_rows or total)
    listener(Progress("Evaluating", 0, total, "examples"))
    for block in dataset.masked_blocks(split, total):
        for examples in block.in_batches(batch_size):
            summed_losses(model, Batch.of(examples, hardware.device), hardware, totals)
            done += len(examples)
            listener(Progress("Evaluating", done, total, "examples"))
    model.train(was_training)
    return totals.scores()
