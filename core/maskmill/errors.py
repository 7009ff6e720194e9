"""Failures that are shown to the user as a sentence, without a traceback."""

import errno
import reprlib
from importlib.util import find_spec

_LONGEST_VALUE, _LONGEST_MESSAGE = 200, 5000


def shortened(value: object, most: int = _LONGEST_VALUE) -> str:
    """Return a user's value as text that is fit to quote: the middle of a long one is left out."""
    text = reprlib.repr(value) if isinstance(value, list | dict) else str(value)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


class MaskmillError(Exception):
    """The job failed. The message gives the cause and, where there is one, the fix."""

    exit_status = 1

    def __init__(self, message: str = "") -> None:
        """Whatever a message quotes, it stays short enough to read, and keeps its start and its fix."""
        super().__init__(shortened(message, _LONGEST_MESSAGE))


class InputError(MaskmillError):
    """The input or the settings are wrong, so trying again unchanged cannot help."""

    exit_status = 2


class StoppedError(MaskmillError):
    """A signal stopped the job before its end. The same command goes on with it."""


class UnreachableError(MaskmillError):
    """What the job reads from elsewhere has stopped coming. Nothing is wrong with the job."""


class HandOver(KeyboardInterrupt):
    """This process is to stop, and another will go on with the job, so a remote runner's part is left running."""


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent package.
        return False


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not _is_installed(module)]:
        raise InputError(
            f"This needs maskmill's {extra} extra ({missing[0]} is not installed). In a clone of maskmill, run: "
            f'pip install ".[{extra}]"'
        )


def explain(error: OSError | MemoryError) -> MaskmillError:
    """Restate a failure of the machine in the user's terms."""
    if isinstance(error, MemoryError):
        return MaskmillError("Out of memory. Use fewer --workers or a smaller --micro-batch-size.")
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return MaskmillError(f"{cause}. Free some space, or put --out on another disk.")
    if isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError | IsADirectoryError):
        return InputError(f"{cause}. Check the path and its permissions.")
    return MaskmillError(f"{cause}.")
