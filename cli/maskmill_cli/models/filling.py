"""The `fill` command."""

import dataclasses

from maskmill.events import Listener
from maskmill.specs.judging import FillSpec
from maskmill_cli.reports import Report


def command(spec: FillSpec, listener: Listener) -> Report:
    from maskmill_trainer.judging.fill_mask import fill

    result = fill(spec)
    return Report(dataclasses.asdict(result), str(result))
