"""Refusing a corpus that cannot give what the recipe needs, on Scan's exact counts."""

from collections.abc import Sequence

from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.specs.recipes import Recipe
from maskmill_pipeline.stages.held_out import FEWEST_DOCUMENTS
from maskmill_pipeline.stages.scan import Tally

_NEARLY_NONE = 0.02  # As a share of the bytes.


def empty_corpus(names: Sequence[str], is_dna: bool = False) -> InputError:
    fix = "Name files that hold runs of at least k bases." if is_dna else "Name files that hold text."
    return InputError(f"{', '.join(names)}: the corpus is empty.", fix)


def pair_problem(subject: str, text: Tally, distinct_documents: int) -> InputError | None:
    """Return the refusal, which starts with `subject`, of a text whose pairs' labels would mean nothing."""
    if distinct_documents < FEWEST_DOCUMENTS or text.longest_document > (1 - _NEARLY_NONE) * text.bytes:
        return InputError(
            f"{subject}: all or nearly all of it is one document, and a sentence pair needs a random segment from "
            "another.",
            Phrase("Say where documents end (a blank line, or {documents}), ", documents="line")
            + Phrase("take its pieces as documents with {documents}, ", documents="piece")
            + Phrase("or use {recipe}, which needs no pairs.", recipe="roberta"),
        )
    if text.pairable_bytes < _NEARLY_NONE * text.bytes:
        return InputError(
            f"{subject}: all or nearly all documents are one sentence, so every pair would be labelled random.",
            Phrase(
                "Use {recipe}, which needs no pairs, or {documents} if each file is one text.",
                recipe="roberta",
                documents="file",
            ),
        )
    return None


def require_fit(names: Sequence[str], recipe: Recipe, text: Tally, distinct_documents: int) -> None:
    if not text.documents:
        raise empty_corpus(names, recipe.is_dna)
    if recipe.has_pairs and (problem := pair_problem(", ".join(names), text, distinct_documents)):
        raise problem
