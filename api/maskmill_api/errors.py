"""A request that the service refuses, on either side of the connection, and how a message is worded for a job."""

from collections.abc import Mapping

from maskmill.errors import MaskmillError
from maskmill.phrases import Phrase, Setting, as_key, phrase_of, worded
from maskmill_api.advice import for_jobs


class ApiError(MaskmillError):
    """The service refused a request.

    `status` is the HTTP status, and `field` the part of the request that is at fault, such as `spec.steps`.
    """

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.field = status, field
        self.exit_status = 2 if status < 500 else 1


class RefusalError(MaskmillError):
    """What the service raises to refuse a request. The client gets it as an ApiError."""

    def __init__(self, status: int, cause: str, fix: str = "", *, field: str | None = None) -> None:
        super().__init__(cause, fix)
        self.status, self.field = status, field


def in_keys(message: str) -> str:
    """Return a message as a job's owner reads it, with its settings spelled as the keys of a spec."""
    return worded(for_jobs(message), as_key)


def without_paths(message: str, names: Mapping[str, str]) -> Phrase:
    """Return a message in which each private path, a key of `names`, has the name that users know it by."""

    def hide(text: str) -> str:
        for path in sorted(names, key=len, reverse=True):
            text = text.replace(path, names[path])
        return text

    def hide_in(part: str | Setting) -> str | Setting:
        if isinstance(part, str):
            return hide(part)
        return part if isinstance(part.value, int | None) else Setting(part.name, hide(str(part.value)))

    return phrase_of(*map(hide_in, phrase_of(message).parts))
