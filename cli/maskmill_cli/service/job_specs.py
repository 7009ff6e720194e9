"""The settings of `maskmill jobs …`."""

from typing import Annotated

from pydantic import Field

from maskmill.specs import AnyCase, Locations, OutputSettings, SplitName
from maskmill.specs.data import PrepareSettings, VocabSettings
from maskmill.specs.training import EvalSpec, TrainSettings
from maskmill_api.settings import Kind, ServerSetting, State


class SubmitSettings(ServerSetting):
    name: str | None = Field(None, description="A name to know the job by.")
    priority: int = Field(0, description="Higher runs first, from -1000 to 1000.")
    idempotency_key: str | None = Field(None, description="The same key gives the same job again, not a second one.")
    upload: bool = Field(False, description="Paths are this machine's: upload them first.")
    wait: bool = Field(False, description="Follow the job to its end.")


class SubmitVocab(SubmitSettings, VocabSettings):
    pass


class SubmitPrepare(SubmitSettings, PrepareSettings):
    pass


class SubmitTrain(SubmitSettings, TrainSettings):
    pass


class SubmitEval(SubmitSettings, EvalSpec):
    pass


class Listing(ServerSetting):
    limit: int = Field(50, ge=1, description="Show the newest so many.")


class JobListing(Listing):
    state: Annotated[State | None, AnyCase] = Field(None, description="Only jobs in this state.")
    kind: Annotated[Kind | None, AnyCase] = Field(None, description="Only jobs of this kind.")
    owner: str | None = Field(None, description="Only this owner's.")


class OneJob(ServerSetting):
    job: str = Field(description="Its id.")


class Tail(OneJob):
    follow: bool = Field(False, description="Go on until the job ends.")


class Wait(OneJob):
    timeout: float | None = Field(None, ge=0, description="Give up after so many seconds.")


class Download(OutputSettings, OneJob):
    folder: str | None = Field(None, description="This part of the output, such as checkpoints; . for all of it.")


class Examples(OneJob):
    split: SplitName = Field("train", description="The split to show examples of.")
    examples: int = Field(3, ge=1, description="How many to show.")


class Upload(ServerSetting):
    inputs: Locations = Field(min_length=1, description="Files or folders, which make one upload.")
