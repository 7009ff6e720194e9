"""The `probe` command. The task is read first, so that its faults show before PyTorch has loaded."""

import dataclasses

from maskmill.events import Listener
from maskmill.specs.judging import ProbeSpec
from maskmill.tasks.results import ProbeResult
from maskmill_cli.reports import Report


def probe(spec: ProbeSpec, listener: Listener) -> ProbeResult:
    """Score checkpoints on a labelled task, frozen or fine-tuned, beside an untrained encoder and a plain guess."""
    from maskmill.tasks.reading import read_task

    task = read_task(spec.task, spec.test, spec, spec.seed, listener, spec.finetune)
    from maskmill_trainer.judging.probe import probing

    return probing.probe(spec, task, listener)


def command(spec: ProbeSpec, listener: Listener) -> Report:
    result = probe(spec, listener)
    return Report(dataclasses.asdict(result), str(result))
