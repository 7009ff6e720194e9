"""Every failure as one kind of reply: a sentence with the cause and the fix, and the fields at fault."""

import errno
import json
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from maskmill.errors import InputError, MaskmillError, SettingError
from maskmill.phrases import Phrase, Setting, joined, phrase_of, shortened
from maskmill.specs import OutputSettings, unknown_key
from maskmill_api.advice import for_jobs
from maskmill_api.errors import RefusalError, in_keys
from maskmill_api.kinds import KINDS
from maskmill_api.schemas import Problem
from maskmill_api.store.database import UNAVAILABLE

_MEANINGS = {
    400: "The request cannot be read.",
    401: "A token is needed.",
    403: "The caller may not do this, or has used up a quota.",
    404: "There is no such thing, or it is another user's.",
    409: "Its state does not allow this now.",
    413: "The body is over its limit.",
    422: "A value is wrong.",
    503: "The database is away. Try again.",
    507: "The service's disk is full.",
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning} for status, meaning in _MEANINGS.items()
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_MOST_FAULTS = 20
# Pydantic's faults in plain words, by their types.
_PLAIN = {
    **dict.fromkeys(("int_parsing", "int_from_float", "int_type"), "Give a whole number."),
    **dict.fromkeys(("float_parsing", "float_type", "finite_number"), "Give a number, such as 0.5."),
    **dict.fromkeys(("bool_parsing", "bool_type"), "Give true or false."),
    **dict.fromkeys(("byte_size", "byte_size_unit"), "Give a size, such as 16MiB."),
    "greater_than": "It must be more than {gt}.",
    "greater_than_equal": "It must be at least {ge}.",
    "less_than": "It must be less than {lt}.",
    "less_than_equal": "It must be at most {le}.",
    "too_short": "Give at least {min_length}.",
    "too_long": "Give at most {max_length}.",
    "string_type": "Give text.",
    "string_too_short": "It is empty.",
    "string_too_long": "Give at most {max_length} characters.",
    "string_pattern_mismatch": "It does not have the form that its description shows.",
    "literal_error": "Give {expected}.",
}


def reply(status: int, message: str = "", faults: Sequence[tuple[str, Phrase]] = (), headers: Any = None) -> Response:
    """Return a Problem that has one message, or else one for each field at fault."""
    errors = [{"field": field, "message": in_keys(text)} for field, text in faults]
    detail = in_keys(message) or " ".join("{field}: {message}".format(**error) for error in errors)
    whole = for_jobs(phrase_of(message) or joined(" ", (_with_subject(field, text) for field, text in faults)))
    parts = [(part.name, _as_text(part.value)) if isinstance(part, Setting) else part for part in whole.parts if part]
    content = {"detail": detail, "errors": errors, "parts": parts}
    # It goes as ASCII, since it may quote text that has no UTF-8 form.
    return Response(json.dumps(content), status, headers or _HEADERS.get(status), "application/json")


def _with_subject(field: str, message: Phrase) -> Phrase:
    """Return a message that starts with the setting that it is about, unless it names that setting anyway."""
    if not field.startswith(("spec.", "name", "priority", "webhook")):
        return message
    name = field.removeprefix("spec.").partition(".")[0]
    return message if name in message.settings else Phrase("{}: {}", Setting(name), message)


def _as_text(value: object) -> object:
    return value if isinstance(value, bool | None) else shortened(value)


def _fault(fault: Any) -> tuple[str, Phrase]:
    """Return the field and the message for one of pydantic's faults."""
    source, *path = fault["loc"]
    kind = KINDS.get(path[0]) if source == "body" and path else None
    path = [str(part) for part in (path[1:] if kind else path)]
    error: MaskmillError
    if isinstance(fault.get("input"), bytes):
        error = InputError("It is not marked as JSON.", "Send it with the header Content-Type: application/json.")
    elif fault["type"] == "json_invalid":
        error, path = InputError(f"It is not JSON: {fault['ctx']['error']} at character {path[0]}."), []
    elif fault["type"].startswith("union_tag"):
        error, path = InputError(f"Give one of {', '.join(KINDS)}."), ["kind"]
    elif fault["type"] == "missing":
        error = InputError("It is required.", "Add it.")
    elif fault["type"] == "extra_forbidden" and path[-1] in OutputSettings.model_fields:
        error = InputError("The service picks the output folder.", "Leave it out.")
    elif fault["type"] == "extra_forbidden":
        error = unknown_key(path[-1], kind.spec.model_fields if kind and path[0] == "spec" else [])
    elif isinstance(own := fault.get("ctx", {}).get("error"), SettingError):
        error = own
        if path == ["spec"] and error.field:
            path.append(error.field)
    elif fault["type"] in _PLAIN:
        error = InputError(_PLAIN[fault["type"]].format(**fault.get("ctx", {})))
    else:
        error = InputError(f"{shortened(fault['msg'], 400)}.")
    return (".".join(path) or source)[:200], error.message


async def _handle(request: Request, error: Exception) -> Response:
    match error:
        case RefusalError(field=str(field)):
            return reply(error.status, faults=[(field, error.message)])
        case RefusalError():
            return reply(error.status, error.message)
        case RequestValidationError():
            return reply(422, faults=[_fault(fault) for fault in error.errors()[:_MOST_FAULTS]])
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
    for kind in (RefusalError, RequestValidationError, HTTPException, ClientDisconnect, OSError, *UNAVAILABLE):
        app.add_exception_handler(kind, _handle)
