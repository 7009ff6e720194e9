"""The check before a job: the real stages run on a sample, and their results scaled to the corpus."""

import dataclasses
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maskmill.data.manifest import ALGORITHM_VERSION
from maskmill.data.shards import write_shard
from maskmill.errors import InputError
from maskmill.numeric import draws
from maskmill.numeric.arrays import offsets_of
from maskmill.storage import folder_at
from maskmill.storage.listing import files_under
from maskmill.storage.local_folder import LocalFolder
from maskmill.system.environment import CACHE
from maskmill.system.scratch import scratch_folder
from maskmill.system.units import byte_size
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.info import TokenizerInfo
from maskmill_pipeline import advice
from maskmill_pipeline.corpus.files import Input
from maskmill_pipeline.corpus.text.pieces import PIECE, Pieces
from maskmill_pipeline.preflight.round_trip import check_round_trip
from maskmill_pipeline.preflight.sampling import Sample, take_sample
from maskmill_pipeline.recipes import ExampleMaker
from maskmill_pipeline.stages import exchange
from maskmill_pipeline.stages.fitness import pair_problem, require_fit
from maskmill_pipeline.stages.plan import layout_of
from maskmill_pipeline.stages.preparation import SCANNED, Preparation
from maskmill_pipeline.stages.scan import Tally, pairable_bytes
from maskmill_pipeline.tokenizing.documents import DocumentTokenizer
from maskmill_pipeline.tokenizing.library import LibraryEngine

_WRITTEN_BLOCKS = 2
_ADVICE_BYTES = 1 << 18
_START_SECONDS = 3
_LOAD_SECONDS_A_TOKEN = 2.5e-5  # To load, hash and save a vocabulary, and to load it again in the runner.


@dataclass(frozen=True)
class Forecast:
    """Estimates for the training inputs, before any copies are dropped."""

    tokenizer: TokenizerInfo
    text_bytes: int
    tokens: int
    examples: int
    dataset_bytes: int
    peak_bytes: int  # Of this machine's disk, with the scratch files.
    free_bytes: int
    seconds: float
    warnings: list[str]


def check_sample(job: Preparation, inputs: Sequence[Input], tokenizer: Tokenizer, dry_run: bool) -> Forecast:
    trained = [item for item in inputs if item.split == "train"]
    readers = [job.reader(item.choice) for item in trained]
    sample = take_sample(trained, readers)
    pieces, spec = sample.joined(), job.spec
    for item, reader in zip(trained, readers, strict=True):
        if sample.is_whole:
            reader.faults.losses.require_few(item.name, spec.max_skipped)
    warnings = list(advice.setting_warnings(spec, tokenizer))
    if sample.is_whole or dry_run:
        warnings += _check_shape(job, sample, pieces)
    scale = sample.text_bytes / max(1, len(pieces.text))

    encoder = DocumentTokenizer(tokenizer, spec, job.line_policy, job.coding.has_marks)
    if job.algorithm_version == ALGORITHM_VERSION:
        check_round_trip(job, tokenizer, encoder, pieces)  # It also loads the kernels, which is not to be timed.
    started = time.perf_counter()
    ids, id_offsets = encoder.encode(pieces.text, offsets_of(pieces.table["bytes"]))
    uses_all_cores = isinstance(encoder.encoder, LibraryEngine)
    tokenize_seconds = (time.perf_counter() - started) * (job.workers if uses_all_cores else 1)
    records = exchange.describe_pieces(id_offsets, np.arange(len(pieces.table)), pieces.table["index"] == 0)
    words, _ = exchange.pack(job.coding, ids, records)
    bucket = exchange.open_bucket(job.coding, [words.tobytes()])
    rows, size, build_seconds = _trial_pass(job, tokenizer, bucket)
    warnings += _text_warnings(job, tokenizer, pieces, bucket)

    dataset_bytes = size * scale * spec.dupe_factor
    spill_bytes = words.nbytes * scale * spec.spills
    text_bytes = (len(pieces.text) + len(pieces.table) * PIECE.itemsize) * scale
    read_seconds = sample.seconds * sample.text_bytes / max(1, sample.bytes_read)
    at_once = (
        job.workers if sum(len(item.files) for item in inputs) > 1 or sample.bytes_read < 2 * len(pieces.text) else 1
    )
    work_seconds = (tokenize_seconds + build_seconds * spec.dupe_factor) * scale
    load_seconds = tokenizer.vocab_size * _LOAD_SECONDS_A_TOKEN
    return Forecast(
        tokenizer=job.tokenizer,
        text_bytes=round(sample.text_bytes),
        tokens=round(len(bucket.tokens) * scale),
        examples=round(rows * scale * spec.dupe_factor),
        dataset_bytes=round(dataset_bytes),
        peak_bytes=round(_disk_needed(job, text_bytes, spill_bytes, dataset_bytes)),
        free_bytes=job.scratch.free_bytes() or 0,
        seconds=_START_SECONDS + load_seconds + read_seconds / at_once + work_seconds / job.workers,
        warnings=warnings,
    )


