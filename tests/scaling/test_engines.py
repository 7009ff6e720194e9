"""Beam's own `FlinkRunner` and `SparkRunner` submit each job. The job servers and the clusters are stand-ins."""

import contextlib
import os
import signal
import sys

import psutil
import pytest

from benchmarks.postgresql import free_port
from maskmill.interop.flink import Flink
from maskmill.specs.runners import job_name_of
from maskmill.storage import folder_at
from maskmill.storage.claim import CLAIM
from maskmill_api.service import runners
from tests import engines, stores
from tests.engines import Engine, java_options, job_servers
from tests.runs import started
from tests.samples import files_of
from tests.services import Claimer, Service, until


@pytest.fixture
def engine(tmp_path):
    engine = Engine()
    with stores.serving(engine) as port:
        engine.url = f"http://127.0.0.1:{port}"
        engine.as_flink = ["--runner=flink", "--runner-options", f"flink_master=127.0.0.1:{port}"]
        engine.as_flink += java_options(tmp_path)
        yield engine
    for process in job_servers(tmp_path):
        process.kill()


@pytest.fixture
def spark(engine, tmp_path):
    """The flags for a job server that runs by itself, as Spark's usually does."""
    port = free_port()
    command = [sys.executable, "-P", engines.__file__, "--spark-master-url", engine.url, "--job-port", port]
    with stores.running(command, tmp_path / "spark.log", port):
        yield ["--runner=spark", "--runner-options", f"job_endpoint=localhost:{port}", java_options(tmp_path)[-1]]


@pytest.fixture
def command(corpus, reference, tmp_path):
    return ["prepare", corpus, "--out", tmp_path / "out", *reference.flags]


def start(*command):
    return started("-m", "maskmill_cli", *command, start_new_session=True)


def test_only_the_running_jobs_of_a_name_are_cancelled(engine):
    jobs = [engine.submit(name) for name in ("ours-1", "ours-2", "theirs")]
    jobs[0]["state"] = "FINISHED"
    assert Flink(engine.url).cancel("ours") == [jobs[1]["jid"]]
    assert engine.states == ["FINISHED", "CANCELED", "RUNNING"]


@pytest.mark.parametrize(
    "number",
    [
        pytest.param(signal.SIGINT, marks=pytest.mark.servers),
        pytest.param(signal.SIGKILL, marks=pytest.mark.acceptance),
    ],
)
def test_a_signal_to_the_command_cancels_its_own_job_on_flink_and_ends_the_job_server(
    engine, command, tmp_path, number
):
    name = job_name_of(str(tmp_path / "out"))
    engine.submit(f"{name}-earlier")
    with start(*command, *engine.as_flink) as process:
        until(lambda: len(engine.jobs) == 2 or process.poll() is not None)
        assert (engine.states, len(job_servers(tmp_path))) == (["CANCELED", "RUNNING"], 1), process.communicate()
        engine.submit(f"{name}-later")
        os.killpg(process.pid, number)
        assert "which an earlier command had left running" in process.communicate()[1]
    patience = 0 if number == signal.SIGINT else 30
    until(lambda: engine.states == ["CANCELED", "CANCELED", "RUNNING"] and not job_servers(tmp_path), patience)


@pytest.mark.acceptance
def test_the_job_server_ends_after_a_failure_and_after_a_success(engine, command, reference, tmp_path):
    for count, (state, status, words) in enumerate([("FAILED", 1, "job is FAILED"), ("FINISHED", 0, "Submitted")], 1):
        with start(*command, *engine.as_flink) as process:
            until(lambda: len(engine.jobs) == count)  # noqa: B023
            list(engine.jobs.values())[-1]["state"] = state
            error = process.communicate()[1]
        assert (process.returncode, words in error, job_servers(tmp_path)) == (status, True, []), error
    reference.assert_same(files_of(tmp_path / "out"))


@pytest.mark.acceptance
def test_a_job_server_that_is_not_there_is_named(engine, command, cli):
    def error(*flags):
        return cli(*command, *flags).err.splitlines()[-1]

    assert "needs Java, and no-java cannot be run" in error(*engine.as_flink, "job_server_java_launcher=no-java")
    assert "job server has ended with status 1" in error(*engine.as_flink, "job_server_java_launcher=false")
    assert "Add job_endpoint=" in error("--runner=portable")
    nowhere = [f"job_endpoint=127.0.0.1:{free_port()}", "job_server_timeout=1"]
    assert "No job server answers" in error("--runner=portable", "--runner-options", *nowhere)


