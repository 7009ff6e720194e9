"""Whether a command may go on with the run in its folder. Whatever has changed is named."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.model_files.architecture import Architecture
from maskmill.phrases import flag_of
from maskmill.runs.checkpoint_store import RunState
from maskmill.runs.mix import Mix
from maskmill.specs.training import ExecutionSettings, TrainSpec
from maskmill_trainer.data.sampler import SAMPLER_VERSION
from maskmill_trainer.optim.schedule import Schedule

_NEW_RUN = "To go on from its weights, give another --out and this one as --init-checkpoint; --overwrite discards it."
# The starting weights, the order of the data and the optimizer's state rest on these.
_FIXED = (
    "init_checkpoint",
    "branch_from",
    "grow_vocab",
    "grow_positions",
    "seed",
    "batch_size",
    "optimizer",
    "bias_correction",
)
# The dataset and the model are compared by content, lengths by their steps, and the rest belong to one command.
_NOT_COMPARED = {
    "dataset",
    "out",
    "model",
    "weights",
    "temperature",
    "epochs",
    "tokens",
    "warmup_tokens",
    "decay_tokens",
    "max_time",
}


def require_same_run(state: RunState, mix: Mix, spec: TrainSpec) -> None:
    out = spec.out
    ours, theirs = [each.manifest.fingerprint for each in mix.datasets], [data.fingerprint for data in state.data]
    if ours != theirs:
        before, now = (", ".join(fingerprint[:12] for fingerprint in each) for each in (theirs, ours))
        raise InputError(
            f"{out} was trained on another dataset: {_shown(state.settings['dataset'])} with fingerprint {before}, "
            f"and {', '.join(map(str, mix.datasets))} has {now}. {_NEW_RUN}"
        )
    if (weights := [data.weight for data in state.data]) != mix.weights:
        before, now = (" ".join(f"{weight:.4g}" for weight in each) for each in (weights, mix.weights))
        raise InputError(f"{out} mixes its datasets by the weights {before}, and not {now}. {_NEW_RUN}")
    if state.sampler.version != SAMPLER_VERSION:
        raise InputError(
            f"{out} draws its batches by sampler version {state.sampler.version}, and this maskmill has "
            f"{SAMPLER_VERSION}. Resume with the maskmill that started it. {_NEW_RUN}"
        )
    if fixed := _changes(state, spec.model_dump(), _FIXED):
        raise InputError(f"{out} holds a run with other settings: {fixed}. These cannot change. {_NEW_RUN}")


def require_same_model(saved: Architecture, named: Architecture, out: str) -> None:
    before, now = saved.as_config(), named.as_config()
    if changes := [f"{key} {before.get(key)} → {value}" for key, value in now.items() if before.get(key) != value]:
        raise InputError(f"{out} holds a run of another --model: {', '.join(changes)}. Give the same one. {_NEW_RUN}")


def require_same_settings(state: RunState, settings: Mapping[str, Any], spec: TrainSpec, listener: Listener) -> None:
    """`settings` are those of `spec`, with their defaults worked out."""
    if settings["steps"] < state.step:
        raise InputError(f"{spec.out} holds a run at step {state.step:,}, past --steps {settings['steps']}. Raise it.")
    compared = [name for name in settings if name not in _NOT_COMPARED]
    free = {*ExecutionSettings.model_fields, "eval_datasets"}
    was_stable, is_stable = (Schedule.saved(each).stable_until or 0 for each in (state.settings, settings))
    if 0 < state.step <= min(was_stable, is_stable):  # The steps so far are those of the new schedule too.
        free |= {"steps", "decay_steps", "decay_shape", "final_rate_share"}
    weighty = _changes(state, settings, (name for name in compared if name not in free))
    if weighty and not spec.allow_changes and was_stable < state.step and was_stable in state.kept:
        raise InputError(
            f"{spec.out} has begun its decay, and has other settings: {weighty}. To go on from before it, "
            f"give another --out and --branch-from its checkpoint of step {was_stable:,}."
        )
    if weighty and not spec.allow_changes:
        raise InputError(
            f"{spec.out} holds a run with other settings: {weighty}. Repeat its own (see run.json), pass "
            f"--allow-changes to go on from step {state.step:,} with the new ones, or choose another --out."
        )
    if changes := _changes(state, settings, compared):
        listener(Notice(f"Changed since the checkpoint: {changes}."))


def _changes(state: RunState, settings: Mapping[str, Any], names: Iterable[str]) -> str:
    # A setting that is newer than the run had its default there.
    before = {name: state.settings.get(name, TrainSpec.model_fields[name].default) for name in names}
    return ", ".join(
        f"{flag_of(name)} {_shown(value)} → {_shown(settings[name])}"
        for name, value in before.items()
        if _plain(value) != _plain(settings[name])
    )


def _plain(value: Any) -> Any:
    return os.path.normpath(value) if isinstance(value, str) else value


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "unset"
    return "unset" if value is None else ("on" if value else "off") if isinstance(value, bool) else str(value)
