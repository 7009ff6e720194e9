"""Showing progress and notices: as live bars on a terminal or in a notebook, and as occasional lines in a log."""

import contextlib
import html
import re
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, TextIO

from maskmill.events import Event, Listener, Notice, Progress
from maskmill.system.units import byte_size, duration

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_FRAMES = 10, 0.25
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


class _Stage:
    """One stage's latest progress, in words."""

    def __init__(self, event: Progress) -> None:
        self.event = event
        self.started = self.shown = time.monotonic()
        # A resumed stage starts partway. One that starts at its end was simply quick.
        self._done_before = event.done if event.done < event.total else 0
        self.bar: Any = None

    @property
    def status(self) -> str:
        event, seconds = self.event, time.monotonic() - self.started
        rate = (event.done - self._done_before) / max(seconds, 1e-3)
        if event.unit == "bytes":
            parts = [f"{byte_size(event.done)}/{byte_size(event.total)}", f"{byte_size(rate)}/s"]
        else:
            pace = f"{1 / rate:,.1f} s each" if 0 < rate < 1 else f"{rate:,.1f}/s"
            parts = [f"{event.done:,}/{event.total:,} {event.unit}", pace]
        if event.done >= event.total:
            parts.append(f"took {duration(seconds)}")
        elif rate:
            parts.append(f"{duration((event.total - event.done) / rate)} left")
        return "  ".join(parts)

    @property
    def figures(self) -> str:
        metrics = self.event.metrics
        return "  ".join(form.format(metrics[name]) for name, form in _FIGURES.items() if name in metrics)

    def __str__(self) -> str:
        return f"{self.event.stage}: {self.status}  {self.figures}".rstrip()

    def is_due(self, seconds: float) -> bool:
        """Return True at most once in so many seconds."""
        if time.monotonic() - self.shown < seconds:
            return False
        self.shown = time.monotonic()
        return True


class _Lines:
    """A listener that writes to a log. Its subclasses draw bars instead."""

    def __init__(self) -> None:
        self._stages: dict[str, _Stage] = {}
        self._finished: set[str] = set()
        self._turn = threading.RLock()

    def __call__(self, event: Event) -> None:
        with self._turn:
            if isinstance(event, Notice):
                self.say(f"Warning: {event.message}" if event.warning else event.message)
            elif event.done < event.total or event.stage not in self._finished:
                self._advance(event)

    def _advance(self, event: Progress) -> None:
        stage = self._stages.setdefault(event.stage, _Stage(event))
        stage.event = event
        if event.done < event.total:
            self._finished.discard(event.stage)
            self.update(stage)
        else:
            self._finished.add(event.stage)
            self.finish(self._stages.pop(event.stage))

    def say(self, text: str) -> None:
        say(text, sys.stderr)

    def update(self, stage: _Stage) -> None:
        if stage.is_due(_SECONDS_BETWEEN_LINES):
            self.say(str(stage))

    def finish(self, stage: _Stage) -> None:
        self.say(str(stage))


class _TerminalBars(_Lines):
    def __init__(self, bars: Any) -> None:
        super().__init__()
        self._bars = bars

    def update(self, stage: _Stage) -> None:
        if stage.bar is None:
            stage.bar = self._bars.add_task(stage.event.stage, total=stage.event.total, status="", figures="")
        self._bars.update(stage.bar, completed=stage.event.done, status=stage.status, figures=stage.figures)

    def finish(self, stage: _Stage) -> None:
        if stage.bar is not None:
            self._bars.remove_task(stage.bar)
        super().finish(stage)


class _NotebookBars(_Lines):
    """Plain HTML, so that no widget extension is needed."""

    def say(self, text: str) -> None:
        say(text)  # A notebook paints standard error red.

    def update(self, stage: _Stage) -> None:
        if stage.bar is None or stage.is_due(_SECONDS_BETWEEN_FRAMES):
            self.finish(stage)

    def finish(self, stage: _Stage) -> None:
        from IPython.display import display

        bar = f'<progress value="{stage.event.done}" max="{stage.event.total}"></progress> {html.escape(str(stage))}'
        content = {"text/html": bar, "text/plain": str(stage)}
        if stage.bar is None:
            stage.bar = display(content, raw=True, display_id=True)
        else:
            stage.bar.update(content, raw=True)


def _in_a_notebook() -> bool:
    """Jupyter, Colab and VS Code all run their cells in an IPython shell that has a kernel."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextlib.contextmanager
def progress_display() -> Iterator[Listener]:
    """Yield the listener that suits where this process's output goes."""
    if _in_a_notebook():
        yield _NotebookBars()
    elif sys.stderr.isatty():
        with _rich_bars() as bars:
            yield _TerminalBars(bars)
    else:
        yield _Lines()


def _rich_bars() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn
    from rich.progress import Progress as PlainBars
    from rich.text import Text

    class Bars(PlainBars):
        def get_renderables(self) -> Iterator[Any]:
            """Give the figures lines of their own, which wrap where the terminal is narrow."""
            yield from super().get_renderables()
            for task in self.tasks:
                if task.fields["figures"]:
                    yield Text(task.fields["figures"], no_wrap=False, overflow="fold")

    columns = ("{task.description}", BarColumn(), "{task.fields[status]}")
    return Bars(*columns, console=Console(stderr=True, soft_wrap=True), transient=True, refresh_per_second=4)
