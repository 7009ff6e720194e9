"""Reading `--config FILE`. A value means there what it would mean after its flag."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from maskmill.errors import InputError
from maskmill.phrases import shortened
from maskmill.specs import unknown_key
from maskmill.storage.folder import local_path
from maskmill.storage.text_files import parse_json, read_text

_YAML_TAG = "tag:yaml.org,2002:"
_FORM = "Write each setting as `key: value`."
_FLAT = "Give each setting one value, or a list of them."
# YAML would read 010 as 8, and 1:30 as 90.
_MISREAD_AS_NUMBER = re.compile(r"[-+]?0[0-9_]+|.*:.*")


class _Pairs(tuple[tuple[str, Any], ...]):
    """A JSON object, with any key that it has twice."""


def read_config(name: str, types: Mapping[str, list[Any]]) -> dict[str, Any]:
    """Return the file's settings. `types` has, for each setting of the command, the types that it is made of."""
    settings: dict[str, Any] = {}
    for place, spelling, given in _entries(name, read_text(local_path(name))):
        key = spelling.strip().lstrip("-").lower().replace("-", "_")
        if key not in types:
            unknown = unknown_key(key, types)
            raise InputError(f"{place}: {unknown.cause}", unknown.fix)
        items = given.value if isinstance(given, yaml.SequenceNode) else given
        if isinstance(items, list):
            value = [_scalar(f"{place}: {key}", item, types[key]) for item in items]
        else:
            value = _scalar(f"{place}: {key}", given, types[key])
        if key in settings and settings[key] != value:
            raise InputError(
                f"{place}: {key} is given twice, as {shortened(settings[key])} and as {shortened(value)}.", "Keep one."
            )
        settings[key] = value
    return settings


def _entries(name: str, text: str) -> Iterator[tuple[str, str, Any]]:
    """Yield each key with its place and its value. YAML's values stay nodes, so no alias is ever expanded."""
    if text.lstrip().startswith("{"):
        try:
            yield from ((name, key, value) for key, value in parse_json(text, _Pairs))
            return
        except json.JSONDecodeError as error:
            if "\t" in text:  # Otherwise it may be YAML, which also has braces.
                raise InputError(f"{name}, line {error.lineno}: {error.msg}.", _FORM) from None
        except ValueError as error:
            raise InputError(f"{name}: {error}.", _FORM) from None
    root = _yaml_nodes(name, text)
    if root is None or root.tag == f"{_YAML_TAG}null":
        return
    if not (isinstance(root, yaml.MappingNode) and all(isinstance(key, yaml.ScalarNode) for key, _ in root.value)):
        raise InputError(f"{name} holds no settings.", "Write `key: value` lines, such as `max_seq_length: 512`.")
    yield from ((f"{name}, line {key.start_mark.line + 1}", key.value, value) for key, value in root.value)


def _yaml_nodes(name: str, text: str) -> Any:
    try:
        return yaml.compose(text, yaml.SafeLoader)
    except RecursionError:
        raise InputError(f"{name} is nested too deeply.", _FLAT) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{name}, line {line}: {shortened(cause)}.", _FORM) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # The last two, from an escape that is no character.
        raise InputError(f"{name}: {str(error).splitlines()[0]}.", _FORM) from None


def _scalar(place: str, given: Any, types: list[Any]) -> Any:
    """Return one value for the spec to convert."""
    if isinstance(given, list | _Pairs | yaml.CollectionNode):
        raise InputError(f"{place} is nested too deeply.", _FLAT)
    if isinstance(given, bool) and bool not in types:
        return json.dumps(given)  # Or `steps: true` would be one step.
    if not isinstance(given, yaml.ScalarNode):
        return given
    kind = given.tag.removeprefix(_YAML_TAG)
    if kind not in ("str", "int", "float", "bool", "null", "timestamp", "value", "merge"):
        raise InputError(f"{place} has the tag {shortened(given.tag)}, which is not read.", "Give the value itself.")
    if kind == "null":
        return None
    if kind in ("int", "float") and str not in types and not _MISREAD_AS_NUMBER.fullmatch(given.value):
        with contextlib.suppress(ValueError, IndexError):  # The spec will say what is wrong with the text.
            return yaml.constructor.SafeConstructor().construct_object(given)
    return given.value
