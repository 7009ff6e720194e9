"""The README.md of a model: where it came from, its scores, its data and its settings.

It gets published, so paths are cut to their last part, and users' text is quoted.
"""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from maskmill import __version__
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.runs.lineage import Origin
from maskmill.runs.scores import RANDOM_HEAD, Scores, shown, shown_interval, verdict_on
from maskmill.runs.state import RunState
from maskmill.specs.training import CardSettings
from maskmill.storage.locations import is_hub_name
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.checkpoint.provenance import LINEAGE_KEY, origin_after, origin_of, split_card, with_settings
from maskmill_trainer.checkpoint.weights import NOT_AN_EMBEDDER
from maskmill_trainer.objectives.model import Model

_TEMPLATE = """
# Masked language model ({config.model_type})

An encoder of {parameters:,} parameters ({config.num_hidden_layers} layers, {config.hidden_size} wide), trained with \
maskmill {version} {steps} on {state.tokens:,} tokens. {length}

```python
from transformers import pipeline

fill_mask = pipeline("fill-mask", model="path/to/this/folder")
```

## Lineage

{lineage}

## Held-out scores

{scores}

## Data

```json
{data}
```

## Training settings

```json
{settings}
```
"""
_CONVERTED = "\n# Encoder ({config.model_type})\n\nConverted with maskmill {version} from {source}.\n"
_OUR_SENTENCE = re.compile(
    r"trained with maskmill \S+ (for|up to its checkpoint of step) \d|Converted with maskmill \S+ from"
)


def model_card(model: Model, tokenizer: Tokenizer | None, state: RunState, is_final: bool = True) -> str:
    """Return the card of a run's weights at this state."""
    # `step_in_card` reads the first form back. A checkpoint that is exported into model/ must not look like a model
    # which the run has since left behind.
    steps = f"for {state.step:,} steps" if is_final else f"up to its checkpoint of step {state.step:,},"
    origin = origin_after(state)
    settings = state.settings.model_dump(mode="json", exclude={"dataset", "eval_datasets", "out"})
    for name in ("model", "init_checkpoint", "branch_from"):
        if settings[name] and (Path(settings[name]).exists() or not is_hub_name(settings[name])):
            settings[name] = Path(settings[name]).name
    settings["probe"] = settings["probe"] and Path(settings["probe"]).name
    probes = [state.probe.shown(_quoted(state.probe.task))] if state.probe else []
    caveats = [NOT_AN_EMBEDDER] if model.sentence_files else []
    text = _TEMPLATE.format(
        config=model.config,
        parameters=model.size,
        version=__version__,
        state=state,
        steps=steps,
        length=_length(origin, model.config.max_length),
        lineage="\n\n".join([_lineage(origin), *([str(state.vocabulary)] if state.vocabulary else []), *caveats]),
        scores="\n\n".join([*_scores(state), *probes]),
        data=_as_json([data.model_dump(include={"fingerprint", "weight", "about"}) for data in state.data]),
        settings=_as_json({name: value for name, value in settings.items() if name not in CardSettings.model_fields}),
    )
    mask_token = tokenizer.special_tokens["mask"] if tokenizer else "[MASK]"
    header = {"library_name": "transformers", "pipeline_tag": "fill-mask", "mask_token": mask_token}
    return _joined(header, origin, text)


def exported_card(
    checkpoint: Checkpoint, model: Model, tokenizer: Tokenizer | None, settings: CardSettings
) -> str | None:
    """Return the card for an export. A run's is kept with its owner's edits. Another's gives only its terms."""
    origin, card = with_settings(origin_of(checkpoint), settings), checkpoint.card
    if card is None and checkpoint.state:
        card = model_card(model, tokenizer, checkpoint.state, checkpoint.state.is_finished)
    if card is not None and (checkpoint.state or is_ours(card)):
        header, text = split_card(card)
        return _joined(header, origin, text)
    if not (origin.license or origin.language or origin.base_model):
        return None
    text = _CONVERTED.format(
        config=model.config, version=__version__, source=_quoted(origin.started_from or "weights")
    )
    return _joined({"library_name": "transformers"}, origin, text)


