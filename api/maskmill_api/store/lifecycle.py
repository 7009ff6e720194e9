"""A job's changes of state, and what they mean for the jobs that need its output.

All of these run in a transaction that is `across_jobs`, and take rows that it has locked.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from maskmill_api.errors import RefusalError
from maskmill_api.kinds import KINDS
from maskmill_api.protocol import new_id
from maskmill_api.schemas import UNFINISHED, Submission
from maskmill_api.settings import State
from maskmill_api.store import records, turns
from maskmill_api.store.database import now
from maskmill_api.store.pages import AnyRow
from maskmill_api.store.tables import job_inputs, jobs, uploads

SAVED = "checkpoints"  # A job whose input is `checkpoints:ID` reads some that are whole, and so waits for nothing.
_NOT_RUNNING = {"queue": None, "has_shards": None}
_NO_LEASE = {"worker_id": None, "lease_ends": None}


def change(connection: Connection, job_id: str, **values: Any) -> AnyRow:
    """Set columns of a job, and return its new row."""
    return connection.execute(update(jobs).where(jobs.c.id == job_id).values(values).returning(jobs)).one()


def submitted_with(connection: Connection, owner: str, key: str | None, digest: str) -> AnyRow | None:
    """Return the job that this idempotency key made, if any. Refuse a key that came with another request."""
    if key is None:
        return None
    job = connection.execute(select(jobs).where(jobs.c.owner == owner, jobs.c.idempotency_key == key)).first()
    if job and job.request_digest != digest:
        cause = f"This Idempotency-Key made job {job.id}, from another request."
        raise RefusalError(422, cause, "Use a new key for a new job.", field="Idempotency-Key")
    return job


def submit(
    connection: Connection, request: Submission, owner: str, refs: Collection[str], key: str | None, digest: str
) -> AnyRow:
    """Queue a new job. `refs` name the uploads and the jobs that it reads."""
    spec = request.spec.model_dump(mode="json", exclude_unset=True)
    placing = turns.placing_of(KINDS[request.kind], spec)
    waiting_for = _unfinished_among(connection, refs)
    values = {
        **request.model_dump(exclude={"spec"}),
        "id": new_id(),
        "owner": owner,
        "state": "queued",
        "spec": spec,
        "idempotency_key": key,
        "request_digest": digest if key else None,
        **placing,
        "waiting_for": waiting_for,
        "queue": placing["needs"] if _can_start(connection, request.kind, spec, waiting_for) else None,
        "created_at": now(connection),
    }
    job = connection.execute(insert(jobs).returning(jobs), values).one()
    _add_inputs(connection, job.id, refs)
    turns.enter(connection, owner)
    return job


def _add_inputs(connection: Connection, job_id: str, refs: Collection[str]) -> None:
    if refs:
        connection.execute(insert(job_inputs), [{"job_id": job_id, "ref": ref} for ref in refs])


def respecify(
    connection: Connection, job: AnyRow, spec: dict[str, Any], refs: Collection[str], **values: Any
) -> AnyRow:
    """Give a job that has stopped another spec, which reads `refs`."""
    require_settled(job)
    connection.execute(delete(job_inputs).where(job_inputs.c.job_id == job.id))
    _add_inputs(connection, job.id, refs)
    return change(connection, job.id, spec=spec, **turns.placing_of(KINDS[job.kind], spec), **values)


def is_saving(job: AnyRow) -> bool:
    """Return whether a job was cancelled, and its worker still holds it in order to return a last checkpoint."""
    return bool(job.worker_id) and job.state != "running"


def _can_start(connection: Connection, kind: str, spec: Mapping[str, Any], waiting_for: Sequence[str]) -> bool:
    """Return whether a job waits for nothing, or only for a dataset that it can follow and that has shards."""
    if not waiting_for:
        return True
    maker, *others = waiting_for
    if others or spec.get("dataset") != f"job:{maker}" or json.dumps(spec).count(maker) > 1:
        return False
    has_shards = connection.scalar(select(jobs.c.has_shards).where(jobs.c.id == maker))
    return bool(has_shards) and KINDS[kind].can_follow(KINDS[kind].spec.parse(spec))


def _update_readers(connection: Connection, maker: str, has_succeeded: bool = False) -> None:
    """Decide again which of the jobs that read the output of the job `maker` can be claimed."""
    for reader in unfinished_readers(connection, f"job:{maker}"):
        waiting_for = [other for other in reader.waiting_for if other != maker or not has_succeeded]
        is_ready = not reader.worker_id and _can_start(connection, reader.kind, reader.spec, waiting_for)
        change(connection, reader.id, waiting_for=waiting_for, queue=reader.needs if is_ready else None)


def offer_shards(connection: Connection, job: AnyRow) -> None:
    """Record that a job's first shards can be read, so that the jobs that can follow it may start."""
    change(connection, job.id, has_shards=True)
    _update_readers(connection, job.id)


