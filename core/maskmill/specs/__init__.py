"""Every setting, defined once. Flags, config keys and the reference page are generated from these fields."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from maskmill.errors import InputError, shortened


def _as_text(value: Any) -> Any:
    return str(value) if hasattr(value, "__fspath__") else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(_as_text(value), str) else value


Location = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Locations = Annotated[list[Location], BeforeValidator(_as_list)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
SplitName = Annotated[Literal["train", "eval"], AnyCase]
_MOST_FAULTS = 10
POSITIONAL = {"inputs": "INPUT", "dataset": "DATASET", "source": "CHECKPOINT", "job": "JOB", "holder": "NAME"}


def flag_of(field: str) -> str:
    return "--" + field.replace("_", "-")


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user gave, and name each fault by its flag."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError("\n".join(map(_describe, error.errors()[:_MOST_FAULTS]))) from None

    def given(self, group: type["Spec"]) -> dict[str, Any]:
        """The values set on this spec that `group` has fields for."""
        return self.model_dump(include=set(group.model_fields), exclude_unset=True)


def _describe(fault: Any) -> str:
    message = shortened(fault["msg"].removeprefix("Value error, "), 400)
    if not fault["loc"]:
        return f"{message}."
    field = str(fault["loc"][0])
    name = POSITIONAL.get(field, flag_of(field))
    if fault["type"] == "missing":
        return f"{name} is required."
    return f"{name} {shortened(fault['input'])}: {message[0].lower()}{message[1:]}."


class OutputSettings(Spec):
    out: Location = Field(description="Folder to write to.")
    overwrite: bool = Field(False, description="Write into a folder that holds other files, replacing earlier output.")


class SeedSetting(Spec):
    seed: int = Field(12345, ge=0, lt=2**63, description="Seed of every random choice.")


class DatasetSetting(Spec):
    dataset: Location = Field(description="A folder that `maskmill prepare` wrote, or its URL.")
