"""The summary of a dataset, or of a forecast of one."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from maskmill.data.manifest import Manifest, Split, describe_skips
from maskmill.system.tables import table
from maskmill.system.units import byte_size, duration
from maskmill_cli.reports import Report

if TYPE_CHECKING:
    from maskmill_pipeline import Forecast


def _split_counts(split: Split) -> dict[str, Any]:
    text = split.text
    of_text = text and {
        "documents": text.documents,
        "sentences_per_document": text.sentences / max(text.documents, 1),
        "text_tokens": text.tokens,
        "unknown_share": text.unknown_tokens / max(text.tokens, 1),
        "truncated_tokens": text.truncated_tokens,
    }
    return {
        **(of_text or {}),
        "filled_share": split.tokens / max(split.rows * split.max_seq_length, 1),
        "examples": split.rows,
        "tokens": split.tokens,
        "shards": len(split.shards),
        "bytes": sum(shard.bytes for shard in split.shards),
        "masked_share": None
        if split.masking.dynamic
        else sum(shard.predictions for shard in split.shards) / max(split.tokens, 1),
        "label_1_share": sum(shard.label_1_rows for shard in split.shards) / max(split.rows, 1)
        if split.has_pairs
        else None,
    }


_SPLIT_ROWS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "documents": ("Documents", "{:,}".format),
    "sentences_per_document": ("Sentences in each", "{:,.1f}".format),
    "text_tokens": ("Tokens of text", "{:,}".format),
    "unknown_share": ("Unknown tokens", "{:.2%}".format),
    "examples": ("Examples", "{:,}".format),
    "tokens": ("Tokens in examples", "{:,}".format),
    "filled_share": ("Of full length", "{:.1%}".format),
    "truncated_tokens": ("Tokens cut to fit", "{:,}".format),
    "masked_share": ("Masked", lambda share: "dynamic" if share is None else f"{share:.1%}"),
    "label_1_share": ("Pairs labelled 1", "{:.1%}".format),
    "shards": ("Shards", "{:,}".format),
    "bytes": ("Size", byte_size),
}


_PAIR_ROWS = ("label_1_share", "truncated_tokens")


def _notes(manifest: Manifest, copies: int) -> list[str]:
    notes = list(manifest.notes)
    if copies:
        notes.append(
            f"{copies:,} further copies of {'' if manifest.spec['dedup'] else 'held-out '}documents were left out."
        )
    notes += [
        f"Left out of {source.name}: {describe_skips(source.skipped)}."
        for source in manifest.sources
        if source.skipped
    ]
    return notes


def dataset_report(location: str, manifest: Manifest) -> Report:
    splits = {name: _split_counts(manifest.splits[name]) for name in ("train", "eval") if name in manifest.splits}
    copies = sum(source.documents for source in manifest.sources) - sum(
        split.get("documents", 0) for split in splits.values()
    )
    notes = _notes(manifest, copies)
    train = manifest.splits["train"]
    rows = [
        [label, *(show(counts[key]) for counts in splits.values())]
        for key, (label, show) in _SPLIT_ROWS.items()
        if key in splits["train"] and (train.has_pairs or key not in _PAIR_ROWS)
    ]
    lines = [
        f"Dataset {location}: {manifest.spec['recipe']} recipe, {train.format}, length {train.max_seq_length}"
        + f", {train.max_predictions} predictions" * bool(manifest.adopted),
        f"Tokenizer: {manifest.tokenizer or f'none; ids go up to {manifest.vocab_size - 1:,}'}",
        table([["", *splits], *rows]),
        *notes,
    ]
    data = {
        "dataset": location,
        "fingerprint": manifest.fingerprint,
        "spec": manifest.spec,
        "tokenizer": manifest.tokenizer and manifest.tokenizer.model_dump(),
        "sources": [source.model_dump() for source in manifest.sources],
        "splits": splits,
        "duplicate_share": manifest.duplicate_share,
        "copies_left_out": copies,
        "notes": notes,
    }
    return Report(data, "\n".join(lines), ["train", location, "--out", f"{location.rstrip('/')}-run"])


def forecast_report(forecast: "Forecast") -> Report:
    rows = [
        ["Text", byte_size(forecast.text_bytes)],
        ["Tokens of text", f"{forecast.tokens:,}"],
        ["Examples", f"{forecast.examples:,}"],
        ["Size", byte_size(forecast.dataset_bytes)],
        ["Disk, with scratch files", byte_size(forecast.peak_bytes)],
        *[["Disk free", byte_size(forecast.free_bytes)]] * bool(forecast.peak_bytes),
        ["Time", duration(forecast.seconds)],
    ]
    lines = ["Estimated from a sample. Nothing was written.", f"Tokenizer: {forecast.tokenizer}", table(rows)]
    return Report({**dataclasses.asdict(forecast), "tokenizer": forecast.tokenizer.model_dump()}, "\n".join(lines))
