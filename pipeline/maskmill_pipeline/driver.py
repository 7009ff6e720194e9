"""`prepare`: refuse what can be refused at once, check a sample, run the pipeline, and clean up after it."""

import contextlib
import uuid
from collections.abc import Callable, Iterator, Sequence

from pydantic import TypeAdapter

from maskmill import __version__
from maskmill.data.fit import fitting_tokenizer, needs_word_marks, with_recipe_for
from maskmill.data.inspection.warnings import dataset_warnings
from maskmill.data.manifest import ALGORITHM_VERSION, MANIFEST, TOKENIZER_FOLDER, WORK_FOLDER, Manifest
from maskmill.data.unfinished import HEARTBEAT, PLAN
from maskmill.errors import InputError, MaskmillError
from maskmill.events import Listener, Notice, ignore
from maskmill.specs.data import PrepareSpec
from maskmill.storage import absolute
from maskmill.storage.heartbeat import Heartbeat
from maskmill.system.units import byte_size, duration
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.corpus.files import Input, WorkUnit, divide, find_inputs, total_bytes
from maskmill_pipeline.corpus.formats.choices import Choice
from maskmill_pipeline.corpus.survey import survey
from maskmill_pipeline.execution import resuming
from maskmill_pipeline.execution.checks import require_no_other_writer, require_runnable
from maskmill_pipeline.execution.machine import WORKER_BYTES, usable_workers
from maskmill_pipeline.execution.supervisor import runner_process
from maskmill_pipeline.preflight.forecast import Forecast, check_sample, require_room
from maskmill_pipeline.stages.fitness import empty_corpus
from maskmill_pipeline.stages.output import first_damage, protected_fingerprint
from maskmill_pipeline.stages.preparation import DATAFLOW, FAILURE, INPUTS, SCANNED, SPLITS, Coding, Preparation
from maskmill_pipeline.stages.reporting import Outcome
from maskmill_pipeline.tokenizing.documents import LinePolicy

_SMALLEST_SPLIT, _LARGEST_SPLIT = 4 << 20, 48 << 20
_SPLITS_PER_WORKER = 32
_USUAL_WINDOW = 128 << 20  # The most that zstd uses without --long.


def prepare(spec: PrepareSpec, listener: Listener = ignore) -> Manifest:
    """Build the dataset `spec.out`. One that is there is left as it is, and a half-made or damaged one is finished."""
    require_runnable(spec)
    inputs = find_inputs(spec.inputs, spec.eval_input, spec.out, listener)
    job, tokenizer = new_preparation(spec, inputs)
    return carry_out(job, inputs, tokenizer, listener)


def forecast(spec: PrepareSpec, listener: Listener = ignore) -> Forecast:
    """Do the checks that `prepare` starts with, and write nothing."""
    require_runnable(spec)
    inputs = find_inputs(spec.inputs, spec.eval_input, spec.out, listener)
    job, tokenizer = new_preparation(spec, inputs)
    job, inputs = _surveyed(for_this_folder(job), inputs, listener)
    return _preflight(job, inputs, tokenizer, listener, dry_run=True)


