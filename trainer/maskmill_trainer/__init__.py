"""Dataset in, model out. The names here are the public ones."""

from maskmill.errors import require_extra
from maskmill.interop.python_calls import for_python

require_extra("trainer", "torch", "safetensors", "scipy", "tensorboard")

from maskmill.runs.comparison import CompareResult  # noqa: E402
from maskmill.runs.scores import Scores  # noqa: E402
from maskmill_trainer import training  # noqa: E402
from maskmill_trainer.checkpoint import exporting  # noqa: E402
from maskmill_trainer.data.batches import Batches  # noqa: E402
from maskmill_trainer.judging import evaluation  # noqa: E402
from maskmill_trainer.metrics.result import TrainResult  # noqa: E402

__all__ = ["Batches", "CompareResult", "Scores", "TrainResult", "evaluate", "export", "train"]
evaluate = for_python(evaluation.evaluate, __name__)
export = for_python(exporting.export, __name__)
train = for_python(training.train, __name__)
