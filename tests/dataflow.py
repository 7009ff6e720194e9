"""A stand-in for the Dataflow service. It runs what Beam has staged, with the staged wheel as our only code."""

import json
import os
import re
import subprocess
import sys
import zipfile
from urllib.parse import urlsplit

from maskmill.storage import open_file
from tests.cloud_storage import has_token, refuse_anonymous

_ENDED = ("DONE", "FAILED", "CANCELLED")
_WORKER = """
import sys
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
import maskmill_pipeline.stages.steps as stages

assert stages.__file__.startswith(sys.argv[1]), stages.__file__
pipeline = beam_runner_api_pb2.Pipeline.FromString(open(f"{sys.argv[1]}/pipeline.pb", "rb").read())
for environment in pipeline.components.environments.values():
    environment.Clear()
    environment.urn = "beam:env:embedded_python:v1"
FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([]))
"""


class DataflowService:
    """It demands a token. A job stays pending until `run` is called."""

    def __init__(self, folder):
        self._folder, self.jobs, self.errors = folder, {}, {}

    def __call__(self, request):
        route = re.fullmatch(
            r"/v1b3/projects/my-project/locations/my-region/jobs/?([^/]*)/?(.*)", urlsplit(request.path).path
        )
        body = json.loads(request.body() or "{}")
        if not has_token(request):
            return refuse_anonymous(request)
        if not route:
            return request.reply({"error": {"code": 403, "message": "No such project"}}, 403)
        active = [job for job in self.jobs.values() if not job["currentState"].endswith(_ENDED)]
        if request.command == "POST":
            created = {**body, "id": f"2026-01-01_00_00_00-{len(self.jobs)}", "currentState": "JOB_STATE_PENDING"}
            job = next((job for job in active if job["name"] == body["name"]), created)
            return request.reply(self.jobs.setdefault(job["id"], job))
        if not route[1]:
            return request.reply({"jobs": active})
        if route[2] == "messages":
            return request.reply({"jobMessages": [{"messageText": self.errors[route[1]]}]})
        if request.command == "PUT":
            assert body["requestedState"] in ("JOB_STATE_CANCELLED", 5)
            self.set_state(route[1], "CANCELLED")
        return request.reply(self.jobs[route[1]])

    def state(self, job_id):
        return self.jobs[job_id]["currentState"].removeprefix("JOB_STATE_")

    def set_state(self, job_id, state):
        self.jobs[job_id]["currentState"] = f"JOB_STATE_{state}"

    def options(self, job_id):
        return self.jobs[job_id]["environment"]["sdkPipelineOptions"]["options"]

    def run(self, job_id):
        self.set_state(job_id, "RUNNING")
        (folder := self._folder / job_id).mkdir()
        with open_file(self.options(job_id)["pipelineUrl"]) as file:
            (folder / "pipeline.pb").write_bytes(file.read())
        with open_file(f"{self.options(job_id)['staging_location']}/extra_packages.txt") as file:
            wheel = file.read().decode().strip()
        with open_file(f"{self.options(job_id)['staging_location']}/{wheel}") as file:
            zipfile.ZipFile(file).extractall(folder)
        own = {"PYTHONPATH": str(folder), "MASKMILL_CACHE": str(folder / "cache")}
        command = [sys.executable, "-c", _WORKER, folder]
        ran = subprocess.run(command, cwd=folder, env={**os.environ, **own}, capture_output=True, text=True)
        self.errors[job_id] = ran.stderr
        if self.state(job_id) == "RUNNING":
            self.set_state(job_id, "FAILED" if ran.returncode else "DONE")
