"""Beam's own `DataflowRunner` builds and submits each job. The service is a stand-in."""

import contextlib
import json
import signal

import pytest

from maskmill_api import ApiError
from tests import stores
from tests.dataflow import DataflowService
from tests.runs import SHAPE, started
from tests.samples import files_of
from tests.services import Service, until
from tests.stores import objects_of, upload


@pytest.fixture
def dataflow(gs, corpus, tmp_path):
    service = DataflowService(tmp_path)
    service.text = upload({"corpus.txt": corpus.read_bytes()}, f"{gs}/text")
    with stores.serving(service) as port:
        service.flags = ["--runner=DataflowRunner", "--project=my-project", "--region=my-region"]
        service.flags += [f"--temp-location={gs}/temp", "--runner-options", "no_auth"]
        service.flags += [f"dataflow_endpoint=http://localhost:{port}"]
        yield service


def wait_for(process, words):
    seen = []
    assert any(seen.append(line) or words in line for line in process.stderr), "".join(seen)
    return seen[-1]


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