@pytest.mark.acceptance
def test_sparks_job_is_cancelled_by_ctrl_c_and_after_a_kill_by_the_next_command(engine, spark, command):
    with start(*command, *spark) as process:
        until(lambda: engine.jobs)
        os.killpg(process.pid, signal.SIGKILL)
    with start(*command, *spark) as process:
        until(lambda: engine.states == ["CANCELED", "RUNNING"])
        os.killpg(process.pid, signal.SIGINT)
        assert "Interrupted" in process.communicate()[1]
    until(lambda: engine.states == ["CANCELED", "CANCELED"], 10)


@pytest.fixture
def submit(engine, cluster, gs, corpus, vocab, reference):
    """Starts the service with a runner's flags, and returns a job of it that has reached the cluster."""

    def run(runner, flags):
        text = stores.upload({"corpus.txt": corpus.read_bytes()}, f"{gs}/text")
        cluster.serve("--no-worker", "--lease-seconds=5", f"--allow-url={text}", f"--runner-out={gs}/made", *flags)
        spec = {**reference.settings, "inputs": [text], "tokenizer": cluster.client.upload(vocab).ref}
        job, worker = cluster.client.submit("prepare", {**spec, "runner": runner}).id, cluster.worker("worker")
        until(lambda: engine.jobs)
        return job, worker

    return run


@pytest.mark.acceptance
def test_cancelling_through_the_service_reaches_spark(engine, spark, submit, cluster):
    job, _ = submit("SparkRunner", spark)
    cluster.client.cancel(job)
    until(lambda: engine.states == ["CANCELED"], 30)


@pytest.mark.acceptance
def test_the_service_itself_cancels_on_flink_and_takes_the_claim_away(engine, submit, cluster, gs):
    """The worker's machine is gone, as far as anyone can tell: all its processes are stopped."""
    job, worker = submit("FlinkRunner", engine.as_flink)
    processes = [psutil.Process(worker.pid), *psutil.Process(worker.pid).children(recursive=True)]
    try:
        for process in processes:
            process.suspend()
        assert folder_at(f"{gs}/made/{job}").exists(CLAIM)
        cluster.client.cancel(job)
        until(lambda: "Flink's job" in cluster.job_log(job), 30)
    finally:
        for process in processes:
            process.kill()
    assert (engine.states, folder_at(f"{gs}/made/{job}").exists(CLAIM)) == (["CANCELED"], False)


@pytest.fixture
def service(engine, gs, tmp_path, monkeypatch):
    """It settles ended jobs only when the test says so."""
    monkeypatch.setattr("maskmill_api.service.server._settle_runners", lambda *_: None)
    offered = {"runner": "FlinkRunner", "runner_out": f"{gs}/made", "runner_options": [f"flink_master={engine.url}"]}
    with contextlib.ExitStack() as stack:
        yield Service(stack, data_dir=tmp_path, allow_url=[f"{gs}/text"], **offered)


@pytest.fixture
def cancelled_job(service, engine, gs, vocab):
    """Makes a job that was cancelled while its worker was gone, and returns its id and its folder."""
    text = stores.upload({"corpus.txt": b"Some text.\n"}, f"{gs}/text")
    spec = {"inputs": [text], "tokenizer": service.client.upload(vocab).ref, "runner": "FlinkRunner"}

    def make():
        job = service.client.submit("prepare", spec).id
        assert Claimer(service.http).claim() == job
        folder = folder_at(stores.upload({CLAIM: b"{}"}, f"{gs}/made/{job}"))
        engine.submit(job_name_of(str(folder)))
        service.client.cancel(job)
        return job, folder

    return make


def test_a_cancelled_job_can_be_deleted_at_once_and_is_still_stopped(service, engine, cancelled_job):
    job, folder = cancelled_job()
    service.client.delete(job)
    assert (engine.states, folder.exists(CLAIM)) == (["CANCELED"], False)


def test_a_job_that_is_retried_while_another_is_settled_is_left_alone(service, engine, cancelled_job, monkeypatch):
    folders, revoke = dict(cancelled_job() for _ in range(2)), runners.claim.revoke

    def revoke_and_retry_the_other(location):
        revoke(location)
        service.client.retry(next(job for job in folders if job not in location))

    monkeypatch.setattr(runners.claim, "revoke", revoke_and_retry_the_other)
    runners.settle(service.context)
    assert sorted(engine.states) == ["CANCELED", "RUNNING"]
    assert sorted(folder.exists(CLAIM) for folder in folders.values()) == [False, True]
