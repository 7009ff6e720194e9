"""The driver and the report of `make gpu-check`. Its rehearsal is an acceptance test."""

import os

from benchmarks.gpu_check.__main__ import PARTS, run_stage
from benchmarks.gpu_check.parts import FUNCTIONS
from benchmarks.gpu_check.report import Outcome, is_targets_card, summary


def test_every_part_is_in_a_stage():
    assert list(FUNCTIONS) == PARTS


def test_a_crash_or_a_hang_hides_neither_the_other_parts_nor_what_was_found(tmp_path):
    Outcome(lines=["So far."]).save(tmp_path / "hangs.json")
    commands = {"hangs": ["sleep", "600"], "crashes": ["sh", "-c", "echo Boom; kill -9 $$"], "works": ["true"]}
    outcomes = run_stage(commands, 1, tmp_path, os.environ)
    assert [outcomes[name].status for name in commands] == ["out of time", "failed", "passed"]
    assert (outcomes["hangs"].lines, outcomes["crashes"].output) == (["So far."], "Boom")


def test_a_target_is_met_missed_or_not_measured():
    outcomes = {name: Outcome() for name in PARTS}
    outcomes["doctor"].figures = {"card": "NVIDIA H100 80GB HBM3"}
    outcomes["bert"].figures = {"share_of_peak": 0.39, "tokens_per_second": 6e5, "loader_share": 0.001}
    outcomes["transformers"].figures = {"tokens_per_second": 3e5}
    outcomes["mini"].figures = {"loader_share": 0.02}
    verdicts = [line.split(" | ")[-1].rstrip(" |") for line in summary(outcomes, False).splitlines()[-6:]]
    assert verdicts == ["missed", "met", "not measured", "met", "not measured", "missed"]
    assert is_targets_card(outcomes)
    outcomes["doctor"].figures = {"card": "NVIDIA H100 80GB HBM3 MIG 1g.10gb"}
    assert not is_targets_card(outcomes)
