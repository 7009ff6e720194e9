"""Services and workers to test with: in this process, or as processes of their own."""

import contextlib
import hashlib
import os
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace
from unittest import mock

import psutil

from benchmarks.postgresql import free_port
from maskmill import __version__
from maskmill.events import ignore
from maskmill.storage.http import connect, patiently
from maskmill_api import Client
from maskmill_api.protocol import new_id
from maskmill_api.service.context import Context
from maskmill_api.service.examiner import answer_to
from maskmill_api.service.server import listening
from maskmill_api.settings import ServeSpec, WorkerSpec
from maskmill_api.store import tokens
from maskmill_api.worker.job_process import run_in_child
from maskmill_api.worker.loop import work
from maskmill_cli.commands import COMMANDS
from maskmill_cli.service.commands import child_functions, corpus_functions

VOCAB_JOB = {"kind": "vocab", "spec": {"inputs": ["corpus.txt"]}}


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return value


class Service:
    """In this process, on a real socket. It looks into files here too, unless it is to be `isolated`."""

    def __init__(self, stack, isolated=False, **settings):
        self.context = Context(ServeSpec(**{"port": 0, **settings}), corpus_functions())
        if not isolated:
            self.context.examiner._ask = answer_to
        self.url, self.data, self._stack = stack.enter_context(listening(self.context)), self.context.data.path, stack
        self.http, self.client = self.http_as(None), stack.enter_context(Client(self.url))
        (self.data / "corpus.txt").write_text("Some text.\n")

    def http_as(self, token):
        return self._stack.enter_context(connect(self.url, token))

    def token(self, name, role="user"):
        with self.context.database.write() as connection:
            return tokens.create(connection, name, role)

    def queue(self, **labels):
        return self.client.submit(**VOCAB_JOB, **labels).id

    def log(self, job):
        return "\n".join(line.message for line in self.client.logs(job))

    def work_until(self, condition):
        """Be a worker that runs jobs in this process, so that none waits for PyTorch or Beam to load."""
        stop = threading.Event()

        def watch():
            try:
                until(condition, 240)
            finally:
                stop.set()

        threading.Thread(target=watch, daemon=True).start()
        spec = WorkerSpec(server=self.url, gpus="none", work_dir=self.context.data.own / "work")
        with mock.patch("maskmill_api.worker.attempt.run_in_child", _run_in_this_process):
            work(spec, child_functions(COMMANDS), None, stop, ignore)


def _run_in_this_process(call, folder, environment, link, reporter, meanwhile, seconds_to_cancel):
    if threading.current_thread() is not threading.main_thread():  # It runs beside another, and needs its own folder.
        return run_in_child(call, folder, environment, link, reporter, meanwhile, seconds_to_cancel)
    with contextlib.chdir(folder), mock.patch.dict(os.environ, environment), contextlib.ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(meanwhile)
        return call(SimpleNamespace(channel=SimpleNamespace(send=reporter)))


class Claimer:
    """Speaks the workers' protocol, and runs nothing."""

    def __init__(self, http, **offer):
        self.http = http
        self.offer = {"id": new_id(), "name": "claimer", "version": __version__, "cores": 2, "gpus": []}
        self.offer |= {"can": ["prepare", "train", "run"], **offer}

    def claim(self):
        response = self.http.post("v1/claims", json=self.offer).raise_for_status()
        if response.status_code == 204:
            return None
        self.path = "v1/attempts/{job}/{attempt}".format(**response.json())
        return response.json()["job"]

    def report(self, sequence, **content):
        return self.http.post(f"{self.path}/reports", json={"sequence": sequence, **content})

    def put(self, name, content):
        digest = {"sha256": hashlib.sha256(content).hexdigest()}
        return self.http.put(f"{self.path}/files/{name}", content=content, params=digest)

    def end(self, outcome="succeeded", **content):
        return self.http.post(f"{self.path}/ending", json={"outcome": outcome, **content})

    def run(self, outcome="succeeded", files=None, **content):
        if job := self.claim():
            for name, data in (files or {}).items():
                self.put(name, data).raise_for_status()
            self.end(outcome, **content).raise_for_status()
        return job


class Cluster(contextlib.ExitStack):
    """Each process has a folder of its own, and a log there."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.url, self.data = f"http://127.0.0.1:{self.port}", folder / "service" / "maskmill-data"
        self.client = self.enter_context(Client(self.url))

    def start(self, name, *arguments, environment=None):
        (self.folder / name).mkdir(exist_ok=True)
        log = self.enter_context((self.folder / name / "log").open("a"))
        # One thread each: a run's weights depend on the count, and several of these share the cores.
        environment = {**os.environ, "OMP_NUM_THREADS": "1", **(environment or {})}
        command = [sys.executable, "-m", "maskmill_cli", *map(str, arguments)]
        process = subprocess.Popen(command, cwd=self.folder / name, stdout=log, stderr=log, env=environment)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def serve(self, *flags, **options):
        process = self.start("service", "serve", "--port", self.port, *flags, **options)
        self.wait_for_service()
        return process

    def serve_in_this_process(self):
        Service(self, data_dir=self.data, port=self.port)

    def wait_for_service(self):
        with connect(self.url, None) as http:
            patiently(lambda: http.get("healthz").raise_for_status(), "The service", 60)

    def worker(self, name, *flags, url=None, **options):
        own = ["--name", name, "--work-dir", "work", "--gpus", "none"]
        return self.start(name, "worker", "--server", url or self.url, *own, *flags, **options)

    def log_of(self, name):
        return (self.folder / name / "log").read_text()

    def job_log(self, job):
        return "\n".join(line.message for line in self.client.logs(job))

    def succeeded(self, job):
        ended = self.client.wait(job, timeout=240)
        assert ended.state == "succeeded", self.job_log(job)
        return ended

    def has_checkpoint(self, job):
        assert self.client.job(job).state in ("queued", "running"), self.job_log(job)
        return any(file.path.endswith("state.json") for file in self.client.files(job))


def tree_of(process):
    return psutil.Process(process.pid).children(recursive=True)


def have_ended(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))
