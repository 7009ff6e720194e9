"""Finding the jobs and uploads that nobody has used for a time."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, Table, case, func, literal, select, true

from maskmill_api.store.database import now
from maskmill_api.store.lifecycle import SAVED
from maskmill_api.store.pages import AnyRow
from maskmill_api.store.tables import job_inputs, jobs, uploads
from maskmill_api.store.tokens import Caller

_DAY = 86_400


def unused(connection: Connection, days: float, caller: Caller, only: str | None = None) -> list[AnyRow]:
    """Return the caller's that have been unused for so many days, the longest first, or `only` that ref if it is.

    A job is in use until it has ended, and anything is until the last job that reads it has.
    """
    time = now(connection)
    is_over = jobs.c.worker_id.is_(None) & jobs.c.needs_settling.is_(None) & jobs.c.webhook_due.is_(None)
    found: list[AnyRow] = []
    for table, sources, own_time, is_idle in (
        (jobs, ("job", SAVED), jobs.c.finished_at, is_over),
        (uploads, ("upload",), uploads.c.created_at, true()),
    ):
        last_read = _last_read(table, sources, time)
        last_used = case((last_read > own_time, last_read), else_=own_time).label("last_used_at")
        ref = (literal(f"{sources[0]}:") + table.c.id).label("ref")
        query = select(ref, table.c.name, table.c.owner, func.coalesce(table.c.bytes, 0).label("bytes"), last_used)
        query = query.where(is_idle, own_time < time - days * _DAY, last_used < time - days * _DAY)
        if caller.role != "admin":
            query = query.where(table.c.owner == caller.name)
        if only:
            query = query.where(table.c.id == only.partition(":")[2], ref == only)
        found += connection.execute(query)
    return sorted(found, key=lambda row: row.last_used_at)


def _last_read(table: Table, sources: Sequence[str], time: float) -> ColumnElement[float]:
    readers = jobs.alias("readers")
    query = select(func.max(func.coalesce(readers.c.finished_at, time)))
    query = query.join_from(job_inputs, readers, readers.c.id == job_inputs.c.job_id)
    refs = [literal(f"{source}:") + table.c.id for source in sources]
    return query.where(job_inputs.c.ref.in_(refs)).correlate(table).scalar_subquery()
