"""One attempt at a job: fetch its inputs, run it, return its output, and say how it ended."""

import contextlib
import json
import time
import traceback
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from maskmill.errors import MaskmillError, StoppedError, explain
from maskmill.phrases import Phrase, Setting
from maskmill.runs.run_folder import METRICS
from maskmill.specs.runners import RUNNERS
from maskmill.system.children import ChildFailedError
from maskmill_api import limits
from maskmill_api.advice import for_jobs
from maskmill_api.errors import ApiError, in_keys, without_paths
from maskmill_api.kinds import KINDS, shaped_like
from maskmill_api.protocol import Assignment, Ending, Inputs
from maskmill_api.schemas import UNSTORABLE
from maskmill_api.worker.inputs import fetch_inputs
from maskmill_api.worker.job_process import JobFunction, run_in_child
from maskmill_api.worker.link import AbandonedError, Link
from maskmill_api.worker.outputs import DELIVERIES
from maskmill_api.worker.reporter import Reporter

_RETURNED = Ending(outcome="returned")
_SECONDS_TO_TELL_A_RUNNER = 30  # A cancelled job on Flink or Spark must tell its job server.
_MEMORY_SETTINGS = ("micro_batch_size", "workers", "batch_size", "sample_size")  # A kind's first saves the most.


class Attempt:
    """A worker's one try at a job, in a folder that it has to itself."""

    def __init__(self, assignment: Assignment, link: Link, server: str, folder: Path) -> None:
        self._assignment, self._kind, self._link, self._folder = assignment, KINDS[assignment.kind], link, folder
        self._inputs_url = f"{server}/{link.path}/inputs/"
        # The job runs in `folder` and writes to one named as users name it, so its results need no translating.
        self._out = f"job:{assignment.job}"
        self._reporter = Reporter(link, folder / self._out / METRICS, self._for_users)
        self._outputs = DELIVERIES[self._kind.delivery or "files"](link, folder / self._out, self._reporter)

    def run(self, function: JobFunction, environment: Mapping[str, str]) -> Ending | None:
        """Run the job and tell the service how it ended. Return that, or None if the service did not take it."""
        with self._reporter.reporting_every(min(1.0, self._assignment.lease_seconds / 4)):
            try:
                ending = Ending(outcome="succeeded", result=self._work(function, environment))
            except AbandonedError:
                ending = _RETURNED
            except StoppedError as error:
                time.sleep(0.2)  # A signal to all processes at once may reach us a moment after the job.
                interrupted = Ending(outcome="interrupted", error=self._for_users(error.cause))
                ending = _RETURNED if self._link.is_stopping else interrupted
            except OSError as error:
                ending = self._failed("On the worker: " + explain(error).message)
            except ChildFailedError as error:
                fix = self._memory_fix() if error.was_killed else "See the job's log."
                ending = self._failed(f"{error.cause} " + fix)
            except MaskmillError as error:
                ending = self._failed(error.message)
            except Exception as error:  # A fault of ours must not take the worker, or the service around it, down.
                self._reporter.log(traceback.format_exc())
                ending = self._failed(f"The worker failed with {error!r}.")
            with contextlib.suppress(AbandonedError, ApiError):  # The lease then runs out, which queues the job again.
                self._reporter.flush()
                self._link.post("ending", ending)
                return ending
        return None

    def _work(self, function: JobFunction, environment: Mapping[str, str]) -> dict[str, Any]:
        inputs = fetch_inputs(self._link, self._folder, self._reporter)
        self._outputs.restore()
        if not inputs.uses_hub:
            environment = {**environment, "HF_HUB_OFFLINE": "1"}
        call, keep_up = partial(function, self._spec_of(inputs)), self._outputs.keep_up
        grace = _SECONDS_TO_TELL_A_RUNNER if RUNNERS[inputs.spec.get("runner", "DirectRunner")].is_distributed else 0
        result = run_in_child(call, self._folder, environment, self._link, self._reporter, keep_up, grace)
        self._outputs.return_the_rest()
        named: dict[str, Any] = json.loads(json.dumps(result).replace(self._inputs_url, ""))  # As the spec has them.
        return named

    def _spec_of(self, inputs: Inputs) -> dict[str, Any]:
        """Return the spec that the job gets, with its output folder, and a URL for each dataset that it streams."""
        spec = dict(inputs.spec)
        if self._kind.delivery and self._kind.takes_out(spec):
            spec.setdefault("out", self._out)  # The service gives a job on a remote runner a folder in a bucket.
        urls = {name: self._inputs_url + quote(name, safe="/:") for name in inputs.streamed}
        for field, role, names in self._kind.inputs_of(inputs.spec):
            if role == "dataset":
                spec[field] = shaped_like(spec[field], [urls.get(name, name) for name in names])
        return spec

    def _failed(self, message: str) -> Ending:
        field = next((name for name in for_jobs(message).settings if name in self._kind.spec.model_fields), None)
        return Ending(outcome="failed", error=self._for_users(message), error_field=field)

    def _memory_fix(self) -> Phrase:
        if names := [Setting(name) for name in _MEMORY_SETTINGS if name in self._kind.spec.model_fields]:
            return Phrase("Lower {}, or use a worker with more memory.", names[0])
        return Phrase("Use a worker with more memory.")

    def _for_users(self, message: str) -> str:
        """Return a message as the service stores it: with keys for settings, and with no path of this machine's."""
        text = in_keys(without_paths(message, {f"{self._folder}/": "", self._inputs_url: ""}))
        return UNSTORABLE.sub("\ufffd", text)[: limits.LOG_LINE_CHARACTERS]
