"""Asking the Dataflow service about the job that writes a folder, and cancelling it. This needs no Beam."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from maskmill.errors import InputError, UnreachableError, require_extra
from maskmill.events import RunnerJob, RunnerState
from maskmill.phrases import Phrase, first_line
from maskmill.specs.runners import RunnerSettings, job_name_of, parse_options

_STATES: dict[str, RunnerState] = {
    **dict.fromkeys(("UNKNOWN", "STOPPED", "PENDING", "QUEUED"), "pending"),
    **dict.fromkeys(("CANCELLING", "DRAINING"), "cancelling"),
    **dict.fromkeys(("CANCELLED", "DRAINED", "UPDATED"), "cancelled"),
    "DONE": "succeeded",
    "FAILED": "failed",
}
_TIMEOUT = 60


class Dataflow(BaseModel):
    """The Dataflow job that writes one folder.

    Dataflow allows one active job of a name. So a name that is made from the folder is a lock, and needs no storing.
    """

    project: str
    region: str
    name: str
    endpoint: str | None = None
    anonymous: bool = False

    @classmethod
    def of(cls, settings: RunnerSettings, out: str) -> "Dataflow":
        options = dict(parse_options(settings.runner_options))
        return cls(
            project=settings.project or "",
            region=settings.region or "",
            name=job_name_of(out),
            endpoint=options.get("dataflow_endpoint"),
            anonymous="no_auth" in options,
        )

    def active_job(self) -> RunnerJob | None:
        with self._explained():
            found = self._jobs.list_jobs({**self._place, "filter": "ACTIVE"}, timeout=_TIMEOUT)
            return next((self._described(job) for job in found if job.name == self.name), None)

    def job(self, job_id: str) -> RunnerJob:
        with self._explained():
            return self._described(self._jobs.get_job({**self._place, "job_id": job_id}, timeout=_TIMEOUT))

    def cancel(self, job_id: str) -> None:
        request = {**self._place, "job_id": job_id, "job": {"requested_state": "JOB_STATE_CANCELLED"}}
        with self._explained():
            self._jobs.update_job(request, timeout=_TIMEOUT)

    def last_error(self, job_id: str) -> str:
        """Return the last line of the job's first error, which in a traceback is the cause."""
        request = {**self._place, "job_id": job_id, "minimum_importance": "JOB_MESSAGE_ERROR"}
        with self._explained():
            messages = self._client("MessagesV1Beta3Client").list_job_messages(request, timeout=_TIMEOUT)
            text = next((message.message_text.strip() for message in messages), "")
        return text.rpartition("\n")[2] or "it gave no cause"

    @property
    def _place(self) -> dict[str, str]:
        return {"project_id": self.project, "location": self.region}

    @cached_property
    def _jobs(self) -> Any:
        return self._client("JobsV1Beta3Client")

    def _client(self, kind: str) -> Any:
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import dataflow

        return getattr(dataflow, kind)(
            credentials=AnonymousCredentials() if self.anonymous else None,
            client_options={"api_endpoint": self.endpoint.rstrip("/")} if self.endpoint else None,
            transport="rest",
        )

    def _described(self, job: Any) -> RunnerJob:
        state = getattr(job.current_state, "name", "").removeprefix("JOB_STATE_")
        page = f"jobs/{quote(self.region)}/{quote(job.id, safe='')}?project={quote(self.project)}"
        return RunnerJob(job.id, _STATES.get(state, "running"), f"https://console.cloud.google.com/dataflow/{page}")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Restate the client's errors as ours, by whether trying again can help."""
        require_extra("gcp", "gcsfs", "google.cloud.dataflow")
        from google.api_core import exceptions
        from google.auth.exceptions import GoogleAuthError, TransportError

        try:
            yield
        except (OSError, TransportError, exceptions.ServerError, exceptions.TooManyRequests) as error:
            raise UnreachableError(f"Dataflow does not answer ({first_line(error)}).", "Try again.") from None
        except (GoogleAuthError, exceptions.GoogleAPIError) as error:
            fix = Phrase("Check {project}, {region} and your Google credentials.")
            raise InputError(f"Dataflow refuses: {first_line(error)}.", fix) from None
