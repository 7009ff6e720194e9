"""Beam's own `DataflowRunner` builds and submits each job. The service is a stand-in."""

import contextlib
import itertools
import json
import os
import signal
import string
import subprocess
import sys
from pathlib import Path

import pytest

from maskmill_api import ApiError
from tests import stores
from tests.cloud_storage import CloudStorage, sign_in
from tests.dataflow import DataflowService
from tests.engines import wait_for
from tests.runs import SHAPE, started
from tests.samples import files_of
from tests.services import Service, until
from tests.stores import objects_of, upload

PROJECT = Path(__file__).parents[2]
OWN_ENVIRONMENT = dict(os.environ)


@pytest.fixture
def dataflow(gs, storage_emulator, corpus, tmp_path, monkeypatch):
    """Beam speaks REST to a "sandbox", and checks the options as it does for Google's own endpoint.

    That check allows no port, so the stand-in acts as the proxy for a name that cannot exist.
    """
    service = DataflowService(tmp_path)
    service.text = upload({"corpus.txt": corpus.read_bytes()}, f"{gs}/text")
    sign_in(monkeypatch, tmp_path)
    with stores.serving(service) as port, stores.serving(CloudStorage(storage_emulator)) as storage:
        stores.use_endpoint(monkeypatch, "STORAGE_EMULATOR_HOST", storage)
        for variable in ("http_proxy", "https_proxy"):  # The second keeps a stray request from reaching Google.
            monkeypatch.setenv(variable, f"http://127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
        service.endpoint = "http://sandbox.invalid"
        service.flags = ["--runner=DataflowRunner", "--project=my-project", "--region=my-region"]
        service.flags += ["--temp-location=gs://bucket", "--runner-options", f"dataflow_endpoint={service.endpoint}"]
        yield service


@pytest.mark.servers
def test_a_job_goes_out_with_credentials_and_a_whole_bucket_as_its_temp_location(dataflow, gs, reference):
    command = ["prepare", dataflow.text, "--out", f"{gs}/data", *reference.flags, *dataflow.flags]
    with started("-m", "maskmill_cli", *command) as process:
        wait_for(process, "Submitted")
        process.terminate()
        process.communicate()
    (job,) = dataflow.jobs
    assert dataflow.state(job) == "CANCELLED"
    assert dataflow.options(job)["pipelineUrl"].startswith("gs://bucket/maskmill-")


@pytest.mark.acceptance
def test_the_gcp_extra_alone_reaches_dataflow_and_with_beam_it_submits(dataflow, gs, reference, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)

    def install(extra):
        command = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python, f"{PROJECT}[{extra}]"]
        subprocess.run(command, check=True, env=OWN_ENVIRONMENT)

    install("gcp")
    job = f"Dataflow(project='my-project', region='my-region', name='a', endpoint='{dataflow.endpoint}')"
    ask = f"from maskmill.interop.dataflow import Dataflow; print({job}.active_job())"
    assert subprocess.check_output([python, "-c", ask], text=True, cwd=tmp_path) == "None\n"
    install("pipeline")
    command = ["prepare", dataflow.text, "--out", f"{gs}/data", *reference.flags, *dataflow.flags]
    with subprocess.Popen([python, "-m", "maskmill_cli", *command], stderr=subprocess.PIPE, text=True) as process:
        wait_for(process, "Submitted")
        process.kill()
    assert len(dataflow.jobs) == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--temp-location=gs://My-Bucket"], "--temp-location names no bucket"),
        (["--runner-options", "staging_location=/staging"], "staging_location in --runner-options names no bucket"),
    ],
)
def test_a_folder_that_beam_would_replace_is_refused(cli, flags, words):
    outcome = cli("prepare", "gs://corp/a", "--tokenizer=b", "--out=gs://corp/c", "--runner=dataflow", *flags)
    assert (outcome.status, words in outcome.err) == (2, True), outcome.err


