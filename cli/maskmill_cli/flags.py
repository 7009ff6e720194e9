"""A spec's fields as command-line flags, and flags and a config file as a spec."""

import argparse
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import ByteSize
from pydantic.fields import FieldInfo

from maskmill.phrases import POSITIONAL, Setting, as_flag, flag_of
from maskmill.specs import Spec

_PLACEHOLDERS = {int: "N", float: "X", ByteSize: "SIZE"}
_NAMED_PLACEHOLDERS = {
    **dict.fromkeys(("out", "data_dir", "work_dir", "root", "folder"), "DIR"),
    **dict.fromkeys(
        ("encoding", "text_field", "split_by", "name", "owner", "host", "allow_hub", "eval_records"), "NAME"
    ),
    **dict.fromkeys(("project", "region", "label_field", "license", "language", "base_model"), "NAME"),
    **dict.fromkeys(("server", "database_url", "temp_location", "runner_out", "allow_url"), "URL"),
    "model": "SIZE|FILE",
    "gpus": "LIST",
    "keep_fields": "NAME",
    "separator": "CHAR",
    **dict.fromkeys(("runner_options", "probe_options", "rules"), "NAME=VALUE"),
    "mask_shares": "A/B/C",
    "idempotency_key": "KEY",
    "sentence": "TEXT",
    **dict.fromkeys(("webhook", "allow_webhook"), "URL"),
    "reads": "REF",
    "set": "NAME=VALUE",
}
SpecType = TypeVar("SpecType", bound=Spec)


def _types_in(annotation: Any) -> Iterator[Any]:
    yield get_origin(annotation) or annotation
    for argument in get_args(annotation):
        yield from _types_in(argument)


def describe(field: FieldInfo) -> str:
    """Return a field's help, with its default where the description does not give that."""
    default = field.default
    if field.is_required() or default is None or default is False or default == []:
        return field.description or ""
    return f"{field.description} Default: {default.human_readable() if isinstance(default, ByteSize) else default}."


def placeholder(name: str, field: FieldInfo) -> str:
    """Return what follows the flag in the help, or "" for a switch."""
    types = list(_types_in(field.annotation))
    if Literal in types:
        return "|".join(choice for choice in types if isinstance(choice, str))
    if bool in types:
        return ""
    return next((text for kind, text in _PLACEHOLDERS.items() if kind in types), _NAMED_PLACEHOLDERS.get(name, "PATH"))


def ordered_fields(spec: type[Spec]) -> list[tuple[str, FieldInfo]]:
    return sorted(spec.model_fields.items(), key=lambda item: (item[0] not in POSITIONAL, not item[1].is_required()))


def add_flags(parser: argparse.ArgumentParser, spec: type[Spec]) -> None:
    """Add a flag for each field. Values stay strings, so that the spec alone converts and checks them."""
    for name, field in ordered_fields(spec):
        options: dict[str, Any] = {"help": describe(field).replace("%", "%%"), "default": None}
        is_list = list in _types_in(field.annotation)
        if name in POSITIONAL:
            parser.add_argument(name, metavar=POSITIONAL[name], nargs="*" if is_list else "?", **options)
        elif not (metavar := placeholder(name, field)):
            action = argparse.BooleanOptionalAction if name != "overwrite" else "store_true"
            parser.add_argument(flag_of(name), action=action, **options)
        else:
            options.update({"action": "extend", "nargs": "+"} if is_list else {})
            parser.add_argument(flag_of(name), metavar=metavar, **options)
    parser.add_argument("--config", metavar="FILE", help="YAML or JSON with these settings as keys. Flags win.")


def parse_spec(spec: type[SpecType], arguments: argparse.Namespace) -> SpecType:
    """Return the spec that the flags and the config file give. A flag wins over the file."""
    values = _read_config(arguments.config, spec) if arguments.config else {}
    flags = {name: value for name in spec.model_fields if (value := getattr(arguments, name)) not in (None, [])}
    return spec.parse({**values, **flags})


def _read_config(name: str, spec: type[Spec]) -> dict[str, Any]:
    from maskmill_cli.config_file import read_config

    return read_config(name, {key: list(_types_in(field.annotation)) for key, field in spec.model_fields.items()})


def command_words(values: Mapping[str, Any]) -> list[str]:
    """Return the words of a command line that gives these settings."""
    words = []
    for name, value in sorted(values.items(), key=lambda item: item[0] not in POSITIONAL):
        if isinstance(value, bool):
            if value or name != "overwrite":  # It has no --no- form.
                words.append(as_flag(Setting(name, value)))
            continue
        if name not in POSITIONAL:
            words.append(flag_of(name))
        words += ["tab" if item == "\t" else str(item) for item in (value if isinstance(value, list) else [value])]
    return words
