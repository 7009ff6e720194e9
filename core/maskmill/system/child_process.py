"""For a process of ours that another one starts, and hears from through a pipe."""

import os
import threading
from collections.abc import Callable
from typing import BinaryIO


def take_standard_output() -> BinaryIO:
    """For our messages alone. What libraries print, as NCCL does, goes to standard error from now on."""
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return channel


def end_with_parent(end: Callable[[], object]) -> None:
    """Our input closes when the parent ends, however that happens."""

    def watch() -> None:
        os.read(0, 1)
        end()

    threading.Thread(target=watch, daemon=True).start()
