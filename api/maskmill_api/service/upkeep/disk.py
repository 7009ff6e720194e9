"""Measuring the outputs of an earlier release's jobs, and deleting what has been unused for too long."""

from sqlalchemy import select

from maskmill.events import Listener, Notice
from maskmill.system.units import byte_size
from maskmill_api.service.context import Context
from maskmill_api.store import files, lifecycle, retention
from maskmill_api.store.pages import find
from maskmill_api.store.tables import jobs
from maskmill_api.store.tokens import Caller

_SERVICE = Caller("", "admin")


def measure_older_jobs(service: Context) -> None:
    with service.database.write(across_jobs=True) as connection:
        for job_id in connection.scalars(select(jobs.c.id).where(jobs.c.bytes.is_(None))).all():
            lifecycle.change(connection, job_id, bytes=files.size_of(service.data.of_job(job_id)))


def delete_expired(service: Context, listener: Listener) -> None:
    """Delete each job and upload that has been unused for `keep_days`, and say so."""
    if not (days := service.spec.keep_days):
        return
    with service.database.read() as connection:
        expired = retention.unused(connection, days, _SERVICE)
    for row in expired:
        source, _, row_id = row.ref.partition(":")
        with service.database.write(across_jobs=True) as connection:
            if not retention.unused(connection, days, _SERVICE, only=row.ref):  # Somebody has just used it.
                continue
            if source == "job":
                lifecycle.remove_job(connection, find(connection, jobs, row_id, _SERVICE, lock=True))
            else:
                lifecycle.remove_upload(connection, row_id)
        files.remove(service.data.of_job(row_id) if source == "job" else service.data.of_upload(row_id))
        listener(Notice(f"Deleted {row.ref} of {row.owner} ({byte_size(row.bytes)}), unused for {days:g} days."))