def _disk_needed(job: Preparation, text: float, spills: float, dataset: float) -> float:
    """A chunk of text goes once it is spilled. In a bucket, only this machine's scratch files count."""
    if not isinstance(job.scratch, LocalFolder):
        return 0
    dataset *= isinstance(job.out, LocalFolder)
    return max(text, spills + dataset) if job.spec.spills else text + dataset


def require_room(job: Preparation, forecast: Forecast) -> None:
    if not (job.spec.check_disk and isinstance(job.scratch, LocalFolder)) or job.existing_fingerprint:
        return
    disk = job.out if isinstance(job.out, LocalFolder) else job.scratch
    begun = files_under(disk.path) if job.scratch.exists(SCANNED) else []  # By the attempt that we go on with.
    taken = sum((disk.path / name).lstat().st_size for name in begun if not name.endswith(".partial"))
    if forecast.peak_bytes - taken > forecast.free_bytes:
        elsewhere = "another disk" if disk == job.out else f"another {CACHE}"
        smaller = ["a lower --dupe-factor"] * (job.spec.dupe_factor > 1) + ["--format parquet"] * (
            job.spec.format != "parquet"
        )
        raise InputError(
            f"{disk}: the job needs about {byte_size(forecast.peak_bytes)} of disk, and "
            f"{byte_size(forecast.free_bytes)} is free. Use {' or '.join([elsewhere, *smaller])}; "
            "--no-check-disk tries anyway."
        )


def _check_shape(job: Preparation, sample: Sample, pieces: Pieces) -> list[str]:
    """What Scan would refuse. Only a sample that is the whole corpus can be sure of it."""
    ends = pieces.table[pieces.table["last"]]
    text = Tally(len(ends), bytes=len(pieces.text), pairable_bytes=pairable_bytes(pieces, job.spec))
    if sample.is_whole:
        text = dataclasses.replace(text, longest_document=int(ends["document_bytes"].max(initial=0)))
        require_fit(job.spec.inputs, job.spec, text, len(np.unique(ends["hash"])))
        return []
    # A window without a boundary in it counts as one document, so it takes more than one each to show any.
    problem = pair_problem(job.spec, text, 1 if len(ends) <= len(sample.parts) else len(ends))
    is_cut = job.spec.documents in ("piece", "file")
    return [f"If the corpus is like its sample, it will be refused: {problem}."] if problem and not is_cut else []


def _trial_pass(job: Preparation, tokenizer: Tokenizer, bucket: exchange.Bucket) -> tuple[int, float, float]:
    """The rows, bytes and seconds of one pass over the bucket, from writing its first blocks."""
    if len(bucket.keys) < 1 + job.spec.traits.has_pairs:
        return 0, 0, 0
    layout, key = layout_of(job.spec, job.tokenizer, job.coding, "train"), draws.stream("trial")
    maker = ExampleMaker(bucket, job.spec, tokenizer, layout)
    table, _ = maker.cutter.draw(key)
    with scratch_folder() as scratch:
        for count in (1, _WRITTEN_BLOCKS):  # The first loads the kernels.
            started = time.perf_counter()
            blocks = itertools.islice(maker.shuffled_blocks(table, key), count)
            shard = write_shard(folder_at(str(scratch)), "trial", layout, tokenizer.vocab_size, blocks)
        seconds = time.perf_counter() - started
    return len(table), shard.bytes * len(table) / shard.rows, seconds * len(table) / shard.rows


def _text_warnings(job: Preparation, tokenizer: Tokenizer, pieces: Pieces, bucket: exchange.Bucket) -> list[str]:
    """Python counts the words, so it gets only a little of each part of the sample."""
    parts = np.array_split(pieces.text, 64) if len(pieces.text) > _ADVICE_BYTES else [pieces.text]
    excerpt = b"\n".join(part[: _ADVICE_BYTES // len(parts)].tobytes() for part in parts)
    share = len(excerpt) / max(1, len(pieces.text))
    tokens, unknown = len(bucket.tokens), bucket.count_of(tokenizer.special_ids.unk, job.coding)
    text = excerpt.decode(errors="ignore")
    if job.algorithm_version == ALGORITHM_VERSION:
        advice.require_known_tokens(job.spec, tokenizer, text, unknown / max(1, tokens))
    return list(advice.text_warnings(job.spec, tokenizer, text, round(tokens * share), round(unknown * share)))
