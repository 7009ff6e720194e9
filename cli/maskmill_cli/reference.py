"""Prints docs/settings.md from the specs: `make docs`."""

from collections.abc import Container

from pydantic.fields import FieldInfo

from maskmill.phrases import POSITIONAL, flag_of
from maskmill.specs import Spec
from maskmill.specs.cleaning import CleanSpec
from maskmill.specs.data import PrepareSpec, ReadingSettings
from maskmill.specs.training import TrainSpec
from maskmill.specs.whole_run import RunSpec
from maskmill_api.settings import ServerSetting, StoreSettings
from maskmill_cli.commands import COMMANDS, GROUPS
from maskmill_cli.flags import describe, ordered_fields, placeholder
from maskmill_cli.service.job_specs import SubmitSettings

_INTRODUCTION = """\
# Settings

Generated from the specs by `make docs`. Every command also takes `--json`, and `--config FILE`: YAML or JSON whose
keys are the flags' names with underscores, plus `inputs` or `dataset`. A flag wins over the file. A switch such as
`--whole-word` has a `--no-` form. A size is a number of bytes, or has a unit, as in `16MiB`. A value in the file means
what it would after its flag, so `010` is ten and `no` can name a field. A key with two different values is refused.
"""


def _rows(spec: type[Spec], besides: Container[str] = ()) -> list[str]:
    rows = ["", "| Setting | Meaning |", "|---|---|"]
    for name, field in ordered_fields(spec):
        if name not in besides:
            meaning = f"{describe(field)} Required." if field.is_required() else describe(field)
            rows.append(f"| `{_usage(name, field)}` | {meaning} |")
    return [*rows, ""]


def _usage(name: str, field: FieldInfo) -> str:
    return (POSITIONAL.get(name) or f"{flag_of(name)} {placeholder(name, field)}").strip().replace("|", "\\|")


def _group(group: str, common: type[Spec]) -> list[str]:
    lines = [f"## {group}", "", f"{GROUPS[group]} All take these.", *_rows(common)]
    lines += ["| Command | Does | Settings |", "|---|---|---|"]
    for name, command in COMMANDS.items():
        if name.rpartition(" ")[0] == group:
            shared = ReadingSettings.model_fields if issubclass(command.spec, ReadingSettings) else {}
            own = [field for field in ordered_fields(command.spec) if field[0] not in {*common.model_fields, *shared}]
            settings = " ".join(f"`{_usage(*field)}`: {describe(field[1])}" for field in own)
            settings += " It also takes `prepare`'s settings for reading files." if shared else ""
            lines.append(f"| `{name}` | {command.summary} | {settings} |")
    return [*lines, ""]


def reference() -> str:
    lines = [_INTRODUCTION]
    shared = {*CleanSpec.model_fields, *PrepareSpec.model_fields, *TrainSpec.model_fields} - {"tokenizer"}
    for name, command in COMMANDS.items():
        if command.spec is RunSpec:
            also = "It takes the settings of `prepare`, `train` (for one dataset) and `clean`'s steps, and these."
            lines += [f"## {name}", "", f"{command.summary} {also}", *_rows(command.spec, shared)]
        elif " " not in name:
            lines += [f"## {name}", "", command.summary, *_rows(command.spec)]
    submit = "`jobs submit KIND` takes the settings of the command of that name but `--out`, and these."
    lines += [*_group("jobs", ServerSetting), submit, *_rows(SubmitSettings, ["server"])]
    return "\n".join([*lines, *_group("tokens", StoreSettings)])


if __name__ == "__main__":
    print(reference(), end="")
