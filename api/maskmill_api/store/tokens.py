"""Bearer tokens. They are long and random, so a plain hash is all that we need store."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from maskmill.errors import InputError
from maskmill_api.settings import Role
from maskmill_api.store.database import now
from maskmill_api.store.tables import tokens

SHORTEST_TOKEN = 24


@dataclass(frozen=True)
class Caller:
    """Who sent a request. A token's name owns what was made with it, so a new token of that name inherits that."""

    name: str
    role: Role

    def may_see(self, owner: str) -> bool:
        return self.role == "admin" or self.name == owner


def new_secret() -> str:
    return f"mm_{secrets.token_urlsafe(32)}"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogateescape")).hexdigest()


def _store(connection: Connection, name: str, role: Role, secret: str) -> None:
    connection.execute(delete(tokens).where(tokens.c.name == name))
    connection.execute(insert(tokens).values(name=name, role=role, digest=_digest(secret), created_at=now(connection)))


def create(connection: Connection, name: str, role: Role) -> str:
    """Store a new token, and return its secret."""
    if connection.scalar(select(tokens.c.name).where(tokens.c.name == name, tokens.c.revoked_at.is_(None))):
        raise InputError(f"There is a token named {name}.", "Choose another name, or revoke that token first.")
    _store(connection, name, role, secret := new_secret())
    return secret


def adopt(connection: Connection, role: Role, secret: str) -> None:
    """Store a token that the operator chose. One that was revoked stays revoked."""
    if not connection.scalar(select(tokens.c.name).where(tokens.c.digest == _digest(secret))):
        _store(connection, f"env-{role}", role, secret)


def revoke(connection: Connection, name: str) -> None:
    if not connection.execute(update(tokens).where(tokens.c.name == name).values(revoked_at=now(connection))).rowcount:
        raise InputError(f"There is no token named {name}.", "`maskmill tokens list` shows them.")


def listing(connection: Connection) -> list[dict[str, Any]]:
    rows = connection.execute(select(tokens).order_by(tokens.c.name))
    return [{"name": row.name, "role": row.role, "revoked": row.revoked_at is not None} for row in rows]


def are_in_use(connection: Connection) -> bool:
    """Return whether any token was ever made. Revoked ones count, or revoking the last would open the service."""
    return connection.scalar(select(tokens.c.name).limit(1)) is not None


def holder_of(connection: Connection, secret: str) -> Caller | None:
    """Return who holds a token, or None if it is unknown or revoked."""
    live = select(tokens).where(tokens.c.digest == _digest(secret), tokens.c.revoked_at.is_(None))
    row = connection.execute(live).first()
    return Caller(row.name, row.role) if row else None
