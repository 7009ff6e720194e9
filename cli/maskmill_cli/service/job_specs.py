"""The settings of `maskmill jobs …`."""

from typing import Annotated

from pydantic import Field, create_model

from maskmill.specs import AnyCase, Locations, OutputSettings, Spec, SplitName
from maskmill.specs.data import CorpusSettings
from maskmill_api.kinds import KINDS, KindName
from maskmill_api.settings import ServerSetting, State


class SubmitSettings(ServerSetting):
    """What `jobs submit` takes besides the settings of the job itself."""

    name: str | None = Field(None, description="A name to know the job by.")
    priority: int = Field(0, description="Of your jobs, higher runs first; from -1000 to 1000.")
    webhook: str | None = Field(None, description="An allowed address to tell when the job ends.")
    idempotency_key: str | None = Field(None, description="The same key gives the same job again, not a second one.")
    upload: bool = Field(False, description="Paths are this machine's: upload them first.")
    wait: bool = Field(False, description="Follow the job to its end.")


# The settings of `jobs submit KIND`, by the name of the kind.
SUBMIT_SPECS: dict[str, type[Spec]] = {
    name: create_model(f"Submit{name.title()}", __base__=(SubmitSettings, kind.spec), __module__=__name__)
    for name, kind in KINDS.items()
}


class Listing(ServerSetting):
    """The settings of `jobs uploads` and `jobs datasets`."""

    limit: int = Field(50, ge=1, description="Show the newest so many.")


class JobListing(Listing):
    """The settings of `jobs list`."""

    state: Annotated[State | None, AnyCase] = Field(None, description="Only jobs in this state.")
    kind: Annotated[KindName | None, AnyCase] = Field(None, description="Only jobs of this kind.")
    owner: str | None = Field(None, description="Only this owner's.")
    reads: str | None = Field(None, description="Only jobs that have this job:ID or upload:ID as an input.")


class OneJob(ServerSetting):
    """The settings of a command about one job."""

    job: str = Field(description="Its id.")


class Retry(OneJob):
    """The settings of `jobs retry`."""

    set: Locations = Field([], description="Settings to change, such as learning_rate=1e-4. NAME= takes one out.")


class Preview(ServerSetting, CorpusSettings):
    """The settings of `jobs preview`."""


class Expired(ServerSetting):
    """The settings of `jobs expired`."""

    days: float | None = Field(None, ge=0, description="Unused for so long. Default: the service's --keep-days.")


class Tail(OneJob):
    """The settings of `jobs logs` and `jobs metrics`."""

    follow: bool = Field(False, description="Go on until the job ends.")


class Wait(OneJob):
    """The settings of `jobs wait`."""

    timeout: float | None = Field(None, ge=0, description="Give up after so many seconds.")


class Download(OutputSettings, OneJob):
    """The settings of `jobs download`."""

    folder: str | None = Field(None, description="This part of the output, such as checkpoints; . for all of it.")


class Examples(OneJob):
    """The settings of `jobs examples`."""

    split: SplitName = Field("train", description="The split to show examples of.")
    examples: int = Field(3, ge=1, description="How many to show.")


class Upload(ServerSetting):
    """The settings of `jobs upload`."""

    inputs: Locations = Field(min_length=1, description="Files or folders, which make one upload.")
