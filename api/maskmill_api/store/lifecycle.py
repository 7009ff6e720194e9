"""A job's changes of state, and what they mean for the jobs that need its output.

All of these run in a transaction that is `across_jobs`, and take rows that it has locked.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from maskmill.specs.training import TrainSettings
from maskmill_api.errors import ApiError
from maskmill_api.protocol import new_id
from maskmill_api.schemas import UNFINISHED, Submission
from maskmill_api.settings import State
from maskmill_api.store import records
from maskmill_api.store.database import now
from maskmill_api.store.pages import AnyRow
from maskmill_api.store.tables import job_inputs, jobs, uploads

_NOT_RUNNING = {"queue": None, "worker_id": None, "lease_ends": None, "has_shards": None}


def change(connection: Connection, job_id: str, **values: Any) -> AnyRow:
    return connection.execute(update(jobs).where(jobs.c.id == job_id).values(values).returning(jobs)).one()


def submitted_with(connection: Connection, owner: str, key: str | None, digest: str) -> AnyRow | None:
    if key is None:
        return None
    job = connection.execute(select(jobs).where(jobs.c.owner == owner, jobs.c.idempotency_key == key)).first()
    if job and job.request_digest != digest:
        message = f"This Idempotency-Key made job {job.id}, from another request. Use a new key for a new job."
        raise ApiError(422, message, "Idempotency-Key")
    return job


def submit(
    connection: Connection, request: Submission, owner: str, refs: Collection[str], key: str | None, digest: str
) -> AnyRow:
    """`refs` are the uploads and the jobs that it reads."""
    spec = request.spec.model_dump(mode="json", exclude_unset=True)
    needs = "cuda" if spec.get("device") == "cuda" else "train" if request.kind in ("train", "eval") else "prepare"
    waiting_for = _unfinished_among(connection, refs)
    values = {
        **request.model_dump(exclude={"spec"}),
        "id": new_id(),
        "owner": owner,
        "state": "queued",
        "spec": spec,
        "idempotency_key": key,
        "request_digest": digest if key else None,
        "needs": needs,
        "processes": spec.get("processes") or 1,
        "waiting_for": waiting_for,
        "queue": needs if _can_start(connection, spec, waiting_for) else None,
        "created_at": now(connection),
    }
    job = connection.execute(insert(jobs).returning(jobs), values).one()
    if refs:
        connection.execute(insert(job_inputs), [{"job_id": job.id, "ref": ref} for ref in refs])
    return job


def _can_start(connection: Connection, spec: Mapping[str, Any], waiting_for: Sequence[str]) -> bool:
    if not waiting_for:
        return True
    if len(waiting_for) > 1 or not _can_follow(spec, waiting_for[0]):
        return False
    return bool(connection.scalar(select(jobs.c.has_shards).where(jobs.c.id == waiting_for[0])))


def _can_follow(spec: Mapping[str, Any], maker: str) -> bool:
    """Whether it is a run that needs only that job's first shards to start."""
    if spec.get("dataset") != f"job:{maker}" or "checkpoint" in spec or json.dumps(spec).count(maker) > 1:
        return False
    return TrainSettings.parse(spec).can_stream


def _update_readers(connection: Connection, maker: str, has_succeeded: bool = False) -> None:
    for reader in unfinished_readers(connection, f"job:{maker}"):
        waiting_for = [other for other in reader.waiting_for if other != maker or not has_succeeded]
        is_ready = reader.state == "queued" and _can_start(connection, reader.spec, waiting_for)
        change(connection, reader.id, waiting_for=waiting_for, queue=reader.needs if is_ready else None)


def offer_shards(connection: Connection, job: AnyRow) -> None:
    change(connection, job.id, has_shards=True)
    _update_readers(connection, job.id)


