"""A request that the service refuses, on either side of the connection."""

import re

from maskmill.errors import MaskmillError
from maskmill_api.schemas import SETTINGS

_FIELDS = {name for settings in SETTINGS.values() for name in settings.model_fields}


class ApiError(MaskmillError):
    """`status` is the HTTP status, and `field` the part of the request that is at fault, such as `spec.steps`."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.field = status, field
        self.exit_status = 2 if status < 500 else 1


def with_field_names(message: str) -> str:
    """Our errors name flags, and a job's spec has keys."""

    def key(flag: re.Match[str]) -> str:
        name = flag[2].replace("-", "_")
        return flag[0] if name not in _FIELDS else f"{name}: false" if flag[1] else name

    return re.sub(r"(?<![\w-])--(no-)?([a-z][a-z0-9-]*)", key, message)