def new_preparation(
    spec: PrepareSpec, inputs: Sequence[Input], algorithm_version: int = ALGORITHM_VERSION
) -> tuple[Preparation, Tokenizer]:
    tokenizer = load_tokenizer(spec.tokenizer, spec.lowercase, spec.strip_accents, for_preparing=True)
    spec = with_recipe_for(spec, tokenizer)
    tokenizer = fitting_tokenizer(spec, tokenizer)
    workers = spec.workers or usable_workers()
    usual_split = min(max(total_bytes(inputs) // (workers * _SPLITS_PER_WORKER), _SMALLEST_SPLIT), _LARGEST_SPLIT)
    job = Preparation(
        id=uuid.uuid4().hex,
        version=__version__,
        algorithm_version=algorithm_version,
        spec=spec.model_copy(update={"out": absolute(spec.out)}) if spec.is_distributed else spec,
        tokenizer=tokenizer.info,
        coding=Coding(tokenizer.vocab_size, needs_word_marks(spec, tokenizer) or spec.repeat_weight != 1),
        line_policy=LinePolicy.of(spec, tokenizer, algorithm_version),
        workers=workers,
        split_size=spec.split_size or usual_split,
        input_bytes=total_bytes(inputs),
    )
    return job, tokenizer


def carry_out(
    job: Preparation, inputs: list[Input], tokenizer: Tokenizer, listener: Listener, checks_sums: bool = True
) -> Manifest:
    """Without `checks_sums`, a finished dataset counts as whole if its shards have the right sizes."""
    with job.out.claim():
        job = for_this_folder(job)
        if job.existing_fingerprint and (damage := first_damage(job.out, listener, checks_sums)):
            listener(Notice(f"In {job.out}, {damage}. Building the dataset again.", warning=True))
            job = job.model_copy(update={"repairs": True})
        attempt = resuming.origin_of(job, inputs)
        is_unchanged = resuming.is_unchanged(job, attempt)
        require_no_other_writer(job, is_unchanged)
        if not job.repairs and resuming.is_finished(job, attempt):
            listener(_left_alone(job))
        else:
            # An earlier algorithm's reading cannot be repeated, so what it has read is used as it is.
            is_read = job.algorithm_version < ALGORITHM_VERSION and is_unchanged and job.work.exists(PLAN)
            if not is_read:
                job, inputs = _surveyed(job, inputs, listener)
            with _cleaning_up_after_failure(job), _showing_life(job):
                job = resuming.begin(job, attempt, listener)
                if is_read:
                    _go_on_from_plan(job, listener)
                else:
                    _run(job, inputs, tokenizer, listener)
        manifest = Manifest.read(job.out)
        resuming.remember(job, attempt, manifest.fingerprint)
        _remove_work(job)
    for warning in dataset_warnings(str(job.out), manifest, tokenizer):
        listener(Notice(warning, warning=True))
    return manifest


def for_this_folder(job: Preparation) -> Preparation:
    """Refuse a folder that holds something else, or a dataset with other settings."""
    return job.model_copy(update={"existing_fingerprint": protected_fingerprint(job.out, job.spec, job.tokenizer)})


def _surveyed(job: Preparation, inputs: Sequence[Input], listener: Listener) -> tuple[Preparation, list[Input]]:
    """Choose how each input is read, and leave the memory that unpacking it takes."""
    inputs = survey(inputs, job.spec, listener)
    for split in ("train", "eval") if job.spec.eval_input else ("train",):
        _require_text(job, [item for item in inputs if item.split == split])
    neediest = max(inputs, key=lambda item: item.choice.unpacking_bytes)
    if (window := neediest.choice.unpacking_bytes) > _USUAL_WINDOW:
        if not job.spec.workers:
            job = job.model_copy(update={"workers": usable_workers(window)})
        message = (
            f"{neediest.name} was packed with a long window, so each of the {job.workers} worker(s) may need "
            f"{byte_size(window)} beyond its usual {byte_size(WORKER_BYTES)}."
        )
        listener(Notice(message))
    return job, inputs


def _require_text(job: Preparation, inputs: Sequence[Input]) -> None:
    """Reading stops at the first text, so this is quick."""
    for item in inputs:
        reader = job.reader(item.choice)
        if any(len(pieces.text) for span in item.whole_spans() for pieces in reader.read(span, lambda _: None)):
            return
        reader.faults.losses.require_few(item.name, job.spec.max_skipped)
    raise empty_corpus([item.name for item in inputs], job.spec.traits.is_dna)


def _preflight(
    job: Preparation, inputs: list[Input], tokenizer: Tokenizer, listener: Listener, dry_run: bool
) -> Forecast:
    expected = check_sample(job, inputs, tokenizer, dry_run)
    for warning in expected.warnings:
        listener(Notice(warning, warning=True))
    require_room(job, expected)
    return expected


def _run(job: Preparation, inputs: list[Input], tokenizer: Tokenizer, listener: Listener) -> None:
    splits = divide(inputs, job.reader(Choice()).is_divisible, job.split_size)
    job = job.model_copy(update={"splits": len(splits)})
    job.scratch.put(INPUTS, TypeAdapter(list[Input]).dump_json(inputs))
    job.scratch.put(SPLITS, TypeAdapter(list[WorkUnit]).dump_json(splits))
    tokenizer.save(job.scratch / TOKENIZER_FOLDER)
    with _runner(job) as run:
        expected = _preflight(job, inputs, tokenizer, listener, dry_run=False)
        time = "" if job.spec.is_distributed else f", in {duration(expected.seconds)}"
        message = (
            f"Tokenizer: {job.tokenizer}. Expecting about {expected.tokens:,} tokens, {expected.examples:,} "
            f"examples and {byte_size(expected.dataset_bytes)}{time}."
        )
        listener(Notice(message))
        if run(listener) == "unchanged":
            listener(_left_alone(job))


def _go_on_from_plan(job: Preparation, listener: Listener) -> None:
    splits = TypeAdapter(list[WorkUnit]).validate_json(job.scratch.read(SPLITS))
    with _runner(job.model_copy(update={"splits": len(splits)})) as run:
        run(listener)


def _runner(job: Preparation) -> contextlib.AbstractContextManager[Callable[[Listener], Outcome]]:
    if job.spec.runner != "DataflowRunner":  # There it may be the failure of a job that is yet to be attached to.
        job.scratch.remove(FAILURE)
    return runner_process(job)


def _left_alone(job: Preparation) -> Notice:
    return Notice(f"{job.out} already holds this dataset, and was left as it is.")


@contextlib.contextmanager
def _showing_life(job: Preparation) -> Iterator[None]:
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
def _cleaning_up_after_failure(job: Preparation) -> Iterator[None]:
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


def _remove_work(job: Preparation) -> None:
    resuming.clear(job)
    job.out.remove(WORK_FOLDER)
    with contextlib.suppress(OSError):  # A job on a disk needs no cache, and there may be no home to hold one.
        job.own_cache.remove("")
