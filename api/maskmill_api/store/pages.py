"""Rows of a table that has owners: finding one, and listing them newest first."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, select

from maskmill_api.errors import ApiError
from maskmill_api.store.tokens import Caller

AnyRow = Row[*tuple[Any, ...]]


def find(connection: Connection, table: Table, row_id: str, caller: Caller, lock: bool = False) -> AnyRow:
    """Another owner's row is reported as missing, so that its id tells nothing."""
    query = select(table).where(table.c.id == row_id)
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None or not caller.may_see(row.owner):
        raise ApiError(404, f"There is no {table.name[:-1]} {row_id} of yours. Check the id.")
    return row


def page(
    connection: Connection, table: Table, caller: Caller, cursor: str | None, limit: int, **filters: str | None
) -> tuple[Sequence[AnyRow], str | None]:
    """The rows, and the cursor of the next page."""
    conditions = [table.c[name] == value for name, value in filters.items() if value is not None]
    conditions += [table.c.owner == caller.name] * (caller.role != "admin")
    conditions += [table.c.number < int(cursor)] if cursor else []
    rows = connection.execute(select(table).where(*conditions).order_by(table.c.number.desc()).limit(limit + 1)).all()
    return rows[:limit], str(rows[limit - 1].number) if len(rows) > limit else None
