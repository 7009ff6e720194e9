"""Telling the service how a job is doing, which also keeps its lease."""

import contextlib
import json
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from maskmill.events import BUILDING, TRAINING, Event, Notice, Progress, RunnerJob
from maskmill.phrases import shortened
from maskmill_api import limits
from maskmill_api.errors import ApiError
from maskmill_api.protocol import LOGS_IN_A_REPORT, METRICS_IN_A_REPORT, NewLogLine, NewMetricLine, Orders, Report
from maskmill_api.schemas import JobProgress
from maskmill_api.worker.link import AbandonedError, Link


class Reporter:
    """A listener that collects a job's events, log and metrics, and sends them in reports."""

    def __init__(self, link: Link, metrics_file: Path, for_users: Callable[[str], str]) -> None:
        self._link, self._metrics_file, self._for_users = link, metrics_file, for_users
        self._lines: deque[NewLogLine] = deque(maxlen=limits.LOG_LINES)
        self._progress: JobProgress | None = None
        self._run_progress: JobProgress | None = None
        self._runner_job: RunnerJob | None = None
        self.has_built = False  # Whether the job has built a shard yet.
        self._stage_starts: dict[str, tuple[float, int]] = {}
        self._sequence = self._metrics_read = 0
        self._sending = threading.Lock()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.log(event.message, "warning" if event.warning else "info")
            self._runner_job = event.runner_job or self._runner_job
        else:
            self.has_built |= event.stage == BUILDING and event.done > 0
            self._progress = self._with_time_left(event)
            if event.stage == TRAINING:
                self._run_progress = self._progress

    def log(self, text: str, level: Literal["info", "warning"] = "info") -> None:
        self._lines.append(NewLogLine(level=level, message=self._for_users(text)))

    def _with_time_left(self, event: Progress) -> JobProgress:
        now = time.monotonic()
        started, done_before = self._stage_starts.setdefault(event.stage, (now, event.done))
        if event.done >= event.total:
            del self._stage_starts[event.stage]
        gained, left = event.done - done_before, max(0, event.total - event.done)
        metrics = {name: value for name, value in event.metrics.items() if math.isfinite(value)}
        seconds_left = left * (now - started) / gained if gained > 0 else None
        return JobProgress(
            **{**vars(event), "stage": shortened(event.stage, 100), "metrics": metrics}, seconds_left=seconds_left
        )

    @contextlib.contextmanager
    def reporting_every(self, seconds: float) -> Iterator[None]:
        """Send reports from a thread for as long as the block runs."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(seconds) and not self._link.is_over:
                with contextlib.suppress(AbandonedError, ApiError):
                    self.flush()

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def flush(self) -> None:
        """Send all that has not been sent yet, in one report or several."""
        with self._sending:
            while True:
                lines = [self._lines.popleft() for _ in range(min(len(self._lines), LOGS_IN_A_REPORT))]
                self._sequence += 1
                report = Report(
                    sequence=self._sequence,
                    progress=self._progress,
                    run_progress=self._run_progress,
                    runner_job=self._runner_job,
                    logs=lines,
                    metrics=self._metrics(),
                )
                if Orders.model_validate_json(self._link.post("reports", report).content).is_cancelled:
                    self._link.cancelled.set()
                if len(lines) < LOGS_IN_A_REPORT and len(report.metrics) < METRICS_IN_A_REPORT:
                    return

    def _metrics(self) -> list[NewMetricLine]:
        """Return the whole lines that the job has added to its metrics file since the last call."""
        found: list[NewMetricLine] = []
        with contextlib.suppress(FileNotFoundError), self._metrics_file.open("rb") as file:
            file.seek(self._metrics_read)
            while len(found) < METRICS_IN_A_REPORT and (line := file.readline()).endswith(b"\n"):
                self._metrics_read += len(line)
                figures = json.loads(line)
                step, split = figures.pop("step"), self._for_users(figures.pop("split"))
                named = {self._for_users(name): value for name, value in figures.items()}  # They may hold a dataset's.
                found.append(NewMetricLine(step=step, split=shortened(split), figures=named))
        return found
