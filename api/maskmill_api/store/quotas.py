"""What each owner uses of the disk and of the queue, and refusing more than the operator allows."""

from sqlalchemy import ColumnElement, Connection, Select, func, select

from maskmill.system.units import byte_size
from maskmill_api.errors import RefusalError
from maskmill_api.store.tables import jobs, uploads


def running_of(owner: str | ColumnElement[str]) -> Select[int]:
    """Return the query that counts an owner's running jobs. One that fills masks holds no worker, and is left out."""
    return select(func.count()).where(jobs.c.owner == owner, jobs.c.state == "running", jobs.c.needs != "fill")


def queued(connection: Connection, owner: str) -> int:
    return connection.execute(select(func.count()).where(jobs.c.owner == owner, jobs.c.state == "queued")).scalar_one()


def disk(connection: Connection, owner: str) -> int:
    sums = (select(func.sum(table.c.bytes)).where(table.c.owner == owner) for table in (jobs, uploads))
    return sum(int(connection.scalar(query) or 0) for query in sums)


def require_place(connection: Connection, owner: str, most: int | None) -> None:
    if most and queued(connection, owner) >= most:
        raise RefusalError(
            403, f"{owner} has as many queued jobs as the quota allows: {most:,}.", "Wait for one, or cancel one."
        )


def room_of(connection: Connection, owner: str, most: int | None) -> float:
    """Return how many more bytes an owner may store."""
    return most - disk(connection, owner) if most else float("inf")


def require_room(connection: Connection, owner: str, most: int | None, more: int) -> None:
    if more > 0 and more > room_of(connection, owner, most):
        raise over_disk_quota(owner, most)


def over_disk_quota(owner: str, most: int | None) -> RefusalError:
    cause = f"This would take {owner} past the quota of {byte_size(most or 0)} for uploads and outputs."
    return RefusalError(403, cause, "Delete some jobs or uploads, then try again.")
