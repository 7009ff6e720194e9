"""Workers, and their hold on jobs. Only the attempt that holds a job's lease can change the job."""

import dataclasses
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from maskmill_api.errors import RefusalError, in_keys
from maskmill_api.protocol import Ending, Offer, Report
from maskmill_api.schemas import Worker
from maskmill_api.settings import GPU_ABILITY
from maskmill_api.store import lifecycle, records
from maskmill_api.store.database import now
from maskmill_api.store.pages import AnyRow
from maskmill_api.store.tables import jobs, workers
from maskmill_api.store.tokens import Caller

_FORGOTTEN_SECONDS = 3600


def claim(
    connection: Connection, offer: Offer, caller: Caller, lease_seconds: float, seconds_up: float
) -> AnyRow | None:
    """Give a worker the next job that fits it, as a new attempt. Return None if there is none.

    `seconds_up` is how long the service has run. No worker counts as lost until all have had a lease to call it in.
    """
    time = now(connection)
    _note_presence(connection, offer, caller, time, lease_seconds)
    held = connection.execute(select(jobs).where(jobs.c.worker_id == offer.id)).first()
    if held:
        # A worker that has not reported never got our answer, so it gets the job again. One that has must have given
        # the job up without our hearing of it, and waits for the lease to run out.
        return None if held.last_report else held
    live_since = time - lease_seconds if seconds_up > lease_seconds else 0
    if not (job := _next_for(connection, _reach_of(connection, offer, time, live_since))):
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


def _reach_of(connection: Connection, offer: Offer, time: float, live_since: float) -> dict[str, tuple[int, int]]:
    """Return a worker's queues, each with the most processes of a job that it leaves and of one that it takes.

    A worker without a GPU leaves a job that may run on any device to a live worker with enough GPUs, even a busy one.
    """
    reach = dict.fromkeys(map(str, offer.can), (0, len(offer.gpus) or offer.cores))
    if GPU_ABILITY not in offer.can:
        return reach
    reach["cpu"] = (0, offer.cores)
    if offer.gpus:
        reach["cuda"] = (0, len(offer.gpus))
    else:
        is_busy = select(jobs.c.number).where(jobs.c.worker_id == workers.c.id, jobs.c.lease_ends >= time).exists()
        live = select(workers).where(
            func.json_array_length(workers.c.gpus) > 0, (workers.c.seen_at >= live_since) | is_busy
        )
        counts = [len(worker.gpus) for worker in connection.execute(live) if GPU_ABILITY in worker.can]
        reach[GPU_ABILITY] = (max(counts, default=0), offer.cores)
    return reach


def _next_for(connection: Connection, reach: dict[str, tuple[int, int]]) -> AnyRow | None:
    """Return the job within a worker's reach that has the highest priority, and among equals the oldest.

    Each queue and number of processes is its own range of an index, so jobs that do not fit cost nothing.
    """
    heads = []
    for queue, (processes, most) in reach.items():
        while True:
            more = (jobs.c.queue == queue, jobs.c.processes > processes, jobs.c.processes <= most)
            order = (jobs.c.processes, jobs.c.priority.desc(), jobs.c.number)
            first = select(jobs).where(*more).order_by(*order).limit(1).with_for_update(skip_locked=True)
            if not (head := connection.execute(first).first()):
                break
            heads.append(head)
            processes = head.processes
    return min(heads, key=lambda job: (-job.priority, job.number), default=None)


def held(connection: Connection, job_id: str, attempt: int, caller: Caller, lock: bool = True) -> AnyRow:
    """Return a job, or refuse unless this attempt of this caller's still holds its lease."""
    query = select(jobs, workers.c.owner.label("holder"), workers.c.shared_disk).where(jobs.c.id == job_id)
    query = query.join(workers, workers.c.id == jobs.c.worker_id)
    job = connection.execute(query.with_for_update(of=jobs) if lock else query).first()
    if not job or (job.state, job.attempt, job.holder) != ("running", attempt, caller.name):
        raise RefusalError(
            409, f"Attempt {attempt} does not hold job {job_id}: it was cancelled, or given to another."
        )
    return job


def take_report(connection: Connection, job: AnyRow, report: Report, lease_seconds: float) -> None:
    """Renew a job's lease, and store what the report says unless it has been stored already."""
    renewed = {"lease_ends": now(connection) + lease_seconds}
    if report.sequence <= job.last_report:
        lifecycle.change(connection, job.id, **renewed)
        return
    progress = report.progress.model_dump() if report.progress else job.progress
    lifecycle.change(connection, job.id, last_report=report.sequence, progress=progress, **renewed)
    if report.runner_job:
        lifecycle.change(connection, job.id, runner_job=dataclasses.asdict(report.runner_job))
    records.add_logs(connection, job.id, report.logs)
    records.add_metrics(connection, job.id, report.metrics)


def finish(connection: Connection, job: AnyRow, ending: Ending, max_retries: int) -> None:
    """End a job, or queue it again, as its worker's ending says."""
    connection.execute(update(workers).where(workers.c.id == job.worker_id).values(seen_at=now(connection)))
    if ending.outcome == "succeeded":
        lifecycle.end(connection, job, "succeeded", result=ending.result or {})
    elif ending.outcome == "failed":
        lifecycle.end(connection, job, "failed", error=ending.error or "It failed, and its worker gave no cause.")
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
    overdue = select(jobs).where(jobs.c.state == "running", jobs.c.lease_ends < time)
    for job in connection.execute(overdue.with_for_update(skip_locked=True)).all():
        cause = f"The worker {job.worker} stopped reporting: it was killed, ran out of memory or lost its network."
        _lose(connection, job, cause, max_retries)
    busy = select(jobs.c.number).where(jobs.c.worker_id == workers.c.id).exists()
    connection.execute(delete(workers).where(workers.c.seen_at < time - _FORGOTTEN_SECONDS, ~busy))


def sign_off(connection: Connection, worker_id: str, caller: Caller) -> None:
    connection.execute(delete(workers).where(workers.c.id == worker_id, workers.c.owner == caller.name))


def listing(connection: Connection, caller: Caller, lease_seconds: float, limit: int) -> list[Worker]:
    """Return the known workers. Of the jobs that they run, name only those that the caller may see."""
    seen_at = func.coalesce(jobs.c.lease_ends - lease_seconds, workers.c.seen_at).label("last_seen")
    query = select(workers, seen_at, jobs.c.id.label("job"), jobs.c.owner.label("job_owner"))
    query = query.outerjoin(jobs, jobs.c.worker_id == workers.c.id).order_by(workers.c.name, workers.c.id)
    time = now(connection)
    return [
        Worker.model_validate(
            {
                **row._mapping,
                "seen_at": row.last_seen,
                "state": "lost" if time - row.last_seen > lease_seconds else "busy" if row.job else "idle",
                "job": row.job if row.job and caller.may_see(row.job_owner) else None,
            }
        )
        for row in connection.execute(query.limit(limit))
    ]
