"""The front end for Python programs and notebooks: a command's function, with progress shown and warnings raised."""

import contextlib
import functools
import glob
import inspect
import os
import warnings
from collections.abc import Callable
from typing import Protocol, TypeVar

from maskmill.errors import InputError, MaskmillWarning
from maskmill.events import Event, Listener, Notice, ignore
from maskmill.phrases import as_argument, shortened, worded
from maskmill.specs import Spec
from maskmill.system.display import progress_display

AnySpec = TypeVar("AnySpec", bound=Spec, contravariant=True)
Result = TypeVar("Result", covariant=True)


class PublicFunction(Protocol[AnySpec, Result]):
    def __call__(self, spec: AnySpec, listener: Listener | None = None, *, progress: bool = True) -> Result: ...


def for_python(function: Callable[[AnySpec, Listener], Result], package: str) -> PublicFunction[AnySpec, Result]:
    """Return `function` as the `package` offers it. A caller with a listener of its own gets all events there."""

    def public(spec: AnySpec, listener: Listener | None = None, *, progress: bool = True) -> Result:
        if listener is not None:
            return function(spec, listener)
        caller = inspect.stack(context=0)[1]  # Taken now, as warnings may come from other threads.

        def listen(event: Event) -> None:
            if not isinstance(event, Notice):
                show(event)
            elif event.warning:
                message = worded(event.message, as_argument)
                warnings.warn_explicit(message, MaskmillWarning, caller.filename, caller.lineno)
            else:
                show(Notice(worded(event.message, as_argument)))

        with progress_display() if progress else contextlib.nullcontext(ignore) as show:
            try:
                return function(spec, listen)
            except (InputError, OSError):
                _refuse_texts_as_paths(getattr(spec, "inputs", []))
                raise

    functools.update_wrapper(public, function, assigned=("__name__", "__qualname__"))
    del public.__wrapped__  # type: ignore[attr-defined]  # Or help() would show the signature without `progress`.
    public.__module__ = package  # Where pickle looks for it.
    public.__doc__ = f"{inspect.getdoc(function)}\n\nPass `progress=False` to print nothing but warnings."
    return public


def _refuse_texts_as_paths(inputs: list[str]) -> None:
    """Explain the failure of a call whose `inputs` are sentences."""
    name = next(iter(inputs), "").partition("\0")[0]
    if len(name.split()) > 1 and "://" not in name.split()[0] and not _names_files(os.path.expanduser(name)):  # noqa: PTH111
        raise InputError(
            f"{shortened(name, 80)!r} does not exist, and `inputs` takes paths.",
            "Check the path. To give the texts themselves, pass inputs=maskmill.as_corpus(texts).",
            field="inputs",
        ) from None


def _names_files(name: str) -> bool:
    return os.path.lexists(name) or any(glob.iglob(name, recursive=True))  # noqa: PTH207
