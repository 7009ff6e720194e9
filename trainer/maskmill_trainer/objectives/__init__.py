"""What a model learns. Each objective is a head on the encoder's hidden states, with its loss."""

from maskmill.model_files.architecture import Architecture
from maskmill_trainer.objectives.masked_lm import MaskedLM
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.objectives.next_sentence import NextSentence
from maskmill_trainer.objectives.objective import Objective

# A name starts those of the objective's figures in the log, as in "masked_lm_loss". The first that applies is a
# model's main one: a checkpoint without its head cannot be scored.
OBJECTIVES: dict[str, type[Objective]] = {"masked_lm": MaskedLM, "next_sentence": NextSentence}


def make_model(config: Architecture, pairs: bool) -> Model:
    """Return an encoder with the head of each objective that applies. `pairs` says if the data has sentence pairs."""
    return Model(config, {name: kind for name, kind in OBJECTIVES.items() if kind.applies(config, pairs)})
