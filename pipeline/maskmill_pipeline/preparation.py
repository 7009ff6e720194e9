"""`prepare`: refuse what can be refused at once, check a sample, run the pipeline, and clean up after it."""

import contextlib
import uuid
from collections.abc import Iterator, Sequence

from pydantic import TypeAdapter

from maskmill import __version__
from maskmill.errors import InputError, MaskmillError
from maskmill.events import Listener, Notice, ignore
from maskmill.fit import fitting_tokenizer, needs_word_marks, with_recipe_for
from maskmill.heartbeat import Heartbeat
from maskmill.manifest import MANIFEST, TOKENIZER_FOLDER, WORK_FOLDER, Manifest
from maskmill.specs.data import PrepareSpec
from maskmill.storage import absolute
from maskmill.tokenizer import Tokenizer
from maskmill.tokenizer_files import load_tokenizer
from maskmill.unfinished import HEARTBEAT, PLAN
from maskmill.units import byte_size, duration
from maskmill_pipeline import resuming
from maskmill_pipeline.corpus.files import Input, InputSplit, Span, divide, find_inputs, total_bytes
from maskmill_pipeline.fitness import empty_corpus
from maskmill_pipeline.job import DATAFLOW, FAILURE, INPUTS, SCANNED, SPLITS, Coding, Job
from maskmill_pipeline.machine import usable_workers
from maskmill_pipeline.output import protected_fingerprint
from maskmill_pipeline.preflight import Forecast, check_sample, require_room
from maskmill_pipeline.runners.checks import require_no_other_writer, require_runnable
from maskmill_pipeline.runners.supervisor import runner_process

_SMALLEST_SPLIT, _LARGEST_SPLIT = 4 << 20, 48 << 20
_SPLITS_PER_WORKER = 32


def prepare(spec: PrepareSpec, listener: Listener = ignore) -> Manifest:
    """Build the dataset `spec.out`. If it is there already, it is left as it is, and if it is half made, finished."""
    job, inputs, tokenizer = _set_up(spec, listener)
    with job.out.claim():
        attempt = resuming.attempt_of(job := _for_this_folder(job), inputs)
        require_no_other_writer(job, resuming.is_unchanged(job, attempt))
        if resuming.is_finished(job, attempt):
            listener(_left_alone(job))
        else:
            with _cleaning_up_after_failure(job), _showing_life(job):
                _run(resuming.begin(job, attempt, listener), inputs, tokenizer, listener)
        manifest = Manifest.read(job.out)
        resuming.remember(job, attempt, manifest.fingerprint)
        _remove_work(job)
    return manifest


def forecast(spec: PrepareSpec, listener: Listener = ignore) -> Forecast:
    """Do the checks that `prepare` starts with, and write nothing."""
    job, inputs, tokenizer = _set_up(spec, listener)
    return _preflight(_for_this_folder(job), inputs, tokenizer, listener, dry_run=True)


