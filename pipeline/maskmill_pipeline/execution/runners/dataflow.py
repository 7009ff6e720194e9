"""The graph on Google Cloud Dataflow. A job that is there already is followed, and no second one is started."""

import contextlib
import io
import threading
import time
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions
from google.api_core.exceptions import ClientError
from google.auth.exceptions import GoogleAuthError

from maskmill.errors import InputError, MaskmillError, UnreachableError
from maskmill.events import Notice, RunnerJob
from maskmill.interop.dataflow import Dataflow
from maskmill.phrases import Phrase, first_line
from maskmill.system.children import Channel
from maskmill.system.scratch import scratch_folder
from maskmill_pipeline.execution.runners.base import Runner
from maskmill_pipeline.execution.runners.remote import Watcher, beam_options, remote_pipeline
from maskmill_pipeline.execution.runners.shipping import shipping_options
from maskmill_pipeline.execution.workload import Workload
from maskmill_pipeline.stages.folders import DATAFLOW, FAILURE
from maskmill_pipeline.stages.reporting import AlreadyPreparedError

_LONGEST_PAUSE, _PATIENCE = 15, 900


class OnDataflow(Runner):
    def __init__(self, workload: Workload, channel: Channel) -> None:
        super().__init__(workload, channel)
        self._folders = workload.folders
        self._service = Dataflow.of(workload.runner, str(self._folders.out))
        self._submitting = threading.Lock()  # A job that is on its way can be cancelled only once it is there.
        self._told: RunnerJob | None = None

    def run(self) -> None:
        if found := self._service.active_job():
            self._tell(found, "Attaching to Dataflow's job")
            if found.state != "cancelling":
                return self._require_success(self._follow(found))
            self._wait_for_end(found)
        self._folders.work.remove(FAILURE)
        with self._submitting:
            self._folders.work.put(DATAFLOW, self._service.model_dump_json().encode())
            submitted = self._service.job(self._submit())
        self._tell(submitted, "Submitted Dataflow's job")
        return self._require_success(self._follow(submitted))

    def cancel(self) -> None:
        with self._submitting:
            if (found := self._service.active_job()) and found.state != "cancelling":
                self._service.cancel(found.id)

    def _submit(self) -> str:
        from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner

        spec = self.workload.runner
        place = {"project": spec.project, "region": spec.region}
        # A bundle is a worker's thread, and Beam's default of a dozen would each hold a bucket.
        ours = {"job_name": self._service.name, "number_of_worker_harness_threads": 1}
        with scratch_folder() as scratch:
            options = beam_options(spec, {**place, **ours, **shipping_options(self.workload, scratch)})
            for name, folder in spec.google_folders.items():
                setattr(options.view_as(GoogleCloudOptions), name, folder)
            try:
                pipeline = remote_pipeline(self.workload, DataflowRunner(), options)
                self._require_staging(options)
                return str(pipeline.run().job_id())
            except (ValueError, ClientError, GoogleAuthError) as error:
                cause = " ".join(str(error).split()).rstrip(".")
                raise InputError(f"The job was not submitted: {cause}.", "Check the runner's options.") from None

    def _require_staging(self, options: Any) -> None:
        """Stage a small file once. Beam would try for ten minutes if the bucket is missing or closed to us."""
        from apache_beam.runners.dataflow.internal.apiclient import DataflowApplicationClient

        google = options.view_as(GoogleCloudOptions)
        folder, name = google.staging_location or google.temp_location, f"{self._service.name}.{time.time()}.trial"
        try:
            DataflowApplicationClient(options).stage_file(folder, name, io.BytesIO(b"trial"))
        except OSError as error:
            if isinstance(error.__context__, ClientError):
                fix = Phrase("Check {temp_location}, and that your Google credentials may write there.")
                raise InputError(f"Nothing can be staged in {folder}: {first_line(error.__context__)}.", fix) from None
            raise

    def _follow(self, found: RunnerJob) -> RunnerJob:
        watcher = Watcher(self.workload, self.channel.send)
        try:
            return self._wait_for_end(found, watcher)
        except (InputError, AlreadyPreparedError):
            with contextlib.suppress(MaskmillError):  # Dataflow would try the bundle three times more.
                self.cancel()
            raise

    def _wait_for_end(self, found: RunnerJob, watcher: Watcher | None = None) -> RunnerJob:
        started = answered = time.monotonic()
        while found.is_active:
            pause = watcher.pause_after_look() if watcher else 1
            time.sleep(max(pause, min((time.monotonic() - started) / 20, _LONGEST_PAUSE)))
            try:
                found, answered = self._service.job(found.id), time.monotonic()
            except UnreachableError as error:
                if time.monotonic() - answered > _PATIENCE:
                    raise UnreachableError(
                        error.message, "Its job goes on, and the same command attaches to it."
                    ) from None
            if found != self._told:
                self._tell(found, "Dataflow's job")
        if watcher:
            watcher.look()
        return found

    def _require_success(self, ended: RunnerJob) -> None:
        if ended.state == "failed":
            raise MaskmillError(
                f"Dataflow's job has failed: {self._service.last_error(ended.id)}.", f"See {ended.url}"
            )
        if ended.state != "succeeded" or not self._folders.out.exists(self.workload.last_file):
            raise MaskmillError(
                f"Dataflow's job was {ended.state} before its output was whole.", "The same command goes on."
            )

    def _tell(self, found: RunnerJob, opening: str) -> None:
        link = "" if self._told and self._told.id == found.id else f" {found.url}"
        self.channel.send(Notice(f"{opening} {found.id}: {found.state}.{link}", runner_job=found))
        self._told = found