def is_ours(card: str) -> bool:
    return bool(_OUR_SENTENCE.search(card))


def _joined(header: dict[str, Any], origin: Origin, text: str) -> str:
    """Return a whole card, whose front matter is `header` with what `origin` states."""
    terms = origin.model_dump(include=set(CardSettings.model_fields), exclude_defaults=True)
    lineage = origin.model_dump(exclude=set(CardSettings.model_fields), exclude_none=True)
    header = {**header, **terms, LINEAGE_KEY: lineage} if origin.phases else {**header, **terms}
    return f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---\n{text}"


def _length(origin: Origin, positions: int) -> str:
    """Say how long the examples were. Positions beyond them exist, and have not been trained."""
    if not (length := origin.phases[-1].max_seq_length):
        return f"It has positions for {positions:,} tokens. The length that it was trained on was not recorded."
    sentence = f"Its examples had up to {length:,} tokens."
    longest = max(phase.max_seq_length or 0 for phase in origin.phases)
    if longest > length:
        sentence += f" Those of an earlier phase had up to {longest:,}."
    if longest < positions:
        sentence += f" It accepts {positions:,}, but the phases listed here trained it on at most {longest:,}."
    return sentence


def _lineage(origin: Origin) -> str:
    rows = [
        [
            str(number),
            ", ".join(map(_quoted, phase.data)) or "not recorded",
            *(shown(count, ",") for count in (phase.max_seq_length, phase.steps, phase.tokens)),
            shown(phase.masked_lm_loss),
        ]
        for number, phase in enumerate(origin.phases, 1)
    ]
    start = _quoted(origin.started_from) if origin.started_from else "random weights"
    return f"It started from {start}.\n\n" + _table(
        ["Phase", "Data", "Length", "Steps", "Tokens", "Held-out loss"], rows
    )


def _scores(state: RunState) -> Iterator[str]:
    """Yield the paragraphs on the first and the latest evaluation, with each dataset where there are several."""
    if not (state.first and state.latest):
        yield "The dataset has no held-out split."
        return
    evaluations = {each.step: each for each in (state.first, state.latest)}
    rows = [
        ["training mix" if each.by_dataset else "held out", *_row(step, each.scores)]
        for step, each in evaluations.items()
    ]
    for name in state.latest.by_dataset:
        known = ((step, each.by_dataset.get(name)) for step, each in evaluations.items())
        rows += [[_quoted(name), *_row(step, scores)] for step, scores in known if scores]
    titles = ["Data", "Step", "Masked-LM loss", "95% interval", "Loss by token frequencies", "Masked-LM accuracy"]
    yield _table([*titles, "Sentence-pair accuracy", "Masked tokens"], rows)
    yield from verdict_on(state.latest.scores, with_advice=False)
    for name, after in state.latest.by_dataset.items():
        before = state.first.by_dataset.get(name)
        if before and (rise := (after.masked_lm_loss or 0) - (before.masked_lm_loss or 0)) > 0:
            yield f"The loss on {_quoted(name)} rose by {rise:.4f}: the model has forgotten some of that data."
    if state.random_head:
        yield RANDOM_HEAD


def _row(step: int, scores: Scores) -> list[str]:
    loss = [shown(scores.masked_lm_loss), shown_interval(scores.masked_lm_loss_low, scores.masked_lm_loss_high)]
    others = (scores.frequency_loss, scores.masked_lm_accuracy, scores.next_sentence_accuracy)
    return [f"{step:,}", *loss, *map(shown, others), f"{scores.num_masked:,}"]


def _table(titles: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows))


def _quoted(name: str) -> str:
    """Return a name as code that stays inside its cell of a table."""
    return "`" + " ".join(name.split()).replace("`", "'").replace("|", "\\|") + "`"


def _as_json(values: Any) -> str:
    """Return values for a code block. JSON escapes line ends, so no text in it can close the block."""
    return json.dumps(values, indent=1)
