"""A job's log and metrics. Whoever adds to them holds the job's lock."""

from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import Connection, Table, delete, insert, select, update

from maskmill_api import limits
from maskmill_api.protocol import NewLogLine, NewMetricLine
from maskmill_api.store.database import now
from maskmill_api.store.pages import AnyRow
from maskmill_api.store.tables import jobs, logs, metrics


def _append(
    connection: Connection, table: Table, counter: str, job_id: str, lines: Sequence[dict[str, Any]], keep: int
) -> None:
    """Add numbered lines to a job's log or metrics, and drop all but the last `keep`."""
    counted = update(jobs).where(jobs.c.id == job_id).values({counter: jobs.c[counter] + len(lines)})
    count, attempt = connection.execute(counted.returning(jobs.c[counter], jobs.c.attempt)).one()
    numbered = enumerate(lines, count - len(lines) + 1)
    connection.execute(
        insert(table), [{**line, "job_id": job_id, "number": number, "attempt": attempt} for number, line in numbered]
    )
    if count > keep:
        connection.execute(delete(table).where(table.c.job_id == job_id, table.c.number <= count - keep))


def add_logs(connection: Connection, job_id: str, lines: Sequence[NewLogLine]) -> None:
    if lines:
        time = now(connection)
        stamped = [{**line.model_dump(), "time": time} for line in lines]
        _append(connection, logs, "log_lines", job_id, stamped, limits.LOG_LINES)


def note(
    connection: Connection, job_id: str, message: str, level: Literal["info", "warning", "error"] = "info"
) -> None:
    """Add a line of the service's own to a job's log."""
    add_logs(connection, job_id, [NewLogLine(level=level, message=message[: limits.LOG_LINE_CHARACTERS])])


def add_metrics(connection: Connection, job_id: str, lines: Sequence[NewMetricLine]) -> None:
    """Add lines to a job's metrics. Steps that a new attempt takes again replace those of the lost one."""
    if not lines:
        return
    for split, step in {line.split: line.step for line in reversed(lines)}.items():
        again = (metrics.c.job_id == job_id, metrics.c.split == split, metrics.c.step >= step)
        connection.execute(delete(metrics).where(*again))
    _append(connection, metrics, "metric_lines", job_id, [line.model_dump() for line in lines], limits.METRIC_LINES)


def tail(
    connection: Connection, table: Table, job_id: str, cursor: str | None, limit: int
) -> tuple[Sequence[AnyRow], str]:
    """Return a job's lines after a cursor, and the cursor that follows them."""
    later = select(table).where(table.c.job_id == job_id, table.c.number > int(cursor or 0))
    rows = connection.execute(later.order_by(table.c.number).limit(limit)).all()
    return rows, str(rows[-1].number) if rows else cursor or "0"
