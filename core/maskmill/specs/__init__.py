"""Every setting, defined once. Flags, config keys and the reference page are generated from these fields."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from maskmill.errors import InputError, SettingError
from maskmill.phrases import Phrase, Setting, joined, shortened


def _as_text(value: Any) -> Any:
    return str(value) if hasattr(value, "__fspath__") else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(_as_text(value), str) else value


Location = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Locations = Annotated[list[Location], BeforeValidator(_as_list)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
SplitName = Annotated[Literal["train", "eval"], AnyCase]
_MOST_FAULTS = 10


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    """Return the error for a key that is no setting, with the nearest one that is."""
    close = difflib.get_close_matches(key.lstrip("-").replace("-", "_").lower()[:100], known, n=1)
    fix = f"Did you mean {close[0]}?" if close else "Leave it out."
    return InputError(f"{shortened(key)} is not a setting.", fix, field=key)


class Spec(BaseModel):
    """Settings that are checked when they are made, and do not change afterwards."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user gave. Raise an InputError that names each fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = [_as_error(fault) for fault in error.errors()[:_MOST_FAULTS]]
        raise faults[0] if len(faults) == 1 else InputError(joined("\n", (fault.message for fault in faults)))

    def given(self, group: type["Spec"]) -> dict[str, Any]:
        """The values set on this spec that `group` has fields for."""
        return self.model_dump(include=set(group.model_fields), exclude_unset=True)


def _as_error(fault: Any) -> InputError:
    """Restate one of pydantic's faults, with the setting and the value that it is about."""
    own = fault.get("ctx", {}).get("error")
    if not isinstance(own, SettingError):
        own = SettingError(shortened(fault["msg"].removeprefix("Value error, "), 400) + ".")
    if not fault["loc"]:
        return InputError(own.cause, own.fix, field=own.field)
    name = str(fault["loc"][0])
    if fault["type"] == "missing":
        return InputError(Phrase("{} is required.", Setting(name)))
    cause = own.cause if own.cause.settings else own.cause[0].lower() + own.cause[1:]
    return InputError(Phrase("{}: {}", Setting(name, fault["input"]), cause), own.fix)


class OutputSettings(Spec):
    out: Location = Field(description="Folder to write to.")
    overwrite: bool = Field(False, description="Write into a folder that holds other files, replacing earlier output.")


class SeedSetting(Spec):
    seed: int = Field(12345, ge=0, lt=2**63, description="Seed of every random choice.")


class DatasetSetting(Spec):
    dataset: Location = Field(description="A folder that `maskmill prepare` wrote, or its URL.")
