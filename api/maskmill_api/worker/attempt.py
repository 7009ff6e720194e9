"""One attempt at a job: fetch, run, return, and say how it ended."""

import contextlib
import json
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from maskmill.errors import MaskmillError, explain
from maskmill.runs.run_folder import METRICS
from maskmill_api import limits
from maskmill_api.errors import ApiError, with_field_names
from maskmill_api.protocol import Assignment, Ending
from maskmill_api.schemas import ROLES, UNSTORABLE
from maskmill_api.worker.job_process import SPEC_FILE, JobProcess
from maskmill_api.worker.link import AbandonedError, Link
from maskmill_api.worker.outputs import DatasetOutputs, Outputs, RunOutputs
from maskmill_api.worker.reporter import Reporter
from maskmill_api.worker.staging import stage

_RETURNED = Ending(outcome="returned")


class Attempt:
    def __init__(
        self, assignment: Assignment, link: Link, server: str, folder: Path, environment: Mapping[str, str]
    ) -> None:
        self._assignment, self._link, self._folder, self._environment = assignment, link, folder, environment
        self._inputs_url = f"{server}/{link.path}/inputs/"
        # The job runs in `folder` and writes to one named as users name it, so its results need no translating.
        self._out = f"job:{assignment.job}"
        kind = (
            DatasetOutputs if assignment.kind == "prepare" else RunOutputs if assignment.kind == "train" else Outputs
        )
        self._reporter = Reporter(link, folder / self._out / METRICS, self._for_users)
        self._outputs = kind(link, folder / self._out, self._reporter)

    def run(self) -> Ending | None:
        """None if the service took no ending from us."""
        with self._reporter.reporting_every(min(1.0, self._assignment.lease_seconds / 4)):
            try:
                ending = self._work()
            except AbandonedError:
                ending = _RETURNED
            except OSError as error:
                ending = Ending(outcome="failed", error=self._for_users(f"On the worker: {explain(error)}"))
            except MaskmillError as error:
                ending = Ending(outcome="failed", error=self._for_users(str(error)))
            except Exception as error:  # A fault of ours must not take the worker, or the service around it, down.
                self._reporter.log(traceback.format_exc())
                ending = Ending(outcome="failed", error=self._for_users(f"The worker failed with {error!r}."))
            with contextlib.suppress(AbandonedError, ApiError):  # The lease then runs out, which queues the job again.
                self._reporter.flush()
                self._link.post("ending", ending)
                return ending
        return None

    def _work(self) -> Ending:
        inputs = stage(self._link, self._folder, self._reporter)
        self._outputs.restore()
        spec = ({} if self._assignment.kind == "eval" else {"out": self._out}) | inputs.spec
        urls = {name: self._inputs_url + quote(name, safe="/:") for name in inputs.streamed}
        for field in (field for field in spec if spec[field] and ROLES.get(field) == "dataset"):
            spec[field] = (
                [urls.get(name, name) for name in spec[field]]
                if isinstance(spec[field], list)
                else urls.get(spec[field], spec[field])
            )
        (self._folder / SPEC_FILE).write_text(json.dumps(spec))
        offline = {} if inputs.uses_hub else {"HF_HUB_OFFLINE": "1"}

        process = JobProcess(self._assignment.kind, self._folder, {**self._environment, **offline})
        with contextlib.closing(process):
            process.follow(self._link, self._reporter, self._reporter.log)
            while not process.has_ended(0.25):
                self._outputs.keep_up()
        self._link.check()
        self._outputs.keep_up()
        ending = process.ending(self._for_users)
        if ending.outcome == "succeeded":
            self._outputs.return_the_rest()
        elif ending.outcome == "interrupted":
            time.sleep(0.2)  # A signal to all processes at once may reach us a moment after the job.
        return _RETURNED if ending.outcome == "interrupted" and self._link.stop.is_set() else ending

    def _for_users(self, text: str) -> str:
        text = text.replace(f"{self._folder}/", "").replace(self._inputs_url, "")
        return UNSTORABLE.sub("\ufffd", with_field_names(text))[: limits.LOG_LINE_CHARACTERS]
