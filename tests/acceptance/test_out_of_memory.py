"""Running out of memory in one of several processes."""

import os
from pathlib import Path

import pytest
import torch

from maskmill_trainer import training
from maskmill_trainer.step import Stepper
from tests.runs import notices, trained
from tests.trainer.test_processes import RUN, assert_same_run

pytestmark = pytest.mark.acceptance


def out_of_memory_on_rank_1(spec, *rest):
    """A rank's work. Rank 1 has room for only two examples from the fourth step on, and the other is left waiting."""
    accumulate, steps = Stepper._accumulate, iter(range(100))

    def limited(stepper, batches, counts):
        if next(steps) >= 3 and os.environ["RANK"] == "1" and batches[0].examples > 2:
            raise torch.OutOfMemoryError
        return accumulate(stepper, batches, counts)

    Stepper._accumulate = limited
    return training._train_here(spec, *rest)


def test_a_rank_out_of_memory_restarts_all_from_the_last_checkpoint(dynamic, tmp_path, monkeypatch):
    trained(dynamic, tmp_path / "alone", **RUN)
    monkeypatch.setattr(training, "_train_here", out_of_memory_on_rank_1)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    said = notices(dynamic, tmp_path / "two", processes=2, save_every=2, overwrite=True, **RUN)
    assert "Memory ran out after step 3. The run goes on from its last checkpoint with --micro-batch-size 2." in said
    assert "Resuming from the checkpoint of step 2" in said
    assert_same_run(tmp_path / "two", [tmp_path / "alone"])
