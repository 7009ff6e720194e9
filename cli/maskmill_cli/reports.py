"""Results as one JSON value, and as text for people."""

import dataclasses
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from maskmill.manifest import Manifest, Split, TokenizerInfo
from maskmill_cli.terminal import byte_size, duration

if TYPE_CHECKING:
    from maskmill_trainer import Scores, TrainResult


@dataclass(frozen=True)
class Report:
    data: dict[str, Any]
    text: str
    next_command: list[str] | None = None
    failed: bool = False

    @property
    def next_line(self) -> str:
        return shlex.join(["maskmill", *self.next_command]) if self.next_command else ""


def table(rows: list[list[str]]) -> str:
    """The first column is aligned left, the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  " + "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    )


def describe_tokenizer(info: TokenizerInfo) -> str:
    casing = "lower-cased" if info.lowercase else "cased"
    return f"{info.vocab_size:,} tokens, {casing}, accents {'stripped' if info.strip_accents else 'kept'}"


def _split_counts(split: Split) -> dict[str, Any]:
    return {
        "documents": split.text.documents,
        "text_tokens": split.text.tokens,
        "examples": split.rows,
        "tokens": split.tokens,
        "shards": len(split.shards),
        "bytes": sum(shard.bytes for shard in split.shards),
        "unknown_share": split.text.unknown_tokens / max(split.text.tokens, 1),
        "masked_share": sum(shard.predictions for shard in split.shards) / max(split.tokens, 1),
        "label_1_share": sum(shard.label_1_rows for shard in split.shards) / max(split.rows, 1),
        "truncated_tokens": split.text.truncated_tokens,
    }


_SPLIT_ROWS = {
    "documents": ("Documents", "{:,}".format),
    "text_tokens": ("Tokens of text", "{:,}".format),
    "unknown_share": ("Unknown tokens", "{:.2%}".format),
    "examples": ("Examples", "{:,}".format),
    "tokens": ("Tokens in examples", "{:,}".format),
    "truncated_tokens": ("Tokens cut to fit", "{:,}".format),
    "masked_share": ("Masked", "{:.1%}".format),
    "label_1_share": ("Random next sentence", "{:.1%}".format),
    "shards": ("Shards", "{:,}".format),
    "bytes": ("Size", byte_size),
}


def dataset_report(location: str, manifest: Manifest) -> Report:
    splits = {name: _split_counts(manifest.splits[name]) for name in ("train", "eval") if name in manifest.splits}
    copies = sum(source.documents for source in manifest.sources) - sum(
        split["documents"] for split in splits.values()
    )
    notes = manifest.notes + ([f"{copies:,} further copies of held-out documents were left out."] if copies else [])
    train = manifest.splits["train"]
    rows = [[label, *(show(counts[key]) for counts in splits.values())] for key, (label, show) in _SPLIT_ROWS.items()]
    lines = [
        f"Dataset {location}: {manifest.spec['recipe']} recipe, {train.format}, length {train.max_seq_length}",
        f"Tokenizer: {describe_tokenizer(manifest.tokenizer)}",
        table([["", *splits], *rows]),
        *notes,
    ]
    data = {
        "dataset": location,
        "fingerprint": manifest.fingerprint,
        "spec": manifest.spec,
        "tokenizer": manifest.tokenizer.model_dump(),
        "sources": [source.model_dump() for source in manifest.sources],
        "splits": splits,
        "notes": notes,
    }
    return Report(data, "\n".join(lines), ["train", location, "--out", f"{location.rstrip('/')}-run"])


_SCORE_ROWS = {
    "masked_lm_loss": ("Masked-LM loss", ".4f"),
    "masked_lm_accuracy": ("Masked-LM accuracy", ".2%"),
    "next_sentence_loss": ("Next-sentence loss", ".4f"),
    "next_sentence_accuracy": ("Next-sentence accuracy", ".2%"),
    "num_masked": ("Masked tokens", ","),
    "num_examples": ("Examples", ","),
}


def scores_table(title: str, columns: "dict[str, Scores]") -> str:
    rows = [[title, *columns]]
    for name, (label, style) in _SCORE_ROWS.items():
        values = (getattr(scores, name) for scores in columns.values())
        rows.append([label, *("none" if value is None else format(value, style) for value in values)])
    return table(rows)


def training_report(dataset: str, run: str, result: "TrainResult") -> Report:
    if result.before and result.after:
        scores, split = scores_table("Held out", {"before": result.before, "after": result.after}), []
    else:
        scores, split = scores_table("Training data", {"last steps": result.train}), ["--split", "train"]
    lines = [
        f"Trained {result.steps:,} steps on {result.tokens:,} tokens in {duration(result.seconds)}.",
        scores,
        f"The model is in {result.model}, ready for `transformers`.",
    ]
    return Report(dataclasses.asdict(result), "\n".join(lines), ["eval", dataset, "--checkpoint", run, *split])
