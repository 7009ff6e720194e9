"""What the runners with workers elsewhere share: their options, and learning from storage how the job is doing."""

import contextlib
import difflib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from maskmill.data.unfinished import PLAN, RECEIPTS
from maskmill.errors import InputError, MaskmillError
from maskmill.events import Notice, Progress
from maskmill.specs.runners import parse_options
from maskmill_pipeline.advice import corpus_warnings
from maskmill_pipeline.stages import reporting
from maskmill_pipeline.stages.plan import DatasetPlan
from maskmill_pipeline.stages.preparation import SCANNED, Preparation


def beam_options(job: Preparation, defaults: Mapping[str, object], known_only: bool = True) -> Any:
    """`defaults` are flags too. A portable runner has options that only its job server knows."""
    given = parse_options(job.spec.runner_options)
    pairs = [*((name, value) for name, value in defaults.items() if name not in dict(given)), *given]
    parser = _parser_of_all()
    known = [flag.removeprefix("--") for flag in parser._option_string_actions]
    for name, _ in given if known_only else ():
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            raise InputError(
                f"--runner-options: Beam has no {name}. {f'Did you mean {close[0]}?' if close else 'Remove it.'}"
            )
    flags = [f"--{name}" if value is None else f"--{name}={value}" for name, value in pairs]
    parser.parse_known_args(flags)
    return PipelineOptions([*flags, "--no_pipeline_type_check"])


def _parser_of_all() -> Any:
    from apache_beam.options.pipeline_options import _BeamArgumentParser

    class Parser(_BeamArgumentParser):  # type: ignore[misc]
        def error(self, message: str) -> None:
            raise InputError(f"--runner-options: {message.replace('--', '')}. Correct it.")

    parser = Parser(allow_abbrev=False, conflict_handler="resolve")
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return parser


class Watcher:
    def __init__(self, job: Preparation) -> None:
        self._job = job
        self._shards = 0

    def look(self) -> None:
        """Raises the failure that a worker has stored."""
        job = self._job
        reporting.raise_stored_failure(job)
        if not self._shards and job.work.exists(PLAN):
            plan = DatasetPlan.model_validate_json(job.work.read(PLAN))
            self._shards = sum(len(split.shards) for split in plan.splits.values())
            reporting.send(Progress("Reading", job.input_bytes, job.input_bytes, "bytes"))
            for warning in corpus_warnings(job.spec, plan):
                reporting.send(Notice(warning, warning=True))
        if self._shards:
            done = sum(self._count(f"{RECEIPTS}/{split}") for split in ("eval", "train"))
            reporting.send(Progress("Building", min(done, self._shards), self._shards, "shards"))
        else:
            done = job.input_bytes * self._count(SCANNED) // job.splits
            reporting.send(Progress("Reading", done, job.input_bytes, "bytes"))

    def _count(self, folder: str) -> int:
        return sum(not name.startswith(".") for name in (self._job.work / folder).names())

    def pause_after_look(self) -> float:
        """Long listings are made seldom."""
        started = time.monotonic()
        self.look()
        return max(1.0, 20 * (time.monotonic() - started))


@contextlib.contextmanager
def watching(job: Preparation, cancel: Callable[[], None] = lambda: None) -> Iterator[None]:
    """A failure that no retry can mend ends the job at once."""
    watcher, done = Watcher(job), threading.Event()

    def keep_looking() -> None:
        with reporting.watch():
            try:
                while not done.wait(watcher.pause_after_look()):
                    pass
            except Exception:
                cancel()
                raise

    (thread := threading.Thread(target=keep_looking, daemon=True)).start()
    try:
        yield
    except MaskmillError:
        raise
    except Exception:
        reporting.raise_stored_failure(job)
        raise
    finally:
        done.set()
        thread.join()
    watcher.look()