def _unfinished_among(connection: Connection, refs: Collection[str]) -> list[str]:
    """Return the ids of the jobs in `refs` that are yet to succeed. Refuse an input that is gone or has failed."""
    waiting_for = []
    for ref in sorted(refs):
        source, _, row_id = ref.partition(":")
        table = uploads if source == "upload" else jobs
        row = connection.execute(select(table).where(table.c.id == row_id)).first()
        if row is None:
            name = ref if source == "upload" else f"job:{row_id}"
            raise RefusalError(
                409, f"Its input {name} has been deleted.", "Retry it with another, or submit a new job."
            )
        if source == "job" and row.state in ("failed", "cancelled"):
            raise RefusalError(409, describe_loss_of(row), "Retry that job first.")
        if source == "job" and row.state != "succeeded":
            waiting_for.append(row_id)
    return waiting_for


def describe_loss_of(needed: AnyRow) -> str:
    """Return a sentence that tells a job how another, whose output it needs, failed or was cancelled."""
    how = "was cancelled." if needed.state == "cancelled" else f"failed: {needed.error}"
    return f"Its input job:{needed.id} {how}"


def end(
    connection: Connection,
    job: AnyRow,
    state: State,
    result: dict[str, Any] | None = None,
    error: str | None = None,
    error_field: str | None = None,
    saves: bool = False,
) -> AnyRow:
    """Put a job in a final state. The queued jobs that read its output may then start, or else they fail too.

    If it `saves`, its worker keeps the lease until `release`.
    """
    time = now(connection)
    outcome = {"state": state, "result": result, "error": error, "error_field": error_field, "finished_at": time}
    is_settled = state == "succeeded" and (not job.dataflow or (job.runner_job or {}).get("state") == "succeeded")
    outcome |= {"needs_settling": bool(job.location and job.attempt and not is_settled) or None}
    outcome |= {"webhook_due": time if job.webhook else None, "webhook_tries": 0}
    ended = change(connection, job.id, **outcome, **_NOT_RUNNING, **({} if saves or is_saving(job) else _NO_LEASE))
    records.note(connection, job.id, error or f"{state.capitalize()}.", "error" if error else "info")
    if state == "succeeded":
        _update_readers(connection, job.id, has_succeeded=True)
    else:  # A reader that is already running will hear of this itself, and save before it fails.
        for reader in unfinished_readers(connection, f"job:{job.id}"):
            if reader.state == "queued":
                end(connection, reader, "failed", error=describe_loss_of(ended))
    return ended


def queue_again(connection: Connection, job: AnyRow, reason: str, **values: Any) -> AnyRow:
    """Put a job back in the queue, with `reason` in its log and `values` in its columns."""
    refs = connection.scalars(select(job_inputs.c.ref).where(job_inputs.c.job_id == job.id)).all()
    waiting_for = _unfinished_among(connection, refs)
    records.note(connection, job.id, reason, "warning")
    queued: dict[str, Any] = {**_NOT_RUNNING, "state": "queued", "needs_settling": None, "webhook_due": None}
    queued |= {"progress": None, "run_progress": job.run_progress and {**job.run_progress, "seconds_left": None}}
    if not is_saving(job):  # Else it waits for its own last checkpoint.
        queued |= _NO_LEASE
        queued["queue"] = job.needs if _can_start(connection, job.kind, job.spec, waiting_for) else None
    changed = change(connection, job.id, waiting_for=waiting_for, **queued, **values)
    _update_readers(connection, job.id)
    return changed


