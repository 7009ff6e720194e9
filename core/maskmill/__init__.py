"""What the pipeline and the trainer agree on. Importing this loads nothing heavy."""

from maskmill.errors import InputError, MaskmillError, StoppedError
from maskmill.interop.tf_data import tf_dataset
from maskmill.specs.data import PrepareSpec, VocabSpec
from maskmill.specs.training import EvalSpec, TrainSpec

__version__ = "0.1.0"
__all__ = [
    "EvalSpec",
    "InputError",
    "MaskmillError",
    "PrepareSpec",
    "StoppedError",
    "TrainSpec",
    "VocabSpec",
    "__version__",
    "tf_dataset",
]
