"""The model that a new run starts from: random weights, or a checkpoint's, grown where that was asked for."""

import torch
from torch import Tensor

from maskmill.data.fit import DataShape
from maskmill.events import Listener, Notice
from maskmill.model_files.architecture import Architecture, named_architecture
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.numeric import draws
from maskmill.specs.training import TrainSpec
from maskmill_trainer.checkpoint.weights import carried_lines, load_weights
from maskmill_trainer.models.bert.modules import Encoder
from maskmill_trainer.models.initialisation import QUICK_START_SIZES, initialise, initialise_for_quick_start
from maskmill_trainer.objectives.model import Model, make_model


def architecture_for(spec: TrainSpec, data: DataShape) -> Architecture:
    return named_architecture(spec.model or data.usual_model, data.vocab_size, data.length, data.pairs, data.pad_id)


def starting_model(spec: TrainSpec, data: DataShape, checkpoint: Checkpoint | None, listener: Listener) -> Model:
    torch.manual_seed(int(draws.stream(spec.seed, "weights")))
    if checkpoint:
        return _from_checkpoint(checkpoint, spec, data, listener)
    model = make_model(architecture_for(spec, data).with_dropout(spec.dropout), data.pairs)
    if not data.tokenizer:
        message = f"The data has no tokenizer, so the model gets none. It has {model.config.vocab_size:,} tokens."
        listener(Notice(f"{message} To add one, adopt the records with --tokenizer.", warning=True))
    name = (spec.model or data.usual_model).lower().removeprefix("bert-")
    if isinstance(model, Encoder) and name in QUICK_START_SIZES:
        initialise_for_quick_start(model)
    else:
        initialise(model, model.config.initializer_range)
    return model


def _from_checkpoint(checkpoint: Checkpoint, spec: TrainSpec, data: DataShape, listener: Listener) -> Model:
    checkpoint.verify(listener)
    config = checkpoint.fitted(data, listener, spec.grow_vocab, spec.grow_positions)
    model = make_model(checkpoint.architecture.with_dropout(spec.dropout), data.pairs)
    initialise(model, config.initializer_range)
    mismatch = load_weights(model, checkpoint.weights)
    for line in (*mismatch.lines(checkpoint, "that starts from random weights"), *carried_lines(model, checkpoint)):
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
    return _grown(model, config.with_dropout(spec.dropout), known)


def _grown(model: Model, config: Architecture, known_tokens: int) -> Model:
    """Add rows to the tables, and keep every row that they have.

    A new token starts as the mean of the known ones, which upsets no prediction. New positions repeat the old in turn.
    """
    weights, first = model.state_dict(), config.first_position
    for name in weights.keys() & {"words.weight", "word_bias"}:
        old: Tensor = weights[name]
        new = old[:known_tokens].mean(0).expand(config.vocab_size - len(old), *old.shape[1:])
        weights[name] = torch.cat([old, new])
    if "positions.weight" in weights:
        rows = torch.cat([torch.arange(first), first + torch.arange(config.max_length) % model.config.max_length])
        weights["positions.weight"] = weights["positions.weight"][rows]
    grown = make_model(config, model.pairs)
    grown.load_state_dict(weights)
    grown.carried = model.carried
    return grown
