"""A local job never hangs, says why it ended, and leaves no process or socket behind."""

import os
import re
import resource
import signal
import subprocess
import sys
import textwrap
import threading

import psutil
import pytest

from maskmill_pipeline.execution.runners.direct import new_pipeline

PATIENCE = 90


@pytest.fixture
def start(tmp_path, corpus, vocab):
    """Start `prepare` with two buckets, where Build first runs `fault`, in a folder whose name has a space."""
    started = []

    def run(fault="pass", **options):
        hook = f"""
            import sys, time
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
    (worker,) = process.children(recursive=True)
    return process, worker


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
    assert (again.returncode, openings) == (0, {"Going", "Tokenizer", "Reading", "Tokenizing", "Building"})


def test_a_write_that_fails_names_the_file(start):
    status, message = ending(start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))))
    assert status == 1
    assert "my data/.maskmill-work/text/000000-00000: File too large" in message


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.acceptance), signal.SIGKILL]
)
def test_the_worker_does_not_outlive_the_command(stuck, tmp_path, number):
    process, worker = stuck
    process.send_signal(number)
    process.communicate(timeout=PATIENCE)
    for _ in range(PATIENCE):
        if not psutil.wait_procs([worker], timeout=1)[1] or worker.status() == psutil.STATUS_ZOMBIE:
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
    process, worker = stuck
    worker.kill()
    status, message = ending(process)
    assert (status, "was killed (SIGKILL)" in message, "fewer --workers" in message) == (1, True, True)


_both_workers = threading.Barrier(2)
_events = []


def _meet(item):
    _both_workers.wait(PATIENCE)


def _fail_or_linger(item):
    _meet(item)
    if item[0] == 1:
        raise ValueError
    threading.Event().wait(0.5)
    _events.append("the other worker finished")


def run_on_two_workers(name):
    import apache_beam as beam

    # Looked up by name in the worker, because Beam would pickle a copy of this module's globals.
    module = __name__
    pipeline = new_pipeline(workers=2)
    _ = (
        pipeline
        | beam.Create([(0, 0), (1, 1)], reshuffle=False)
        | beam.GroupByKey()
        | beam.Map(lambda item: getattr(sys.modules[module], name)(item))
    )
    pipeline.run()


def test_beam_runs_embedded_workers_at_the_same_time():
    """Beam does not promise this. If it ever stops, the barrier breaks, and a job would use one core."""
    run_on_two_workers("_meet")
    assert not _both_workers.broken


def test_beam_still_reports_a_failure_late():
    """When this fails, `Reporter.fail` no longer needs to end the process."""
    with pytest.raises((ValueError, RuntimeError)):
        run_on_two_workers("_fail_or_linger")
    assert _events == ["the other worker finished"]
