"""The model of an architecture."""

from typing import Any

import torch

from maskmill.model_files.architecture import Architecture, BertArchitecture, ModernArchitecture
from maskmill_trainer.models.bert.modules import Encoder, Layer
from maskmill_trainer.models.modernbert.modules import ModernEncoder, ModernLayer

Model = Encoder | ModernEncoder


def make_model(config: Architecture, pairs: bool) -> Model:
    if isinstance(config, ModernArchitecture):
        return ModernEncoder(config)
    assert isinstance(config, BertArchitecture)
    return Encoder(config, pairs)


def compile_layers(model: Model) -> None:
    """Only their dense part: it has one varying size, and attention's groups differ in every batch."""
    # The compiled parts are small enough for DDP to overlap communication with them as they are.
    torch._dynamo.config.optimize_ddp = False
    layers = [layer for layer in model.modules() if isinstance(layer, Layer | ModernLayer)]
    compiled: Any = torch.compile(layers[0].dense_part, dynamic=True)
    for layer in layers:
        layer.dense_part = compiled
