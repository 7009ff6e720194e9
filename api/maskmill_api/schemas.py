"""What users send to the service, and what they get back."""

import math
import re
from datetime import datetime
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from maskmill.errors import SettingError
from maskmill.events import RunnerJob
from maskmill.model_files.architecture import NAMED_SIZES
from maskmill.phrases import Setting, shortened
from maskmill.specs import Spec
from maskmill.specs.data import PROTEIN_TOKENIZER, CorpusSettings
from maskmill_api.kinds import KINDS, JobKind, KindName
from maskmill_api.settings import Role, State

Figures = dict[str, int | float | None]
UNFINISHED: tuple[State, ...] = ("queued", "running")
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_BAD_PART = re.compile(r"\.{0,2}|.*[\x00-\x1f\x7f\\\ud800-\udfff].*", re.DOTALL)
_DEEPEST = 8
_BUILT_IN = {"config": list(NAMED_SIZES), "tokenizer": ["dna6", PROTEIN_TOKENIZER]}  # Names that need no files.


def is_file_name(name: str) -> bool:
    """Return whether `name` is a relative path that stays inside its folder, and that a file system takes."""
    parts = name.split("/")
    fits = all(not _BAD_PART.fullmatch(part) and len(part.encode()) <= 200 for part in parts)
    return fits and len(parts) <= 16


def _require_storable(value: Any, depth: int = 0) -> None:
    """Refuse a value that JSON or a database could not give back."""
    if isinstance(value, str) and UNSTORABLE.search(value):
        raise SettingError("A text holds a NUL or half a surrogate pair.", "Remove it.")
    if isinstance(value, float) and not math.isfinite(value):
        raise SettingError("A number is not finite.", "Give a real one.")
    if depth > _DEEPEST:
        raise SettingError(f"It is nested more than {_DEEPEST} deep.", "Flatten it.")
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for part in value:
            _require_storable(part, depth + 1)


class Body(BaseModel):
    """A request's body. It holds nothing that JSON or a database could not give back."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _check_values(cls, values: Any) -> Any:
        _require_storable(values)
        return values


class Submission(Body):
    """A request for a job. Each kind has a subclass, which fixes `kind` and the type of `spec`."""

    name: str | None = Field(None, max_length=200, description="A name to know the job by.")
    priority: int = Field(0, ge=-1000, le=1000, description="Of one owner's jobs, higher runs first; then the older.")
    webhook: str | None = Field(None, max_length=2000, description="An allowed address to tell when the job ends.")
    kind: str
    spec: Spec


def _submission_of(name: str, kind: JobKind) -> type[Submission]:
    """Return the model of one kind's requests. Its schema has the kind's entry under `x-kind`, for the dashboard."""
    shown = ("inputs", "delivery", "makes", "model_folder", "dataset_folder", "main_fields", "recipes")
    entry = {key: getattr(kind, key) for key in shown} | {"built_in": _BUILT_IN}
    fields: dict[str, Any] = {"kind": Literal[name], "spec": kind.spec}
    return create_model(
        f"{name.title()}Job",
        __base__=Submission,
        __cls_kwargs__={"json_schema_extra": {"x-kind": entry}},
        **fields,
    )


if TYPE_CHECKING:
    AnySubmission = Submission
else:
    AnySubmission = Annotated[reduce(or_, map(_submission_of, KINDS, KINDS.values())), Field(discriminator="kind")]


class Retry(Body):
    """A request to queue a job again."""

    spec: dict[str, Any] = Field({}, description="Settings in place of the job's own. A null takes one out.")


class PreviewRequest(Body):
    spec: CorpusSettings


class JobProgress(BaseModel):
    stage: str = Field(max_length=100)
    done: int
    total: int
    unit: str = Field(max_length=20)
    seconds_left: float | None = Field(None, allow_inf_nan=False, description="Of this stage.")
    metrics: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = {}

    def __str__(self) -> str:
        return f"{self.stage}, {self.done:,}/{self.total:,} {self.unit}"


class Job(BaseModel):
    """A job as it stood when the service answered. Ask for it again to see how it has gone on.

    `state` is queued, running, succeeded, failed or cancelled. A running job has `progress`, one that succeeded has a
    `result`, and one that failed has an `error`. Another job's spec names its output as `job:ID`.
    """

    id: str
    kind: KindName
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
    error_field: str | None = Field(None, description="The first setting that its error names, as spec.NAME.")
    seconds_worked: float = Field(0, description="The time that workers have spent on it, over all its attempts.")
    run_progress: JobProgress | None = Field(None, description="The steps of its training, whatever it does now.")
    saving: bool = Field(False, description="It was cancelled, and its worker is returning a last checkpoint.")
    checkpoints: list[str] = Field([], description="Once it has ended, how a spec names each of its checkpoints.")
    bytes: int = Field(0, description="The size of its output.")
    webhook: str | None = None

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        status: str = self.state
        if self.error:
            status += f": {shortened(self.error)}"
        elif self.state == "running" and self.progress:
            status += f": {self.progress}"
        return f"<Job {self.id}, {self.kind}{name}, {status}>"

    __str__ = __repr__


class Page(BaseModel):
    """A part of a listing."""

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
    """The next lines of a log or of metrics, to which more may be added."""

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
    """A stretch of an example's text, which is either all masked or not at all."""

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
    examples: int = Field(0, description="In the whole split. If the counts add up to less, they are a sample.")


class Worker(BaseModel):
    id: str
    name: str
    can: list[str]
    gpus: list[str]
    cores: int
    state: Literal["idle", "busy", "lost"]
    job: str | None = Field(description="The job that it runs, if the caller may see that job.")
    seen_at: datetime = Field(description="When it last reported, or asked for a job.")


class Quota(BaseModel):
    used: int
    limit: int | None


class Account(BaseModel):
    """Who the caller is, and what the service allows them."""

    name: str
    role: Role
    signed_in: bool = Field(description="False while the service has no tokens.")
    disk: Quota = Field(description="Bytes of uploads and outputs.")
    running: Quota
    queued: Quota
    max_upload: int
    keep_days: float | None = Field(description="What has been unused for so long is deleted.")
    hub: list[str] = Field(description="Patterns of the hub names that a job may use.")
    webhooks: list[str] = Field(description="The addresses under which a job may name a webhook.")


class Unused(BaseModel):
    ref: str
    name: str | None
    owner: str
    bytes: int
    last_used_at: datetime


class Expired(BaseModel):
    """The jobs and uploads that have been unused for `days`."""

    days: float
    count: int
    bytes: int
    items: list[Unused] = Field(description="The longest unused, up to a page of them.")


class Fault(BaseModel):
    """What is wrong with one part of a request, such as `spec.steps`."""

    field: str
    message: str


class Column(BaseModel):
    name: str
    values: list[str] = Field(description="Its first few, cut short.")


class InputPreview(BaseModel):
    ref: str
    files: int | None = Field(None, description="Null if the service cannot look into it.")
    bytes: int | None = None
    reading: list[str] = Field([], description="How each kind of file in it is read.")
    columns: list[Column] = []
    text_field: str | None = None
    text: str = Field("", description="The start of its text.")


class Preview(BaseModel):
    """How some inputs will be read. With a `fault` a job would be refused, and only their columns are known."""

    inputs: list[InputPreview]
    notes: list[str]
    fault: Fault | None


class Problem(BaseModel):
    """The body of every refusal."""

    detail: str = Field(description="The cause and the fix.")
    errors: list[Fault] = []
    parts: list[str | Setting] = Field(
        [], description="The same in pieces, for a front end to word: text, and each setting as [key, value or null]."
    )
