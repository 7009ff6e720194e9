"""Refusing a corpus that cannot give what the recipe needs, on Scan's exact counts."""

from collections.abc import Sequence

from maskmill.errors import InputError
from maskmill.specs.data import PrepareSpec
from maskmill_pipeline.stages.held_out import FEWEST_DOCUMENTS
from maskmill_pipeline.stages.scan import Tally

_NEARLY_NONE = 0.02  # Of the bytes.


def empty_corpus(names: Sequence[str], is_dna: bool = False) -> InputError:
    fix = "Name files that hold runs of at least k bases" if is_dna else "Name files that hold text"
    return InputError(f"{', '.join(names)}: the corpus is empty. {fix}.")


def pair_problem(spec: PrepareSpec, text: Tally, distinct_documents: int) -> str | None:
    """Why a pair's label would mean nothing, and what to do."""
    if not spec.traits.has_pairs:
        return None
    if distinct_documents < FEWEST_DOCUMENTS or text.longest_document > (1 - _NEARLY_NONE) * text.bytes:
        return (
            "all or nearly all of it is one document, and a sentence pair needs a random segment from another. Say "
            "where documents end (a blank line, or --documents line), take its pieces as documents with --documents "
            "piece, or use --recipe roberta, which needs no pairs"
        )
    if text.pairable_bytes < _NEARLY_NONE * text.bytes:
        return (
            "all or nearly all documents are one sentence, so every pair would be labelled random. Use --recipe "
            "roberta, which needs no pairs, or --documents file if each file is one text"
        )
    return None


def require_fit(names: Sequence[str], spec: PrepareSpec, text: Tally, distinct_documents: int) -> None:
    if not text.documents:
        raise empty_corpus(names, spec.traits.is_dna)
    if problem := pair_problem(spec, text, distinct_documents):
        raise InputError(f"{', '.join(names)}: {problem}.")
