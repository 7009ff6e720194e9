"""What a worker and the service say to each other. Both run the same version, so this is not public."""

import secrets
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from maskmill.events import RunnerJob
from maskmill_api import limits
from maskmill_api.kinds import KindName
from maskmill_api.schemas import Body, Figures, JobProgress
from maskmill_api.settings import Need

Label = Annotated[str, Field(min_length=1, max_length=200)]
Count = Annotated[int, Field(ge=0, le=limits.LARGEST_NUMBER)]
Message = Annotated[str, Field(max_length=limits.LOG_LINE_CHARACTERS)]
ID_PATTERN = r"^[0-9a-f]{12}$"
# A trainer makes a second offer, for the jobs of a few seconds that it runs beside its own. That one is not listed.
ASIDE: list[Need] = ["fill"]
# These keep a report within the limit of a body.
LOGS_IN_A_REPORT, METRICS_IN_A_REPORT = 50, 400


def new_id() -> str:
    return secrets.token_hex(6)


class Offer(Body):
    """What a worker says about itself when it asks for a job."""

    id: str = Field(pattern=ID_PATTERN)
    name: Label
    version: Label
    can: list[Need] = Field(max_length=16)
    gpus: list[Label] = Field(max_length=1024)
    cores: int = Field(ge=1, le=1 << 20)
    shared_disk: bool = False


class Assignment(BaseModel):
    """The service's answer to an offer: an attempt at a job, which is the worker's until its lease runs out."""

    job: str
    attempt: int
    kind: KindName
    lease_seconds: float


class InputFile(BaseModel):
    name: str
    bytes: int
    path: str | None  # Told only to a worker that shares the disk.


class Inputs(BaseModel):
    """What a worker needs to lay out a job's folder and start the job."""

    spec: dict[str, Any]  # It names each input by its path among `files`.
    files: list[InputFile]
    streamed: list[str]  # Datasets that are left out of `files`, as the trainer pulls them itself.
    uses_hub: bool


class NewLogLine(BaseModel):
    level: Literal["info", "warning", "error"]
    message: Message


class NewMetricLine(BaseModel):
    step: Count
    split: Label
    figures: Figures


class Report(Body):
    """News of a running job, which also renews its lease.

    One that is sent again has the same `sequence`, and counts once.
    """

    sequence: Count
    progress: JobProgress | None = None
    run_progress: JobProgress | None = None
    runner_job: RunnerJob | None = None
    logs: list[NewLogLine] = Field([], max_length=LOGS_IN_A_REPORT)
    metrics: list[NewMetricLine] = Field([], max_length=METRICS_IN_A_REPORT)


class Orders(BaseModel):
    """The service's answer to a report."""

    is_cancelled: bool  # The attempt is to save the run, and end.


class Ending(Body):
    """How an attempt ended.

    A job that is `returned` is queued again. So is an `interrupted` one, but only as often as one whose worker is
    lost.
    """

    outcome: Literal["succeeded", "failed", "returned", "interrupted"]
    result: dict[str, Any] | None = None
    error: Message | None = None
    error_field: Label | None = None  # The first setting that the error names.
