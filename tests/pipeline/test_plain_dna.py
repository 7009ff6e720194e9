import collections
import dataclasses
import itertools
import random
import re
import textwrap

import numpy as np
import pytest
import torch

from maskmill.data.inspection.verify import verify
from maskmill_trainer.data.loader import Loader
from tests.refusals import refused
from tests.runs import EXAMPLES, gradients, random_model, trained
from tests.samples import ragged, random_dna, whole_split

DRAW = random.Random(0)
GENOME = {
    "chr1": random_dna(DRAW, 31_000) + "NNN" + random_dna(DRAW, 500).lower() + random_dna(DRAW, 701),
    "chr2": random_dna(DRAW, 1000),
    "chr21": random_dna(DRAW, 404) + "N" + random_dna(DRAW, 300),
}


@pytest.fixture
def genome(tmp_path):
    records = (f">{name} of a test\n{textwrap.fill(bases, 60)}\n" for name, bases in GENOME.items())
    (path := tmp_path / "genome.fa").write_text("".join(records))
    return path


def windows(examples, tokenizer):
    return [
        "".join(tokenizer.tokens[index] for index in row[1:-1])
        for row in ragged(examples.original_ids, examples.token_offsets)
    ]


def expected_windows(names, k):
    runs = [run[: len(run) // k * k] for name in names for run in GENOME[name].split("N")]
    return [run[start : start + 30 * k] for run in runs for start in range(0, len(run), 30 * k)]


@pytest.mark.parametrize("k", [1, 6])
def test_windows_are_full_and_named_chromosomes_are_held_out_whole(make, genome, tmp_path, k):
    import transformers

    dataset = make(
        genome, tokenizer=f"dna{k}", recipe="dna", max_seq_length=32, eval_records=["chr21"], repeat_weight=0.1
    )
    tokenizer, stored = dataset.tokenizer, whole_split(dataset)
    expected = expected_windows(["chr1", "chr2"], k)
    repeats = [[2 * sum(map(str.islower, kmer)) >= k for kmer in textwrap.wrap(window, k)] for window in expected]
    marks = [list(map(bool, row[1:-1])) for row in ragged(stored.soft_masked, stored.token_offsets)]
    assert sorted(zip(windows(stored, tokenizer), marks, strict=True)) == sorted(
        zip(map(str.upper, expected), repeats, strict=True)
    )
    assert sorted(windows(whole_split(dataset, "eval"), tokenizer)) == sorted(expected_windows(["chr21"], k))
    assert verify(dataset) == []

    def turned(window):
        return window.translate(str.maketrans("ACGT", "TGCA"))[::-1]

    loader, forward = (
        Loader.of(dataset, len(stored), seed=1),
        dict(zip(map(str.upper, expected), repeats, strict=True)),
    )
    epochs = [loader.batch(step) for step in range(2)]
    drawn = [windows(epoch, tokenizer) for epoch in epochs]
    for epoch, texts in zip(epochs, drawn, strict=True):
        assert sorted(text if text in forward else turned(text) for text in texts) == sorted(forward)
        assert np.mean([text in forward for text in texts]) == pytest.approx(0.5, abs=0.12)
        own = [forward[text] if text in forward else forward[turned(text)][::-1] for text in texts]
        is_repeat = np.concatenate([[False, *row, False] for row in own])[epoch.masked_indices]
        np.testing.assert_allclose(epoch.loss_weights, np.where(is_repeat, 0.1, 1))
    assert drawn[0] != drawn[1] != windows(Loader.of(dataset, len(stored), seed=2).batch(1), tokenizer)
    assert drawn[1] == windows(Loader.of(dataset, len(stored), seed=1).batch(1), tokenizer)

    exported = transformers.AutoTokenizer.from_pretrained(
        trained(dataset, tmp_path / "run", model="modernbert-tiny").model
    )
    raw = "acgtacGGCCAU\nTTTTTTN[MASK]ACGTAC"
    kmers = [*re.findall("." * k, "ACGTACGGCCATTTTTTT"), "[UNK]", "[MASK]", *re.findall("." * k, "ACGTAC")]
    assert exported.convert_ids_to_tokens(exported(raw).input_ids) == ["[CLS]", *kmers, "[SEP]"]


def test_whole_records_are_held_out_by_share_and_a_wrong_name_is_refused(make, genome):
    settings = {"tokenizer": "dna6", "recipe": "dna", "max_seq_length": 32}
    dataset = make(genome, split_by="record", eval_fraction=0.3, **settings)
    held_out = collections.Counter(windows(whole_split(dataset, "eval"), dataset.tokenizer))
    some = (names for count in (1, 2) for names in itertools.combinations(GENOME, count))
    assert held_out in [collections.Counter(map(str.upper, expected_windows(names, 6))) for names in some]
    with refused("no FASTA record with bases is named chrX"):
        make(genome, eval_records=["chr2", "chrX"], **settings)


def test_a_records_name_is_found_wherever_a_block_ends():
    from maskmill.corpus.faults import Faults
    from maskmill_pipeline.corpus.text.dna import NOT_HELD_OUT, DnaCleaner, DnaOptions

    text = b">chr1 x\r\nACGT\r\n>chr12\r\nACGT\r\nNAC\r\n>chr123 y>z\r\nGG\r\n"
    for cut in range(len(text)):
        cleaner = DnaCleaner(1, "blank-line", Faults(False), True, DnaOptions(held_out=["chr12"]))
        parts = [cleaner.feed(text[:cut]), cleaner.feed(text[cut:]), cleaner.feed(b"", final=True)]
        assert np.concatenate([part.groups for part in parts]).tolist() == [NOT_HELD_OUT, 0, 0, NOT_HELD_OUT]


def test_a_weight_counts_as_that_many_copies_and_the_reported_loss_is_plain():
    single = dataclasses.replace(EXAMPLES, segment_ids=None, next_sentence_labels=None)
    model, pair = random_model(pairs=False), single.take(np.array([0, 1]))
    weighted = dataclasses.replace(pair, loss_weights=np.float32([0.5, 0.5, 0.5, 1]))
    found, scores = gradients(model, weighted, 1)
    torch.testing.assert_close(found, gradients(model, single.take(np.array([0, 1, 1])), 3)[0])
    assert scores == gradients(model, pair, 1)[1]