def _set_up(spec: PrepareSpec, listener: Listener) -> tuple[Job, list[Input], Tokenizer]:
    require_runnable(spec)
    inputs = find_inputs(spec.inputs, spec.eval_input, spec.out, listener)
    tokenizer = load_tokenizer(spec.tokenizer, spec.lowercase, spec.strip_accents)
    spec = with_recipe_for(spec, tokenizer)
    tokenizer = fitting_tokenizer(spec, tokenizer)
    workers = spec.workers or usable_workers()
    usual_split = min(max(total_bytes(inputs) // (workers * _SPLITS_PER_WORKER), _SMALLEST_SPLIT), _LARGEST_SPLIT)
    job = Job(
        id=uuid.uuid4().hex,
        version=__version__,
        spec=spec.model_copy(update={"out": absolute(spec.out)}) if spec.is_distributed else spec,
        tokenizer=tokenizer.info,
        coding=Coding(tokenizer.vocab_size, needs_word_marks(spec, tokenizer) or spec.repeat_weight != 1),
        workers=workers,
        split_size=spec.split_size or usual_split,
        input_bytes=total_bytes(inputs),
    )
    for split in ("train", "eval") if spec.eval_input else ("train",):
        _require_text(job, [item for item in inputs if item.split == split])
    return job, inputs, tokenizer


def _require_text(job: Job, inputs: Sequence[Input]) -> None:
    """Reading stops at the first text, so this is quick."""
    reader = job.reader()
    spans = (Span(path, 0, size, whole=True) for item in inputs for path, size in item.files.items())
    if not any(len(pieces.text) for span in spans for pieces in reader.read(span, lambda _: None)):
        raise empty_corpus([item.name for item in inputs], job.spec.is_dna)


def _for_this_folder(job: Job) -> Job:
    return job.model_copy(update={"existing_fingerprint": protected_fingerprint(job.out, job.spec, job.tokenizer)})


def _preflight(job: Job, inputs: list[Input], tokenizer: Tokenizer, listener: Listener, dry_run: bool) -> Forecast:
    expected = check_sample(job, inputs, tokenizer, dry_run)
    for warning in expected.warnings:
        listener(Notice(warning, warning=True))
    require_room(job, expected)
    return expected


def _run(job: Job, inputs: list[Input], tokenizer: Tokenizer, listener: Listener) -> None:
    splits = divide(inputs, job.reader().is_divisible, job.split_size)
    job = job.model_copy(update={"splits": len(splits)})
    job.scratch.put(INPUTS, TypeAdapter(list[Input]).dump_json(inputs))
    job.scratch.put(SPLITS, TypeAdapter(list[InputSplit]).dump_json(splits))
    tokenizer.save(job.scratch / TOKENIZER_FOLDER)
    if job.spec.runner != "DataflowRunner":  # There it may be the failure of a job that is yet to be attached to.
        job.scratch.remove(FAILURE)
    with runner_process(job) as run:
        expected = _preflight(job, inputs, tokenizer, listener, dry_run=False)
        time = "" if job.spec.is_distributed else f", in {duration(expected.seconds)}"
        message = (
            f"Tokenizer: {job.tokenizer}. Expecting about {expected.tokens:,} tokens, {expected.examples:,} "
            f"examples and {byte_size(expected.dataset_bytes)}{time}."
        )
        listener(Notice(message))
        if run(listener) == "unchanged":
            listener(_left_alone(job))


def _left_alone(job: Job) -> Notice:
    return Notice(f"{job.out} already holds this dataset, and was left as it is.")


@contextlib.contextmanager
def _showing_life(job: Job) -> Iterator[None]:
    """For a trainer that follows us."""
    (heartbeat := Heartbeat(job.work, HEARTBEAT)).beat()
    try:
        with heartbeat.beating():
            yield
    except BaseException as error:
        with contextlib.suppress(MaskmillError, OSError):
            heartbeat.beat(ended=str(error).rstrip(".") or "it was interrupted")
        raise


@contextlib.contextmanager
def _cleaning_up_after_failure(job: Job) -> Iterator[None]:
    had_attempt = len(job.out.names()) > 1 and job.out.exists(WORK_FOLDER) and not job.out.exists(MANIFEST)
    try:
        yield
    except InputError:
        if job.work.exists(DATAFLOW):  # The fault may be our credentials, and the job there still need its files.
            raise
        # Trying again unchanged cannot help. But the work folder is what marks half-made shards as ours.
        if had_attempt or job.work.exists(PLAN):
            resuming.clear(job)
        else:
            _remove_work(job)
        raise
    except KeyboardInterrupt:
        if not (had_attempt or job.scratch.exists(SCANNED) or job.work.exists(DATAFLOW)):
            _remove_work(job)
        raise


def _remove_work(job: Job) -> None:
    resuming.clear(job)
    job.out.remove(WORK_FOLDER)
    with contextlib.suppress(OSError):  # A job on a disk needs no cache, and there may be no home to hold one.
        job.own_cache.remove("")
