"""What the runners with workers elsewhere share: their options, and learning from storage how the job is doing."""

import contextlib
import difflib
import functools
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from maskmill.errors import InputError, MaskmillError
from maskmill.events import Listener, ignore
from maskmill.phrases import Phrase
from maskmill.specs.runners import RunnerSettings, parse_options
from maskmill.system.children import Channel
from maskmill_pipeline.execution.graph import build_graph
from maskmill_pipeline.execution.workload import Workload
from maskmill_pipeline.stages.reporting import Reporter, raise_stored_failure, store_failure


def remote_pipeline(workload: Workload, runner: object, options: Any) -> Any:
    """Return the graph for workers elsewhere. They store their failure, and their files show their progress."""
    pipeline = beam.Pipeline(runner, options)
    build_graph(pipeline, workload, Reporter(ignore, functools.partial(store_failure, workload.folders)))
    return pipeline


def beam_options(settings: RunnerSettings, defaults: Mapping[str, object], known_only: bool = True) -> Any:
    """Return Beam's options: the user's over `defaults`. Without `known_only`, a job server's own pass too."""
    given = parse_options(settings.runner_options)
    pairs = [*((name, value) for name, value in defaults.items() if name not in dict(given)), *given]
    parser = _parser_of_all()
    known = [flag.removeprefix("--") for flag in parser._option_string_actions]
    for name, _ in given:
        if known_only and name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            fix = f"Did you mean {close[0]}?" if close else "Remove it."
            raise InputError(Phrase("{runner_options}: Beam has no {}.", name), fix)
    flags = [f"--{name}" if value is None else f"--{name}={value}" for name, value in pairs]
    parser.parse_known_args(flags)
    return PipelineOptions([*flags, "--no_pipeline_type_check"])


def _parser_of_all() -> Any:
    """Return a parser of all Beam's options that raises our error, where Beam's would end the process."""
    from apache_beam.options.pipeline_options import _BeamArgumentParser

    class Parser(_BeamArgumentParser):  # type: ignore[misc]
        def error(self, message: str) -> None:
            raise InputError(
                Phrase("{runner_options}: {}.", message.replace("--", "")), "Correct it."
            )  # Beam's flags.

    parser = Parser(allow_abbrev=False, conflict_handler="resolve")
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return parser


class Watcher:
    """Reports progress from the files that remote workers leave."""

    def __init__(self, workload: Workload, send: Listener) -> None:
        self._folders, self._report = workload.folders, workload.onlooker(workload.settings, send)

    def look(self) -> None:
        """Report how far the workers are, or raise the failure that one has stored."""
        raise_stored_failure(self._folders)
        self._report()

    def pause_after_look(self) -> float:
        """Look, and return the seconds until the next look, which are many if the listing took long."""
        started = time.monotonic()
        self.look()
        return max(1.0, 20 * (time.monotonic() - started))


@contextlib.contextmanager
def watching(workload: Workload, channel: Channel, cancel: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Watch the workers in a thread. A failure that no retry can mend cancels the job and ends this process."""
    watcher, done = Watcher(workload, channel.send), threading.Event()

    def keep_looking() -> None:
        try:
            while not done.wait(watcher.pause_after_look()):
                pass
        except Exception as error:
            with contextlib.suppress(Exception):
                cancel()
            channel.fail(error)

    (thread := threading.Thread(target=keep_looking, daemon=True)).start()
    try:
        yield
    except MaskmillError:
        raise
    except Exception:
        raise_stored_failure(workload.folders)
        raise
    finally:
        done.set()
        thread.join()
    watcher.look()
