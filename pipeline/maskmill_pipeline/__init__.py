"""Corpus in, dataset out."""

from maskmill_pipeline.driver import forecast, prepare
from maskmill_pipeline.preflight.forecast import Forecast
from maskmill_pipeline.vocab import train_vocab

__all__ = ["Forecast", "forecast", "prepare", "train_vocab"]
