"""One run of `prepare`: what the driver checked and stored, as every worker sees it."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from maskmill.manifest import WORK_FOLDER, TokenizerInfo
from maskmill.specs.data import PrepareSpec
from maskmill.storage import Folder
from maskmill_pipeline.corpus.dna import DnaOptions
from maskmill_pipeline.corpus.reading import Reader

# Raise it with any change that gives other examples for the same text and settings.
ALGORITHM_VERSION = 1

# What the work folder holds.
ATTEMPT, JOB, INPUTS, PLAN, LOG = "attempt.json", "job.json", "inputs.json", "plan.json", "pipeline.log"
TEXT, SCANNED, SPILL, RECEIPTS = "text", "scanned", "spill", "receipts"


@dataclass(frozen=True)
class Coding:
    """How tokens travel from Tokenize to Build."""

    vocab_size: int
    has_marks: bool  # On the tokens that continue a word, or in DNA on those of repeats.

    @property
    def word_type(self) -> str:
        return "<u2" if self.vocab_size * (1 + self.has_marks) < 1 << 16 else "<u4"


class Job(BaseModel):
    """It travels inside the Beam graph, so it stays small: the tokenizer and the list of files are in `work`."""

    model_config = ConfigDict(frozen=True)

    spec: PrepareSpec
    tokenizer: TokenizerInfo
    coding: Coding
    workers: int
    split_size: int
    input_bytes: int
    # Of a finished dataset in the output folder, which this job may not replace with another.
    existing_fingerprint: str | None = None

    @property
    def out(self) -> Folder:
        return Folder.at(self.spec.out)

    @property
    def work(self) -> Folder:
        return self.out / WORK_FOLDER

    def reader(self) -> Reader:
        spec, size = self.spec, self.tokenizer.kmer_size
        window = (spec.max_seq_length - 2) * (size or 0) * (spec.recipe == "dna")
        return Reader(spec, size, spec.split_by, DnaOptions(window, spec.repeat_weight != 1, spec.eval_records))

    def split_of(self, source: int) -> str:
        """Sources are numbered through the inputs, then the held-out ones."""
        return "train" if source < len(self.spec.inputs) else "eval"
