"""A local job never hangs, says why it ended, and leaves no process or socket behind."""

import contextlib
import gzip
import json
import os
import re
import resource
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from maskmill_pipeline import driver

PATIENCE = 90


@pytest.fixture
def start(tmp_path, corpus, vocab):
    """Start `prepare` with two buckets, where Build first runs `fault`, in a folder whose name has a space."""
    started = []

    def run(fault="pass", **options):
        hook = f"""
            import os, sys, time
            if "maskmill_pipeline.execution.supervisor" in sys.orig_argv:
                import maskmill_pipeline.stages.steps as steps
                real = steps.build_shards
                def faulty(settings, coding, folders, plan, tokenizer, number, bucket):
                    {fault}
                    return real(settings, coding, folders, plan, tokenizer, number, bucket)
                steps.build_shards = faulty
        """
        (tmp_path / "sitecustomize.py").write_text(textwrap.dedent(hook))
        command = [sys.executable, "-m", "maskmill_cli", "prepare", corpus, "--tokenizer", vocab, "--workers", "2"]
        command += ["--out", tmp_path / "my data", "--shard-size", "50kB", "--eval-fraction", "0"]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
        started.append(
            psutil.Popen(
                command, env=environment, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
            )
        )
        return started[-1]

    yield run
    for process in started:
        if process.poll() is None:
            process.kill()


@pytest.fixture
def stuck(start):
    process = start("time.sleep(3600)")
    assert any(line.startswith("Tokenizing") for line in process.stderr)
    (runner,) = (child for child in process.children() if child.children())
    assert len(runner.children()) == 2
    return process, runner, *runner.children()


def ending(process):
    _, errors = process.communicate(timeout=PATIENCE)
    assert "Traceback" not in errors
    return process.returncode, errors.splitlines()[-1]


def test_a_failure_does_not_wait_for_the_other_worker_and_beams_log_stays_off_the_terminal(start, tmp_path):
    status, message = ending(start("time.sleep(3600) if number == 0 else 1 / 0"))
    assert status == 1
    assert "ZeroDivisionError: division by zero" in message
    assert "in faulty" in (tmp_path / "my data/.maskmill-work/pipeline.log").read_text()
    _, errors = (again := start()).communicate(timeout=PATIENCE)
    openings = {re.split("[ :]", line)[0] for line in errors.splitlines()}
    assert (again.returncode, openings - {"Compiling"}) == (
        0,
        {"Going", "Tokenizer", "Reading", "Tokenizing", "Building"},
    )


def test_a_write_that_fails_names_the_file(start):
    status, message = ending(start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))))
    assert status == 1
    assert "my data/.maskmill-work/text/000000-00000: File too large" in message


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.acceptance), signal.SIGKILL]
)
def test_a_worker_does_not_outlive_the_command(stuck, tmp_path, number):
    process, *others = stuck
    process.send_signal(number)
    process.communicate(timeout=PATIENCE)
    for _ in range(PATIENCE):
        if all(one.status() == psutil.STATUS_ZOMBIE for one in psutil.wait_procs(others, timeout=1)[1]):
            break
    else:
        pytest.fail("The worker is still running.")
    assert not (tmp_path / "my data/manifest.json").exists()
    assert (tmp_path / "my data/.maskmill-work/spill").exists()


def test_a_running_job_has_no_socket_and_the_folder_to_itself_until_its_worker_is_killed(stuck, start, tmp_path):
    assert [connection for process in stuck for connection in process.net_connections("inet")] == []
    assert "train/part-00000-of-00020.parquet" in (tmp_path / "my data/.maskmill-work/plan.json").read_text()
    status, message = ending(start())
    assert (status, "Another command is writing" in message) == (2, True)
    process, *_, worker = stuck
    worker.kill()
    status, message = ending(process)
    assert (status, "was killed (SIGKILL)" in message, "fewer --workers" in message) == (1, True, True)


def test_workers_are_processes_that_work_at_the_same_time_and_the_log_has_each_steps_times(start, tmp_path):
    (met := tmp_path / "met").mkdir()
    arrive = f"os.makedirs({str(met)!r} + f'/{{os.getpid()}}', exist_ok=True)"
    wait = f"[time.sleep(0.01) for _ in iter(lambda: len(os.listdir({str(met)!r})), 2)]"
    assert ending(start(f"{arrive}; {wait}; sys.exit(3)"))[1].startswith(
        "Error: The pipeline's worker process ended early with status 3."
    )
    lines = (tmp_path / "my data/.maskmill-work/pipeline.log").read_text().splitlines()
    scan, plan, *_ = (json.loads(line) for line in lines if line.startswith('{"step"'))
    assert (scan["step"], plan["step"], len(plan["items"])) == ("Scan", "Plan", 1)
    assert 0 < plan["items"][0] <= plan["seconds"]


@pytest.mark.parametrize(
    ("settings", "copies", "starts_beam"), [({}, 1, False), ({"workers": 1}, 1, True), ({}, 200, True)]
)
def test_only_a_small_text_is_prepared_without_beam(
    monkeypatch, make, corpus, tmp_path, settings, copies, starts_beam
):
    class StartedError(Exception):
        pass

    @contextlib.contextmanager
    def starting(*_):
        raise StartedError
        yield

    monkeypatch.setattr(driver, "SMALL_INPUT", 4 << 20)
    monkeypatch.setattr(driver, "runner_process", starting)
    (packed := tmp_path / "a.gz").write_bytes(gzip.compress(corpus.read_bytes() + b"\n\n") * copies)
    assert packed.stat().st_size < driver.SMALL_INPUT
    with pytest.raises(StartedError) if starts_beam else contextlib.nullcontext():
        assert make(packed, **settings).split("train").rows
