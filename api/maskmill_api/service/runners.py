"""Jobs on the remote runner that the operator has set up: what they may choose, and ending them when cancelled."""

import contextlib
import dataclasses
import re
from typing import Any

from sqlalchemy import Connection, select

from maskmill.errors import InputError, MaskmillError
from maskmill.interop.dataflow import Dataflow
from maskmill.interop.flink import Flink
from maskmill.phrases import Phrase, Setting
from maskmill.specs.runners import GOOGLE_SETTINGS, RUNNERS, RunnerSettings, job_name_of, parse_options
from maskmill.storage import claim
from maskmill.storage.object_store import plain_url
from maskmill_api.service.context import Context
from maskmill_api.service.references import References
from maskmill_api.settings import ServeSpec
from maskmill_api.store import lifecycle, records
from maskmill_api.store.database import now
from maskmill_api.store.pages import AnyRow
from maskmill_api.store.tables import jobs

# A job may set only these of Beam's options. Most others name a host, an image or a program.
_JOBS_OPTIONS = ("num_workers", "max_num_workers", "machine_type", "disk_size_gb", "parallelism", "max_parallelism")


def admit_runner(spec: RunnerSettings, references: References, offered: ServeSpec) -> None:
    """Refuse a runner that the operator does not offer, options that are the operator's, and text out of its reach."""
    for name in GOOGLE_SETTINGS:
        with references.blaming(name):
            if getattr(spec, name):
                raise InputError(Phrase("The service has its own {}.", Setting(name)), "Leave it out.")
    if not spec.is_distributed:
        return
    with references.blaming("runner"):
        if spec.runner != offered.runner:
            raise InputError(
                f"The service has no {spec.runner}.", "Leave it out, or have the service started with it."
            )
    allowed = [name for name in _JOBS_OPTIONS if name not in dict(parse_options(offered.runner_options))]
    with references.blaming("runner_options"):
        for name, value in parse_options(spec.runner_options):
            if name not in allowed or not re.fullmatch(r"\w[\w-]*", value or ""):
                raise InputError(f"{name} is not a job's to set.", f"Give NAME=VALUE for any of {', '.join(allowed)}.")
    for reference in references.all:
        with references.blaming(reference.field):
            if reference.role == "corpus" and not reference.url:
                raise InputError(f"{spec.runner}'s workers cannot see {reference.text}.", "Give the URL of a bucket.")


def remote_columns(job_id: str, spec: dict[str, Any], offered: ServeSpec) -> dict[str, Any]:
    """Return where a remote job's output and its job on Dataflow will be. It is empty for any other job.

    They are stored with the job, so that they can be found whatever the service's settings are later.
    """
    if "runner" not in spec or not RUNNERS[spec["runner"]].is_distributed:
        return {}
    location = plain_url(f"{offered.runner_out}/{job_id}")
    is_dataflow = offered.runner_kind.on_google
    return {"location": location, "dataflow": Dataflow.of(offered, location).model_dump() if is_dataflow else None}


def remote_settings(job: AnyRow, offered: ServeSpec) -> dict[str, Any]:
    """Return the operator's settings that are added to a remote job's spec when it starts."""
    if not job.location:
        return {}
    if job.spec["runner"] != offered.runner:
        raise InputError(f"The service no longer has {job.spec['runner']}.", "Submit a new job.")
    options = [*job.spec.get("runner_options", []), *offered.runner_options]
    return {**offered.given(RunnerSettings), "runner_options": options, "out": job.location}


def settle(service: Context) -> None:
    """Cancel the runner's part of the jobs that have ended. The service does it, as their workers may be gone."""
    with service.database.read() as connection:
        ended = connection.scalars(select(jobs.c.id).where(jobs.c.needs_settling)).all()
    for job_id in ended:
        with service.database.read() as connection:  # It may have been retried while we waited for another's runner.
            job = connection.execute(select(jobs).where(jobs.c.id == job_id, jobs.c.needs_settling)).first()
        if job:
            with contextlib.suppress(MaskmillError):  # It is tried again in a moment.
                (_settle_dataflow if job.dataflow else _settle_elsewhere)(service, job)


def settle_at_once(service: Context, job: AnyRow) -> None:
    """Try once more to end the part on a runner, for a job that was deleted or moved, which `settle` cannot find."""
    if job.needs_settling:
        with contextlib.suppress(MaskmillError):
            _stop_workers(service, job)


def _stop_workers(service: Context, job: AnyRow) -> list[str]:
    """End a job's part on any runner but Dataflow, and return the ids of the jobs that were cancelled on Flink.

    Without the claim, its workers fail at their next write.
    """
    try:
        claim.revoke(job.location)
    finally:  # Flink is told even while the bucket is away.
        flink = Flink.of(service.spec)
        cancelled = flink.cancel(job_name_of(job.location)) if flink else []
    return cancelled


def _settle_elsewhere(service: Context, job: AnyRow) -> None:
    cancelled = _stop_workers(service, job)
    with service.database.write(across_jobs=True) as connection:
        if current := _still_unsettled(connection, job):
            for flinks_id in cancelled:
                records.note(connection, job.id, f"Flink's job {flinks_id}: cancelled.")
            _stop_watching_after_lease(service, connection, current)


def _settle_dataflow(service: Context, job: AnyRow) -> None:
    """Cancel a job's part on Dataflow if that still runs, record its state, and stop watching once it has ended."""
    dataflow = Dataflow.model_validate(job.dataflow)
    found = dataflow.active_job() or (dataflow.job(job.runner_job["id"]) if job.runner_job else None)
    if found and found.state in ("pending", "running") and job.state != "succeeded":
        dataflow.cancel(found.id)
    with service.database.write(across_jobs=True) as connection:
        if not (current := _still_unsettled(connection, job)):
            return
        if found and (described := dataclasses.asdict(found)) != current.runner_job:
            lifecycle.change(connection, job.id, runner_job=described)
            records.note(connection, job.id, f"Dataflow's job {found.id}: {found.state}.")
        if not (found and found.is_active):
            _stop_watching_after_lease(service, connection, current)


def _still_unsettled(connection: Connection, job: AnyRow) -> AnyRow | None:
    current = connection.execute(select(jobs).where(jobs.c.id == job.id).with_for_update()).first()
    return current if current and current.needs_settling else None


def _stop_watching_after_lease(service: Context, connection: Connection, job: AnyRow) -> None:
    """Until its lease is over, a worker may yet submit the job."""
    if now(connection) - job.finished_at > service.spec.lease_seconds:
        lifecycle.change(connection, job.id, needs_settling=None)
