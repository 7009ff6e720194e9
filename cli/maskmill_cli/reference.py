"""Prints docs/settings.md from the specs: `make docs`."""

from maskmill.specs import flag_of
from maskmill.specs.data import PrepareSpec
from maskmill.specs.training import TrainSpec
from maskmill_cli.commands import COMMANDS
from maskmill_cli.flags import POSITIONAL, describe, ordered_fields, placeholder

_INTRODUCTION = """\
# Settings

Generated from the specs by `make docs`. Every command also takes `--json`, and `--config FILE`: YAML or JSON whose
keys are the flags' names with underscores, plus `inputs` or `dataset`. A flag wins over the file. A switch such as
`--whole-word` has a `--no-` form. A size is a number of bytes, or has a unit, as in `16MiB`.
"""


def reference() -> str:
    lines = [_INTRODUCTION]
    shared = {*PrepareSpec.model_fields, *TrainSpec.model_fields} - {"tokenizer"}
    for name, command in COMMANDS.items():
        if command.spec is None:
            continue
        also = " It takes the settings of `prepare` and `train`, and these." if name == "run" else ""
        lines += [f"## {name}", "", command.summary + also, "", "| Setting | Meaning |", "|---|---|"]
        for field_name, field in ordered_fields(command.spec):
            if name != "run" or field_name not in shared:
                usage = POSITIONAL.get(field_name) or f"{flag_of(field_name)} {placeholder(field_name, field)}"
                usage = usage.strip().replace("|", "\\|")
                lines.append(f"| `{usage}` | {describe(field)}{' Required.' if field.is_required() else ''} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference(), end="")
