"""What `run --budget` chooses for the data: vocabulary, recipe and length. The trainer chooses the rest."""

import math
from typing import Any

from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.model_files.checkpoint import Checkpoint, first_weights_of
from maskmill.phrases import Phrase
from maskmill.runs.budget import DATA_PLAN, Choices, as_settings, stored
from maskmill.runs.run_folder import RunFolder
from maskmill.specs.data import CorpusSettings
from maskmill.specs.recipes import Alphabet
from maskmill.specs.whole_run import RunSpec
from maskmill.system.gpus import installed_gpus
from maskmill.system.machine import usable_cores
from maskmill.system.units import byte_size, duration
from maskmill.tokenizer.base import Tokenizer
from maskmill_cli.end_to_end.run_data import has_begun, stored_tokenizer

# Rough speeds, as the data is made before PyTorch has loaded. Only their order of magnitude matters.
_TOKENS_A_CORE_SECOND, _TOKENS_A_GPU_SECOND = 15_000, 150_000
_BYTES_PREPARED_A_CORE_SECOND, _MOST_PREPARING_CORES = 1.5e7, 6
_BYTES_A_TOKEN = 4
_LONG_FROM = 5e9  # The tokens of training from which examples have length 512.
_FEWEST_HELD_OUT_BYTES = {"text": 60_000, "protein": 60_000, "dna": 500_000}  # Enough to tell a gain from noise.
_CHARACTERS_TO_JUDGE_FIT, _TRIAL_PIECES = 100_000, 1000


def with_data_choices(spec: RunSpec, listener: Listener) -> tuple[RunSpec, Choices]:
    """Return the spec with the budget's choices, which are those that the run has stored if it has data already."""
    is_kept = has_begun(spec) or stored_tokenizer(spec)
    choices = stored(Choices, RunFolder(spec.out).folder, DATA_PLAN) if is_kept else None
    given = spec.stated
    if not choices:
        choices = Choices(chosen={name: value for name, value in _chosen(spec).items() if name not in given})
        listener(Notice(Phrase("For the data, the budget chose: {}", as_settings(choices.chosen))))
    return RunSpec.parse({**choices.chosen, **given}), choices


def _chosen(spec: RunSpec) -> dict[str, Any]:
    from maskmill_pipeline.for_judging import sample_text
    from maskmill_pipeline.for_runs import corpus_alphabet

    checkpoint = first_weights_of(spec)
    alphabet = corpus_alphabet(spec, spec.out)
    documents, text_bytes = sample_text(CorpusSettings.parse(spec.given(CorpusSettings)), alphabet, spec.out, ignore)
    _require_time_to_prepare(spec, text_bytes)
    gpus = len(found.names) if spec.device != "cpu" and (found := installed_gpus()) else 0
    tokens = (spec.budget or 0) * (gpus * _TOKENS_A_GPU_SECOND or usable_cores() * _TOKENS_A_CORE_SECOND)

    chosen: dict[str, Any] = {}
    if "recipe" not in spec.model_fields_set:
        chosen |= _recipe(spec, checkpoint, alphabet)
    elif spec.masking != "dynamic" and "masking" not in spec.model_fields_set:
        chosen |= {"masking": "dynamic", "dupe_factor": 1}
    chosen["max_seq_length"] = 512 if tokens >= _LONG_FROM else 128
    if checkpoint:
        chosen["max_seq_length"] = min(chosen["max_seq_length"], checkpoint.architecture.max_length)
    held_out = _FEWEST_HELD_OUT_BYTES[alphabet]
    if not (spec.eval_input or spec.eval_records) and text_bytes < 100 * held_out:
        chosen["eval_fraction"] = round(min(0.1, held_out / max(1, text_bytes)), 3)
    if alphabet != "text" or spec.tokenizer or spec.extend_vocab or spec.branch_from:
        return chosen
    if checkpoint and checkpoint.tokenizer and "transplant_vocab" not in spec.model_fields_set:
        chosen |= _change_of_vocabulary(checkpoint.tokenizer, documents)
    if not checkpoint or spec.transplant_vocab or "transplant_vocab" in chosen:
        seen = min(text_bytes / _BYTES_A_TOKEN, 4 * tokens)
        chosen["vocab_size"] = min(32_000, max(4000, int(round(10 * math.sqrt(seen), -3))))
        if checkpoint and checkpoint.architecture.first_position:  # Its positions depend on BPE's padding id.
            chosen["algorithm"] = "bpe"
    return chosen


def _recipe(spec: RunSpec, checkpoint: Checkpoint | None, alphabet: Alphabet) -> dict[str, Any]:
    """Choose nothing for proteins, or for DNA whose tokens are given: `run` takes their own recipe in any case."""
    if alphabet == "text":
        return {"recipe": (checkpoint and checkpoint.architecture.usual_recipe) or "roberta"}
    if alphabet == "dna" and not (checkpoint or spec.tokenizer or spec.algorithm == "bpe"):
        return {"recipe": "dna"}  # It reads six times as many bases as k-mers that overlap.
    return {}


def _change_of_vocabulary(tokenizer: Tokenizer, documents: list[str]) -> dict[str, Any]:
    """Keep a vocabulary that fits the text, extend one that lacks its terms, and replace one of another language."""
    from maskmill_pipeline.vocab.extending import extended, require_extendable

    each = max(1000, _CHARACTERS_TO_JUDGE_FIT // max(1, len(documents)))
    text = "\n".join(document[:each] for document in documents[:: math.ceil(len(documents) / 100) or 1])
    parts = [text[start : start + 1000] for start in range(0, len(text), 1000)]
    try:
        require_extendable(tokenizer, "The tokenizer")
    except InputError:
        return {}
    _, info = extended(tokenizer, parts, _TRIAL_PIECES, ignore)
    saving = 1 - info.tokens_after / max(1, info.tokens_before)
    if saving >= 0.25 or info.unknown_before > 0.02 * info.tokens_before:
        return {"transplant_vocab": True}
    return {"extend_vocab": _TRIAL_PIECES} if saving >= 0.1 else {}


def _require_time_to_prepare(spec: RunSpec, text_bytes: float) -> None:
    seconds = text_bytes / _BYTES_PREPARED_A_CORE_SECOND / min(usable_cores(), _MOST_PREPARING_CORES)
    if seconds > (spec.budget or 0) / 2 and not spec.is_distributed:
        raise InputError(
            Phrase(
                "Preparing {} of text takes {} or more, which is over half of {budget}.",
                byte_size(text_bytes),
                duration(seconds),
            ),
            "Give more time, or fewer files: the run could read only a small part of these.",
        )
