"""Refusing at submission what a spec, or the start of its files, shows to be wrong.

The service never calls the hub, and cannot see what an unfinished job will make. The job's first phase checks those.
"""

from maskmill.errors import InputError
from maskmill.specs import Spec
from maskmill.specs.data import PrepareSettings
from maskmill.specs.judging import FillSpec, JudgingSettings
from maskmill.specs.runners import RunnerSettings
from maskmill.specs.training import EvalSpec, TrainSettings
from maskmill.specs.whole_run import WholeRunSettings
from maskmill_api.service.admission import models
from maskmill_api.service.references import References
from maskmill_api.service.runners import admit_runner
from maskmill_api.settings import ServeSpec


def admit(spec: Spec, references: References, offered: ServeSpec) -> None:
    """Refuse a job whose inputs are missing or outside the roots, or do not fit each other."""
    references.files()  # This comes first: nothing is opened until it is known to lie inside the roots.
    if isinstance(spec, WholeRunSettings) and spec.is_distributed:
        with references.blaming("runner"):
            raise InputError("A run job stays on one worker.", "Submit a prepare job on that runner, and a train job.")
    if isinstance(spec, RunnerSettings):
        admit_runner(spec, references, offered)
    match spec:
        case WholeRunSettings():
            models.admit_whole_run(spec, references)
        case PrepareSettings():
            models.admit_preparing(spec, references)
        case TrainSettings():
            models.admit_training(spec, references)
        case EvalSpec():
            models.admit_scoring(spec, references)
        case JudgingSettings():
            models.admit_readers_of_text(references, "checkpoints")
        case FillSpec():
            models.admit_readers_of_text(references, "checkpoint")
