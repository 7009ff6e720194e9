"""What a model family declares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maskmill.numeric.arrays import Array
from maskmill_trainer.models.encoder import Encoder


@dataclass(frozen=True)
class Family:
    """A family's encoder, and the names that `transformers` has for its parts. Each function takes its config."""

    encoder: Callable[[Any], Encoder]
    class_name: str  # The start of its classes' names, as "Bert" is of BertForMaskedLM.
    prefix: str  # Of the encoder's weights, in a model with heads.
    encoder_name: Callable[[Any, str], str]  # From the name of a weight in our encoder to its name after the prefix.
    head_names: Mapping[str, str]  # For the modules and weights of our heads, such as "masked_lm.norm".
    tied_bias: str | None = None  # The second name of the masked-LM head's bias, if it has two.
    # Reads a TensorFlow checkpoint. The result has values by our names, and None for each unknown variable.
    read_tensorflow: Callable[[Any, Path], dict[str, Array | None]] | None = None
    copies: Callable[[Any], Mapping[str, str]] | None = None  # Further tensors to write, and which each repeats.
