"""Who is calling, and whether they may."""

import secrets
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from maskmill.storage.http import is_loopback
from maskmill_api.errors import RefusalError
from maskmill_api.service.context import Service
from maskmill_api.store import tokens
from maskmill_api.store.tokens import Caller

_bearer = HTTPBearer(auto_error=False, description="Needed once `maskmill tokens create` has made one.")
_LOCAL = Caller("local", "admin")
_BUILT_IN_WORKER = Caller("(built-in)", "worker")


def _identify(
    request: Request, service: Service, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    """Return who sent a request. While there are no tokens, whoever is on this machine is an admin."""
    if bearer and secrets.compare_digest(bearer.credentials.encode(), service.built_in_token.encode()):
        return _BUILT_IN_WORKER
    with service.database.read() as connection:
        if bearer and (caller := tokens.holder_of(connection, bearer.credentials)):
            return caller
        if tokens.are_in_use(connection) or not is_loopback(service.spec.host):
            cause = "This token is unknown, or was revoked." if bearer else "This service needs a token."
            raise RefusalError(401, cause, "Send yours as `Authorization: Bearer TOKEN`, or set MASKMILL_TOKEN.")
    _require_own_origin(request)
    return _LOCAL


def _require_own_origin(request: Request) -> None:
    """Refuse a request that a foreign page made the user's browser send.

    Without tokens, any page could do that, also under a name of its own that it points at this machine.
    """
    host = request.headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name):
        raise RefusalError(
            403, "Without tokens, the service answers only as localhost.", "Use that name, or create a token."
        )
    is_foreign = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if is_foreign or request.headers.get("origin", f"http://{host}") != f"http://{host}":
        raise RefusalError(403, "A page of another origin may not use this service.", "Open its own dashboard.")


Anyone = Annotated[Caller, Depends(_identify)]


async def _user(caller: Anyone) -> Caller:
    if caller.role == "worker":
        raise RefusalError(403, "A worker's token only runs jobs.", "Use a user's or an admin's.")
    return caller


async def _worker(caller: Anyone) -> Caller:
    if caller.role == "user":
        raise RefusalError(403, "A user's token cannot run jobs.", "Use a worker's.")
    return caller


AUser = Annotated[Caller, Depends(_user)]
AWorker = Annotated[Caller, Depends(_worker)]
