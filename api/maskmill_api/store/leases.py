"""Workers, and their hold on jobs. Only the attempt that holds a job's lease can change the job."""

import dataclasses
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from maskmill_api.errors import RefusalError, in_keys
from maskmill_api.protocol import ASIDE, Ending, Offer, Report
from maskmill_api.schemas import Worker
from maskmill_api.settings import GPU_NEEDS, ServeSpec
from maskmill_api.store import lifecycle, records, turns
from maskmill_api.store.database import now
from maskmill_api.store.pages import AnyRow
from maskmill_api.store.tables import jobs, workers
from maskmill_api.store.tokens import Caller

_FORGOTTEN_SECONDS = 86_400


def claim(
    connection: Connection, offer: Offer, caller: Caller, settings: ServeSpec, seconds_up: float
) -> AnyRow | None:
    """Give a worker the next job that fits it, as a new attempt. Return None if there is none.

    `seconds_up` is how long the service has run. No worker counts as lost until all have had a lease to call it in.
    """
    time, lease_seconds = now(connection), settings.lease_seconds
    _note_presence(connection, offer, caller, time, lease_seconds)
    held = connection.execute(select(jobs).where(jobs.c.worker_id == offer.id)).first()
    if held:
        # A worker that has not reported never got our answer, so it gets the job again. One that has must have given
        # the job up without our hearing of it, and waits for the lease to run out.
        return None if held.last_report else held
    live_since = time - lease_seconds if seconds_up > lease_seconds else 0
    reach, most_running = _reach_of(connection, offer, time, live_since), settings.max_running
    if not (job := turns.take_next(connection, reach, None if offer.can == ASIDE else most_running, time)):
        return None
    claimed = lifecycle.change(
        connection,
        job.id,
        state="running",
        queue=None,
        attempt=job.attempt + 1,
        worker_id=offer.id,
        worker=offer.name,
        lease_ends=time + lease_seconds,
        last_report=0,
        reported_at=time,
        started_at=job.started_at or time,
    )
    records.note(connection, job.id, f"Attempt {claimed.attempt} starts on {offer.name}.")
    return claimed


def _note_presence(connection: Connection, offer: Offer, caller: Caller, time: float, lease_seconds: float) -> None:
    """Record that a worker is there. To spare the database, do so only a few times in a lease."""
    known = connection.execute(select(workers).where(workers.c.id == offer.id).with_for_update()).first()
    if not known:
        values = offer.model_dump(exclude={"version"})
        connection.execute(insert(workers).values(**values, owner=caller.name, seen_at=time))
    elif known.owner != caller.name:
        raise RefusalError(403, f"Worker {offer.id} came with another token.", "Start it again.")
    elif time - known.seen_at > lease_seconds / 4:
        connection.execute(update(workers).where(workers.c.id == offer.id).values(seen_at=time))


def _reach_of(connection: Connection, offer: Offer, time: float, live_since: float) -> turns.Reach:
    """Return the jobs that fit a worker.

    A worker without a GPU leaves a job that may run on any device to a live worker with enough GPUs, even a busy one.
    """
    reach = dict.fromkeys(map(str, offer.can), (0, len(offer.gpus) or offer.cores))
    needs = [need for need in GPU_NEEDS if need in offer.can]
    with_gpus = _live_with_gpus(connection, time, live_since) if needs and not offer.gpus else []
    for need in needs:
        reach[turns.queue_name(need, "cpu")] = (0, offer.cores)
        if offer.gpus:
            reach[turns.queue_name(need, "cuda")] = (0, len(offer.gpus))
        else:
            reach[need] = (max((len(each.gpus) for each in with_gpus if need in each.can), default=0), offer.cores)
    return reach


def _live_with_gpus(connection: Connection, time: float, live_since: float) -> list[AnyRow]:
    is_busy = select(jobs.c.number).where(jobs.c.worker_id == workers.c.id, jobs.c.lease_ends >= time).exists()
    is_live = (workers.c.seen_at >= live_since) | is_busy
    return list(connection.execute(select(workers).where(func.json_array_length(workers.c.gpus) > 0, is_live)))


def held(connection: Connection, job_id: str, attempt: int, caller: Caller, lock: bool = True) -> AnyRow:
    """Return a job, or refuse unless this attempt of this caller's still holds its lease."""
    query = select(jobs, workers.c.owner.label("holder"), workers.c.shared_disk).where(jobs.c.id == job_id)
    query = query.join(workers, workers.c.id == jobs.c.worker_id)
    job = connection.execute(query.with_for_update(of=jobs) if lock else query).first()
    if not job or (job.attempt, job.holder) != (attempt, caller.name):
        raise RefusalError(
            409, f"Attempt {attempt} does not hold job {job_id}: it was cancelled, or given to another."
        )
    return job


def _count_time(connection: Connection, job: AnyRow, time: float) -> dict[str, float]:
    """Record that a job's worker has reported. Return the columns that add the time since its last report."""
    connection.execute(update(workers).where(workers.c.id == job.worker_id).values(seen_at=time))
    return {"seconds_worked": job.seconds_worked + max(0, time - job.reported_at), "reported_at": time}


