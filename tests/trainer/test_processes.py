"""Several processes, over gloo on the loopback interface."""

import dataclasses
import json
import os
import signal
import socket

import psutil
import pytest

from tests.refusals import refused
from tests.runs import (
    assert_same_weights,
    command_of,
    metrics_of,
    saved_steps,
    scored,
    started,
    stop_at,
    trained,
    wait_for_step,
)

# Neither two nor three processes can share this batch evenly.
RUN = {"steps": 24, "batch_size": 7, "dropout": 0, "log_every": 1, "learning_rate": 1e-4}
NAN_ON_RANK_1 = """
import os, sys, torch
from maskmill_cli.main import main
from maskmill_trainer.step import Stepper

def take(self, index, *rest, take=Stepper.take):
    factor = torch.nan if os.environ["RANK"] == "1" and index in (1, 4, 5) else 1
    with self._model.module.word_norm.register_forward_hook(lambda _, __, output: output * factor):
        return take(self, index, *rest)

Stepper.take = take
sys.exit(main())
"""


@pytest.fixture(scope="module")
def alone(dynamic, tmp_path_factory):
    assert dynamic.split("train").rows < 20 * RUN["batch_size"]
    out = tmp_path_factory.mktemp("alone")
    return out, trained(dynamic, out, **RUN)


def assert_same_run(out, alone):
    assert_same_weights(out, alone[0], tolerance=1e-5)
    for split in ("train", "eval"):
        ours, theirs = metrics_of(out, split), metrics_of(alone[0], split)
        for name in ("step", "num_examples", "num_masked", "masked_lm_loss", "next_sentence_loss"):
            assert [line[name] for line in ours] == pytest.approx([line[name] for line in theirs], abs=1e-4), name


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(*nodes):
    """Each node is its number of processes and its arguments. Returns each one's status, output and errors."""
    meeting = ["--master-addr", "127.0.0.1", "--master-port", free_port(), "--nnodes", len(nodes)]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": next(name for _, name in socket.if_nameindex())}
    processes = [
        started(
            *["-m", "torch.distributed.run", *meeting, "--node-rank", rank, "--nproc-per-node", count],
            *arguments,
            env=environment,
        )
        for rank, (count, arguments) in enumerate(nodes)
    ]
    outputs = [process.communicate(timeout=200) for process in processes]
    return [(process.returncode, *output) for process, output in zip(processes, outputs, strict=True)]


def test_a_run_goes_from_two_processes_to_three_and_to_one_unchanged(dynamic, alone, tmp_path):
    assert trained(dynamic, tmp_path, processes=2, max_time=1e-6, **RUN).steps == 1
    assert trained(dynamic, tmp_path, processes=3, micro_batch_size=2, max_time=1e-6, **RUN).steps == 2
    trained(dynamic, tmp_path, **RUN)
    assert_same_run(tmp_path, alone)


def test_a_signal_to_the_launcher_makes_all_ranks_save_and_stop(dynamic, tmp_path):
    stop_at(2, dynamic, tmp_path, processes=2, steps=100_000)
    assert saved_steps(tmp_path)[-1] == metrics_of(tmp_path)[-1]["step"] >= 2


def test_two_nodes_under_torchrun_train_as_one_process_does(dynamic, alone, tmp_path):
    node = 1, [*command_of(dynamic, tmp_path, **RUN), "--json"]
    (status, output, errors), (other_status, other_output, _) = torchrun(node, node)
    assert (status, other_status, other_output) == (0, 0, ""), errors
    assert json.loads(output)["after"]["num_examples"] == dynamic.split("eval").rows
    assert_same_run(tmp_path, alone)


def test_evaluation_counts_each_example_once_though_a_rank_has_none(dynamic, alone):
    size = dynamic.split("eval").rows - 1
    command = ["-m", "maskmill_cli", "eval", dynamic.folder, "--checkpoint", alone[0], "--device", "cpu", "--json"]
    ((status, output, errors),) = torchrun((3, [*command, "--batch-size", size]))
    assert status == 0, errors
    assert json.loads(output) == pytest.approx(dataclasses.asdict(scored(dynamic, alone[0])))


def test_nodes_with_different_commands_are_refused(dynamic, tmp_path):
    for status, _, errors in torchrun(*((1, command_of(dynamic, tmp_path, seed=seed)) for seed in (1, 2))):
        assert (status, "Rank 0 has seed 1 and rank 1 has 2" in errors) == (1, True)


def test_a_nan_on_one_rank_is_skipped_by_all_and_then_stops_all(dynamic, tmp_path):
    (tmp_path / "spoiled.py").write_text(NAN_ON_RANK_1)
    command = command_of(dynamic, tmp_path / "run", steps=9, save_every=4, max_bad_steps=2)[2:]
    outcomes = torchrun(*[(1, [tmp_path / "spoiled.py", *command])] * 2)
    assert "Step 2 is skipped: the loss is not finite on rank 1" in outcomes[0][2]
    for status, _, errors in outcomes:
        assert (status, "Training diverged at step 6" in errors) == (1, True)
    assert saved_steps(tmp_path / "run") == [4]
    assert scored(dynamic, tmp_path / "run").is_finite


@pytest.mark.parametrize("victim", ["rank", "launcher"])
def test_a_killed_process_ends_them_all_and_leaves_no_lock(dynamic, tmp_path, victim):
    settings = {"steps": 100_000, "save_every": 5}
    with started(*command_of(dynamic, tmp_path, processes=2, **settings)) as process:
        wait_for_step(process, tmp_path, 10)
        ranks = psutil.Process(process.pid).children()
        listening = [c.laddr.ip for rank in ranks for c in rank.net_connections() if c.status == psutil.CONN_LISTEN]
        os.kill(ranks[1].pid if victim == "rank" else process.pid, signal.SIGKILL)
        errors = process.communicate(timeout=60)[1]  # The ranks hold this pipe too.
    assert set(listening) == {"127.0.0.1"}
    assert ("was killed by signal 9" in errors) == (victim == "rank")
    assert "Traceback" not in errors
    assert trained(dynamic, tmp_path, max_time=1e-6, **settings).steps > 5


def test_more_processes_than_examples_in_a_batch_are_refused(dynamic, tmp_path):
    with refused("--batch-size 2 is too few examples for 3 processes"):
        trained(dynamic, tmp_path, batch_size=2, processes=3)
