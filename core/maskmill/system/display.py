"""Progress and notices on standard error: live bars on a terminal, occasional lines in a log."""

import contextlib
import re
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, TextIO

from maskmill.events import Event, Listener, Notice, Progress
from maskmill.system.units import byte_size, duration

_SECONDS_BETWEEN_LINES = 10
_FIGURES = {
    "masked_lm_loss": "loss {:.3f}",
    "masked_lm_accuracy": "accuracy {:.1%}",
    "learning_rate": "lr {:.2e}",
    "gradient_norm": "grad norm {:.2f}",
    "tokens_per_second": "{:,.0f} tokens/s",
    "data_wait_share": "data wait {:.1%}",
    "model_flops_utilisation": "MFU {:.1%}",
}


def say(text: str, file: TextIO | None = None) -> None:
    """Print text that may hold a user's file names or corpus, without letting it control the terminal."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text), file=file, flush=True)


def _status(event: Progress, seconds: float, done_before: int) -> str:
    rate = (event.done - done_before) / max(seconds, 1e-3)
    if event.unit == "bytes":
        parts = [f"{byte_size(event.done)}/{byte_size(event.total)}", f"{byte_size(rate)}/s"]
    else:
        parts = [f"{event.done:,}/{event.total:,} {event.unit}", f"{rate:,.1f}/s"]
    if event.done >= event.total:
        parts.append(f"took {duration(seconds)}")
    elif rate:
        parts.append(f"{duration((event.total - event.done) / rate)} left")
    return "  ".join(parts)


def _figures(event: Progress) -> str:
    return "  ".join(form.format(event.metrics[name]) for name, form in _FIGURES.items() if name in event.metrics)


class _Display:
    def __init__(self, bars: Any) -> None:
        self._bars = bars
        self._started: dict[str, tuple[float, int]] = {}  # When, and how much was done by then.
        self._printed: dict[str, float] = {}
        self._tasks: dict[str, Any] = {}
        self._finished: set[str] = set()
        self._turn = threading.RLock()

    def __call__(self, event: Event) -> None:
        with self._turn:
            self._show(event)

    def _show(self, event: Event) -> None:
        if isinstance(event, Notice):
            say(("Warning: " if event.warning else "") + event.message, sys.stderr)
            return
        stage, now = event.stage, time.monotonic()
        if stage in self._finished and event.done >= event.total:
            return
        self._finished.discard(stage)
        # A resumed stage starts partway. One that starts at its end was simply quick.
        started, done_before = self._started.setdefault(stage, (now, event.done if event.done < event.total else 0))
        status, figures = _status(event, now - started, done_before), _figures(event)
        line = f"{stage}: {status}  {figures}".rstrip()
        if event.done >= event.total:
            self._finished.add(stage)
            del self._started[stage]
            if stage in self._tasks:
                self._bars.remove_task(self._tasks.pop(stage))
            self._printed.pop(stage, None)
            say(line, sys.stderr)
        elif self._bars:
            if stage not in self._tasks:
                self._tasks[stage] = self._bars.add_task(stage, total=event.total, status="", figures="")
            self._bars.update(self._tasks[stage], completed=event.done, status=status, figures=figures)
        elif now - self._printed.setdefault(stage, now) >= _SECONDS_BETWEEN_LINES:
            self._printed[stage] = now
            say(line, sys.stderr)


@contextlib.contextmanager
def progress_display() -> Iterator[Listener]:
    if not sys.stderr.isatty():
        yield _Display(None)
        return
    from rich.console import Console
    from rich.progress import BarColumn
    from rich.progress import Progress as PlainBars
    from rich.text import Text

    class Bars(PlainBars):
        def get_renderables(self) -> Iterator[Any]:
            """The figures have lines of their own, which wrap where the terminal is narrow."""
            yield from super().get_renderables()
            for task in self.tasks:
                if task.fields["figures"]:
                    yield Text(task.fields["figures"], no_wrap=False, overflow="fold")

    columns = ("{task.description}", BarColumn(), "{task.fields[status]}")
    with Bars(*columns, console=Console(stderr=True, soft_wrap=True), transient=True, refresh_per_second=4) as bars:
        yield _Display(bars)
