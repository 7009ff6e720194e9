"""`clean`. This file loads little, so that the pipeline's process starts while the command loads the rest."""

import contextlib
from typing import TYPE_CHECKING

from maskmill.events import Listener, ignore
from maskmill.specs.cleaning import CleanSpec
from maskmill_pipeline.execution.checks import require_runnable
from maskmill_pipeline.execution.supervisor import runner_process

if TYPE_CHECKING:
    from maskmill_pipeline.cleaning.command.result import CleanResult

_STEPS = "maskmill_pipeline.cleaning.stages.steps"


def clean(spec: CleanSpec, listener: Listener = ignore) -> "CleanResult":
    """Write a corpus without its copies and junk to `spec.out`, as Parquet.

    An output that is there is left as it is, and a half-made or damaged one is finished.
    """
    return clean_apart_from(spec, [], listener)


def clean_apart_from(spec: CleanSpec, held_out: list[str], listener: Listener) -> "CleanResult":
    """Do as `clean`, without those of the corpus's files that `held_out` names too."""
    require_runnable(spec, [*spec.inputs, spec.out])
    with contextlib.nullcontext() if spec.dry_run else runner_process(spec.runner, _STEPS) as run:
        from maskmill.numeric.first_use import telling_of_compiling
        from maskmill_pipeline.clean_driver import CleanDriver

        with telling_of_compiling(listener) as listener:
            driver = CleanDriver(spec, listener, held_out)
            return driver.clean(run) if run else driver.try_sample()
