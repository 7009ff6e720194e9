"""A dataset's figures as a table for people."""

from collections.abc import Callable, Mapping
from typing import Any

from maskmill.system.tables import table
from maskmill.system.units import byte_size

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


def figures_table(splits: Mapping[str, Mapping[str, Any]], has_pairs: bool) -> str:
    """Return a table with a column for each split, from the results of `Split.figures`."""
    rows = [
        [label, *(show(figures[key]) for figures in splits.values())]
        for key, (label, show) in _SPLIT_ROWS.items()
        if key in splits["train"] and (has_pairs or key not in _PAIR_ROWS)
    ]
    return table([["", *splits], *rows])
