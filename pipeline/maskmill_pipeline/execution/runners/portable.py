"""The graph on Flink, Spark, or any other job server of Beam's.

A job's name is that of its folder and a random ending. So a command can cancel what earlier ones left running, and
later cancels only its own job, even if the folder has gone to another by then.
"""

import contextlib
import functools
import secrets
import threading
from collections.abc import Callable
from typing import Any

import grpc
from apache_beam.options.pipeline_options import PortableOptions
from apache_beam.portability.api import beam_job_api_pb2 as job_api
from apache_beam.runners import create_runner
from apache_beam.runners.portability.job_server import ExternalJobServer, StopOnExitJobServer
from apache_beam.runners.portability.portable_runner import TERMINAL_STATES

from maskmill.errors import InputError, MaskmillError, UnreachableError
from maskmill.events import Notice
from maskmill.interop.flink import Flink
from maskmill.phrases import Phrase, first_line
from maskmill.specs.runners import job_name_of
from maskmill.system.children import Channel
from maskmill.system.scratch import scratch_folder
from maskmill_pipeline.execution.runners.base import Runner
from maskmill_pipeline.execution.runners.job_server import JobServer
from maskmill_pipeline.execution.runners.remote import beam_options, remote_pipeline, watching
from maskmill_pipeline.execution.runners.shipping import shipping_options
from maskmill_pipeline.execution.workload import Workload

_NAME_OPTION = "beam:option:job_name:v1"
_TIMEOUT = 30


class Portable(Runner):
    def __init__(self, workload: Workload, channel: Channel) -> None:
        super().__init__(workload, channel)
        self._folders_name = job_name_of(str(workload.folders.out))
        self._name = f"{self._folders_name}-{secrets.token_hex(4)}"
        self._flink = Flink.of(workload.runner)
        self._turn = threading.Lock()  # A job that is on its way can be cancelled only once it is there.
        self._is_over = False
        self._server: JobServer | None = None
        self._result: Any = None

    def run(self) -> None:
        with scratch_folder() as scratch:
            ours = {"job_name": self._name, **shipping_options(self.workload, scratch)}
            try:
                self._run(self._connected(functools.partial(beam_options, self.workload.runner, ours, False)))
            except BaseException:
                self.cancel()
                raise
        with self._turn:
            if self._server:
                self._server.stop()

    def cancel(self) -> None:
        """Cancel on Flink last, when no job server can submit the job any more. Spark's job ends with its driver."""
        with self._turn:
            if self._is_over:
                return
            self._is_over = True
            if self._result:
                with contextlib.suppress(Exception):  # The job server may be gone.
                    self._result.cancel()
            if self._server:
                self._server.stop()
            if self._flink:
                with contextlib.suppress(UnreachableError):
                    self._flink.cancel(self._name)

    def _run(self, options: Any) -> None:
        pipeline = remote_pipeline(self.workload, self.workload.runner.runner, options)
        try:
            with watching(self.workload, self.channel, self.cancel):
                with self._turn:
                    self._require_not_cancelled()
                    self._result = pipeline.run()
                self.channel.send(Notice(f"Submitted the job {self._name}."))
                self._result.wait_until_finish()
        except (RuntimeError, grpc.RpcError) as error:  # Beam raises these for any end but success.
            cause = error.details() if isinstance(error, grpc.Call) else str(error).strip().rpartition("\n")[2]
            raise MaskmillError(f"The job {self._name} has ended: {cause}", "The same command goes on.") from None

    def _require_not_cancelled(self) -> None:
        if self._is_over:
            raise MaskmillError("The job was cancelled.")

    def _connected(self, make_options: Callable[[], Any]) -> Any:
        """Cancel the folder's earlier jobs, and return Beam's options with a job server that is ready."""
        portable = (options := make_options()).view_as(PortableOptions)
        if not portable.job_endpoint:
            portable.job_endpoint = self._start_server(make_options())  # Beam changes the options that it is given.
        elif portable.job_endpoint != "embed":
            self._cancel_earlier_on_server(portable.job_endpoint, portable.job_server_timeout)
        try:
            for job_id in self._flink.cancel(self._folders_name) if self._flink else ():
                self._tell_of_earlier(job_id)
        except UnreachableError as error:  # Java may have a way there that we lack, such as a certificate.
            self.channel.send(Notice(f"{error.cause} So cancelling will not reach Flink.", warning=True))
        return options

    def _start_server(self, options: Any) -> str | None:
        """Start the job server that Beam would, and return its endpoint. There is none if Beam submits a jar."""
        try:
            server = create_runner(self.workload.runner.runner).default_job_server(options)
            if not isinstance(server, StopOnExitJobServer):
                return None
            command, endpoint = server._job_server.subprocess_cmd_and_endpoint()
        except NotImplementedError:
            cause = Phrase("{runner} has no job server of its own.", runner=self.workload.runner.runner)
            raise InputError(cause, Phrase("Add job_endpoint=HOST:PORT to {runner_options}.")) from None
        except (ValueError, RuntimeError) as error:
            cause = Phrase("Beam's job server was not started: {}.", first_line(error))
            raise InputError(cause, Phrase("Check {runner_options}.")) from None
        last_act = functools.partial(self._flink.cancel, self._name) if self._flink else None
        with self._turn:
            self._require_not_cancelled()
            self._server = JobServer(list(map(str, command)), endpoint, last_act)
        self._server.wait_until_listening()
        return str(endpoint)

    def _cancel_earlier_on_server(self, endpoint: str, seconds_to_connect: int) -> None:
        try:
            service = ExternalJobServer(endpoint, seconds_to_connect).start()
        except grpc.FutureTimeoutError:
            raise UnreachableError(f"No job server answers at {endpoint}.", "Check job_endpoint.") from None
        with contextlib.suppress(grpc.RpcError):  # Not every job server lists its jobs.
            for job in service.GetJobs(job_api.GetJobsRequest(), timeout=_TIMEOUT).job_info:
                name = job.pipeline_options.fields[_NAME_OPTION].string_value
                if name.startswith(self._folders_name) and job.state not in TERMINAL_STATES:
                    service.Cancel(job_api.CancelJobRequest(job_id=job.job_id), timeout=_TIMEOUT)
                    self._tell_of_earlier(name)

    def _tell_of_earlier(self, job: str) -> None:
        self.channel.send(Notice(f"Cancelled the job {job}, which an earlier command had left running."))
