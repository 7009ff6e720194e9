"""The environment variables that we read. They hold secrets, and what belongs to a machine and not to a job."""

import contextlib
import os
from pathlib import Path

from pydantic import ByteSize, TypeAdapter, ValidationError

from maskmill.errors import InputError

SERVER, TOKEN = "MASKMILL_SERVER", "MASKMILL_TOKEN"
DATABASE_URL, ADMIN_TOKEN, WORKER_TOKEN = "MASKMILL_DATABASE_URL", "MASKMILL_ADMIN_TOKEN", "MASKMILL_WORKER_TOKEN"
CACHE, CACHE_SIZE, RETRY_SECONDS = "MASKMILL_CACHE", "MASKMILL_CACHE_SIZE", "MASKMILL_RETRY_SECONDS"


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "maskmill")
    return Path(os.environ.get(CACHE) or usual).expanduser().absolute()


def cache_size() -> int:
    """Return the most bytes that the cache of shards may take."""
    try:
        return TypeAdapter(ByteSize).validate_python(os.environ.get(CACHE_SIZE) or "10GiB")
    except ValidationError:
        raise InputError(f"{CACHE_SIZE} is {os.environ[CACHE_SIZE]}.", "Give a size, such as 10GiB.") from None


def retry_seconds(has_answered: bool, at_first: float = 2) -> float:
    """Return how long to wait for a server. One that has never answered gets less, as its address may be wrong."""
    if not (stated := os.environ.get(RETRY_SECONDS)):
        return 300 if has_answered else at_first
    with contextlib.suppress(ValueError):
        if (seconds := float(stated)) >= 0:
            return seconds
    raise InputError(f"{RETRY_SECONDS} is {stated}.", "Give a number of seconds, or 0 to try only once.")
