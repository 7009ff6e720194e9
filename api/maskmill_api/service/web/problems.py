"""Every failure as one kind of reply: a sentence with the cause and the fix, and the fields at fault."""

import difflib
import errno
import json
import re
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from maskmill.phrases import shortened
from maskmill_api.errors import ApiError, with_field_names
from maskmill_api.schemas import SETTINGS, Fault, Problem
from maskmill_api.store.database import UNAVAILABLE

_MEANINGS = {
    400: "The request cannot be read.",
    401: "A token is needed.",
    403: "The caller may not do this.",
    404: "There is no such thing, or it is another user's.",
    409: "Its state does not allow this now.",
    413: "The body is over its limit.",
    422: "A value is wrong.",
    503: "The database is away. Try again.",
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning} for status, meaning in _MEANINGS.items()
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_MOST_FAULTS = 20


def reply(status: int, detail: str, faults: list[Fault] | None = None, headers: Any = None) -> Response:
    # As ASCII, since it may quote text that has no UTF-8 form.
    content = json.dumps({"detail": detail, "errors": [vars(fault) for fault in faults or []]})
    return Response(content, status, headers or _HEADERS.get(status), "application/json")


def _naming(faults: list[Fault], status: int = 422) -> Response:
    return reply(status, " ".join(f"{fault.field}: {fault.message}" for fault in faults), faults)


def _fault(error: Any) -> Fault:
    source, *path = error["loc"]
    settings = SETTINGS.get(path[0]) if source == "body" and path else None
    path = [str(part) for part in path[settings is not None :]]
    message = error["msg"].removeprefix("Value error, ")
    if isinstance(error.get("input"), bytes):
        message = "Send JSON, with the header Content-Type: application/json"
    elif error["type"] == "json_invalid":
        message, path = f"It is not JSON: {error['ctx']['error']} at character {path[0]}", []
    elif error["type"].startswith("union_tag"):
        message, path = f"Give one of {', '.join(SETTINGS)}", ["kind"]
    elif error["type"] == "missing":
        message = "It is required. Add it"
    elif error["type"] == "extra_forbidden":
        message = _unknown_key(path[-1], list(settings.model_fields) if settings and path[0] == "spec" else [])
    elif path == ["spec"] and (flag := re.search(r"--([a-z-]+)", message)):
        path.append(flag[1].replace("-", "_"))
    message = with_field_names(shortened(message, 400))
    field = ".".join(path) or source
    return Fault.model_construct(field=field[:200], message=message + "." * (not message.endswith("?")))


def _unknown_key(key: str, known: list[str]) -> str:
    if key in ("out", "overwrite"):
        return "The service picks the output folder. Leave it out"
    close = difflib.get_close_matches(key.lstrip("-").replace("-", "_")[:100], known, n=1)
    return f"There is no such key. {f'Did you mean {close[0]}?' if close else 'Leave it out'}"


async def _handle(request: Request, error: Exception) -> Response:
    match error:
        case ApiError(field=str(field)):
            return _naming([Fault.model_construct(field=field, message=str(error))], error.status)
        case ApiError():
            return reply(error.status, str(error))
        case RequestValidationError():
            return _naming([_fault(fault) for fault in error.errors()[:_MOST_FAULTS]])
        case HTTPException():
            return reply(error.status_code, f"{error.detail.rstrip('.')}.", headers=error.headers)
        case ClientDisconnect():
            return reply(400, "The connection closed before the body's end.")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return reply(507, "The service's disk is full. Delete jobs or uploads, or enlarge it.")
        case OSError():
            raise error
        case _:
            return reply(503, "The service cannot use its database now. Try again in a moment.")


def install(app: FastAPI) -> None:
    for kind in (ApiError, RequestValidationError, HTTPException, ClientDisconnect, OSError, *UNAVAILABLE):
        app.add_exception_handler(kind, _handle)
