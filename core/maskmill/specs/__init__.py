"""Every setting, defined once. Flags, config keys and the reference page are generated from these fields."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar, cast

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError

from maskmill.errors import InputError, SettingError
from maskmill.phrases import Phrase, Setting, joined, shortened
from maskmill.system.in_memory import as_corpus, is_table


def _as_text(value: Any) -> Any:
    if is_table(value):
        value = as_corpus(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) or is_table(value) else value


Location = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Locations = Annotated[list[Location], BeforeValidator(as_list)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
SplitName = Annotated[Literal["train", "eval"], AnyCase]
_MOST_FAULTS = 10
_Group = TypeVar("_Group", bound="Spec")


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    """Return the error for a key that is no setting, with the nearest one that is."""
    close = difflib.get_close_matches(key.lstrip("-").replace("-", "_").lower()[:100], known, n=1)
    fix = f"Did you mean {close[0]}?" if close else "Leave it out."
    return InputError(f"{shortened(key)} is not a setting.", fix, field=key)


class Spec(BaseModel):
    """Settings that are checked when they are made, and do not change afterwards."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_keys(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        """Say what an unknown key may have meant. Pydantic's other faults stay as they are."""
        try:
            return validate(values)
        except ValidationError as error:
            faults: list[Any] = error.errors()
            if all(fault["type"] != "extra_forbidden" for fault in faults):
                raise
        for fault in faults:
            if fault["type"] == "extra_forbidden":
                fault["msg"] = str(unknown_key(str(fault["loc"][-1]), cls.model_fields))
            fault["type"] = PydanticCustomError(fault["type"], "{msg}", {**fault.get("ctx", {}), "msg": fault["msg"]})
        raise ValidationError.from_exception_data(cls.__name__, faults)

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        """Leave out the dozens of settings that have their defaults."""
        return self.model_dump(exclude_defaults=True).items()

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user gave. Raise an InputError that names each fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = [_as_error(fault) for fault in error.errors()[:_MOST_FAULTS]]
        raise faults[0] if len(faults) == 1 else InputError(joined("\n", (fault.message for fault in faults)))

    def part(self, group: type[_Group]) -> _Group:
        """Return one group of these settings. They are valid already, and any recipe's defaults are filled in."""
        return cast(_Group, group.model_construct(**{name: getattr(self, name) for name in group.model_fields}))

    @property
    def stated(self) -> dict[str, Any]:
        """The values that were set on this spec. None asks for the default, and so states nothing."""
        return {name: value for name, value in self.given(type(self)).items() if value is not None}

    def given(self, group: type["Spec"]) -> dict[str, Any]:
        """Return the values that were set on this spec, and that `group` has fields for."""
        return self.model_dump(include=set(group.model_fields), exclude_unset=True)


def _as_error(fault: Any) -> InputError:
    """Restate one of pydantic's faults, with the setting and the value that it is about."""
    own = fault.get("ctx", {}).get("error")
    if not isinstance(own, SettingError):
        own = SettingError(shortened(fault["msg"].removeprefix("Value error, "), 400) + ".")
    if not fault["loc"]:
        return InputError(own.cause, own.fix, field=own.field)
    name = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        return InputError(fault["msg"], field=name)
    if fault["type"] == "missing":
        return InputError(Phrase("{} is required.", Setting(name)))
    cause = own.cause if own.cause.settings else own.cause[0].lower() + own.cause[1:]
    return InputError(Phrase("{}: {}", Setting(name, fault["input"]), cause), own.fix)


class OutputSettings(Spec):
    """Where a command writes."""

    out: Location = Field(description="Folder to write to.")
    overwrite: bool = Field(False, description="Write into a folder that holds other files, replacing earlier output.")


class SeedSetting(Spec):
    """The seed, which data and training each have."""

    seed: int = Field(12345, ge=0, lt=2**63, description="Seed of every random choice.")


class DatasetSetting(Spec):
    """The dataset that a command reads."""

    dataset: Location = Field(description="A folder that `maskmill prepare` wrote, or its URL.")
