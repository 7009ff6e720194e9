"""The model that a new run starts from: random weights, or a checkpoint's, fitted to the data where that was asked."""

from typing import NamedTuple

import torch
from torch import Tensor

from maskmill.data.fit import DataShape
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.model_files.architecture import Architecture, named_architecture
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.numeric import draws
from maskmill.phrases import Phrase
from maskmill.runs.lineage import VocabularyChange
from maskmill.specs.training import ModelSettings
from maskmill.tokenizer.matching import shared_ids
from maskmill_trainer.checkpoint.weights import NOT_AN_EMBEDDER, carried_lines, load_weights
from maskmill_trainer.models import exported_name
from maskmill_trainer.objectives import make_model
from maskmill_trainer.objectives.masked_lm import WORD_BIAS
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.setup.new_vocabulary import tables_for


class Start(NamedTuple):
    model: Model
    new_weights: list[str]  # Those of the heads that the checkpoint lacked.
    vocabulary: VocabularyChange | None = None


def architecture_for(settings: ModelSettings, data: DataShape) -> Architecture:
    name = settings.model or data.usual_model
    config = named_architecture(name, data.vocab_size, data.length, data.pairs, data.pad_id)
    return config.with_vocabulary(config.vocab_size, data.special_ids)


def starting_model(
    settings: ModelSettings, seed: int, data: DataShape, checkpoint: Checkpoint | None, listener: Listener
) -> Start:
    torch.manual_seed(int(draws.stream(seed, "weights")))
    if checkpoint:
        return _from_checkpoint(checkpoint, settings, data, listener)
    model = make_model(architecture_for(settings, data).with_dropout(settings.dropout), data.pairs)
    if not data.tokenizer:
        message = f"The data has no tokenizer, so the model gets none. It has {model.config.vocab_size:,} tokens."
        listener(Notice(message + Phrase(" To add one, adopt the records with {tokenizer}."), warning=True))
    model.encoder.initialise(model)
    return Start(model, [])


def _from_checkpoint(checkpoint: Checkpoint, settings: ModelSettings, data: DataShape, listener: Listener) -> Start:
    checkpoint.verify(listener)
    config = checkpoint.fitted(data, listener, settings).with_dropout(settings.dropout)
    if settings.transplant_vocab and not data.tokenizer:
        raise InputError(
            Phrase("{transplant_vocab} needs the data's tokens, and it has no tokenizer."),
            Phrase("Adopt its records with {tokenizer}."),
        )
    model = make_model(checkpoint.architecture.with_dropout(settings.dropout), data.pairs)
    model.encoder.initialise(model)  # For the heads that the checkpoint lacks.
    mismatch = load_weights(model, checkpoint.weights)
    model.sentence_files = checkpoint.sentence_files
    for line in (
        *mismatch.lines(model, checkpoint, "that starts from random weights"),
        *carried_lines(model, checkpoint),
    ):
        listener(Notice(line))
    if model.sentence_files:
        listener(Notice(NOT_AN_EMBEDDER, warning=True))
    new_weights = [name for name in model.state_dict() if exported_name(config, name) in mismatch.missing]

    weights, change = model.state_dict(), None
    copied = _copied_rows(checkpoint, settings, data, listener)
    if settings.transplant_vocab or len(copied) < config.vocab_size:
        tables = {name: weights[name] for name in ("encoder.words.weight", WORD_BIAS) if name in weights}
        weights |= tables_for(tables, config.vocab_size, copied, checkpoint.tokenizer, data.tokenizer)
        change = VocabularyChange(copied=len(copied), composed=config.vocab_size - len(copied))
        listener(Notice(f"{checkpoint} gets the data's vocabulary. {change}"))
    if model.config.max_length < config.max_length:
        listener(Notice(f"Growing the positions from {model.config.max_length:,} to {config.max_length:,}."))
    if change or config != model.config:
        model = _reshaped(model, config, weights)
    return Start(model, new_weights, change)


def _copied_rows(
    checkpoint: Checkpoint, settings: ModelSettings, data: DataShape, listener: Listener
) -> dict[int, int]:
    """Return, for each token that takes a row of the checkpoint as it is, the number of that row."""
    old, new, rows = checkpoint.tokenizer, data.tokenizer, checkpoint.architecture.vocab_size
    if old and new and settings.transplant_vocab:
        return shared_ids(old, new)
    replaced = set()
    if old and new:
        if (spare := min(rows, new.vocab_size) - old.vocab_size) > 0:
            # They may be padding, or belong to added tokens whose file is lost. Nothing tells which.
            listener(Notice(f"{checkpoint} has rows for {spare:,} of the new tokens already, and they are kept."))
        replaced = {
            index for index, pair in enumerate(zip(old.tokens, new.tokens, strict=False)) if len(set(pair)) > 1
        }
    return {index: index for index in range(rows) if index not in replaced}


def _reshaped(model: Model, config: Architecture, weights: dict[str, Tensor]) -> Model:
    """Return the model in another shape, with these weights. New positions repeat the old in turn."""
    if (name := "encoder.positions.weight") in weights:
        old = model.config
        before = torch.arange(old.first_position - config.first_position, old.first_position).clamp(min=0)
        rows = torch.cat([before, old.first_position + torch.arange(config.max_length) % old.max_length])
        weights[name] = weights[name][rows]
    reshaped = Model(config, {name: type(objective) for name, objective in model.objectives.items()})
    reshaped.load_state_dict(weights)
    reshaped.carried, reshaped.sentence_files = model.carried, model.sentence_files
    return reshaped