def _unfinished_among(connection: Connection, refs: Collection[str]) -> list[str]:
    waiting_for = []
    for ref in sorted(refs):
        source, _, row_id = ref.partition(":")
        table = jobs if source == "job" else uploads
        row = connection.execute(select(table).where(table.c.id == row_id)).first()
        if row is None:
            raise ApiError(409, f"Its input {ref} has been deleted. Submit a new job.")
        if source == "job" and row.state in ("failed", "cancelled"):
            raise ApiError(409, f"{describe_loss_of(row)} Retry that job first.")
        if source == "job" and row.state != "succeeded":
            waiting_for.append(row_id)
    return waiting_for


def describe_loss_of(needed: AnyRow) -> str:
    how = "was cancelled." if needed.state == "cancelled" else f"failed: {needed.error}"
    return f"Its input job:{needed.id} {how}"


def end(
    connection: Connection, job: AnyRow, state: State, result: dict[str, Any] | None = None, error: str | None = None
) -> AnyRow:
    outcome = {"state": state, "result": result, "error": error, "finished_at": now(connection)}
    needs_settling = bool(job.dataflow and job.attempt and state != "succeeded") or None
    ended = change(connection, job.id, **outcome, **_NOT_RUNNING, needs_settling=needs_settling)
    records.note(connection, job.id, error or f"{state.capitalize()}.", "error" if error else "info")
    if state == "succeeded":
        _update_readers(connection, job.id, has_succeeded=True)
    else:  # One that follows it already will hear of this, and save first.
        for reader in unfinished_readers(connection, f"job:{job.id}"):
            if reader.state == "queued":
                end(connection, reader, "failed", error=describe_loss_of(ended))
    return ended


def queue_again(connection: Connection, job: AnyRow, reason: str, **values: Any) -> AnyRow:
    refs = connection.scalars(select(job_inputs.c.ref).where(job_inputs.c.job_id == job.id)).all()
    waiting_for = _unfinished_among(connection, refs)
    records.note(connection, job.id, reason, "warning")
    queue = job.needs if _can_start(connection, job.spec, waiting_for) else None
    queued = {**_NOT_RUNNING, "state": "queued", "queue": queue, "progress": None, "needs_settling": None}
    changed = change(connection, job.id, waiting_for=waiting_for, **queued, **values)
    _update_readers(connection, job.id)
    return changed


def cancel(connection: Connection, job: AnyRow) -> AnyRow:
    """The lease ends with this, and the worker hears so at its next report."""
    if job.state in ("succeeded", "failed"):
        raise ApiError(409, f"Job {job.id} has {job.state} already, so there is nothing to cancel.")
    return job if job.state == "cancelled" else end(connection, job, "cancelled")


def retry(connection: Connection, job: AnyRow) -> AnyRow:
    if job.state not in ("failed", "cancelled"):
        raise ApiError(409, f"Job {job.id} is in the state {job.state}. Only a failed or cancelled job is retried.")
    return queue_again(connection, job, "Queued again on request.", losses=0, error=None, finished_at=None)


def remove_job(connection: Connection, job: AnyRow) -> None:
    if job.state == "running":
        raise ApiError(409, f"Job {job.id} is running. Cancel it first.")
    if job.needs_settling:
        raise ApiError(409, f"The service is making sure that job {job.id} has ended on Dataflow. Try in a minute.")
    require_unread(connection, f"job:{job.id}")
    connection.execute(delete(jobs).where(jobs.c.id == job.id))


def require_unread(connection: Connection, ref: str) -> None:
    if readers := unfinished_readers(connection, ref):
        raise ApiError(409, f"Job {readers[0].id} still needs {ref}. Wait for that job, or cancel it.")


def unfinished_readers(connection: Connection, ref: str) -> Sequence[AnyRow]:
    # The state is checked here, as a query planner would otherwise walk the whole queue to find them.
    readers = select(jobs).where(jobs.c.id.in_(select(job_inputs.c.job_id).where(job_inputs.c.ref == ref)))
    return [job for job in connection.execute(readers.with_for_update()) if job.state in UNFINISHED]
