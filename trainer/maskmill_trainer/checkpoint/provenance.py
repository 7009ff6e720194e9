"""Finding out where weights came from, by their run's state and their model card."""

import contextlib
import re
from pathlib import Path
from typing import Any

import yaml

from maskmill.data.dataset import Dataset
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.runs.lineage import AboutData, Origin, Phase
from maskmill.runs.mix import Mix
from maskmill.runs.state import RunState
from maskmill.specs.training import CardSettings

LINEAGE_KEY = "maskmill_lineage"  # In a card's front matter.
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)


def about(dataset: Dataset) -> AboutData:
    manifest = dataset.manifest
    return AboutData(
        sources=[{**source.model_dump(), "name": Path(source.name).name} for source in manifest.sources],
        tokenizer=manifest.tokenizer.model_dump() if manifest.tokenizer else None,
        settings=manifest.spec,
        max_seq_length=dataset.split("train").max_seq_length,
    )


def with_data(state: RunState, mix: Mix) -> RunState:
    """Return the state with the descriptions of its datasets, which an earlier release did not store."""
    pairs = zip(state.data, mix.datasets, strict=True)
    return state.model_copy(update={"data": [data.model_copy(update={"about": about(own)}) for data, own in pairs]})


def with_settings(origin: Origin, settings: CardSettings) -> Origin:
    """Return `origin` with those of the card's settings that were given."""
    return origin.model_copy(update=settings.model_dump(include=set(CardSettings.model_fields), exclude_defaults=True))


def origin_after(state: RunState) -> Origin:
    """Return the origin of a run's weights at this state: its own, with itself as the last phase."""
    known = [data.about for data in state.data if data.about]
    phase = Phase(
        steps=state.step,
        tokens=state.tokens,
        max_seq_length=max((data.max_seq_length for data in known), default=None),
        data=[source["name"] for data in known for source in data.sources if source["split"] == "train"],
        masked_lm_loss=state.latest.scores.masked_lm_loss
        if state.latest and state.latest.step == state.step
        else None,
    )
    origin = with_settings(state.origin, state.settings)
    # An earlier release recorded only the name of the starting weights.
    start = origin.started_from or (None if origin.phases else _last_part(state.settings.first_weights))
    return origin.model_copy(update={"started_from": start, "phases": [*origin.phases, phase]})


def origin_of(checkpoint: Checkpoint) -> Origin:
    """Return what a model that is made from these weights inherits. Where its owner has edited the card, that wins."""
    header = split_card(checkpoint.card or "")[0]
    origin = Origin(started_from=checkpoint.name if checkpoint.is_on_hub else _last_part(str(checkpoint)))
    if checkpoint.state:
        origin = origin_after(checkpoint.state)
    elif LINEAGE_KEY in header:
        with contextlib.suppress(ValueError):
            origin = Origin.model_validate(header[LINEAGE_KEY])
    if checkpoint.is_on_hub:
        header["base_model"] = checkpoint.name
    for name in CardSettings.model_fields:
        with contextlib.suppress(ValueError):  # The hub allows forms that we cannot inherit, such as several licences.
            origin = with_settings(origin, CardSettings.model_validate({name: header.get(name)}))
    return origin


def split_card(card: str) -> tuple[dict[str, Any], str]:
    """Return a card's front matter and the text after it. All of a card is text if that cannot be read."""
    if found := _FRONT_MATTER.match(card):
        with contextlib.suppress(yaml.YAMLError, ValueError):
            if isinstance(header := yaml.safe_load(found[1]), dict):
                return header, card[found.end() :]
    return {}, card


def _last_part(location: str | None) -> str | None:
    return Path(location).name if location else None
