"""Failures that are shown to the user as a cause and a fix, without a traceback."""

import errno
from importlib.util import find_spec

from maskmill.phrases import Phrase, as_argument, joined, phrase_of, shortened, worded

_LONGEST_TEXT = 4000
FULL_DISK_FIX = Phrase("Free some space, or put {out} on another disk.")


class MaskmillError(Exception):
    """The job failed.

    `cause` says what happened and where, and `fix` what to do about it. Each is whole sentences. `field` is the
    setting to change, if there is one. `str(error)` gives cause and fix, with settings spelled as Python's arguments.
    """

    exit_status = 1

    def __init__(self, cause: str = "", fix: str = "", *, field: str | None = None) -> None:
        self.cause = phrase_of(cause).edited(lambda text: shortened(text, _LONGEST_TEXT))
        self.fix = phrase_of(fix).edited(lambda text: shortened(text, _LONGEST_TEXT))
        self.field = field or next(iter(self.message.settings), None)
        super().__init__(worded(self.message, as_argument))

    @property
    def message(self) -> Phrase:
        """The cause and the fix, for a front end to word."""
        return joined(" ", filter(None, [self.cause, self.fix]))


class InputError(MaskmillError):
    """The input or the settings are wrong, so trying again unchanged cannot help."""

    exit_status = 2


class SettingError(InputError, ValueError):
    """What a spec's validators raise. It is a ValueError so that pydantic collects it with the other faults."""


class MissingExtraError(InputError):
    """This installation lacks one of our optional extras. Another may have it."""


class StoppedError(MaskmillError):
    """A signal stopped the job before its end. The same command goes on with it."""


class UnreachableError(MaskmillError):
    """What the job reads from elsewhere has stopped coming. Nothing is wrong with the job."""


class MaskmillWarning(UserWarning):
    """The job goes on, but its model may be worse than it need be."""


class HandOver(KeyboardInterrupt):
    """This process is to stop, and another will go on with the job, so a remote runner's part is left running."""


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent package is missing.
        return False


def require_extra(extra: str, *modules: str) -> None:
    """Refuse to go on without the modules that one of our optional extras installs."""
    if missing := [module for module in modules if not is_installed(module)]:
        raise MissingExtraError(
            f"This needs maskmill's {extra} extra ({missing[0]} is not installed).",
            f'In a clone of maskmill, run: pip install ".[{extra}]"',
        )


def explain(error: OSError | MemoryError) -> MaskmillError:
    """Restate a failure of the machine in the user's terms."""
    if isinstance(error, MemoryError):
        return MaskmillError("Out of memory.", Phrase("Use fewer {workers} or a smaller {micro_batch_size}."))
    cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return MaskmillError(cause, FULL_DISK_FIX)
    if isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError | IsADirectoryError):
        return InputError(cause, "Check the path and its permissions.")
    return MaskmillError(cause)
