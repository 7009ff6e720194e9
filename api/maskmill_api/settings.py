"""The settings of `serve`, `worker` and `tokens`, and how a command finds the service."""

import os
from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, model_validator

from maskmill.errors import SettingError
from maskmill.phrases import Phrase, Setting, joined
from maskmill.specs import AnyCase, Location, Locations, Spec
from maskmill.specs.runners import GOOGLE_SETTINGS, Runner, RunnerSettings
from maskmill.system import environment
from maskmill_api import limits

DEFAULT_SERVER = "http://127.0.0.1:8000"
State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Role = Literal["user", "worker", "admin"]
Ability = Annotated[Literal["prepare", "train"], AnyCase]
# What a job needs of a worker. A trainer also takes `fill`, and `run` if the pipeline is installed.
Need = Literal["prepare", "train", "run", "fill"]
GPU_NEEDS: tuple[Need, ...] = ("train", "run")


def server_address(given: str | None) -> str:
    return (given or os.environ.get(environment.SERVER) or DEFAULT_SERVER).rstrip("/")


class ServerSetting(Spec):
    """Which service to talk to."""

    server: str | None = Field(
        None, description=f"The service. Default: ${environment.SERVER}, or else {DEFAULT_SERVER}."
    )


class StoreSettings(Spec):
    """Where the service keeps its files and its database."""

    data_dir: Location = Field("maskmill-data", description="Folder for uploads and outputs. Jobs may read from it.")
    database_url: str | None = Field(
        None,
        description=f"postgresql://USER@HOST/NAME. Default: ${environment.DATABASE_URL}, or else SQLite in the data "
        "folder.",
    )


class GpuSetting(Spec):
    """Which GPUs a worker, or the service's built-in one, gives its jobs."""

    gpus: str | None = Field(
        None, pattern=r"^(none|\d+(,\d+)*)$", description="The GPUs to use, as in 0,1, or none. Default: all."
    )


class ServeSpec(GpuSetting, RunnerSettings, StoreSettings):
    """The settings of `serve`: where it listens, what jobs may read, and the runner that it offers them."""

    host: str = Field("127.0.0.1", min_length=1, description="Address to listen on. All but loopback needs tokens.")
    port: int = Field(8000, ge=0, le=65535, description="Port to listen on; 0 for any free one.")
    worker: bool = Field(True, description="Run jobs in a built-in worker too.")
    root: Locations = Field([], description="Further folders that jobs may read from.")
    allow_hub: list[str] = Field([], description="Hugging Face hub names that jobs may use, such as 'google-bert/*'.")
    allow_url: Locations = Field([], description="Folders in buckets that jobs may read from, such as gs://corp/text.")
    runner: Runner = Field("DirectRunner", description="A further Beam runner that jobs may ask for.")
    runner_out: str | None = Field(
        None, pattern=r"^(s3|gs)://[^/]+", description="The folder in a bucket that gets that runner's datasets."
    )
    max_upload: ByteSize = Field(ByteSize(64 << 30), ge=1, description="Most bytes in an upload.")
    lease_seconds: float = Field(60, ge=1, le=86_400, description="A worker that is silent for so long is lost.")
    max_retries: int = Field(3, ge=0, le=1000, description="Times that a job is queued again after losing its worker.")
    max_disk: ByteSize | None = Field(None, ge=1, description="Most bytes of each owner's uploads and outputs.")
    max_running: int | None = Field(None, ge=1, description="Most jobs of each owner that run at once.")
    max_queued: int | None = Field(None, ge=1, description="Most jobs of each owner that wait.")
    keep_days: float | None = Field(
        None, gt=0, le=limits.KEEP_DAYS, description="Delete jobs and uploads that have been unused for so long."
    )
    allow_webhook: list[Annotated[str, Field(pattern=r"^https?://[^/?#@]+(/[^?#]*)?$")]] = Field(
        [], description="Addresses under which jobs may name a webhook, such as https://chat.corp/hooks."
    )

    @model_validator(mode="after")
    def _check_offer(self) -> Self:
        needed = ["runner_out"] if self.is_distributed else []
        if self.runner_kind.on_google:
            needed += GOOGLE_SETTINGS
        if missing := [Setting(name) for name in needed if not getattr(self, name)]:
            raise SettingError(Phrase("{runner} needs {}.", joined(" and ", missing), runner=self.runner), "Add that.")
        return self


class WorkerSpec(GpuSetting, ServerSetting):
    """The settings of `worker`: which jobs it takes, and what it may use of this machine."""

    name: str | None = Field(None, min_length=1, max_length=200, description="Default: this machine's name.")
    can: list[Ability] = Field(
        [], description="prepare takes the jobs that make data, and train all others. Default: all that is installed."
    )
    work_dir: Location | None = Field(None, description="Folder for jobs' files and the cache. Default: the cache's.")
    cache_size: ByteSize | None = Field(None, ge=0, description="Most bytes of cached shards. Default: 10GiB.")
    shared_disk: bool = Field(False, description="Read inputs where they lie: this machine has the service's paths.")
    stop_seconds: float = Field(100, ge=0, description="Time to save and hand a job back after SIGTERM or Ctrl-C.")
