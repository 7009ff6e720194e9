"""Which job is next. Owners take turns, and an owner's jobs go by priority and then by age."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, insert, select, update

from maskmill_api.kinds import JobKind
from maskmill_api.settings import Need
from maskmill_api.store.pages import AnyRow
from maskmill_api.store.quotas import running_of
from maskmill_api.store.tables import jobs, turns

# A worker's queues, each with the most processes of a job that it leaves to others, and of one that it takes.
Reach = Mapping[str, tuple[int, int]]


def queue_name(need: Need, device: str | None) -> str:
    if device not in ("cpu", "cuda"):
        return need
    return str(device) if need == "train" else f"{need} on {device}"


def placing_of(kind: JobKind, spec: Mapping[str, Any]) -> dict[str, Any]:
    """Return the columns that say which workers a job fits."""
    return {"needs": queue_name(kind.needs, spec.get("device")), "processes": spec.get("processes") or 1}


def enter(connection: Connection, owner: str) -> None:
    """Give an owner a place in the turns. This runs in a transaction that is `across_jobs`."""
    if connection.scalar(select(turns.c.owner).where(turns.c.owner == owner)) is None:
        connection.execute(insert(turns).values(owner=owner, taken_at=0))


def take_next(connection: Connection, reach: Reach, most_running: int | None, time: float) -> AnyRow | None:
    """Return and lock a job of the owner who has the fewest running, and among equals has waited longest."""
    own = (jobs.c.owner == turns.c.owner, jobs.c.queue.in_(reach))
    first_queue = select(jobs.c.queue).where(*own).order_by(jobs.c.queue).limit(1).scalar_subquery()
    running = running_of(turns.c.owner).scalar_subquery()
    waiting = select(turns.c.owner, running).where(first_queue.is_not(None))
    for owner, count in connection.execute(waiting.order_by(running, turns.c.taken_at, turns.c.owner)).all():
        if (most_running is None or count < most_running) and (job := _next_of(connection, owner, reach)):
            # This locks the owner's row, so the count that follows has the jobs that other workers took meanwhile.
            connection.execute(update(turns).where(turns.c.owner == owner).values(taken_at=time))
            is_full = most_running and connection.execute(running_of(owner)).scalar_one() >= most_running
            return None if is_full else job
    return None


def _next_of(connection: Connection, owner: str, reach: Reach) -> AnyRow | None:
    """Return an owner's job within reach that has the highest priority, and among equals the oldest.

    Each queue and number of processes is its own range of an index, so jobs that do not fit cost nothing.
    """
    heads = []
    for queue, (processes, most) in reach.items():
        while processes < most:
            more = (jobs.c.owner == owner, jobs.c.queue == queue, jobs.c.processes.between(processes + 1, most))
            order = (jobs.c.processes, jobs.c.priority.desc(), jobs.c.number)
            first = select(jobs).where(*more).order_by(*order).limit(1).with_for_update(skip_locked=True)
            if not (head := connection.execute(first).first()):
                break
            heads.append(head)
            processes = head.processes
    return min(heads, key=lambda job: (-job.priority, job.number), default=None)
