"""Corpus in, dataset out. The names here are the public ones."""

from maskmill.interop.python_calls import for_python
from maskmill_pipeline import driver, vocab
from maskmill_pipeline.preflight.forecast import Forecast

__all__ = ["Forecast", "forecast", "prepare", "train_vocab"]
forecast = for_python(driver.forecast, __name__)
prepare = for_python(driver.prepare, __name__)
train_vocab = for_python(vocab.train_vocab, __name__)
