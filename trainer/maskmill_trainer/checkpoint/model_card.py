"""The README.md of an exported model: its data, its settings and its scores."""

import json
from pathlib import Path
from typing import Any

import yaml

from maskmill import __version__
from maskmill.data.dataset import Dataset
from maskmill.runs.mix import Mix
from maskmill.runs.state import RunState
from maskmill.storage.locations import is_hub_name
from maskmill_trainer.objectives.model import Model

# `step_in_card` reads the number of steps back from the first sentence.
_TEMPLATE = """\
---
{header}---

# Masked language model ({config.model_type})

An encoder of {parameters:,} parameters ({config.num_hidden_layers} layers, {config.hidden_size} wide, up to \
{config.max_length} tokens), trained with maskmill {version} for {state.step:,} steps on {state.tokens:,} tokens.

```python
from transformers import pipeline

fill_mask = pipeline("fill-mask", model="path/to/this/folder")
```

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


def _described(dataset: Dataset, weight: float) -> dict[str, Any]:
    dataset.grow(wait=False)
    manifest = dataset.manifest
    sizes = {name: {"examples": split.rows, "tokens": split.tokens} for name, split in manifest.splits.items()}
    return {
        "fingerprint": manifest.fingerprint,
        "weight": weight,
        "sources": [{**source.model_dump(), "name": Path(source.name).name} for source in manifest.sources],
        "splits": "still being prepared" if dataset.is_growing else sizes,
        "tokenizer": manifest.tokenizer and manifest.tokenizer.model_dump(),
        "settings": manifest.spec,
    }


def model_card(model: Model, mix: Mix, state: RunState) -> str:
    """Return the card. It gets published, so paths are cut to their last part, and users' text is quoted."""
    mask_token = mix.shape.tokenizer.special_tokens["mask"] if mix.shape.tokenizer else "[MASK]"
    data = [_described(dataset, weight) for dataset, weight in zip(mix.datasets, mix.weights, strict=True)]
    settings = state.settings.model_dump(mode="json", exclude={"dataset", "eval_datasets", "out"})
    for name in ("model", "init_checkpoint", "branch_from"):
        if settings[name] and (Path(settings[name]).exists() or not is_hub_name(settings[name])):
            settings[name] = Path(settings[name]).name
    return _TEMPLATE.format(
        header=yaml.safe_dump({"library_name": "transformers", "pipeline_tag": "fill-mask", "mask_token": mask_token}),
        config=model.config,
        parameters=model.size,
        version=__version__,
        state=state,
        scores=_scores(state),
        data=_as_json(data),
        settings=_as_json(settings),
    )


def _scores(state: RunState) -> str:
    if not (state.first and state.latest):
        return "The dataset has no held-out split."
    rows = ["| Step | Masked-LM loss | Masked-LM accuracy | Sentence-pair accuracy |", "|---|---|---|---|"]
    for evaluation in (state.first, state.latest):
        scores = evaluation.scores
        values = (scores.masked_lm_loss, scores.masked_lm_accuracy, scores.next_sentence_accuracy)
        rows.append(f"| {evaluation.step:,} | {' | '.join('' if v is None else f'{v:.4f}' for v in values)} |")
    return "\n".join(rows)


def _as_json(values: Any) -> str:
    """Return values for a code block. JSON escapes line ends, so no text in it can close the block."""
    return json.dumps(values, indent=1)
