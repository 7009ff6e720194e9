"""No container is built or run. The compose file's commands run as processes, each in a venv like its image's."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.postgresql import PostgreSQL
from maskmill_api import ApiError, Client
from tests.services import until

pytestmark = pytest.mark.acceptance
PROJECT = Path(__file__).parents[2]
STAGES = dict(re.findall(r"FROM \S+ AS (\w+)\n(.*?)(?=\nFROM |\Z)", (PROJECT / "docker/Dockerfile").read_text(), re.S))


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


def install(stage, folder):
    (requirement,) = re.findall(r'pip install --constraint requirements.lock "(.*)"', STAGES[stage])
    assert "\nUSER maskmill\n" in STAGES[stage]
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    command = [
        folder / "bin/pip",
        "install",
        "--quiet",
        "--no-compile",
        "--constraint",
        "requirements.lock",
        requirement,
    ]
    subprocess.run(command, cwd=PROJECT, check=True)
    return {path.name.split("-")[0] for path in folder.glob("lib/*/site-packages/*.dist-info")}


def test_the_compose_files_commands_make_a_model(compose, cluster, corpus, vocab, tmp_path):
    services = compose()
    settings = services.pop("database")["environment"]
    database = cluster.enter_context(
        contextlib.closing(PostgreSQL(settings["POSTGRES_USER"], settings["POSTGRES_PASSWORD"]))
    )
    database.new_database(settings["POSTGRES_DB"])

    def here(text, name):
        """What Docker's network and volumes would give, on loopback and in folders."""
        text = text.replace("database:5432", f"127.0.0.1:{database.port}")
        text = re.sub(r"\b8000\b", str(cluster.port), text)
        text = text.replace("//service:", "//127.0.0.1:").replace("0.0.0.0", "127.0.0.1")
        return re.sub(r"(?<![\w/])/(data|work)\b", lambda folder: f"{tmp_path}/{name}{folder[0]}", text)

    processes, heavy = {}, {"service": {"fastapi"}, "pipeline": {"apache_beam"}, "trainer": {"apache_beam", "torch"}}
    for name, service in services.items():
        stage, venv = service["build"]["target"], tmp_path / name / "venv"
        assert install(stage, venv) & set().union(*heavy.values()) == heavy[stage]
        variables = dict(re.findall(r"(\w+)=(\S+)", STAGES["base"].splitlines()[0])) | service["environment"]
        environment = {key: here(value, name) for key, value in variables.items()} | {
            "PATH": f"{venv}/bin:/usr/bin:/bin"
        }
        command = [venv / "bin/maskmill", *(here(word, name) for word in service["command"])]
        processes[name] = cluster.enter_context(subprocess.Popen(command, env=environment, cwd=tmp_path / name))
        cluster.callback(processes[name].kill)
        check = [here(word, name) for word in json.loads(re.search(r"HEALTHCHECK .* CMD (.*)", STAGES[stage])[1])]
        services[name]["is_healthy"] = lambda check=check, env=environment: (
            not subprocess.run(check, env=env).returncode
        )
        if name == "pipeline":  # It is started before the service, and waits.
            assert not services[name]["is_healthy"]()
    until(lambda: all(service["is_healthy"]() for service in services.values()))

    with pytest.raises(ApiError, match="needs a token"):
        cluster.client.workers()
    client = cluster.client = Client(cluster.url, services["service"]["environment"]["MASKMILL_ADMIN_TOKEN"])
    prepared = client.submit("prepare", {"inputs": [client.upload(corpus).ref], "tokenizer": client.upload(vocab).ref})
    trained = cluster.succeeded(client.submit("train", {"dataset": f"job:{prepared.id}", "steps": 5}).id)
    assert (client.download(trained.id, tmp_path / "model") / "model.safetensors").exists()
    assert client.examples(prepared.id)[0].tokens[0] == "[CLS]"
    for process in processes.values():
        process.terminate()
        assert process.wait(30) == 0
