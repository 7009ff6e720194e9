"""Corpus in, dataset out."""

from maskmill_pipeline.preparation import prepare
from maskmill_pipeline.vocab import train_vocab

__all__ = ["prepare", "train_vocab"]
