"""One call of `prepare`, with its spec resolved into the settings of each stage."""

import uuid
from dataclasses import dataclass, field

from maskmill import __version__
from maskmill.data.fit import needs_word_marks
from maskmill.specs.data import CorpusSettings, ExampleSettings, PrepareSpec
from maskmill.specs.runners import RunnerSettings
from maskmill.storage import absolute
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.corpus.reading import Purpose
from maskmill_pipeline.corpus.text.clusters import ClusterFile
from maskmill_pipeline.corpus.text.dna import DnaOptions
from maskmill_pipeline.stages.exchange import ExchangeSettings
from maskmill_pipeline.stages.folders import Folders
from maskmill_pipeline.stages.plan import PlanSettings
from maskmill_pipeline.stages.scan import PairRules, ScanSettings
from maskmill_pipeline.tokenizing.documents import Coding, LinePolicy


@dataclass(frozen=True)
class Preparation:
    """What every worker is told. It travels in the Beam graph, so the tokenizer and the files' list are in scratch."""

    folders: Folders
    scan: ScanSettings
    plan: PlanSettings
    exchange: ExchangeSettings
    examples: ExampleSettings  # Build's settings.
    runner: RunnerSettings
    held_out_inputs: list[str]
    spills: bool
    workers: int
    unit_size: int
    input_bytes: int
    units: int = 0
    # That of a finished dataset in the output folder, which may not be replaced with another.
    existing_fingerprint: str | None = None
    repairs: bool = False  # That dataset is damaged, so it is built again although it is the same.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    version: str = __version__


def resolve(
    spec: PrepareSpec, tokenizer: Tokenizer, algorithm_version: int, workers: int, unit_size: int, input_bytes: int
) -> Preparation:
    """Decide all that follows from the spec and the tokenizer."""
    examples, has_repeats = spec.part(ExampleSettings), spec.repeat_weight != 1
    coding = Coding(tokenizer.vocab_size, needs_word_marks(spec, tokenizer) or has_repeats)
    lines = LinePolicy.of(spec, tokenizer, algorithm_version)
    window = (spec.max_seq_length - 2) * (tokenizer.kmer_size or 0) if spec.traits.tiles_kmers else 0
    table = spec.clusters and (absolute(spec.clusters) if spec.is_distributed else spec.clusters)
    clusters = ClusterFile.at(table) if table else None
    dna = DnaOptions(window, has_repeats, spec.eval_records, spec.traits.alphabet == "protein", clusters)
    purpose = Purpose(None if spec.traits.is_text else tokenizer.kmer_size or 1, spec.split_by, dna, lines.keep_layout)
    pairs = PairRules(spec.max_seq_length, spec.split_sentences) if spec.traits.has_pairs else None
    return Preparation(
        folders=Folders(absolute(spec.out) if spec.is_distributed else spec.out, spec.is_distributed),
        scan=ScanSettings(spec.part(CorpusSettings), purpose, spec.is_grouped, pairs),
        plan=PlanSettings(examples, tokenizer.info, coding, lines, algorithm_version, spec.max_skipped),
        exchange=ExchangeSettings(coding, lines, spec.seed, spec.dedup, spec.is_grouped),
        examples=examples,
        runner=spec.part(RunnerSettings),
        held_out_inputs=spec.eval_input,
        spills=spec.spills,
        workers=workers,
        unit_size=unit_size,
        input_bytes=input_bytes,
    )
