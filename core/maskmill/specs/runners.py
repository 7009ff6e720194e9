"""The settings that say where a pipeline runs."""

import hashlib
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from maskmill.errors import SettingError
from maskmill.phrases import Phrase, Setting
from maskmill.specs import Locations, Spec


class RunnerKind(NamedTuple):
    """What there is to know of a runner without loading it."""

    is_distributed: bool = True  # Its workers are other processes, which reach us only through storage.
    on_google: bool = False  # It needs GOOGLE_SETTINGS and buckets, and its job outlives the command.
    extra: str = ""  # Our optional extra that it needs, which installs `modules`.
    modules: tuple[str, ...] = ()


# `maskmill_pipeline.execution.runners` has a class for each.
RUNNERS = {
    "DirectRunner": RunnerKind(is_distributed=False),
    "DaskRunner": RunnerKind(extra="dask", modules=("distributed",)),
    # Without google_auth_httplib2, Beam sends its requests with no credentials.
    "DataflowRunner": RunnerKind(
        on_google=True,
        extra="gcp",
        modules=("gcsfs", "google.cloud.dataflow", "google.cloud.storage", "google_auth_httplib2"),
    ),
    "FlinkRunner": RunnerKind(),
    "SparkRunner": RunnerKind(),
    "PortableRunner": RunnerKind(),
}
GOOGLE_SETTINGS = ("project", "region", "temp_location")
# Given any other, Beam would quietly use another place, even a bucket that it makes for the purpose.
_GOOGLE_FOLDER = re.compile(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9](/.*)?")


def _runner_named(value: Any) -> Any:
    return next((name for name in RUNNERS if name.lower() in (str(value).lower(), f"{value}runner".lower())), value)


if TYPE_CHECKING:
    Runner = str
else:
    Runner = Annotated[Literal[*RUNNERS], BeforeValidator(_runner_named)]


def parse_options(options: list[str]) -> list[tuple[str, str | None]]:
    """Return the name and the value of each option. A switch has None as its value."""
    parts = (option.partition("=") for option in options)
    return [(name.strip().lstrip("-").replace("-", "_"), value if sign else None) for name, sign, value in parts]


def job_name_of(out: str) -> str:
    """Return the name by which a runner's service knows the job that writes a folder."""
    return f"maskmill-{hashlib.sha256(out.encode()).hexdigest()[:20]}"


class RunnerSettings(Spec):
    """Which of Beam's runners does the work, and its options."""

    runner: Runner = Field("DirectRunner", description="The Beam runner.")
    runner_options: Locations = Field([], description="Beam's options for it, such as max_num_workers=40.")
    project: str | None = Field(None, pattern=r"^[a-z][-a-z0-9:.]+[a-z0-9]$", description="For Dataflow, its id.")
    region: str | None = Field(None, pattern=r"^[a-z][-a-z0-9]+$", description="For Dataflow, such as us-central1.")
    temp_location: str | None = Field(None, pattern=r"^gs://[^/]+", description="For Dataflow, a gs:// folder.")

    @model_validator(mode="after")
    def _check_runner(self) -> Self:
        for name in GOOGLE_SETTINGS:
            if getattr(self, name) and not self.runner_kind.on_google:
                raise SettingError(
                    Phrase("{} is for {runner}.", Setting(name), runner="DataflowRunner"),
                    "Give that, or leave it out.",
                )
        if self.runner_options and not self.is_distributed:
            raise SettingError(
                Phrase("{runner_options} are for another {runner}."), Phrase("Name one, or use {workers}.")
            )
        for name, _ in parse_options(self.runner_options):
            if name in ("runner", *GOOGLE_SETTINGS):
                raise SettingError(Phrase("{runner_options} has {}.", name), Phrase("Give it as {}.", Setting(name)))
            if name in ("job_name", "streaming", "update", "template_location", "dry_run"):
                raise SettingError(Phrase("{runner_options} has {}, which maskmill decides.", name), "Leave it out.")
        for name, folder in self.google_folders.items():
            if not _GOOGLE_FOLDER.fullmatch(folder):
                is_own = name == "temp_location"
                setting = Phrase("{temp_location}") if is_own else Phrase("{} in {runner_options}", name)
                fix = "Write it as gs://BUCKET or gs://BUCKET/PATH, with the bucket's name in lower case."
                raise SettingError(Phrase("{} names no bucket of Cloud Storage.", setting), fix)
        return self

    @property
    def google_folders(self) -> dict[str, str]:
        """Dataflow's own folders, by Beam's names. Beam takes a whole bucket only with a slash after it."""
        given = {**dict(parse_options(self.runner_options)), "temp_location": self.temp_location}
        names = ("temp_location", "staging_location") if self.runner_kind.on_google else ()
        return {name: f"{folder.rstrip('/')}/" for name in names if (folder := given.get(name))}

    @property
    def runner_kind(self) -> RunnerKind:
        return RUNNERS[self.runner]

    @property
    def is_distributed(self) -> bool:
        return self.runner_kind.is_distributed
