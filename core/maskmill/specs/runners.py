"""The settings that say where a pipeline runs."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from maskmill.phrases import flag_of
from maskmill.specs import Locations, Spec

_RUNNERS = ("DirectRunner", "DaskRunner", "DataflowRunner", "FlinkRunner", "SparkRunner", "PortableRunner")
GOOGLE_SETTINGS = ("project", "region", "temp_location")


def _runner_named(value: Any) -> Any:
    return next((name for name in _RUNNERS if str(value).lower() in (name.lower(), name[:-6].lower())), value)


Runner = Annotated[
    Literal["DirectRunner", "DaskRunner", "DataflowRunner", "FlinkRunner", "SparkRunner", "PortableRunner"],
    BeforeValidator(_runner_named),
]


def parse_options(options: list[str]) -> list[tuple[str, str | None]]:
    """A switch has None as its value."""
    parts = (option.partition("=") for option in options)
    return [(name.strip().lstrip("-").replace("-", "_"), value if sign else None) for name, sign, value in parts]


class RunnerSettings(Spec):
    runner: Runner = Field("DirectRunner", description="The Beam runner.")
    runner_options: Locations = Field([], description="Beam's options for it, such as max_num_workers=40.")
    project: str | None = Field(None, pattern=r"^[a-z][-a-z0-9:.]+[a-z0-9]$", description="For Dataflow, its id.")
    region: str | None = Field(None, pattern=r"^[a-z][-a-z0-9]+$", description="For Dataflow, such as us-central1.")
    temp_location: str | None = Field(None, pattern=r"^gs://[^/]+", description="For Dataflow, a gs:// folder.")

    @model_validator(mode="after")
    def _check_runner(self) -> Self:
        for name in () if self.runner == "DataflowRunner" else GOOGLE_SETTINGS:
            if getattr(self, name):
                raise ValueError(f"{flag_of(name)} is for --runner DataflowRunner. Give that, or leave it out")
        if self.runner_options and not self.is_distributed:
            raise ValueError("--runner-options are for another --runner. Name one, or use --workers")
        for name, _ in parse_options(self.runner_options):
            if name in ("runner", *GOOGLE_SETTINGS):
                raise ValueError(f"--runner-options has {name}. Give it as {flag_of(name)}")
            if name in ("job_name", "streaming", "update", "template_location", "dry_run"):
                raise ValueError(f"--runner-options has {name}, which maskmill decides. Leave it out")
        return self

    @property
    def is_distributed(self) -> bool:
        return self.runner != "DirectRunner"
