"""What the launcher and the processes that it starts say to each other, as lines of JSON."""

from pydantic import BaseModel

from maskmill.errors import InputError, MaskmillError, StoppedError, UnreachableError
from maskmill.events import Event
from maskmill.specs.training import TrainSpec
from maskmill_trainer.distributed.world import LostContactError
from maskmill_trainer.metrics.result import TrainResult

_ERRORS = {kind.__name__: kind for kind in (InputError, StoppedError, UnreachableError, LostContactError)}


class Assignment(BaseModel):
    spec: TrainSpec
    started: float
    rendezvous: str


class Failure(BaseModel):
    kind: str
    text: str

    @staticmethod
    def of(error: MaskmillError) -> "Failure":
        return Failure(kind=type(error).__name__, text=str(error))

    def as_error(self) -> MaskmillError:
        return _ERRORS.get(self.kind, MaskmillError)(self.text)


class Message(BaseModel):
    """One of the three."""

    event: Event | None = None
    result: TrainResult | None = None
    failure: Failure | None = None
