"""A job as a child process, whose whole tree can be ended, and whose every end has a cause."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import psutil
from pydantic import BaseModel

from maskmill.events import Event, Listener
from maskmill_api.protocol import Ending
from maskmill_api.worker.link import Link

SPEC_FILE = "spec.json"


class Message(BaseModel):
    """A line of the child's output. One of the four is set."""

    event: Event | None = None
    result: dict[str, Any] | None = None
    error: str | None = None
    stopped: bool = False


class JobProcess:
    def __init__(self, kind: str, folder: Path, environment: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "maskmill_cli.service.job", kind],
            cwd=folder,
            env=environment,
            stdin=pipe,  # It ends when this closes, as it does however we end.
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )
        self._last = Message()
        self._last_line = ""
        self._readers: list[threading.Thread] = []
        with contextlib.suppress(OSError):  # When memory runs out, let the system kill the job and not its worker.
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")

    def follow(self, link: Link, listener: Listener, log: Callable[[str], None]) -> None:
        """In threads, so that a cancel or a stop reaches the job while the worker is busy with a transfer."""
        self._readers = [
            threading.Thread(target=self._read_messages, args=[listener], daemon=True),
            threading.Thread(target=self._read_log, args=[log], daemon=True),
        ]
        for thread in (*self._readers, threading.Thread(target=self._pass_on_signals, args=[link], daemon=True)):
            thread.start()

    def _read_messages(self, listener: Listener) -> None:
        assert self._process.stdout
        with self._process.stdout as lines, contextlib.suppress(ValueError):  # A line that a kill cut short.
            for line in lines:
                message = Message.model_validate(json.loads(line))
                if message.event:
                    listener(message.event)
                else:
                    self._last = message

    def _read_log(self, log: Callable[[str], None]) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            while line := lines.readline(1 << 16):
                if text := line.decode(errors="replace").rstrip():
                    self._last_line = text
                    log(text)

    def _pass_on_signals(self, link: Link) -> None:
        asked = False
        while not self.has_ended(0.1):
            if link.is_over:
                self.kill()
            elif link.stop.is_set() and not asked:
                asked = True
                self._process.terminate()

    def has_ended(self, within_seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(within_seconds)
        return self._process.returncode is not None

    def kill(self) -> None:
        """The trainer's processes have sessions of their own, so the group alone is not the tree."""
        tree = []
        with contextlib.suppress(psutil.Error):
            tree = psutil.Process(self._process.pid).children(recursive=True) if self._process.poll() is None else []
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        for process in tree:
            with contextlib.suppress(psutil.Error):
                process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        for thread in self._readers:
            thread.join(10)

    def ending(self, for_users: Callable[[str], str]) -> Ending:
        """After `close`."""
        last, status = self._last, self._process.returncode
        if last.result is not None:
            return Ending(outcome="succeeded", result=last.result)
        if last.stopped or status == -signal.SIGTERM:
            return Ending(outcome="interrupted", error=for_users(last.error or "A signal stopped the job."))
        return Ending(outcome="failed", error=for_users(last.error or self._cause_of_death(status)))

    def _cause_of_death(self, status: int) -> str:
        if status == -signal.SIGKILL:
            return (
                "The job's process was killed (SIGKILL), which is how the system ends one that runs out of memory. "
                "Lower micro_batch_size or workers, or use a worker with more memory."
            )
        if status < 0:
            return f"The job's process was killed by signal {-status} ({signal.strsignal(-status)}). See its log."
        return f"The job's process ended with status {status}: {self._last_line}"
