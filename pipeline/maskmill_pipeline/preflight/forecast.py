"""The forecast: the real stages run on a sample, and their results are scaled to the corpus."""

import dataclasses
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maskmill.data.manifest import ALGORITHM_VERSION
from maskmill.data.shards import write_shard
from maskmill.errors import InputError
from maskmill.numeric.arrays import offsets_of
from maskmill.phrases import Phrase, joined
from maskmill.specs.data import PrepareSpec
from maskmill.storage import folder_at
from maskmill.storage.listing import files_under
from maskmill.storage.local_folder import LocalFolder
from maskmill.system.environment import CACHE
from maskmill.system.scratch import scratch_folder
from maskmill.system.tables import table
from maskmill.system.units import byte_size, duration
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.info import TokenizerInfo
from maskmill_pipeline import advice
from maskmill_pipeline.corpus.files import Input
from maskmill_pipeline.corpus.text.pieces import PIECE, Pieces
from maskmill_pipeline.preflight.near_copies import near_copy_warnings
from maskmill_pipeline.preflight.round_trip import check_round_trip
from maskmill_pipeline.preflight.sampling import Sample, take_sample
from maskmill_pipeline.preflight.trial import Trial
from maskmill_pipeline.recipes.bucket import Bucket
from maskmill_pipeline.stages import exchange
from maskmill_pipeline.stages.fitness import pair_problem, require_fit
from maskmill_pipeline.stages.folders import SCANNED
from maskmill_pipeline.stages.preparation import Preparation
from maskmill_pipeline.stages.scan import Tally, pairable_bytes
from maskmill_pipeline.tokenizing.library import LibraryEngine

_WRITTEN_BLOCKS = 2
_ADVICE_BYTES = 1 << 18
_START_SECONDS = 3
_LOAD_SECONDS_A_TOKEN = 2.5e-5  # To load, hash and save a vocabulary, and to load it again in the runner.


@dataclass(frozen=True, repr=False)
class Forecast:
    """What `prepare` is expected to make of the training inputs, before any copies are dropped."""

    tokenizer: TokenizerInfo
    text_bytes: int
    tokens: int
    examples: int
    dataset_bytes: int
    peak_bytes: int  # On this machine's disk, with the scratch files.
    free_bytes: int
    seconds: float
    warnings: list[str]

    def __repr__(self) -> str:
        rows = [
            ["Text", byte_size(self.text_bytes)],
            ["Tokens of text", f"{self.tokens:,}"],
            ["Examples", f"{self.examples:,}"],
            ["Size", byte_size(self.dataset_bytes)],
            ["Disk, with scratch files", byte_size(self.peak_bytes)],
        ]
        if self.peak_bytes:
            rows.append(["Disk free", byte_size(self.free_bytes)])
        figures = table([*rows, ["Time", duration(self.seconds)]])
        return f"Estimated from a sample. Nothing was written.\nTokenizer: {self.tokenizer}\n{figures}"


def check_sample(
    spec: PrepareSpec, preparation: Preparation, inputs: Sequence[Input], tokenizer: Tokenizer, dry_run: bool
) -> Forecast:
    """Refuse what a sample shows to be wrong, and return the estimates and the warnings that it gives."""
    trained = [item for item in inputs if item.split == "train"]
    readers = [preparation.scan.reader(item.choice) for item in trained]
    sample = take_sample(trained, readers)
    pieces = sample.joined()
    for item, reader in zip(trained, readers, strict=True):
        if sample.is_whole:
            reader.faults.losses.require_few(item.name, spec.max_skipped)
    warnings = list(advice.setting_warnings(spec, tokenizer))
    if sample.is_whole or dry_run:
        warnings += _check_shape(preparation, sample, pieces)
    scale = sample.text_bytes / max(1, len(pieces.text))

    trial, coding = Trial(preparation.plan, tokenizer), preparation.plan.coding
    if preparation.plan.algorithm_version == ALGORITHM_VERSION:
        check_round_trip(trial, pieces)  # It also loads the kernels, which is not to be timed.
    started = time.perf_counter()
    ids, id_offsets = trial.documents.encode(pieces.text, offsets_of(pieces.table["bytes"]))
    uses_all_cores = isinstance(trial.documents.engine, LibraryEngine)
    tokenize_seconds = (time.perf_counter() - started) * (preparation.workers if uses_all_cores else 1)
    block = exchange.as_one_block(coding, ids, id_offsets, pieces.table["index"] == 0)
    bucket = exchange.open_bucket(coding, [block])
    rows, size, build_seconds = _trial_pass(trial, bucket)
    warnings += _text_warnings(spec, trial, pieces, bucket)
    if spec.traits.is_text and (spec.eval_input or spec.eval_fraction != 0):
        given = [item for item in inputs if item.split == "eval"]
        held_out = take_sample(given, [preparation.scan.reader(item.choice) for item in given]) if given else None
        warnings += near_copy_warnings(spec, sample, held_out)

    dataset_bytes = size * scale * spec.dupe_factor
    spill_bytes = len(block) * scale
    text_bytes = (len(pieces.text) + len(pieces.table) * PIECE.itemsize) * scale
    read_seconds = sample.seconds * sample.text_bytes / max(1, sample.bytes_read)
    at_once = (
        preparation.workers
        if sum(len(item.files) for item in inputs) > 1 or sample.bytes_read < 2 * len(pieces.text)
        else 1
    )
    work_seconds = (tokenize_seconds + build_seconds * spec.dupe_factor) * scale
    load_seconds = tokenizer.vocab_size * _LOAD_SECONDS_A_TOKEN
    return Forecast(
        tokenizer=preparation.plan.tokenizer,
        text_bytes=round(sample.text_bytes),
        tokens=round(len(bucket.tokens) * scale),
        examples=round(rows * scale * spec.dupe_factor),
        dataset_bytes=round(dataset_bytes),
        peak_bytes=round(_disk_needed(preparation, text_bytes, spill_bytes, dataset_bytes)),
        free_bytes=preparation.folders.scratch.free_bytes() or 0,
        seconds=_START_SECONDS + load_seconds + read_seconds / at_once + work_seconds / preparation.workers,
        warnings=warnings,
    )


