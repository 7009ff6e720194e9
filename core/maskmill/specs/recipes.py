"""The table of recipes. Other code asks a recipe for a property, and never compares its name.

`maskmill_pipeline.recipes.CUTTERS` has, under the same names, what builds each one's examples.
"""

from dataclasses import dataclass
from typing import Literal, TypedDict

Alphabet = Literal["text", "dna", "protein"]


class Defaults(TypedDict, total=False):
    """The settings in which a recipe may differ from the defaults of `ExampleSettings`."""

    max_seq_length: int
    max_predictions: int
    mask_prob: float
    eval_mask_prob: float
    masking: Literal["static", "dynamic"]
    whole_word: bool
    ngram: int
    dupe_factor: int
    eval_examples: int
    reverse_complement: bool


@dataclass(frozen=True)
class Recipe:
    """A kind of example, with its defaults."""

    defaults: Defaults
    label_1: str = ""  # What that label says of a pair's second segment. A recipe without pairs has none.
    is_packed: bool = False  # A row holds several documents, each with its own special tokens and positions.
    stores_word_starts: bool = False  # In the column `token_boundary`, by ALBERT's rules.
    alphabet: Alphabet = "text"
    overlaps_kmers: bool = False  # DNA with a k-mer at every base, which is masked in spans of k.
    tiles_kmers: bool = False  # DNA with k-mers end to end.
    usual_model: str = "tiny"

    @property
    def has_pairs(self) -> bool:
        return bool(self.label_1)

    @property
    def is_dna(self) -> bool:
        return self.alphabet == "dna"

    @property
    def is_text(self) -> bool:
        return self.alphabet == "text"

    @property
    def has_kmers(self) -> bool:
        return self.overlaps_kmers or self.tiles_kmers

    @property
    def has_sentences(self) -> bool:
        return self.is_text and not self.is_packed


_ONE_DYNAMIC_PASS: Defaults = {"max_seq_length": 512, "dupe_factor": 1, "masking": "dynamic"}
RECIPES = {
    "bert": Recipe({}, label_1="is random"),
    "mlperf": Recipe({"max_seq_length": 512, "max_predictions": 76, "eval_examples": 10_000}, label_1="is random"),
    "albert": Recipe(
        {"max_seq_length": 512, "dupe_factor": 40, "whole_word": True, "ngram": 3},
        label_1="comes before the first, or is random",
        stores_word_starts=True,
    ),
    "roberta": Recipe(_ONE_DYNAMIC_PASS),
    "modernbert": Recipe(
        {**_ONE_DYNAMIC_PASS, "max_seq_length": 1024, "mask_prob": 0.3, "eval_mask_prob": 0.15},
        is_packed=True,
        usual_model="modernbert-tiny",
    ),
    "dnabert": Recipe(_ONE_DYNAMIC_PASS, alphabet="dna", overlaps_kmers=True),
    "dna": Recipe({**_ONE_DYNAMIC_PASS, "reverse_complement": True}, alphabet="dna", tiles_kmers=True),
    "dnabert2": Recipe(_ONE_DYNAMIC_PASS, alphabet="dna"),
    "protein": Recipe({**_ONE_DYNAMIC_PASS, "max_seq_length": 1024}, alphabet="protein", usual_model="esm-tiny"),
}