def test_the_image_is_built_on_the_one_that_the_submitters_beam_asks_for(tmp_path):
    """`python` stands in for one with other versions, and `docker` prints its arguments."""
    (tmp_path / "apache_beam-2.99.0.dist-info").mkdir()
    (tmp_path / "apache_beam-2.99.0.dist-info/METADATA").write_text("Name: apache-beam\nVersion: 2.99.0\n")
    scripts = {
        "python": f'exec "{sys.executable}" -c "import sys; sys.version_info = (3, 13, 1, \'final\', 0); $2"',
        "docker": 'printf "%s\\n" "$@"',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": str(tmp_path)}
    words = subprocess.check_output([PROJECT / "docker/build-dataflow", "ours:1"], env=environment, text=True).split()
    pairs = list(itertools.pairwise(words))
    arguments = dict(value.split("=") for flag, value in pairs if flag == "--build-arg")
    before, _, after = (PROJECT / dict(pairs)["--file"]).read_text().partition("\nFROM ")
    assert all(f"\nARG {name}=" in before for name in arguments)
    assert string.Template(after.split()[0]).substitute(arguments) == "apache/beam_python3.13_sdk:2.99.0"
    assert dict(pairs)["--tag"] == "ours:1"


@pytest.mark.servers
@pytest.mark.acceptance
def test_a_command_attaches_to_its_job_and_gets_the_same_bytes(dataflow, gs, reference, cli):
    command = ["prepare", dataflow.text, "--out", f"{gs}/data", *reference.flags, *dataflow.flags, "max_num_workers=7"]
    with started("-m", "maskmill_cli", *command) as process:
        line = wait_for(process, "Submitted")
        process.kill()
    (job,) = dataflow.jobs
    assert f"https://console.cloud.google.com/dataflow/jobs/my-region/{job}?project=my-project" in line
    assert dataflow.jobs[job]["environment"]["workerPools"][0]["autoscalingSettings"]["maxNumWorkers"] == 7
    assert len(json.dumps(dataflow.jobs[job])) < 100_000

    other = cli(*command, "--seed=1")
    assert (other.status, f"{job} is still writing" in other.err) == (2, True), other.err
    with started("-m", "maskmill_cli", *command) as process:
        wait_for(process, "Attaching")
        dataflow.run(job)
        assert process.wait(120) == 0, process.stderr.read()
    assert list(dataflow.jobs) == [job]
    reference.assert_same(objects_of(f"{gs}/data"))


@pytest.mark.acceptance
def test_ctrl_c_cancels_a_failure_has_its_cause_and_a_wrong_option_is_refused(dataflow, gs, reference, cli):
    command = ["prepare", dataflow.text, "--out", f"{gs}/data", *reference.flags, *dataflow.flags]
    with started("-m", "maskmill_cli", *command, "sdk_container_image=images.test/maskmill:1") as process:
        wait_for(process, "Submitted")
        process.send_signal(signal.SIGINT)
        assert "Interrupted" in process.communicate()[1]
    (first,) = dataflow.jobs
    assert (dataflow.state(first), dataflow.options(first).get("extra_packages")) == ("CANCELLED", None)
    assert dataflow.options(first)["sdk_container_image"] == "images.test/maskmill:1"

    with started("-m", "maskmill_cli", *command) as process:
        wait_for(process, "Submitted")
        dataflow.errors[second := list(dataflow.jobs)[1]] = "Workflow failed.\nQuota 'CPUS' exceeded"
        dataflow.set_state(second, "FAILED")
        assert "has failed: Quota 'CPUS' exceeded. See https://" in process.communicate()[1]

    assert "Did you mean max_num_workers?" in cli(*command, "max_workers=3").err
    assert "num_workers: invalid int value" in cli(*command, "num_workers=many").err
    assert "Check --project" in cli(*command, "--project=another").err
    assert "Nothing can be staged in gs://missing/" in cli(*command, "--temp-location=gs://missing").err
    # Google's client answers the 401 by trying to renew its credentials.
    assert "Dataflow refuses: Anonymous credentials" in cli(*command, "no_auth").err
    assert len(dataflow.jobs) == 2


@pytest.mark.acceptance
def test_the_service_attaches_after_a_workers_end_and_cancels_without_one(dataflow, gs, reference, cluster, vocab):
    cluster.serve(
        "--no-worker", "--lease-seconds=3", f"--allow-url={gs}/text", f"--runner-out={gs}/made", *dataflow.flags
    )
    client = cluster.client
    spec = {
        **reference.settings,
        "inputs": [dataflow.text],
        "tokenizer": client.upload(vocab).ref,
        "runner": "DataflowRunner",
    }
    job = client.submit("prepare", {**spec, "runner_options": ["max_num_workers=3"]}).id
    worker = cluster.worker("stopped")
    remote = until(lambda: client.job(job).runner_job)
    assert (remote.state, remote.id in remote.url, dataflow.options(remote.id)["max_num_workers"]) == (
        "pending",
        True,
        3,
    )
    worker.terminate(), worker.wait()
    worker = cluster.worker("killed")
    until(lambda: "Attaching" in cluster.job_log(job))
    worker.kill()
    worker = cluster.worker("last")
    until(lambda: cluster.job_log(job).count("Attaching") == 2)
    dataflow.run(remote.id)
    assert (cluster.succeeded(job).runner_job.state, list(dataflow.jobs)) == ("succeeded", [remote.id])
    reference.assert_same(objects_of(f"{gs}/made/{job}"))

    (cluster.data / "config.json").write_text(json.dumps(SHAPE))
    cluster.succeeded(client.submit("train", {"dataset": f"job:{job}", "model": "config.json", "steps": 2}).id)
    assert client.manifest(job).fingerprint == reference.manifest.fingerprint
    assert len(client.examples(job)) == 5

    job = client.submit("prepare", spec).id
    remote = until(lambda: client.job(job).runner_job)
    worker.kill()
    client.cancel(job)
    until(lambda: client.job(job).runner_job.state == "cancelled")
    assert dataflow.state(remote.id) == "CANCELLED"


def test_buckets_endpoints_and_images_are_the_operators(tmp_path, vocab):
    offered = {"runner": "DaskRunner", "runner_out": "gs://made/here", "runner_options": ["max_num_workers=9"]}
    with contextlib.ExitStack() as stack:
        client = Service(stack, data_dir=tmp_path, allow_url=["gs://corp/text/"], **offered).client
        spec = {"inputs": ["gs://corp/text/*.txt"], "tokenizer": client.upload(vocab).ref, "runner": "DaskRunner"}
        assert client.submit("prepare", {**spec, "runner_options": ["num_workers=2"]}).state == "queued"
        for field, value in [
            ("inputs", ["gs://corp/text-2/a.txt"]),
            ("inputs", ["gs://corp/text/../a.txt"]),
            ("inputs", ["corpus.txt"]),
            ("runner", "FlinkRunner"),
            ("runner_options", ["dask_client_address=tcp://127.0.0.1:9"]),
            ("runner_options", ["max_num_workers=900"]),
            ("runner_options", ["machine_type=a --setup_file=b"]),
        ]:
            with pytest.raises(ApiError) as refusal:
                client.submit("prepare", {**spec, field: value})
            assert (refusal.value.status, refusal.value.field) == (422, f"spec.{field}")


@pytest.mark.acceptance
def test_clean_runs_from_the_staged_graph_to_the_same_bytes(dataflow, gs, cli, tmp_path):
    command = ["clean", dataflow.text, "--repeated-lines=3", "--keep-dropped"]
    with started("-m", "maskmill_cli", *command, "--out", f"{gs}/clean", *dataflow.flags) as process:
        wait_for(process, "Submitted")
        dataflow.run(*dataflow.jobs)
        assert process.wait(120) == 0, process.stderr.read()
    assert cli(*command, "--out", tmp_path / "here").status == 0
    assert objects_of(f"{gs}/clean") == files_of(tmp_path / "here")
