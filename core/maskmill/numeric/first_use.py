"""Telling the user that kernels are being compiled, which makes the first use after installing slow."""

import contextlib
from collections.abc import Iterator

from numba.core import event

from maskmill.events import Event, Listener, Notice

COMPILING = Notice("Compiling for this machine, which is needed only once after installing.")


class _Teller(event.Listener):  # type: ignore[misc]
    def __init__(self, listener: Listener) -> None:
        self._listener, self._has_told = listener, False

    def listen(self, heard: Event) -> None:
        if heard != COMPILING or not self._has_told:
            self._has_told |= heard == COMPILING
            self._listener(heard)

    def on_start(self, _: object) -> None:
        self.listen(COMPILING)

    def on_end(self, _: object) -> None:
        """Say nothing, as the work goes on."""


@contextlib.contextmanager
def telling_of_compiling(listener: Listener) -> Iterator[Listener]:
    """Say once that a kernel is not in the cache. Yield a listener for other processes, which may say the same."""
    with event.install_listener("numba:compile", teller := _Teller(listener)):
        yield teller.listen
