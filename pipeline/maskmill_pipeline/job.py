"""One run of `prepare`: what the driver checked and stored, as every worker sees it."""

from pydantic import BaseModel, ConfigDict

from maskmill.manifest import WORK_FOLDER, TokenizerInfo
from maskmill.specs.data import PrepareSpec
from maskmill.storage import Folder

# Raise it with any change that gives other examples for the same text and settings.
ALGORITHM_VERSION = 1

# What the work folder holds.
JOB, INPUTS, PLAN, LOG = "job.json", "inputs.json", "plan.json", "pipeline.log"
TEXT, SPILL, RECEIPTS = "text", "spill", "receipts"


class Job(BaseModel):
    """It travels inside the Beam graph, so it stays small: the tokenizer and the list of files are in `work`."""

    model_config = ConfigDict(frozen=True)

    spec: PrepareSpec
    tokenizer: TokenizerInfo
    workers: int
    split_size: int
    input_bytes: int
    # Of a finished dataset in the output folder, which this job may not replace with another.
    existing_fingerprint: str | None

    @property
    def out(self) -> Folder:
        return Folder.at(self.spec.out)

    @property
    def work(self) -> Folder:
        return self.out / WORK_FOLDER

    def split_of(self, source: int) -> str:
        """Sources are numbered through the inputs, then the held-out ones."""
        return "train" if source < len(self.spec.inputs) else "eval"
