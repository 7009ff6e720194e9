"""The spec with which a job is retried: its own with the changes that are asked for, if its run can take them."""

from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from maskmill.phrases import Phrase, Setting
from maskmill.specs import Spec
from maskmill.specs.training import FIXED_SETTINGS, TrainingSettings, TrainSettings
from maskmill_api.errors import RefusalError
from maskmill_api.kinds import KINDS
from maskmill_api.store.pages import AnyRow

# Of the settings for a run's data, these change nothing in it.
_OF_THE_MACHINE = {"workers", "exchange", "check_disk", "max_unknown", "split_size"}


def changed_spec(job: AnyRow, changes: Mapping[str, Any], has_checkpoints: bool) -> tuple[Spec, list[str]]:
    """Return the job's spec with the changes, and the names of the settings whose values differ."""
    kind, own = KINDS[job.kind], job.spec
    if "recipe" in changes and (defaults := kind.recipes.get(own.get("recipe"))):  # A stored spec has them filled in.
        own = {name: value for name, value in own.items() if (name, value) not in defaults.items()}
    values = {name: value for name, value in {**own, **changes}.items() if value is not None}
    before, after = _parsed(job.kind, job.spec), _parsed(job.kind, values)
    changed = [name for name, value in after if value != getattr(before, name)]
    if not (changed and has_checkpoints):
        return after, changed
    if fixed := next((name for name in changed if name not in _free_in(after)), None):
        raise RefusalError(
            422,
            Phrase("The run has a checkpoint, so {} cannot change.", Setting(fixed)),
            Phrase("Submit a new job. It can start from that checkpoint, as its {init_checkpoint}."),
            field=f"spec.{fixed}",
        )
    return _parsed(job.kind, {**values, "allow_changes": True}), changed


def _free_in(spec: Spec) -> set[str]:
    """Return the settings that a run may change when it goes on from a checkpoint."""
    free = {*TrainingSettings.model_fields} - {*FIXED_SETTINGS, "model"}
    if isinstance(spec, TrainSettings):
        return free | {"mask_prob", "follow"}
    return (free - {"language"} if getattr(spec, "clean", False) else free) | _OF_THE_MACHINE


def _parsed(kind: str, values: Mapping[str, Any]) -> Spec:
    """Return a kind's spec, or refuse it just as a submission would be."""
    try:
        return KINDS[kind].spec.model_validate(values)
    except ValidationError as error:
        faults = [{**fault, "loc": ("body", kind, "spec", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from None
