"""Real jobs, with workers as processes of their own."""

import collections
import contextlib
import json
import shutil
import signal
import socket
import socketserver
import subprocess
import threading

import psutil
import pytest

from tests.runs import SHAPE
from tests.samples import numbered_documents, write_corpus
from tests.services import have_ended, tree_of, until

ENDLESS = {"steps": 10**6, "batch_size": 4, "save_every": 10**6, "eval_every": 10**6}


@pytest.fixture
def stocked(cluster, dynamic):
    shutil.copytree(dynamic.folder.path, cluster.data / "dataset")
    (cluster.data / "config.json").write_text(json.dumps(SHAPE))
    return cluster


def train(cluster, **spec):
    return cluster.client.submit("train", {"dataset": "dataset", "model": "config.json", **spec}).id


@contextlib.contextmanager
def relay(port):
    """Yields its URL, and all that passes through it each way."""
    seen = collections.defaultdict(bytearray)

    def copy(source, sink, direction):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                seen[direction, id(source)] += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as service:
                threading.Thread(target=copy, args=[self.request, service, "up"], daemon=True).start()
                copy(service, self.request, "down")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield (
            f"http://127.0.0.1:{server.server_address[1]}",
            lambda way: b"".join(v for k, v in list(seen.items()) if k[0] == way),
        )
        server.shutdown()


def test_from_a_corpus_to_a_model_with_curl_alone_and_the_bytes_cross_http(cluster, corpus, vocab, tmp_path):
    import transformers

    def curl(path, *options):
        command = ["curl", "--silent", "--fail-with-body", "--noproxy", "*", f"{cluster.url}/v1/{path}", *options]
        return subprocess.run(command, capture_output=True, check=True, cwd=tmp_path).stdout

    def submit(kind, **spec):
        return json.loads(curl("jobs", "--json", json.dumps({"kind": kind, "spec": spec})))["id"]

    cluster.serve_in_this_process()
    with relay(cluster.port) as (url, seen):
        cluster.worker("preparer", "--can", "prepare", url=url), cluster.worker("trainer", "--can", "train", url=url)
        text = json.loads(curl("uploads", "-F", f"file=@{corpus}"))["ref"]
        tokenizer = json.loads(curl("uploads?name=vocab.txt", "--data-binary", f"@{vocab}"))["ref"]
        prepared = submit("prepare", inputs=[text], tokenizer=tokenizer, max_seq_length=32, dupe_factor=2)
        trained = submit("train", dataset=f"job:{prepared}", steps=20, batch_size=8, log_every=5)
        scored = submit("eval", dataset=f"job:{prepared}", checkpoint=f"job:{trained}")
        until(lambda: json.loads(curl(f"jobs/{scored}"))["finished_at"])
    jobs = [json.loads(curl(f"jobs/{job}")) for job in (prepared, trained, scored)]
    assert [(job["error"], job["worker"]) for job in jobs] == [
        (None, "preparer"),
        (None, "trainer"),
        (None, "trainer"),
    ]
    assert jobs[2]["result"]["masked_lm_loss"] == pytest.approx(jobs[1]["result"]["after"]["masked_lm_loss"], abs=0.02)
    metrics = json.loads(curl(f"jobs/{trained}/metrics"))["items"]
    assert [line["step"] for line in metrics if line["split"] == "train"] == [1, 5, 10, 15, 20]
    assert b"held-out masked-LM loss" in curl(f"jobs/{trained}/logs")

    subprocess.run(["tar", "x"], input=curl(f"jobs/{trained}/model"), cwd=tmp_path, check=True)
    assert len(transformers.pipeline("fill-mask", model=str(tmp_path / "model"))("red [MASK] .")) == 5

    shard = curl(f"datasets/{prepared}/train/part-00000-of-00002.parquet")
    assert corpus.read_bytes() in seen("down")
    assert shard in seen("up")
    assert shard in seen("down")
    assert (tmp_path / "model/model.safetensors").read_bytes() in seen("up")
    assert str(tmp_path).encode() not in seen("down") + seen("up")
    until(lambda: not list(tmp_path.glob("*/work/workers/*/job")))


