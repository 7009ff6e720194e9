"""Datasets of made-up text, written by the pipeline's own stages without Beam."""

import itertools
import string
from collections.abc import Iterator

import numpy as np

from benchmarks.gpu_check.setting import Part
from tests.stages import prepared, running_on, this_process

_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_SENTENCE_WORDS = 20
# Long documents fill BERT's rows. With short ones, skipping the padding would alone nearly reach the target.
_MEDIAN_DOCUMENT_WORDS = 5000


def _words(count: int) -> list[str]:
    return [
        "".join(letters) for letters in itertools.islice(itertools.product(string.ascii_lowercase, repeat=4), count)
    ]


def _documents(words: list[str], total: int) -> Iterator[str]:
    """Yield documents of log-normal length, whose words have Zipf's frequencies, as those of real text do."""
    random, weights = np.random.default_rng(0), 1 / np.arange(1, len(words) + 1)
    shape = (total // _SENTENCE_WORDS, _SENTENCE_WORDS)
    sentences = map(" ".join, random.choice(np.array(words, object), shape, p=weights / weights.sum()))
    median = min(_MEDIAN_DOCUMENT_WORDS, total / 100) / _SENTENCE_WORDS
    while True:
        length = 2 + int(random.lognormal(np.log(median)))
        if not (lines := list(itertools.islice(sentences, length))):
            return
        yield "\n".join(lines)


def write_datasets(part: Part) -> bool:
    workloads, corpus = part.sizes.workloads, part.work / "corpus.txt"
    known = _words(min(workload.vocab_size for workload in workloads.values()) - len(_SPECIAL))
    corpus.write_text("\n\n".join(_documents(known, part.sizes.corpus_words)) + "\n")
    for name, workload in workloads.items():
        vocabulary = part.work / f"{name}-vocab.txt"
        vocabulary.write_text("\n".join([*_SPECIAL, *_words(workload.vocab_size - len(_SPECIAL))]) + "\n")
        settings = {"recipe": workload.recipe, "masking": workload.masking, "max_seq_length": workload.length}
        with running_on(this_process):
            dataset = prepared(
                part.dataset(name), corpus, tokenizer=vocabulary, dupe_factor=1, eval_fraction=0, **settings
            )
        split = dataset.split("train")
        part.note(
            f"For `{name}`: {split.rows:,} rows of made-up text, {split.tokens / split.rows / workload.length:.1%} "
            f"full at length {workload.length:,}, with {workload.masking} masks and {workload.vocab_size:,} tokens."
        )
    return True
