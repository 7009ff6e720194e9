"""Several processes, over gloo on the loopback interface."""

import dataclasses
import json
import os
import socket

import psutil
import pytest

from maskmill import MaskmillError
from tests.refusals import refused
from tests.runs import (
    assert_same_weights,
    at_step,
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
UNSCORED = {"steps": 6, "eval_every": 1000, "log_every": 2, "micro_batch_size": 1}
ENDLESS = {"steps": 100_000, "save_every": 5}
# Each node runs its commands in turn, and prints the status, output and errors of each. The first command joins the
# others as torchrun arranges it, and the rest use a process group that their caller has set up.
NODE = '''
import contextlib, io, json, os, sys, torch
from concurrent.futures import wait
from unittest.mock import patch
from maskmill_cli.main import main
from maskmill_trainer.data.prefetch import Prefetcher
from maskmill_trainer.step import Stepper

def outcome(command):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            status = main(command)
        except SystemExit as ended:
            status = ended.code
    return status, out.getvalue(), errors.getvalue()

def take_with_nan_on_rank_1(self, index, *rest, take=Stepper.take):
    factor = torch.nan if rank == 1 and index in (1, 4, 5) else 1
    with self.model.heads.masked_lm.register_forward_hook(lambda _, __, output: output * factor):
        return take(self, index, *rest)

def exchanges_by_step(command):
    """Count all exchanges but the gradients' from each step's start to the next's, with a loader that keeps up."""
    counts = [0]
    def counted(exchange):
        def call(*arguments):
            counts[-1] += 1
            return exchange(*arguments)
        return call
    def peek(self, index, peek=Prefetcher.peek):
        wait(self._pending.values())
        return peek(self, index)
    with (
        patch.multiple(torch.distributed, **{name: counted(getattr(torch.distributed, name)) for name in EXCHANGES}),
        patch.object(Stepper, "take", lambda *arguments, take=Stepper.take: counts.append(0) or take(*arguments)),
        patch.object(Prefetcher, "peek", peek),
    ):
        return outcome(command)[0], counts[2:-1]  # No step came before the first, to bring its divisors.

EXCHANGES = ("all_reduce", "all_gather", "all_gather_object", "broadcast", "barrier")
rank, commands = int(os.environ["RANK"]), json.loads(sys.argv[2])
outcomes = {"train": outcome(commands.pop("train"))}
torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}", world_size=2, rank=rank)
outcomes["exchanges"] = exchanges_by_step(commands.pop("exchanges"))
Stepper.take = take_with_nan_on_rank_1
print(json.dumps(outcomes | {name: outcome(command) for name, command in commands.items()}))
torch.distributed.destroy_process_group()
'''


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


@pytest.fixture(scope="module")
def nodes(dynamic, alone, tmp_path_factory):
    """Two nodes under torchrun: their folder, and for each command both nodes' status, output and errors."""
    folder = tmp_path_factory.mktemp("nodes")
    (folder / "node.py").write_text(NODE)
    meeting = ["--master-addr", "127.0.0.1", "--master-port", free_port(), "--nnodes", 2]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": next(name for _, name in socket.if_nameindex())}
    scoring = ["eval", str(dynamic.folder), f"--checkpoint={alone[0]}", "--device=cpu", "--json"]

    def node(rank):
        commands = {
            "train": [*command_of(dynamic, folder / "train", **RUN)[2:], "--json"],
            "exchanges": command_of(dynamic, folder / "exchanges", **UNSCORED)[2:],
            "one batch": [*scoring, f"--batch-size={dynamic.split('eval').rows}"],
            "other seeds": command_of(dynamic, folder / "seeds", seed=rank + 1)[2:],
            "nan": command_of(dynamic, folder / "nan", steps=9, save_every=4, max_bad_steps=2)[2:],
        }
        script = [folder / "node.py", folder / "rendezvous", json.dumps(commands)]
        return started("-m", "torch.distributed.run", *meeting, "--node-rank", rank, *script, env=environment)

    processes = [node(rank) for rank in range(2)]
    outputs = [process.communicate(timeout=200) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    first, second = (json.loads(output) for output, _ in outputs)
    return folder, {name: (first[name], second[name]) for name in first}


def test_two_nodes_under_torchrun_train_as_one_process_does(dynamic, alone, nodes):
    (status, output, errors), (other_status, other_output, _) = nodes[1]["train"]
    assert (status, other_status, other_output) == (0, 0, ""), errors
    assert json.loads(output)["after"]["num_examples"] == dynamic.split("eval").rows
    assert_same_run(nodes[0] / "train", alone)


def test_evaluation_counts_each_example_once_though_a_rank_has_none(dynamic, alone, nodes):
    (status, output, errors), _ = nodes[1]["one batch"]
    assert status == 0, errors
    assert json.loads(output) == pytest.approx(dataclasses.asdict(scored(dynamic, alone[0])))


def test_a_step_has_one_exchange_besides_the_gradients_even_when_it_is_logged(nodes):
    assert nodes[1]["exchanges"] == ([0, [1] * 4], [0, [1] * 4])


def test_nodes_with_different_commands_are_refused(nodes):
    for status, _, errors in nodes[1]["other seeds"]:
        assert (status, "Rank 0 has seed 1 and rank 1 has 2" in errors) == (2, True)


def test_a_nan_on_one_rank_is_skipped_by_all_and_then_stops_all(dynamic, nodes):
    outcomes = nodes[1]["nan"]
    assert "Step 2 is skipped: the loss is not finite on rank 1" in outcomes[0][2]
    for status, _, errors in outcomes:
        assert (status, "Training diverged at step 6" in errors) == (1, True)
    assert saved_steps(nodes[0] / "nan") == [4]
    assert scored(dynamic, nodes[0] / "nan").is_finite


@pytest.mark.acceptance
def test_a_run_goes_from_one_process_to_three_and_back_unchanged(dynamic, alone, tmp_path):
    assert trained(dynamic, tmp_path, max_time=1e-6, **RUN).steps == 1
    assert trained(dynamic, tmp_path, processes=3, micro_batch_size=2, max_time=1e-6, **RUN).steps == 2
    trained(dynamic, tmp_path, **RUN)
    assert_same_run(tmp_path, alone)


def test_a_signal_to_the_launcher_makes_all_ranks_save_and_stop(dynamic, tmp_path):
    stop_at(2, dynamic, tmp_path, processes=2, **ENDLESS)
    assert saved_steps(tmp_path)[-1] == metrics_of(tmp_path)[-1]["step"] >= 2


def test_a_killed_rank_is_named_ends_the_others_and_leaves_no_lock(dynamic, tmp_path):
    others = psutil.Process().children()

    def kill_a_rank():
        ranks = [child for child in psutil.Process().children() if child not in others]
        next(rank for rank in ranks if rank.environ().get("RANK") == "1").kill()

    with refused(r"rank 1 was killed \(SIGKILL\).*The same command resumes", MaskmillError):
        trained(dynamic, tmp_path, at_step(6, kill_a_rank), processes=2, **ENDLESS)
    assert set(psutil.Process().children()) <= set(others)
    assert trained(dynamic, tmp_path, max_time=1e-6, **ENDLESS).steps > 5


@pytest.mark.acceptance
def test_the_ranks_listen_only_on_the_loopback_and_end_with_a_killed_launcher(dynamic, tmp_path):
    with started(*command_of(dynamic, tmp_path, processes=2, **ENDLESS)) as process:
        wait_for_step(process, tmp_path, 10)
        ranks = psutil.Process(process.pid).children()
        listening = [c.laddr.ip for rank in ranks for c in rank.net_connections() if c.status == psutil.CONN_LISTEN]
        process.kill()
        errors = process.communicate(timeout=60)[1]  # The ranks hold this pipe too.
    assert set(listening) == {"127.0.0.1"}
    assert "Traceback" not in errors
    assert trained(dynamic, tmp_path, max_time=1e-6, **ENDLESS).steps > 5


def test_more_processes_than_examples_in_a_batch_are_refused(dynamic, tmp_path):
    with refused("--batch-size 2 is too few examples for 3 processes"):
        trained(dynamic, tmp_path, batch_size=2, processes=3)
