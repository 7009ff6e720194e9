"""Plan: number the documents, and divide the later stages' work so that each part fits in memory."""

import hashlib
import json
from collections import Counter, defaultdict

from pydantic import BaseModel

from maskmill.corpus.faults import Losses
from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.specs.cleaning import RECORD
from maskmill_pipeline.cleaning.minhash import MinHash
from maskmill_pipeline.cleaning.stages.cleaning import PLAN, TEST_SETS, Cleaning
from maskmill_pipeline.cleaning.stages.read import Chunk, ReadUnit, read_censuses
from maskmill_pipeline.corpus.files import WorkUnit
from maskmill_pipeline.stages.fitness import empty_corpus
from maskmill_pipeline.stages.folders import WRITING
from maskmill_pipeline.stages.reporting import AlreadyPreparedError

_KEYS_A_PART = 2_000_000  # Matching them takes about 200 MB.


class PlacedChunk(BaseModel):
    chunk: Chunk
    first: int  # The number of its first document.
    rows_before: int  # The rows of a file that earlier units hold, if the chunk goes on with that file.
    range: int


class Plan(BaseModel):
    """How the work is divided depends on the number of workers, and changes nothing in the output."""

    fingerprint: str
    chunks: list[PlacedChunk]
    range_starts: list[int]  # The first document of each range, and then the number of all.
    key_parts: int
    line_parts: int
    bytes: int
    field_types: dict[str, str]
    skipped: dict[str, int]

    @property
    def ranges(self) -> int:
        return len(self.range_starts) - 1

    @property
    def most_keys(self) -> int:
        return self.key_parts * _KEYS_A_PART

    @property
    def most_lines(self) -> int:
        return self.line_parts * _KEYS_A_PART


def store_plan(cleaning: Cleaning, units: list[WorkUnit]) -> None:
    """Refuse what the censuses show to be wrong, and else plan. An earlier attempt's plan stays."""
    scratch = cleaning.folders.scratch
    if scratch.exists(PLAN):
        return
    found = read_censuses(cleaning)
    losses: dict[int, Losses] = defaultdict(Losses)
    for unit in found:
        losses[unit.source].add(unit.losses)
    for source, own in losses.items():
        own.require_few(cleaning.corpus.inputs[source], cleaning.corpus.max_skipped)
    if not any(unit.chunks for unit in found):
        raise empty_corpus(cleaning.corpus.inputs, False)

    plan = _make_plan(cleaning, units, found)
    if cleaning.existing_fingerprint == plan.fingerprint:
        raise AlreadyPreparedError
    if cleaning.existing_fingerprint:
        raise InputError(
            f"{cleaning.folders.out} holds what was cleaned from other text, or with other test sets.",
            Phrase("Choose another {out}, or pass {overwrite}.", overwrite=True),
        )
    if not scratch.exists(PLAN):  # Else this is a late copy, and the record may be the new one.
        cleaning.folders.work.put(WRITING, b"")
        cleaning.folders.out.remove(RECORD)  # The files that it lists are about to be replaced.
        scratch.put(PLAN, plan.model_dump_json().encode())


def _make_plan(cleaning: Cleaning, units: list[WorkUnit], found: list[ReadUnit]) -> Plan:
    chunks = [chunk for unit in found for chunk in unit.chunks]
    documents, settings = sum(chunk.documents for chunk in chunks), cleaning.documents
    keys = documents * (1 + (MinHash(settings.similarity).bands if settings.duplicates == "near" else 0))

    def parts_for(count: int) -> int:
        return max(-(-count // _KEYS_A_PART), min(cleaning.workers, len(chunks)))

    placed: list[PlacedChunk] = []
    starts, first, rows_before = [0], 0, 0
    for unit, own in zip(units, found, strict=True):
        rows_before = rows_before if unit.spans[0].start else 0
        for chunk in own.chunks:
            if first - starts[-1] >= documents / parts_for(keys):
                starts.append(first)
            placed.append(PlacedChunk(chunk=chunk, first=first, rows_before=rows_before, range=len(starts) - 1))
            first += chunk.documents
        rows_before = own.rows + (rows_before if len(unit.spans) == 1 else 0)

    test_sets = cleaning.folders.scratch.sha256(TEST_SETS) if settings.decontaminate else None
    # Without the defaults, so that a setting that is added later changes no fingerprint.
    content = [settings.model_dump(exclude_defaults=True), test_sets, [chunk.digest for chunk in chunks]]
    return Plan(
        fingerprint=hashlib.sha256(json.dumps(content).encode()).hexdigest(),
        chunks=placed,
        range_starts=[*starts, documents],
        key_parts=parts_for(keys),
        line_parts=parts_for(sum(unit.lines for unit in found)),
        bytes=sum(chunk.bytes for chunk in chunks),
        field_types={
            name: _common_type({kind for unit in found for kind in unit.field_types[at]})
            for at, name in enumerate(cleaning.kept_fields)
        },
        skipped=dict(sorted(sum((unit.skipped for unit in found), Counter[str]()).items())),
    )


def _common_type(kinds: set[str]) -> str:
    return "double" if kinds == {"int64", "double"} else kinds.pop() if len(kinds) == 1 else "string"
