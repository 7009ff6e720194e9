"""`prepare`: refuse what can be refused at once, check a sample, run the pipeline, and clean up after it."""

from collections.abc import Sequence

from pydantic import TypeAdapter

from maskmill.errors import InputError, require_extra
from maskmill.events import Listener, Notice, ignore
from maskmill.fit import fitting_tokenizer, needs_word_marks, with_recipe_for
from maskmill.manifest import MANIFEST, TOKENIZER_FOLDER, WORK_FOLDER, Manifest
from maskmill.specs.data import PrepareSpec
from maskmill.storage import Folder
from maskmill.tokenizer import Tokenizer
from maskmill.tokenizer_files import load_tokenizer
from maskmill.units import byte_size, duration
from maskmill_pipeline import resuming
from maskmill_pipeline.corpus.files import Input, Span, find_inputs, total_bytes
from maskmill_pipeline.fitness import empty_corpus
from maskmill_pipeline.job import INPUTS, PLAN, RECEIPTS, SCANNED, Coding, Job
from maskmill_pipeline.output import protected_fingerprint
from maskmill_pipeline.preflight import Forecast, check_sample, require_room
from maskmill_pipeline.supervisor import local_runner

_SMALLEST_SPLIT, _LARGEST_SPLIT = 4 << 20, 48 << 20
_SPLITS_PER_WORKER = 32


def prepare(spec: PrepareSpec, listener: Listener = ignore) -> Manifest:
    """Build the dataset `spec.out`. If it is there already, it is left as it is, and if it is half made, finished."""
    job, inputs, tokenizer = _set_up(spec, listener)
    with job.out.claim():
        _run(_for_this_folder(job), inputs, tokenizer, listener)
    return Manifest.read(job.out)


def forecast(spec: PrepareSpec, listener: Listener = ignore) -> Forecast:
    """Do the checks that `prepare` starts with, and write nothing."""
    job, inputs, tokenizer = _set_up(spec, listener)
    return _preflight(_for_this_folder(job), inputs, tokenizer, listener, dry_run=True)


def _set_up(spec: PrepareSpec, listener: Listener) -> tuple[Job, list[Input], Tokenizer]:
    require_extra("pipeline", "apache_beam")
    from maskmill_pipeline.machine import usable_workers

    inputs = find_inputs(spec.inputs, spec.eval_input, Folder.at(spec.out).path, listener)
    tokenizer = load_tokenizer(spec.tokenizer, spec.lowercase, spec.strip_accents)
    spec = with_recipe_for(spec, tokenizer)
    tokenizer = fitting_tokenizer(spec, tokenizer)
    workers = spec.workers or usable_workers()
    usual_split = min(max(total_bytes(inputs) // (workers * _SPLITS_PER_WORKER), _SMALLEST_SPLIT), _LARGEST_SPLIT)
    job = Job(
        spec=spec,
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
    had_attempt = len(job.out.names()) > 1 and job.out.exists(WORK_FOLDER) and not job.out.exists(MANIFEST)
    try:
        job = resuming.begin(job, inputs, listener)
        job.work.put(INPUTS, TypeAdapter(list[Input]).dump_json(inputs))
        tokenizer.save(job.work / TOKENIZER_FOLDER)
        with local_runner(job) as run:
            expected = _preflight(job, inputs, tokenizer, listener, dry_run=False)
            message = (
                f"Tokenizer: {job.tokenizer}. Expecting about {expected.tokens:,} tokens, {expected.examples:,} "
                f"examples and {byte_size(expected.dataset_bytes)}, in {duration(expected.seconds)}."
            )
            listener(Notice(message))
            if run(listener) == "unchanged":
                listener(Notice(f"{job.out} already holds this dataset, and was left as it is."))
    except InputError:
        # Trying again unchanged cannot help. But the work folder is what marks half-made shards as ours.
        if had_attempt or job.work.exists(PLAN):
            resuming.clear(job.work, besides=(PLAN, RECEIPTS))
        else:
            _remove_work(job)
        raise
    except KeyboardInterrupt:
        if not (had_attempt or job.work.exists(SCANNED)):
            _remove_work(job)
        raise
    _remove_work(job)


def _remove_work(job: Job) -> None:
    resuming.clear(job.work)
    job.out.remove(WORK_FOLDER)
