"""The summary of a tokenizer, a dataset or a forecast of one."""

from typing import Any

from maskmill.manifest import Manifest, Split, TokenizerInfo
from maskmill_cli.reports import Report, table
from maskmill_cli.terminal import byte_size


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
