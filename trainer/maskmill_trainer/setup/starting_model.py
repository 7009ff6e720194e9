"""The model that a new run starts from: random weights, or a checkpoint's, grown where that was asked for."""

import torch
from torch import Tensor

from maskmill.data.fit import DataShape
from maskmill.events import Listener, Notice
from maskmill.model_files.architecture import Architecture, named_architecture
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.numeric import draws
from maskmill.phrases import Phrase
from maskmill.specs.training import ModelSettings
from maskmill_trainer.checkpoint.weights import carried_lines, load_weights
from maskmill_trainer.objectives import make_model
from maskmill_trainer.objectives.masked_lm import WORD_BIAS
from maskmill_trainer.objectives.model import Model


def architecture_for(settings: ModelSettings, data: DataShape) -> Architecture:
    return named_architecture(
        settings.model or data.usual_model, data.vocab_size, data.length, data.pairs, data.pad_id
    )


def starting_model(
    settings: ModelSettings, seed: int, data: DataShape, checkpoint: Checkpoint | None, listener: Listener
) -> Model:
    torch.manual_seed(int(draws.stream(seed, "weights")))
    if checkpoint:
        return _from_checkpoint(checkpoint, settings, data, listener)
    model = make_model(architecture_for(settings, data).with_dropout(settings.dropout), data.pairs)
    if not data.tokenizer:
        message = f"The data has no tokenizer, so the model gets none. It has {model.config.vocab_size:,} tokens."
        listener(Notice(message + Phrase(" To add one, adopt the records with {tokenizer}."), warning=True))
    model.encoder.initialise(model)
    return model


def _from_checkpoint(checkpoint: Checkpoint, settings: ModelSettings, data: DataShape, listener: Listener) -> Model:
    checkpoint.verify(listener)
    config = checkpoint.fitted(data, listener, settings.grow_vocab, settings.grow_positions)
    model = make_model(checkpoint.architecture.with_dropout(settings.dropout), data.pairs)
    model.encoder.initialise(model)  # For the heads that the checkpoint lacks.
    mismatch = load_weights(model, checkpoint.weights)
    model.random_heads = mismatch.heads
    for line in (
        *mismatch.lines(model, checkpoint, "that starts from random weights"),
        *carried_lines(model, checkpoint),
    ):
        listener(Notice(line))

    rows = model.config.vocab_size
    known = min(rows, checkpoint.tokenizer.vocab_size) if checkpoint.tokenizer else rows
    if data.tokenizer and (spare := min(rows, data.vocab_size) - known) > 0:
        # They may be padding, or belong to added tokens whose file is lost. Nothing tells which.
        listener(Notice(f"{checkpoint} has rows for {spare:,} of the new tokens already, and they are kept."))
    if (config.vocab_size, config.max_length) == (rows, model.config.max_length):
        return model
    if rows < config.vocab_size:
        listener(Notice(f"Growing the vocabulary from {rows:,} tokens to {config.vocab_size:,}."))
    if model.config.max_length < config.max_length:
        listener(Notice(f"Growing the positions from {model.config.max_length:,} to {config.max_length:,}."))
    return _grown(model, config.with_dropout(settings.dropout), known)


def _grown(model: Model, config: Architecture, known_tokens: int) -> Model:
    """Add rows to the tables, and keep every row that they have.

    A new token starts as the mean of the known ones, which upsets no prediction. New positions repeat the old in turn.
    """
    weights, first = model.state_dict(), config.first_position
    for name in weights.keys() & {"encoder.words.weight", WORD_BIAS}:
        old: Tensor = weights[name]
        new = old[:known_tokens].mean(0).expand(config.vocab_size - len(old), *old.shape[1:])
        weights[name] = torch.cat([old, new])
    if (name := "encoder.positions.weight") in weights:
        rows = torch.cat([torch.arange(first), first + torch.arange(config.max_length) % model.config.max_length])
        weights[name] = weights[name][rows]
    grown = Model(config, {name: type(objective) for name, objective in model.objectives.items()})
    grown.load_state_dict(weights)
    grown.carried, grown.random_heads = model.carried, model.random_heads
    return grown
