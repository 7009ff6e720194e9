"""Cancelling jobs through Flink's REST API. This needs no Beam.

Beam cannot do it: its job server only stops waiting for the job, and reports it as cancelled.
"""

from dataclasses import dataclass
from http import HTTPStatus

import httpx2

from maskmill.errors import UnreachableError
from maskmill.phrases import first_line
from maskmill.specs.runners import RunnerSettings, parse_options

_INSIDE_THE_JOB_SERVER = ("[auto]", "[local]", "[collection]")
_ENDING = ("CANCELLING", "CANCELED", "FAILED", "FINISHED")
_ENDED_MEANWHILE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
_TIMEOUT = 10


@dataclass(frozen=True)
class Flink:
    url: str

    @staticmethod
    def of(settings: RunnerSettings) -> "Flink | None":
        """Return the cluster that the settings name, if any."""
        master = (dict(parse_options(settings.runner_options)).get("flink_master") or "").strip()
        if not master or master in _INSIDE_THE_JOB_SERVER:
            return None
        return Flink(master if "://" in master else f"http://{master}")

    def cancel(self, name: str) -> list[str]:
        """Cancel the jobs whose names start with `name`, and return the ids of those that were still running."""
        try:
            with httpx2.Client(base_url=self.url, timeout=_TIMEOUT, follow_redirects=True) as http:
                jobs = http.get("v1/jobs/overview").raise_for_status().json()["jobs"]
                running = [job["jid"] for job in jobs if job["name"].startswith(name) and job["state"] not in _ENDING]
                for job_id in running:
                    answer = http.patch(f"v1/jobs/{job_id}", params={"mode": "cancel"})
                    if answer.status_code not in _ENDED_MEANWHILE:
                        answer.raise_for_status()
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError) as error:
            cause = f"Flink's REST API does not answer at {self.url} ({first_line(error)})."
            raise UnreachableError(cause, "Check flink_master.") from None
        return running