def _disk_needed(preparation: Preparation, text: float, spills: float, dataset: float) -> float:
    """Return the most that this machine's disk holds at once. A chunk of text goes as soon as it is spilled."""
    if not isinstance(preparation.folders.scratch, LocalFolder):
        return 0
    if not isinstance(preparation.folders.out, LocalFolder):
        dataset = 0
    return max(text, spills + dataset) if preparation.spills else text + dataset


def require_room(preparation: Preparation, forecast: Forecast) -> None:
    """Refuse to start if the disk is too small for what is yet to be written."""
    if not isinstance(preparation.folders.scratch, LocalFolder) or preparation.existing_fingerprint:
        return
    disk = preparation.folders.out if isinstance(preparation.folders.out, LocalFolder) else preparation.folders.scratch
    begun = (
        files_under(disk.path) if preparation.folders.scratch.exists(SCANNED) else []
    )  # What is resumed takes no more.
    taken = sum((disk.path / name).lstat().st_size for name in begun if not name.endswith(".partial"))
    if forecast.peak_bytes - taken > forecast.free_bytes:
        fixes = ["another disk" if disk == preparation.folders.out else f"another {CACHE}"]
        if preparation.examples.dupe_factor > 1:
            fixes.append(Phrase("a lower {dupe_factor}"))
        if preparation.examples.format != "parquet":
            fixes.append(Phrase("{format}", format="parquet"))
        needed, free = byte_size(forecast.peak_bytes), byte_size(forecast.free_bytes)
        raise InputError(
            f"{disk}: the job needs about {needed} of disk, and {free} is free.",
            Phrase("Use {}; {check_disk} tries anyway.", joined(" or ", fixes), check_disk=False),
        )


def _check_shape(preparation: Preparation, sample: Sample, pieces: Pieces) -> list[str]:
    """Refuse what Scan would refuse if the sample is the whole corpus, and else return a warning of it."""
    ends = pieces.table[pieces.table["last"]]
    text = Tally(len(ends), bytes=len(pieces.text), pairable_bytes=pairable_bytes(pieces, preparation.scan.pairs))
    if sample.is_whole:
        text = dataclasses.replace(text, longest_document=int(ends["document_bytes"].max(initial=0)))
        require_fit(preparation.scan.corpus.inputs, preparation.examples.traits, text, len(np.unique(ends["hash"])))
        return []
    if not preparation.scan.pairs or preparation.scan.corpus.documents in ("piece", "file"):
        return []
    # A window without a boundary in it counts as one document, so it takes more than one each to show any.
    documents = 1 if len(ends) <= len(sample.parts) else len(ends)
    problem = pair_problem("If the corpus is like its sample, it will be refused", text, documents)
    return [problem.message] if problem else []


def _trial_pass(trial: Trial, bucket: Bucket) -> tuple[int, float, float]:
    """Estimate the rows, bytes and seconds of one pass over the bucket, by writing its first blocks."""
    if len(bucket.keys) < 1 + trial.has_pairs:
        return 0, 0, 0
    maker, table = trial.draw(bucket)
    with scratch_folder() as scratch:
        for count in (1, _WRITTEN_BLOCKS):  # The first loads the kernels.
            started = time.perf_counter()
            blocks = itertools.islice(maker.shuffled_blocks(table, trial.key), count)
            shard = write_shard(folder_at(str(scratch)), "trial", trial.layout, trial.tokenizer.vocab_size, blocks)
        seconds = time.perf_counter() - started
    return len(table), shard.bytes * len(table) / shard.rows, seconds * len(table) / shard.rows


def _text_warnings(spec: PrepareSpec, trial: Trial, pieces: Pieces, bucket: Bucket) -> list[str]:
    """Return the warnings about the text. Python counts the words, so it gets only a little of each part."""
    parts = np.array_split(pieces.text, 64) if len(pieces.text) > _ADVICE_BYTES else [pieces.text]
    excerpt = b"\n".join(part[: _ADVICE_BYTES // len(parts)].tobytes() for part in parts)
    share = len(excerpt) / max(1, len(pieces.text))
    tokens, unknown = len(bucket.tokens), bucket.count_of(trial.tokenizer.special_ids.unk, trial.settings.coding)
    text = excerpt.decode(errors="ignore")
    if trial.settings.algorithm_version == ALGORITHM_VERSION:
        advice.require_known_tokens(spec, trial.tokenizer, text, unknown / max(1, tokens))
    return list(advice.text_warnings(spec, trial.tokenizer, text, round(tokens * share), round(unknown * share)))
