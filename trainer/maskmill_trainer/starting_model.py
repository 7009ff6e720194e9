"""The model that a new run starts from: random weights, or a checkpoint's, grown where that was asked for."""

import torch
from torch import Tensor

from maskmill import draws
from maskmill.architecture import DEFAULT_SIZE, Architecture
from maskmill.checkpoint import Checkpoint
from maskmill.dataset import Dataset
from maskmill.events import Listener, Notice
from maskmill.specs.training import TrainSpec
from maskmill_trainer.initialisation import QUICK_START_SIZES, initialise, initialise_for_quick_start
from maskmill_trainer.model import Encoder
from maskmill_trainer.weights import load_weights


def _longest(dataset: Dataset) -> int:
    return max(split.max_seq_length for split in dataset.manifest.splits.values())


def named_architecture(spec: TrainSpec, dataset: Dataset) -> Architecture:
    tokenizer, pairs = dataset.tokenizer, dataset.split("train").has_pairs
    return Architecture.named(spec.model, tokenizer.vocab_size, _longest(dataset), pairs, tokenizer.special_ids.pad)


def starting_model(spec: TrainSpec, dataset: Dataset, listener: Listener) -> Encoder:
    torch.manual_seed(int(draws.stream(spec.seed, "weights")))
    if spec.init_checkpoint:
        return _from_checkpoint(Checkpoint(spec.init_checkpoint), spec, dataset, listener)
    model = Encoder(named_architecture(spec, dataset).with_dropout(spec.dropout), dataset.split("train").has_pairs)
    if (spec.model or DEFAULT_SIZE).lower().removeprefix("bert-") in QUICK_START_SIZES:
        initialise_for_quick_start(model)
    else:
        initialise(model, model.config.initializer_range)
    return model


def _from_checkpoint(checkpoint: Checkpoint, spec: TrainSpec, dataset: Dataset, listener: Listener) -> Encoder:
    tokenizer, pairs = dataset.tokenizer, dataset.split("train").has_pairs
    config = checkpoint.fitted(tokenizer, _longest(dataset), pairs, listener, spec.grow_vocab, spec.grow_positions)
    model = Encoder(checkpoint.architecture.with_dropout(spec.dropout), pairs)
    initialise(model, config.initializer_range)
    for head in sorted(load_weights(model, checkpoint.weights)):
        listener(Notice(f"{spec.init_checkpoint} has no {head}, so that starts from random weights."))

    # Rows past the old tokenizer's end are only padding, so new tokens that land there start afresh too.
    known = (checkpoint.tokenizer or checkpoint.architecture).vocab_size
    if known >= tokenizer.vocab_size and config.max_length == model.config.max_length:
        return model
    if known < tokenizer.vocab_size:
        listener(Notice(f"Growing the vocabulary from {known:,} tokens to {tokenizer.vocab_size:,}."))
    if model.config.max_length < config.max_length:
        listener(Notice(f"Growing the positions from {model.config.max_length:,} to {config.max_length:,}."))
    known = min(known, model.config.vocab_size) if known < tokenizer.vocab_size else config.vocab_size
    return _grown(model, config.with_dropout(spec.dropout), known)


def _grown(model: Encoder, config: Architecture, known_tokens: int) -> Encoder:
    """A new token starts as the mean of the old, which upsets no prediction. New positions repeat the old in turn."""
    weights, first = model.state_dict(), config.first_position
    for name in ("words.weight", "word_bias"):
        old: Tensor = weights[name][:known_tokens]
        weights[name] = torch.cat([old, old.mean(0).expand(config.vocab_size - known_tokens, *old.shape[1:])])
    rows = torch.cat([torch.arange(first), first + torch.arange(config.max_length) % model.config.max_length])
    weights["positions.weight"] = weights["positions.weight"][rows]
    grown = Encoder(config, model.pairs)
    grown.load_state_dict(weights)
    return grown
