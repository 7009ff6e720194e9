"""What is wrong with a whole and valid dataset, as far as its manifest and its tokenizer tell."""

from collections.abc import Iterator

from maskmill.data.manifest import Manifest
from maskmill.phrases import Phrase
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.line_ends import LineEnds

_MOST_LABELLED_1 = 0.65  # Documents of ordinary length give about 0.55.


def dataset_warnings(name: str, manifest: Manifest, tokenizer: Tokenizer | None) -> Iterator[str]:
    return filter(None, [glued_lines_warning(name, manifest, tokenizer), label_warning(manifest)])


def glued_lines_warning(name: str, manifest: Manifest, tokenizer: Tokenizer | None) -> str | None:
    """Warn of a dataset of algorithm 1, which encoded each line alone, if its tokenizer then joins words."""
    has_line_ends = any(source.lines > source.documents for source in manifest.sources)
    if manifest.algorithm_version > 1 or not has_line_ends or not tokenizer or tokenizer.kmer_size:
        return None
    line_ends = LineEnds.of(tokenizer)
    if line_ends.are_understood if manifest.splits["train"].is_packed else line_ends.lines_stay_apart:
        return None
    return Phrase(
        "{} was prepared by an earlier maskmill, which lost line ends with this tokenizer, so that each line's "
        "last word is glued to the next line's first. Prepare it again, with {overwrite} or another {out}, and train "
        "on that.",
        name,
        overwrite=True,
    )


def label_warning(manifest: Manifest) -> str | None:
    """Warn if far more than half of the pairs have a second segment that does not follow the first."""
    train = manifest.splits["train"]
    share = sum(shard.label_1_rows for shard in train.shards) / max(train.rows, 1)
    if share <= _MOST_LABELLED_1 or manifest.adopted:
        return None
    return Phrase(
        "{:.0%} of the pairs have label 1, where about half is usual, as many documents are a sentence or two. "
        "Use {recipe}, which needs no pairs, or join each text's paragraphs into one document.",
        share,
        recipe="roberta",
    )
