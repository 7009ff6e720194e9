"""Running the Java job server of Flink or Spark, so that it ends with us however we end.

Beam would stop it only at Python's usual exit, which a runner's process never takes. So it runs under a small child
of ours, in a session of their own. Ctrl-C does not reach it there, and it can still be told to cancel the job.
"""

import contextlib
import functools
import os
import socket
import subprocess
import time
from collections.abc import Callable

from maskmill.errors import InputError
from maskmill.events import ignore
from maskmill.system.children import Child, ChildFailedError, Parent

_SECONDS_TO_END = 10


class JobServer:
    """A job server that has been started. `last_act` is called once it has been stopped, and must be picklable."""

    def __init__(self, command: list[str], endpoint: str, last_act: Callable[[], object] | None) -> None:
        self._endpoint = endpoint
        keeping = functools.partial(_keep, command, last_act)
        self._keeper = Child("Beam's job server", keeping, os.environ, own_session=True)

    def wait_until_listening(self) -> None:
        host, _, port = self._endpoint.rpartition(":")
        while self._keeper.process.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection((host, int(port)), timeout=1):
                return
            time.sleep(0.1)
        self._keeper.result(ignore)

    def stop(self) -> None:
        """Have the keeper act as if we had ended, and wait for that."""
        assert self._keeper.process.stdin
        self._keeper.process.stdin.close()
        self._keeper.process.wait()


def _keep(command: list[str], last_act: Callable[[], object] | None, parent: Parent) -> None:
    """Be the keeper: run the job server until the parent has gone. The rest of the session is then killed."""
    try:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    except OSError as error:
        cause = f"Beam's job server needs Java, and {command[0]} cannot be run ({error.strerror})."
        raise InputError(cause, "Install it, or give the job_endpoint of a job server that is running.") from None
    is_stopping = False

    def stop() -> None:
        nonlocal is_stopping
        is_stopping = True
        server.terminate()  # Spark's driver then signs off from its cluster.
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(_SECONDS_TO_END)
        server.kill()
        if last_act:
            last_act()

    parent.when_gone = stop
    while server.poll() is None or is_stopping:
        time.sleep(0.2)
    raise ChildFailedError(f"has ended with status {server.returncode}.")
