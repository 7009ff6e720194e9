"""What users send to the service, and what they get back."""

import math
import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from maskmill.events import RunnerJob
from maskmill.specs.data import PrepareSettings, VocabSettings
from maskmill.specs.training import EvalSpec, TrainSettings
from maskmill_api.settings import Kind, State

Figures = dict[str, int | float | None]
UNFINISHED: tuple[State, ...] = ("queued", "running")
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Every field that holds a path, and what it is.
ROLES = {
    "inputs": "corpus",
    "eval_input": "corpus",
    "tokenizer": "tokenizer",
    "dataset": "dataset",
    "eval_datasets": "dataset",
    "model": "config",
    "branch_from": "branch",
    "init_checkpoint": "checkpoint",
    "checkpoint": "checkpoint",
}
_BAD_PART = re.compile(r"\.{0,2}|.*[\x00-\x1f\x7f\\\ud800-\udfff].*", re.DOTALL)
_DEEPEST = 8


def is_file_name(name: str) -> bool:
    """Whether it is a relative path that stays inside its folder, and that a file system takes."""
    parts = name.split("/")
    fits = all(not _BAD_PART.fullmatch(part) and len(part.encode()) <= 200 for part in parts)
    return fits and len(parts) <= 16


def _require_storable(value: Any, depth: int = 0) -> None:
    if isinstance(value, str) and UNSTORABLE.search(value):
        raise ValueError("a text holds a NUL or half a surrogate pair. Remove it")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is not finite. Give a real one")
    if depth > _DEEPEST:
        raise ValueError(f"it is nested more than {_DEEPEST} deep. Flatten it")
    for part in [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ():
        _require_storable(part, depth + 1)


class Body(BaseModel):
    """A request's body. It holds nothing that JSON or a database could not give back."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _check_values(cls, values: Any) -> Any:
        _require_storable(values)
        return values


class JobLabels(Body):
    name: str | None = Field(None, max_length=200, description="A name to know the job by.")
    priority: int = Field(0, ge=-1000, le=1000, description="Higher runs first; among equals, the older.")


class VocabJob(JobLabels):
    kind: Literal["vocab"]
    spec: VocabSettings


class PrepareJob(JobLabels):
    kind: Literal["prepare"]
    spec: PrepareSettings


class TrainJob(JobLabels):
    kind: Literal["train"]
    spec: TrainSettings


class EvalJob(JobLabels):
    kind: Literal["eval"]
    spec: EvalSpec


Submission = Annotated[VocabJob | PrepareJob | TrainJob | EvalJob, Field(discriminator="kind")]
JobSettings = VocabSettings | PrepareSettings | TrainSettings | EvalSpec
SETTINGS: dict[str, type[JobSettings]] = {
    "vocab": VocabSettings,
    "prepare": PrepareSettings,
    "train": TrainSettings,
    "eval": EvalSpec,
}


class JobProgress(BaseModel):
    stage: str = Field(max_length=100)
    done: int
    total: int
    unit: str = Field(max_length=20)
    seconds_left: float | None = Field(None, allow_inf_nan=False, description="Of this stage.")
    metrics: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = {}


class Job(BaseModel):
    id: str
    kind: Kind
    name: str | None
    owner: str
    state: State
    priority: int
    spec: dict[str, Any]
    waiting_for: list[str] = Field(description="The jobs whose output it needs, and that have not succeeded yet.")
    attempt: int = Field(description="How many times a worker has taken it.")
    worker: str | None = Field(description="The worker that has it, or had it last.")
    progress: JobProgress | None
    runner_job: RunnerJob | None = Field(None, description="Its job on Dataflow, with the address of that job's page.")
    result: dict[str, Any] | None = Field(description="What the command of the same name prints with --json.")
    error: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Page(BaseModel):
    next_cursor: str | None = Field(description="Pass it as `cursor` for the next page; null on the last.")


class JobPage(Page):
    items: list[Job]


class LogLine(BaseModel):
    time: datetime
    attempt: int
    level: Literal["info", "warning", "error"]
    message: str


class MetricLine(BaseModel):
    step: int
    split: str
    attempt: int
    figures: Figures


class Tail(BaseModel):
    next_cursor: str = Field(description="Pass it as `cursor` for what comes after, now or later.")


class LogTail(Tail):
    items: list[LogLine]


class MetricTail(Tail):
    items: list[MetricLine]


class StoredFile(BaseModel):
    path: str
    bytes: int


class FilePage(Page):
    items: list[StoredFile]


class Upload(BaseModel):
    id: str
    ref: str = Field(description="How a spec names it.")
    name: str = Field(description="Of its first file.")
    owner: str
    files: int
    bytes: int
    created_at: datetime


class UploadPage(Page):
    items: list[Upload]


class DatasetSummary(BaseModel):
    id: str = Field(description="That of the job that made it.")
    ref: str
    name: str | None
    owner: str
    created_at: datetime | None
    summary: dict[str, Any] = Field(description="What `maskmill prepare --json` prints.")


class DatasetPage(Page):
    items: list[DatasetSummary]


class Piece(BaseModel):
    text: str = Field(description="As it was before masking, in whole characters.")
    shown: str | None = Field(description="What the model sees in its place; null unless it is to be predicted.")


class Example(BaseModel):
    tokens: list[str] = Field(description="As the vocabulary spells them.")
    masked_lm_positions: list[int]
    masked_lm_tokens: list[str]
    next_sentence_label: int | None
    pieces: list[Piece] = Field([], description="The example as readable text.")


class Histogram(BaseModel):
    bin_width: int = Field(description="Bin i counts lengths from i * bin_width + 1 to (i + 1) * bin_width.")
    counts: list[int]


class Worker(BaseModel):
    id: str
    name: str
    can: list[str]
    gpus: list[str]
    cores: int
    state: Literal["idle", "busy", "lost"]
    job: str | None = Field(description="The job that it runs, if the caller may see that job.")
    seen_at: datetime


class Fault(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    detail: str = Field(description="The cause and the fix.")
    errors: list[Fault] = []