def cancel(connection: Connection, job: AnyRow) -> AnyRow:
    """Cancel a job, which its worker learns at its next report. A run that has begun to train is then saved."""
    if job.state in ("succeeded", "failed"):
        raise RefusalError(409, f"Job {job.id} has {job.state} already, so there is nothing to cancel.")
    saves = job.state == "running" and bool(job.run_progress and job.last_report)
    return job if job.state == "cancelled" else end(connection, job, "cancelled", saves=saves)


def release(connection: Connection, job: AnyRow, note: str) -> None:
    """End the lease of a job that was being saved. If it has been retried meanwhile, it may now start."""
    is_ready = job.state == "queued" and _can_start(connection, job.kind, job.spec, job.waiting_for)
    change(connection, job.id, **_NO_LEASE, queue=job.needs if is_ready else None)
    records.note(connection, job.id, note)


def require_stopped(job: AnyRow) -> None:
    if job.state not in ("failed", "cancelled"):
        raise RefusalError(
            409, f"Job {job.id} is in the state {job.state}.", "Only a failed or cancelled job is retried."
        )


def retry(connection: Connection, job: AnyRow, reason: str) -> AnyRow:
    return queue_again(connection, job, reason, losses=0, error=None, error_field=None, finished_at=None)


def require_settled(job: AnyRow) -> None:
    if job.needs_settling and job.dataflow:
        raise RefusalError(
            409, f"The service is making sure that job {job.id} has ended on Dataflow.", "Try in a minute."
        )


def remove_job(connection: Connection, job: AnyRow) -> None:
    if job.state == "running":
        raise RefusalError(409, f"Job {job.id} is running.", "Cancel it first.")
    require_settled(job)
    _require_unread(connection, f"job:{job.id}")
    connection.execute(delete(jobs).where(jobs.c.id == job.id))


def remove_upload(connection: Connection, upload_id: str) -> None:
    _require_unread(connection, f"upload:{upload_id}")
    connection.execute(delete(uploads).where(uploads.c.id == upload_id))


def _require_unread(connection: Connection, ref: str) -> None:
    """Refuse to delete an upload or a job that an unfinished job reads."""
    if readers := unfinished_readers(connection, *_with_checkpoints(ref)):
        raise RefusalError(409, f"Job {readers[0].id} still needs {ref}.", "Wait for that job, or cancel it.")


def _with_checkpoints(ref: str) -> list[str]:
    source, _, row_id = ref.partition(":")
    return [ref, f"{SAVED}:{row_id}"] if source == "job" else [ref]


def _reads_any(*refs: str) -> ColumnElement[bool]:
    return jobs.c.id.in_(select(job_inputs.c.job_id).where(job_inputs.c.ref.in_(refs)))


def reads(ref: str) -> ColumnElement[bool]:
    """Return the condition that a job reads an upload, or anything of another job's."""
    return _reads_any(*_with_checkpoints(ref))


def is_named_by_a_reader(connection: Connection, job_id: str, path: str) -> bool:
    """Return whether an unfinished job reads this checkpoint of a job."""
    readers = connection.execute(select(jobs.c.state, jobs.c.spec).where(_reads_any(f"{SAVED}:{job_id}")))
    return any(state in UNFINISHED and f"job:{job_id}/{path}" in json.dumps(spec) for state, spec in readers)


def unfinished_readers(connection: Connection, *refs: str) -> Sequence[AnyRow]:
    """Return and lock the queued and running jobs that have one of these inputs."""
    readers = connection.execute(select(jobs).where(_reads_any(*refs)).with_for_update())
    # The state is checked here, as a query planner would otherwise walk the whole queue to find them.
    return [job for job in readers if job.state in UNFINISHED]
