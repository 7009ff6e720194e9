"""`prepare`: refuse what can be refused at once, run the pipeline, and clean up after it."""

from pydantic import TypeAdapter

from maskmill.errors import InputError, require_extra
from maskmill.events import Listener, Notice, ignore
from maskmill.manifest import MANIFEST, TOKENIZER_FOLDER, WORK_FOLDER, Manifest
from maskmill.specs.data import PrepareSpec
from maskmill.storage import Folder
from maskmill.tokenizer import Tokenizer
from maskmill.tokenizer_files import load_tokenizer
from maskmill_pipeline.corpus.files import Input, find_inputs, require_text, total_bytes
from maskmill_pipeline.job import INPUTS, PLAN, SPILL, TEXT, Job
from maskmill_pipeline.output import protected_fingerprint
from maskmill_pipeline.supervisor import run_locally

_SMALLEST_SPLIT, _LARGEST_SPLIT = 4 << 20, 48 << 20
_SPLITS_PER_WORKER = 32


def prepare(spec: PrepareSpec, listener: Listener = ignore) -> Manifest:
    """Build the dataset `spec.out`. If it is there already, it is left as it is."""
    require_extra("pipeline", "apache_beam", "psutil")
    from maskmill_pipeline.machine import usable_workers

    out = Folder.at(spec.out)
    inputs = find_inputs(spec.inputs, spec.eval_input, out.path, listener)
    require_text(inputs, spec.encoding)
    tokenizer = load_tokenizer(spec.tokenizer, spec.lowercase, spec.strip_accents)
    _check_masking(spec, tokenizer, listener)
    workers = spec.workers or usable_workers()
    usual_split = min(max(total_bytes(inputs) // (workers * _SPLITS_PER_WORKER), _SMALLEST_SPLIT), _LARGEST_SPLIT)

    with out.claim():
        job = Job(
            spec=spec,
            tokenizer=tokenizer.info,
            workers=workers,
            split_size=spec.split_size or usual_split,
            input_bytes=total_bytes(inputs),
            existing_fingerprint=protected_fingerprint(out, spec, tokenizer.info),
        )
        _run(job, inputs, tokenizer, listener)
    return Manifest.read(out)


def _check_masking(spec: PrepareSpec, tokenizer: Tokenizer, listener: Listener) -> None:
    if spec.whole_word and not tokenizer.is_wordpiece:
        raise InputError(f"{spec.tokenizer} is not a WordPiece tokenizer, which --whole-word needs. Leave it out.")
    wanted = round(spec.max_seq_length * spec.mask_prob)
    if spec.prediction_cap < 0.98 * wanted:
        rate = spec.prediction_cap / spec.max_seq_length
        message = (
            f"--max-predictions {spec.prediction_cap} masks only {rate:.1%} of a full example, not "
            f"{spec.mask_prob:.1%}. Raise it to {wanted}, or leave it out."
        )
        listener(Notice(message, warning=True))


def _run(job: Job, inputs: list[Input], tokenizer: Tokenizer, listener: Listener) -> None:
    # The work folder is what marks half-made shards as ours, so it outlives a failure that leaves some.
    had_attempt = len(job.out.names()) > 1 and job.out.exists(WORK_FOLDER) and not job.out.exists(MANIFEST)
    keep_work = True
    try:
        for name in job.work.names():
            job.work.remove(name)
        job.work.put(INPUTS, TypeAdapter(list[Input]).dump_json(inputs))
        tokenizer.save(job.work / TOKENIZER_FOLDER)
        if run_locally(job, listener) == "unchanged":
            listener(Notice(f"{job.out} already holds this dataset, and was left as it is."))
        keep_work = False
    except (InputError, KeyboardInterrupt):
        keep_work = had_attempt or job.work.exists(PLAN)
        raise
    finally:
        for name in (f"{WORK_FOLDER}/{TEXT}", f"{WORK_FOLDER}/{SPILL}") if keep_work else (WORK_FOLDER,):
            job.out.remove(name)