def test_serve_alone_is_a_working_system_for_the_jobs_commands(cluster, cli, corpus, tmp_path, monkeypatch):
    service = cluster.serve()
    monkeypatch.setenv("MASKMILL_SERVER", cluster.url)
    vocab = cli(
        "jobs", "submit", "vocab", corpus, "--upload", "--size", 200, "--name", "words", "--wait", "--json"
    ).json
    assert vocab["result"]["tokenizer"] == f"job:{vocab['id']}"
    cli("jobs", "download", vocab["id"], "--out", tmp_path / "tokenizer")

    (tmp_path / "texts").mkdir()
    for number in range(2):
        write_corpus(tmp_path / f"texts/{number}.txt", numbered_documents(20 + number, first=100 * number))
    flags = ["--tokenizer", tmp_path / "tokenizer", "--eval-input", tmp_path / "texts/1.txt", "--dupe-factor", 1]
    prepared = cli("jobs", "submit", "prepare", tmp_path / "texts", *flags, "--upload", "--json").json["id"]
    splits = cli("jobs", "wait", prepared, "--json").json["result"]["splits"]
    assert (splits["train"]["documents"], splits["eval"]["documents"]) == (20, 21)
    assert "⟦" in cli("jobs", "examples", prepared).out
    assert "manifest.json" in cli("jobs", "files", prepared).out
    assert f"job:{prepared}" in cli("jobs", "datasets").out

    (tmp_path / "--steps.jsonl").write_text('{"text": "Fine."}\n{"text": \n')
    upload = cli("jobs", "upload", tmp_path / "--steps.jsonl").out.strip()
    outcome = cli("jobs", "submit", "vocab", upload, "--wait")
    assert (outcome.status, f"{upload}/--steps.jsonl, line 2" in outcome.out) == (1, True), outcome
    (failed,) = cli("jobs", "list", "--state", "failed", "--json").json
    assert (failed["attempt"], "on_error: skip" in failed["error"]) == (1, True)
    assert cli("jobs", "retry", failed["id"]).status == cli("jobs", "cancel", failed["id"]).status == 0
    assert "Cancelled." in cli("jobs", "logs", failed["id"], "--follow").err
    assert cli("jobs", "delete", failed["id"]).status == cli("jobs", "delete", upload).status == 0
    assert (upload in cli("jobs", "uploads").out, cli("jobs", "show", failed["id"]).status) == (False, 2)
    assert "built-in" in cli("jobs", "workers").out
    loaded = " ".join(area.path for area in psutil.Process(service.pid).memory_maps())
    assert ("pydantic_core" in loaded, "libtorch" in loaded, "apache_beam" in loaded) == (True, False, False)
    service.terminate()
    assert service.wait(30) == 0
    assert "Traceback" not in cluster.log_of("service")


def test_cancel_saves_the_run_and_ends_the_whole_tree_and_a_kill_for_memory_is_named(stocked):
    stocked.serve_in_this_process()
    worker, job = stocked.worker("worker"), train(stocked, **ENDLESS, processes=2)
    step = until(
        lambda: (progress := stocked.client.job(job).run_progress) and progress.seconds_left and progress.done
    )
    tree = tree_of(worker)
    assert len(tree) >= 3
    assert (stocked.client.cancel(job).saving, stocked.client.job(job).state) == (True, "cancelled")
    (checkpoint,) = stocked.client.wait(job, 60).checkpoints
    assert int(checkpoint.rpartition("-")[2]) >= step
    until(lambda: have_ended(tree), 10)

    job = train(stocked, **ENDLESS)
    until(lambda: stocked.client.job(job).state == "running" and tree_of(worker))[0].kill()
    ended = stocked.client.wait(job, 30)
    assert (ended.state, ended.attempt, "ran out of memory. Lower micro_batch_size" in ended.error) == (
        "failed",
        1,
        True,
    )


@pytest.mark.acceptance
def test_a_run_outlives_workers_the_service_and_the_database_and_ends_with_an_unbroken_runs_weights(stocked):
    from benchmarks.postgresql import PostgreSQL

    database = stocked.enter_context(contextlib.closing(PostgreSQL()))
    flags = ["--no-worker", "--lease-seconds", 4, "--database-url", database.new_database()]
    service, client = stocked.serve(*flags), stocked.client
    spec = {"steps": 900, "batch_size": 4, "save_every": 25, "eval_every": 300, "log_every": 1, "precision": "fp32"}
    job = train(stocked, **spec)

    def saved():
        return max((file.path for file in client.files(job) if file.path.endswith("state.json")), default="")

    def further_on(name):
        """The job is held still once this worker has returned a checkpoint, so that it cannot end too soon."""
        before, worker = saved(), stocked.worker(name)
        until(lambda: client.job(job).worker == name and stocked.has_checkpoint(job) and saved() > before)
        (child,) = tree_of(worker)
        child.suspend()
        return worker, child

    worker, child = further_on("killed")
    worker.kill(), child.resume()
    until(lambda: have_ended([child]), 10)

    worker, child = further_on("stopped")
    worker.terminate(), child.resume()
    assert worker.wait(60) == 0
    assert (client.job(job).state, "gave the job back" in stocked.job_log(job)) == ("queued", True)

    frozen, frozen_child = further_on("frozen")
    frozen.send_signal(signal.SIGSTOP)
    worker, child = further_on("last")
    frozen_child.resume(), frozen.send_signal(signal.SIGCONT)
    until(lambda: "no longer ours" in stocked.log_of("frozen"))
    frozen.kill()

    service.kill(), service.wait()
    stocked.serve(*flags)
    database.crash(), child.resume()
    until(
        lambda: subprocess.run(
            ["curl", "-s", "--noproxy", "*", f"{stocked.url}/healthz"], capture_output=True
        ).stdout.count(b"Try again")
    )
    database.start()
    unbroken = train(stocked, **spec)
    stocked.worker("other")
    ended = stocked.succeeded(job)
    assert (ended.attempt, ended.worker, stocked.job_log(job).count("Resuming from")) == (4, "last", 3)
    stocked.succeeded(unbroken)

    def outcome(job):
        weights = (client.download(job, stocked.folder / job) / "model.safetensors").read_bytes()
        lines = [(line.split, line.step, line.figures["masked_lm_loss"]) for line in client.metrics(job)]
        return weights, sorted(lines), [file.path for file in client.files(job) if "tensorboard" not in file.path]

    assert outcome(job) == outcome(unbroken)
