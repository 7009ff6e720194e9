"""The compose file and the Dockerfiles. No Docker engine takes part: each image is built in a clean Debian root."""

import contextlib
import json
import os
import re
import shutil
import subprocess

import psutil
import pytest

from benchmarks.postgresql import PostgreSQL
from maskmill_api import ApiError, Client
from tests.acceptance.images import PROJECT, Image, bootstrap
from tests.services import until

pytestmark = pytest.mark.acceptance
HEAVY = {"service": {"fastapi"}, "pipeline": {"apache_beam"}, "trainer": {"apache_beam", "torch"}}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    debian = bootstrap(folder / "debian")
    yield lambda dockerfile, target=None: Image(debian, folder / (target or "image"), dockerfile, target)
    shutil.rmtree(folder)


@pytest.fixture
def compose(tmp_path):
    """`docker/up` runs for real, with a `docker` that asks Compose for the resolved file in place of starting it."""
    program = shutil.which("docker-compose")
    assert program, "Put docker-compose on the PATH; conda-forge has it."
    folder = shutil.copytree(PROJECT / "docker", tmp_path / "docker", ignore=shutil.ignore_patterns(".env"))
    without_secrets = subprocess.run([program, "config"], cwd=folder, capture_output=True, text=True)
    assert "required variable" in without_secrets.stderr
    (docker := tmp_path / "bin/docker").parent.mkdir()
    docker.write_text(
        f'#!/bin/sh\nshift\n[ "$1" = up ] && set --\n{program} $1 $2 config --format json >resolved.json\n'
    )
    docker.chmod(0o755)

    def resolved(*profile):
        environment = {**os.environ, "PATH": f"{docker.parent}:{os.environ['PATH']}"}
        subprocess.run([folder / "up", *profile], env=environment, check=True)
        assert (folder / ".env").stat().st_mode & 0o777 == 0o600
        return json.loads((folder / "resolved.json").read_text())["services"]

    return resolved


def test_the_gpu_profile_adds_a_trainer_and_the_secrets_stay(compose):
    usual, with_gpu = compose(), compose("gpu")
    trainer = with_gpu.pop("gpu-trainer")
    assert with_gpu["trainer"]["depends_on"].pop("gpu-trainer")["condition"] == "service_healthy"
    assert not usual["trainer"]["depends_on"].pop("gpu-trainer", {}).get("required")
    assert with_gpu == usual
    assert trainer["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert int(trainer["shm_size"]) >= 1 << 30
    assert (trainer["stop_grace_period"], trainer["command"][-2:]) == ("5m0s", ["--stop-seconds", "280"])
    assert usual["service"]["ports"][0]["host_ip"] == "127.0.0.1"


def test_the_compose_files_services_make_a_model_in_their_images(compose, build, cluster, corpus, tmp_path):
    services = compose()
    settings = services.pop("database")["environment"]
    database = cluster.enter_context(
        contextlib.closing(PostgreSQL(settings["POSTGRES_USER"], settings["POSTGRES_PASSWORD"]))
    )
    database.new_database(settings["POSTGRES_DB"])

    def on_loopback(text):
        text = text.replace("database:5432", f"127.0.0.1:{database.port}")
        text = re.sub(r"\b8000\b", str(cluster.port), text)
        return text.replace("//service:", "//127.0.0.1:").replace("0.0.0.0", "127.0.0.1")

    processes, checks = [], []
    for name, service in services.items():
        image = build(service["build"]["dockerfile"], stage := service["build"]["target"])
        assert image.libraries() & set().union(*HEAVY.values()) == HEAVY[stage]
        environment = {key: on_loopback(value) for key, value in service["environment"].items()}
        command = image.command([*image.entry_point, *map(on_loopback, service["command"])], environment)
        processes.append(cluster.enter_context(subprocess.Popen(command)))
        cluster.callback(processes[-1].kill)
        checks.append(image.command(map(on_loopback, image.health_check)))
        if name == "pipeline":  # It is started before the service, and waits.
            assert subprocess.run(checks[-1]).returncode
    until(lambda: not any(subprocess.run(check, capture_output=True).returncode for check in checks))
    assert all(psutil.Process(process.pid).uids().effective for process in processes)

    with pytest.raises(ApiError, match="needs a token"):
        cluster.client.workers()
    client = cluster.client = Client(cluster.url, services["service"]["environment"]["MASKMILL_ADMIN_TOKEN"])
    (table := tmp_path / "notes.csv").write_text("id,note\n1,The cat sat on the mat.\n2,The dog did not.\n")
    assert client.preview({"inputs": [client.upload(table).ref]}).inputs[0].text_field == "note"
    inputs = [client.upload(corpus).ref]
    run = client.submit("run", {"inputs": inputs, "vocab_size": 200, "steps": 5})
    prepared = client.submit("prepare", {"inputs": inputs, "tokenizer": f"job:{run.id}"})
    trained = client.submit("train", {"dataset": f"job:{prepared.id}", "steps": 5})
    filled = client.submit("fill", {"checkpoint": f"job:{trained.id}", "sentence": "The [MASK] sat."})
    workers = [cluster.succeeded(job.id).worker for job in (run, prepared, trained, filled)]
    assert workers == ["cpu-trainer", "pipeline", "cpu-trainer", "cpu-trainer"]
    assert (client.download(trained.id, tmp_path / "model") / "model.safetensors").exists()
    assert client.examples(prepared.id)[0].tokens[0] == "[CLS]"
    for process in processes:
        process.terminate()
        assert process.wait(30) == 0


def test_the_image_for_dataflow_prepares_a_dataset(build, corpus, vocab):
    """Beam's own image is not under it, so its entry point has not run."""
    image = build("docker/Dockerfile.dataflow")
    text, words = (shutil.copy(path, image.path("/tmp")).removeprefix(str(image.root)) for path in (corpus, vocab))
    for command in (["prepare", text, "--tokenizer", words, "--out", "/tmp/dataset"], ["verify", "/tmp/dataset"]):
        subprocess.run(image.command(["maskmill", *command]), check=True)
