"""The functions that a worker and the service call in child processes, so that neither loads PyTorch or Beam."""

import json
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from maskmill.corpus.previews import InputPreview
from maskmill.errors import HandOver, InputError, MaskmillError, StoppedError, UnreachableError
from maskmill.events import Listener
from maskmill.phrases import Phrase
from maskmill.specs import Spec
from maskmill.specs.data import CorpusSettings
from maskmill.system.children import Parent
from maskmill.system.machine import usable_cores
from maskmill_cli.reports import Report


def _hand_over(*_: object) -> None:
    raise HandOver


def run_job(
    command: Callable[[Any, Listener], Report], spec: type[Spec], values: dict[str, Any], parent: Parent
) -> dict[str, Any]:
    """Run a command as a job, and return what it prints with `--json`. Raise StoppedError if another may go on.

    The result and the errors are made anew from plain types, which the worker can unpickle without importing anything.
    """
    if values.get("workers"):  # Their number never changes the output, and the machine is not the submitter's.
        values["workers"] = min(values["workers"], usable_cores())
    try:
        signal.signal(signal.SIGTERM, _hand_over)
        result: dict[str, Any] = json.loads(json.dumps(command(spec.parse(values), parent.channel.send).data))
    except (KeyboardInterrupt, StoppedError):
        raise StoppedError("A signal stopped the job.") from None
    except UnreachableError as error:
        raise StoppedError(error.message) from None
    except MaskmillError as error:
        raise MaskmillError(error.cause, error.fix) from None
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # All that is left is to tell the worker.
    if (training := result.get("training", result)).get("ended_by") == "max_time":
        cause = Phrase("{max_time} was up at step {:,}.", training["steps"])
        raise MaskmillError(cause, "The run is saved: retry the job to go on.")
    return result


def gpu_names(parent: Parent) -> list[str]:
    """Return the names of the GPUs that PyTorch can use, or raise InputError if there is one that it cannot."""
    from maskmill_trainer.distributed.gpus import usable_gpus

    cpu_instead = Phrase("To use the CPU instead, pass {gpus}.", gpus="none")
    return [gpu.name for gpu in usable_gpus("auto", cpu_instead)]


def check_corpus(settings: CorpusSettings, needed: Mapping[str, Sequence[str]]) -> None:
    from maskmill_pipeline.for_previews import check

    check(settings, needed)


def preview_corpus(settings: CorpusSettings) -> tuple[list[InputPreview], list[str], InputError | None]:
    from maskmill_pipeline.for_previews import preview

    return preview(settings)
