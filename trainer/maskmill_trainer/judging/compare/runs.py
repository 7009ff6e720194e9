"""What `compare` shows of models that are runs: the settings in which they differ, and their curves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maskmill.errors import InputError, require_extra
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.numeric.arrays import Array
from maskmill.phrases import Phrase
from maskmill.runs.run_folder import METRICS
from maskmill.specs.training import CardSettings, ExecutionSettings
from maskmill.storage.folder import is_url, local_path

# These change neither the weights nor the time that a step takes, or are shown in other terms.
_NOT_SHOWN = {*CardSettings.model_fields, *ExecutionSettings.model_fields, "out", "eval_datasets", "dataset"} - {
    "device",
    "processes",
    "precision",
    "compile",
}
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


class Curve(NamedTuple):
    """The losses of one split of a run, with the tokens and the seconds of training behind each."""

    tokens: Array
    seconds: Array
    losses: Array


def differing_settings(checkpoints: Sequence[Checkpoint]) -> dict[str, list[Any]]:
    """Return the settings in which the runs among the checkpoints differ, with a value for each checkpoint."""
    settings = [_settings_of(checkpoint) for checkpoint in checkpoints]
    names = dict.fromkeys(name for own in settings for name in own)
    return {
        name: [own.get(name) for own in settings]
        for name in names
        if len({repr(own[name]) for own in settings if name in own}) > 1
    }


def _settings_of(checkpoint: Checkpoint) -> dict[str, Any]:
    if not (state := checkpoint.state):
        return {}
    settings = state.settings.model_dump(mode="json", exclude=_NOT_SHOWN) | {"steps_taken": state.step}
    settings["model_type"], settings["vocab_size"] = (
        checkpoint.architecture.model_type,
        checkpoint.architecture.vocab_size,
    )
    if known := [data.about for data in state.data if data.about]:
        settings["data"] = [source["name"] for about in known for source in about.sources]
        settings["lowercase"] = checkpoint.tokenizer and checkpoint.tokenizer.lowercase
        for name in known[0].settings:
            values = [about.settings.get(name) for about in known]
            settings[f"data.{name}"] = values[0] if len(values) == 1 else values
    return settings


def require_plottable(plot: str, checkpoints: Sequence[Checkpoint]) -> None:
    """Refuse, before anything is scored, a plot that could not be drawn."""
    require_extra("trainer", "matplotlib")
    if is_url(plot) or Path(plot).suffix.lower() not in _PLOT_SUFFIXES:
        raise InputError(Phrase("{plot} cannot be drawn.", plot=plot), "Name a local .png, .svg or .pdf file.")
    if not any(map(curves_of, checkpoints)):
        raise InputError(
            Phrase("{plot} draws the {} of runs, and none of these models is in one.", METRICS),
            "Name a run's folder, or leave it out.",
        )
    local_path(plot).parent.mkdir(parents=True, exist_ok=True)


def curves_of(checkpoint: Checkpoint) -> dict[str, Curve]:
    """Return the curves of a checkpoint's run up to its step, by split."""
    if not (checkpoint.run and checkpoint.state):
        return {}
    lines = [line for line in checkpoint.run.metrics() if line["step"] <= checkpoint.state.step]
    training = [line for line in lines if line["split"] == "train"]
    steps, tokens = (np.array([0, *(line[name] for line in training)]) for name in ("step", "tokens"))
    seconds = np.cumsum([0, *(np.diff(tokens) / [line["tokens_per_second"] for line in training])])
    curves = {}
    for split in ("train", "eval"):
        if own := [line for line in lines if line["split"] == split and line.get("masked_lm_loss") is not None]:
            at, losses = np.array([(line["step"], line["masked_lm_loss"]) for line in own]).T
            curves[split] = Curve(np.interp(at, steps, tokens), np.interp(at, steps, seconds), losses)
    return curves


def draw_curves(plot: str, names: Sequence[str], checkpoints: Sequence[Checkpoint]) -> None:
    """Draw each run's loss by tokens and by time."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure((11, 4.5), layout="constrained")
    by_tokens, by_time = figure.subplots(1, 2, sharey=True)
    handles, labels = [], []
    for number, (name, checkpoint) in enumerate(zip(names, checkpoints, strict=True)):
        for split, curve in curves_of(checkpoint).items():
            style = {
                "color": f"C{number}",
                **({"marker": "o", "markersize": 4} if split == "eval" else {"alpha": 0.35}),
            }
            handles += by_tokens.plot(curve.tokens, curve.losses, **style)
            by_time.plot(curve.seconds, curve.losses, **style)
            labels.append(f"{name}, {'held out' if split == 'eval' else 'training'}")
        latest = checkpoint.state.latest if checkpoint.run and checkpoint.state else None
        if latest and latest.scores.frequency_loss:
            for axes in (by_tokens, by_time):
                line = axes.axhline(latest.scores.frequency_loss, color=f"C{number}", linestyle=":")
            handles.append(line)
            labels.append(f"{name}, token frequencies")
    by_tokens.set(xlabel="Tokens", ylabel="Masked-LM loss, nats a token")
    by_tokens.xaxis.set_major_formatter(EngFormatter())
    by_time.set(xlabel="Seconds of training")
    by_time.legend(handles, [label.replace("$", r"\$") for label in labels], fontsize="small")
    figure.savefig(local_path(plot), dpi=130)
