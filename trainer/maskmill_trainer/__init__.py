"""Dataset in, model out."""

from maskmill.errors import require_extra

require_extra("trainer", "torch", "safetensors")

from maskmill_trainer.evaluation import evaluate  # noqa: E402
from maskmill_trainer.objective import Scores  # noqa: E402
from maskmill_trainer.training import TrainResult, train  # noqa: E402

__all__ = ["Scores", "TrainResult", "evaluate", "train"]
