"""Turning the signals that would end the process into a request to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def on_stop_signal(request_stop: Callable[[], object]) -> Iterator[None]:
    """Call `request_stop` at Ctrl-C, SIGTERM or SIGHUP, for the length of the block.

    A second Ctrl-C interrupts at once. A second SIGTERM does not, since schedulers send one by several routes.
    """
    if threading.current_thread() is not threading.main_thread():  # Only that one may handle signals.
        yield
        return

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        request_stop()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, the run outlives its terminal.
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
