"""Showing what a model has learned: its guesses for the masks of some examples."""

import numpy as np
import torch

from maskmill.data.examples import Examples
from maskmill.model_files.checkpoint import Checkpoint
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.objectives import make_model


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
