"""One run of `prepare`: what the driver checked and stored, as every worker sees it."""

import hashlib
import os
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from maskmill.data.manifest import WORK_FOLDER
from maskmill.specs.data import PrepareSpec
from maskmill.storage import absolute, folder_at
from maskmill.storage.folder import Folder, is_url
from maskmill.storage.local_folder import LocalFolder
from maskmill.system import environment
from maskmill.tokenizer.info import TokenizerInfo
from maskmill_pipeline.corpus.formats.choices import Choice
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.text.dna import DnaOptions
from maskmill_pipeline.tokenizing.documents import LinePolicy

# What the scratch folder holds.
ATTEMPT, JOB, INPUTS, SPLITS, LOG = "attempt.json", "job.json", "inputs.json", "splits.json", "pipeline.log"
TEXT, SCANNED, SPILL, FAILURE, DATAFLOW = "text", "scanned", "spill", "failure.json", "dataflow.json"


@dataclass(frozen=True)
class Coding:
    """How tokens travel from Tokenize to Build."""

    vocab_size: int
    has_marks: bool  # On the tokens that continue a word, or in DNA on those of repeats.

    @property
    def word_type(self) -> str:
        return "<u2" if self.vocab_size * (1 + self.has_marks) < 1 << 16 else "<u4"


class Destination(BaseModel):
    """The folders that a spec's job writes to."""

    model_config = ConfigDict(frozen=True)

    spec: PrepareSpec

    @property
    def out(self) -> Folder:
        return folder_at(self.spec.out)

    @property
    def work(self) -> Folder:
        """What a follower reads: the plan, the receipts and the heartbeat."""
        return self.out / WORK_FOLDER

    @property
    def scratch(self) -> Folder:
        """The work folder, unless that is in a bucket and all workers are here: a spill is read in small parts."""
        return self.own_cache if is_url(self.spec.out) and not self.spec.is_distributed else self.work

    @property
    def own_cache(self) -> LocalFolder:
        key = hashlib.sha256(os.fsencode(absolute(self.spec.out))).hexdigest()[:32]
        return LocalFolder(environment.cache_folder() / "preparing" / key)


class Preparation(Destination):
    """It travels inside the Beam graph, so it stays small: the tokenizer and the list of files are in `scratch`."""

    id: str
    version: str
    algorithm_version: int
    tokenizer: TokenizerInfo
    coding: Coding
    line_policy: LinePolicy
    workers: int
    split_size: int
    input_bytes: int
    splits: int = 0
    # Of a finished dataset in the output folder, which this job may not replace with another.
    existing_fingerprint: str | None = None
    repairs: bool = False  # That dataset is damaged, so it is built again although it is the same.

    @property
    def width(self) -> int:
        """How many work items the graph starts with. Dask has that many tasks in each later stage too."""
        is_undivided = self.splits * self.split_size < self.input_bytes  # As compressed files are, which also grow.
        return max(self.splits, 3 * self.input_bytes // self.split_size * (is_undivided and self.spec.is_distributed))

    def reader(self, choice: Choice) -> Reader:
        spec, size = self.spec, self.tokenizer.kmer_size
        window = (spec.max_seq_length - 2) * (size or 0) * (spec.recipe == "dna")
        dna = DnaOptions(window, spec.repeat_weight != 1, spec.eval_records)
        return Reader(spec, choice, Purpose(size, spec.split_by, dna, self.line_policy.keep_layout))

    def split_of(self, source: int) -> str:
        """Sources are numbered through the inputs, then the held-out ones."""
        return "train" if source < len(self.spec.inputs) else "eval"