def take_report(connection: Connection, job: AnyRow, report: Report, lease_seconds: float) -> None:
    """Renew a job's lease, and store what the report says unless it has been stored already."""
    time = now(connection)
    renewed = {"lease_ends": time + lease_seconds, **_count_time(connection, job, time)}
    if report.sequence <= job.last_report:
        lifecycle.change(connection, job.id, **renewed)
        return
    news = {name: value for name, value in report.model_dump(include={"progress", "run_progress"}).items() if value}
    lifecycle.change(connection, job.id, last_report=report.sequence, **news, **renewed)
    if report.runner_job:
        lifecycle.change(connection, job.id, runner_job=dataclasses.asdict(report.runner_job))
    records.add_logs(connection, job.id, report.logs)
    records.add_metrics(connection, job.id, report.metrics)


def finish(connection: Connection, job: AnyRow, ending: Ending, max_retries: int) -> None:
    """End a job, or queue it again, as its worker's ending says."""
    job = lifecycle.change(connection, job.id, **_count_time(connection, job, now(connection)))
    if lifecycle.is_saving(job):
        failure = ending.error if ending.outcome == "failed" else None
        lifecycle.release(
            connection, job, f"The run could not be saved. {failure}" if failure else "The run has stopped."
        )
    elif ending.outcome == "succeeded":
        lifecycle.end(connection, job, "succeeded", result=ending.result or {})
    elif ending.outcome == "failed":
        error, field = ending.error or "It failed, and its worker gave no cause.", ending.error_field
        lifecycle.end(connection, job, "failed", error=error, error_field=field and f"spec.{field}")
    elif ending.outcome == "returned":
        _queue_again(connection, job, f"{job.worker} is stopping, and gave the job back.")
    elif job.waiting_for:  # The job that it follows has stopped, which is no loss of its own.
        _queue_again(connection, job, ending.error or "It was interrupted.")
    else:
        _lose(connection, job, ending.error or "It was interrupted.", max_retries)


def _queue_again(connection: Connection, job: AnyRow, reason: str, **values: Any) -> None:
    try:
        lifecycle.queue_again(connection, job, reason, **values)
    except RefusalError as error:  # The job that it follows has failed.
        records.note(connection, job.id, reason, "warning")
        lifecycle.end(
            connection,
            job,
            "failed",
            error=f"{in_keys(error.message)} This one then goes on from its last checkpoint.",
        )


def _lose(connection: Connection, job: AnyRow, cause: str, max_retries: int) -> None:
    """Queue a job again after losing an attempt, or fail it if that has happened too often."""
    if job.losses < max_retries:
        _queue_again(connection, job, f"{cause} The job is queued again.", losses=job.losses + 1)
    else:
        error = f"{cause} That has ended {job.losses + 1} of its attempts. Check the workers, then retry the job."
        lifecycle.end(connection, job, "failed", error=error)


def expire(connection: Connection, max_retries: int) -> None:
    """Take back the jobs whose leases have run out, and forget the workers that are long gone."""
    time = now(connection)
    is_held = jobs.c.worker_id > ""  # Unlike IS NOT NULL, this makes both databases use the index.
    overdue = select(jobs).where(is_held, jobs.c.lease_ends < time)
    for job in connection.execute(overdue.with_for_update(skip_locked=True)).all():
        cause = (
            f"The worker {job.worker} stopped reporting at {datetime.fromtimestamp(job.reported_at, UTC):%F %T} UTC: "
            "it was killed, ran out of memory or lost its network."
        )
        if lifecycle.is_saving(job):
            lifecycle.release(connection, job, cause)
        else:
            _lose(connection, job, cause, max_retries)
    busy = select(jobs.c.number).where(jobs.c.worker_id == workers.c.id).exists()
    connection.execute(delete(workers).where(workers.c.seen_at < time - _FORGOTTEN_SECONDS, ~busy))


def sign_off(connection: Connection, worker_id: str, caller: Caller) -> None:
    connection.execute(delete(workers).where(workers.c.id == worker_id, workers.c.owner == caller.name))


def listing(connection: Connection, caller: Caller, lease_seconds: float, limit: int) -> list[Worker]:
    """Return the known workers. Of the jobs that they run, name only those that the caller may see."""
    query = select(workers, jobs.c.id.label("job"), jobs.c.owner.label("job_owner"))
    query = query.outerjoin(jobs, jobs.c.worker_id == workers.c.id).order_by(workers.c.name, workers.c.id)
    time = now(connection)
    return [
        Worker.model_validate(
            {
                **row._mapping,
                "state": "lost" if time - row.seen_at > lease_seconds else "busy" if row.job else "idle",
                "job": row.job if row.job and caller.may_see(row.job_owner) else None,
            }
        )
        for row in connection.execute(query.limit(limit))
        if row.can != ASIDE
    ]
