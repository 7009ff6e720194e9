"""Refusing a command that would change the run in its folder, with the name of whatever differs."""

import os
from collections.abc import Iterable
from typing import Any

from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.model_files.architecture import Architecture
from maskmill.phrases import Phrase, Setting, joined
from maskmill.runs.mix import Mix
from maskmill.runs.state import RunSettings, RunState
from maskmill.specs.training import FIXED_SETTINGS, CardSettings, ExecutionSettings, TrainSpec
from maskmill_trainer.data.sampler import SAMPLER_VERSION
from maskmill_trainer.optim.schedule import Schedule

_NEW_RUN = Phrase(
    "To go on from its weights, give another {out} and this one as {init_checkpoint}; {overwrite} discards it.",
    overwrite=True,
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
    """Refuse other data, and a change to a setting that can never change."""
    out = spec.out
    ours, theirs = [each.manifest.fingerprint for each in mix.datasets], [data.fingerprint for data in state.data]
    if ours != theirs:
        before, now = (", ".join(fingerprint[:12] for fingerprint in each) for each in (theirs, ours))
        raise InputError(
            f"{out} was trained on another dataset: {_shown(state.settings.dataset)} with fingerprint {before}, "
            f"and {', '.join(map(str, mix.datasets))} has {now}.",
            _NEW_RUN,
        )
    if (weights := [data.weight for data in state.data]) != mix.weights:
        before, now = (" ".join(f"{weight:.4g}" for weight in each) for each in (weights, mix.weights))
        raise InputError(f"{out} mixes its datasets by the weights {before}, and not {now}.", _NEW_RUN)
    if state.sampler.version > SAMPLER_VERSION:
        raise InputError(
            f"{out} draws its batches by sampler version {state.sampler.version}, and this maskmill has "
            f"{SAMPLER_VERSION}.",
            "Resume with the maskmill that started it. " + _NEW_RUN,
        )
    if fixed := _changes(state.settings, spec, FIXED_SETTINGS):
        raise InputError(Phrase("{} holds a run with other settings: {}. These cannot change.", out, fixed), _NEW_RUN)


def require_same_model(saved: Architecture, named: Architecture, out: str) -> None:
    before, now = saved.as_config(), named.as_config()
    if changes := [f"{key} {before.get(key)} → {value}" for key, value in now.items() if before.get(key) != value]:
        cause = Phrase("{} holds a run of another {model}: {}.", out, ", ".join(changes))
        raise InputError(cause, "Give the same one. " + _NEW_RUN)


def require_same_settings(state: RunState, settings: RunSettings, listener: Listener) -> None:
    """Refuse settings that change what the run computes, unless that is allowed. Tell of any that are taken."""
    out, step = settings.out, state.step
    if settings.steps < step:
        raise InputError(
            Phrase("{} holds a run at step {:,}, past {steps}.", out, step, steps=settings.steps), "Raise it."
        )
    compared = [name for name in settings.model_dump() if name not in _NOT_COMPARED]
    free = {*ExecutionSettings.model_fields, *CardSettings.model_fields, "eval_datasets", "probe", "probe_options"}
    was_stable, is_stable = (Schedule.saved(each).stable_until or 0 for each in (state.settings, settings))
    if 0 < step <= min(was_stable, is_stable):  # The steps so far are those of the new schedule too.
        free |= {"steps", "decay_steps", "decay_shape", "final_rate_share"}
    weighty = _changes(state.settings, settings, (name for name in compared if name not in free))
    if weighty and not settings.allow_changes:
        if was_stable < step and was_stable in state.kept:
            raise InputError(
                Phrase("{} has begun its decay, and has other settings: {}.", out, weighty),
                Phrase(
                    "To go on from before it, give another {out} and {branch_from} its checkpoint of step {:,}.",
                    was_stable,
                ),
            )
        raise InputError(
            Phrase("{} holds a run with other settings: {}.", out, weighty),
            Phrase(
                "Repeat its own (see run.json), pass {allow_changes} to go on from step {:,} with the new ones, or "
                "choose another {out}.",
                step,
                allow_changes=True,
            ),
        )
    if changes := _changes(state.settings, settings, compared):
        listener(Notice(Phrase("Changed since the checkpoint: {}.", changes)))


def _changes(before: TrainSpec, now: TrainSpec, names: Iterable[str]) -> Phrase:
    """List those of the named settings that differ, each with both values."""
    changes = []
    for name in names:
        old, new = getattr(before, name), getattr(now, name)
        if _plain(old) != _plain(new):
            changes.append(Phrase("{} {} → {}", Setting(name), _shown(old), _shown(new)))
    return joined(", ", changes)


def _plain(value: Any) -> Any:
    return os.path.normpath(value) if isinstance(value, str) else value


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "unset"
    if isinstance(value, bool):
        return "on" if value else "off"
    return "unset" if value is None else str(value)
