"""Rows of a table that has owners: finding one, and listing them newest first."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, select

from maskmill_api.errors import RefusalError
from maskmill_api.store.tokens import Caller

AnyRow = Row[*tuple[Any, ...]]


def find(connection: Connection, table: Table, row_id: str, caller: Caller, lock: bool = False) -> AnyRow:
    """Return the row with this id. Another owner's is reported as missing, so that an id gives nothing away."""
    query = select(table).where(table.c.id == row_id)
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None or not caller.may_see(row.owner):
        raise RefusalError(404, f"There is no {table.name[:-1]} {row_id} of yours.", "Check the id.")
    return row


def page(
    connection: Connection,
    table: Table,
    caller: Caller,
    cursor: str | None,
    limit: int,
    *conditions: ColumnElement[bool],
    **filters: str | None,
) -> tuple[Sequence[AnyRow], str | None]:
    """Return a page of the rows that the caller may see, and the cursor of the next. A filter of None is ignored."""
    query = select(table).where(*conditions, *(table.c[name] == value for name, value in filters.items() if value))
    if caller.role != "admin":
        query = query.where(table.c.owner == caller.name)
    if cursor:
        query = query.where(table.c.number < int(cursor))
    rows = connection.execute(query.order_by(table.c.number.desc()).limit(limit + 1)).all()
    return rows[:limit], str(rows[limit - 1].number) if len(rows) > limit else None
