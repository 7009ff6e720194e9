"""The rules by which a budget chooses. docs/budget.md lists them, and says which are untested."""

import math
from typing import Any

from maskmill.data.fit import DataShape
from maskmill.model_files.architecture import Architecture, is_named_size
from maskmill.specs.training import TrainSpec

# The fewest tokens of training at which each size is chosen.
SIZES = {"micro": 0, "tiny": 2e7, "mini": 1e8, "small": 5e8, "medium": 2e9, "base": 5e9, "large": 3e10}
WARMUP_SHARE, DECAY_SHARE = 0.05, 0.5
FEWEST_STEPS = 10
# Beyond so many passes over the text, a model learns that text by heart.
_MOST_PASSES_NEW, _MOST_PASSES_TRAINED = 30, 15
_PASSES_WITHOUT_DROPOUT = 12
_FEWEST_TOKENS_A_GPU = 8192  # Below this, a GPU waits for its host.
_VOCAB_SAMPLE = 600
_NARROWEST_FOR_CPU_BF16 = 256


def family_for(data: DataShape) -> str:
    """Return what stands before a size's name. Only BERT has a head for sentence pairs, and ESM is for proteins."""
    if data.pairs:
        return ""
    return "esm-" if data.usual_model.startswith("esm-") else "modernbert-"


def sizes_of(family: str) -> dict[str, float]:
    """Return a family's named sizes, smallest first, each with the fewest tokens that repay it."""
    return {family + name: tokens for name, tokens in SIZES.items() if is_named_size(family + name)}


def most_tokens(spec: TrainSpec, text_tokens: int) -> int:
    return text_tokens * (_MOST_PASSES_TRAINED if spec.first_weights else _MOST_PASSES_NEW)


def batch_tokens(tokens: float, gpus: int) -> float:
    """Return the tokens of a step in a run of so many. It gives 2,000 for a CPU's minute, 240,000 for a GPU's day."""
    return max(2.5 * math.sqrt(tokens), gpus * _FEWEST_TOKENS_A_GPU)


def method(spec: TrainSpec, data: DataShape, is_dynamic: bool, on_cpu: bool) -> dict[str, Any]:
    """Return the choices that depend neither on the model's size nor on the length of the run."""
    chosen: dict[str, Any] = {"schedule": "wsd", "beta2": 0.98}
    if on_cpu and data.vocab_size > 4 * _VOCAB_SAMPLE:  # On a GPU the projection is a small part of a step.
        chosen["vocab_sample"] = _VOCAB_SAMPLE
    if spec.first_weights:
        return chosen
    chosen |= {"initialisation": "counts", "optimizer": "muon", "epsilon": 1e-8}
    if is_dynamic and not spec.mask_prob:
        chosen["mask_prob"] = 0.25
    if is_dynamic and data.length >= 64 and not (data.pairs or data.is_packed):
        chosen["start_length"] = max(32, data.length // 4)
    return chosen


def precision(config: Architecture, on_cpu: bool) -> dict[str, Any]:
    """Choose fp32 where a CPU would take longer to convert its small matrices to bf16 than it saves by that."""
    return {"precision": "fp32"} if on_cpu and config.hidden_size < _NARROWEST_FOR_CPU_BF16 else {}


def by_size(spec: TrainSpec, config: Architecture, passes: float) -> dict[str, Any]:
    """Return the choices for a model of this shape, which makes so many passes over the text."""
    chosen: dict[str, Any] = {}
    if passes < _PASSES_WITHOUT_DROPOUT:
        chosen["dropout"] = 0.0
    elif not spec.first_weights:
        chosen["dropout"] = 0.1
    if spec.keeps_trained_words and spec.optimizer != "lamb":
        chosen["learning_rate"] = float(f"{0.04 / max(128, config.hidden_size):.2g}")
    return chosen


def evaluations(tokens: float) -> tuple[int, float]:
    """Return how often a run of so many tokens is scored after its start, and on how many tokens at most."""
    scored = max(0.01 * tokens, min(16_384, 0.08 * tokens))
    return min(10, max(2, int(tokens / scored / 15))), scored
