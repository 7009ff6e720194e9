"""Stand-ins for Flink's REST API and for Beam's Java job servers. Run as a module, this is such a job server."""

import contextlib
import secrets
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import psutil


def wait_for(process, words):
    """Return the first line with these words that a command prints."""
    seen = []
    assert any(seen.append(line) or words in line for line in process.stderr), "".join(seen)
    return seen[-1]


class Engine:
    """A cluster, with the routes that Flink has for listing and cancelling. A job runs until it is told otherwise."""

    def __init__(self):
        self.jobs = {}

    def __call__(self, request):
        path, body = urlsplit(request.path).path, request.body()
        if (request.command, path) == ("POST", "/submit"):
            return request.reply(self.submit(body.decode()))
        if (request.command, path) == ("GET", "/v1/jobs/overview"):
            return request.reply({"jobs": list(self.jobs.values())})
        if not (job := self.jobs.get(path.removeprefix("/v1/jobs/"))):
            return request.reply({"errors": ["Not found."]}, 404)
        if request.command == "PATCH":
            if job["state"] != "RUNNING":
                return request.reply({"errors": ["The job has ended."]}, 409)
            job["state"] = "CANCELED"
            return request.reply({}, 202)
        return request.reply(job)

    def submit(self, name):
        job_id = secrets.token_hex(16)
        return self.jobs.setdefault(job_id, {"jid": job_id, "name": name, "state": "RUNNING"})

    @property
    def states(self):
        return [job["state"] for job in self.jobs.values()]


def java_options(folder):
    """Return Beam's options for starting our job server in place of Java's, so that it downloads no jar."""
    (folder / "server.jar").touch()
    (folder / "java").write_text(f'#!/bin/sh\nexec "{sys.executable}" -P "{Path(__file__)}" "$@"\n')
    (folder / "java").chmod(0o755)
    jars = [f"{engine}_job_server_jar={folder}/server.jar" for engine in ("flink", "spark")]
    return [f"job_server_java_launcher={folder}/java", *jars, "environment_type=beam:env:embedded_python:v1"]


def job_servers(folder):
    """Return the running processes that `java_options` of this folder has led to."""
    jar = f"{folder}/server.jar"
    return [process for process in psutil.process_iter(["cmdline"]) if jar in (process.info["cmdline"] or ())]


def _serve(flags):
    """Be a job server. As in Beam's Java, Cancel only interrupts the wait for the job, which stops Spark's alone."""
    from apache_beam.runners.portability import local_job_service

    is_spark = "--spark-master-url" in flags
    engine = httpx2.Client(base_url=flags.get("--spark-master-url") or flags["--flink-master"])

    class Job(local_job_service.BeamJob):
        def _invoke_runner(self):
            name = self._pipeline_options["beam:option:job_name:v1"]
            path = f"v1/jobs/{engine.post('submit', content=name).json()['jid']}"
            while (state := engine.get(path).json()["state"]) == "RUNNING":
                if self.is_terminal_state(self.state):
                    if is_spark:
                        engine.patch(path)
                    threading.Event().wait()
                time.sleep(0.1)
            if state != "FINISHED":
                raise RuntimeError(f"The cluster's job is {state}.")
            return super()._invoke_runner()

    local_job_service.LocalJobServicer(beam_job_type=Job).start_grpc_server(int(flags["--job-port"]))
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()


if __name__ == "__main__":
    _serve(dict(zip(sys.argv[1:], sys.argv[2:], strict=False)))
