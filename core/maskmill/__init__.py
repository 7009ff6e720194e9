"""What the pipeline and the trainer agree on. Importing this loads nothing heavy."""

from maskmill.errors import InputError, MaskmillError, MaskmillWarning, StoppedError
from maskmill.interop.tf_data import tf_dataset
from maskmill.runs.history import history
from maskmill.specs.cleaning import CleanSpec
from maskmill.specs.data import PrepareSpec, VocabSpec
from maskmill.specs.judging import CompareSpec, ProbeSpec
from maskmill.specs.training import EvalSpec, ExportSpec, TrainSpec
from maskmill.specs.whole_run import RunSpec
from maskmill.system.in_memory import as_corpus

__version__ = "0.1.0"
__all__ = [
    "CleanSpec",
    "CompareSpec",
    "EvalSpec",
    "ExportSpec",
    "InputError",
    "MaskmillError",
    "MaskmillWarning",
    "PrepareSpec",
    "ProbeSpec",
    "RunSpec",
    "StoppedError",
    "TrainSpec",
    "VocabSpec",
    "__version__",
    "as_corpus",
    "history",
    "tf_dataset",
]
