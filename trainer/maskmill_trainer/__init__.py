"""Dataset in, model out. The names here are the public ones."""

from maskmill.errors import require_extra

require_extra("trainer", "torch", "safetensors", "tensorboard")

from maskmill.runs.scores import Scores  # noqa: E402
from maskmill_trainer.data.batches import Batches  # noqa: E402
from maskmill_trainer.distributed.launcher import train  # noqa: E402
from maskmill_trainer.judging.evaluation import evaluate  # noqa: E402
from maskmill_trainer.metrics.result import TrainResult  # noqa: E402

__all__ = ["Batches", "Scores", "TrainResult", "evaluate", "train"]
