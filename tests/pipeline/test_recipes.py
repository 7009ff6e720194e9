"""What each recipe's examples must be: first on any bucket, then through the whole pipeline and into the trainer."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill import PrepareSpec
from maskmill.data.examples import Examples
from maskmill.data.inspection.verify import broken_rules, verify
from maskmill.data.masking import Masker
from maskmill.numeric import draws
from maskmill.specs.recipes import RECIPES
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.recipes import CUTTERS, ExampleMaker
from maskmill_pipeline.stages.plan import layout_of
from maskmill_pipeline.tokenizing.documents import Coding
from tests.samples import CLS, IDS, MASK, PAD, SEP, bucket_of, plain, ragged, whole_split

KEY = draws.stream("test")
DNA = load_tokenizer("dna6")
shapes = st.lists(st.lists(st.integers(1, 25), min_size=1, max_size=6), min_size=2, max_size=8)


def distinct_tokens(shape):
    numbers = itertools.count(IDS["d0"])
    return [[list(itertools.islice(numbers, length)) for length in lengths] for lengths in shape]


def made(tokenizer, documents, **settings):
    tokenizer = DNA if settings["recipe"] == "dnabert" else tokenizer
    spec = PrepareSpec(inputs=["in"], out="out", tokenizer="given", **settings)
    layout = layout_of(spec, tokenizer.info, Coding(tokenizer.vocab_size, has_marks=False), "train")
    maker = ExampleMaker(bucket_of(documents), spec, tokenizer, layout)
    return Examples.join(list(maker.shuffled_blocks(maker.cutter.draw(KEY)[0], KEY))), layout, tokenizer


def test_each_recipe_has_a_cutter():
    assert CUTTERS.keys() == RECIPES.keys()


@pytest.mark.parametrize("recipe", ["bert", "mlperf", "albert", "roberta", "dnabert"])
@given(shapes, st.integers(5, 40), st.sampled_from([0.01, 0.15, 1.0]))
def test_labels_restore_the_tokens_and_specials_are_never_targets(tokenizer, recipe, shape, length, rate):
    settings = {"recipe": recipe, "max_seq_length": length, "mask_prob": rate}
    clean, layout, tokenizer = made(tokenizer, distinct_tokens(shape), masking="dynamic", **settings)
    stored, static_layout, _ = made(tokenizer, distinct_tokens(shape), masking="static", **settings)
    assert len(clean.masked_lm_ids) == 0
    for masked in (stored, Masker(tokenizer, layout).mask(clean, draws.keys(KEY, np.arange(len(clean))))):
        assert masked.original_ids.tolist() == clean.input_ids.tolist()
        assert not set(masked.masked_lm_ids) & {PAD, CLS, SEP, MASK}
        assert np.diff(masked.mask_offsets).min() >= 1
        assert [rule for rule, rows in broken_rules(masked, static_layout, tokenizer.info) if len(rows)] == []


@pytest.mark.parametrize("recipe", ["roberta", "dnabert"])
@given(shapes, st.integers(5, 40))
def test_every_token_is_kept_exactly_once_and_no_segment_crosses_documents(tokenizer, recipe, shape, length):
    documents = distinct_tokens(shape)
    examples, _, _ = made(tokenizer, documents, recipe=recipe, max_seq_length=length)
    rows = ragged(examples.input_ids, examples.token_offsets)
    segments = sorted(list(run) for row in rows for is_text, run in itertools.groupby(row, SEP.__lt__) if is_text)
    assert list(itertools.chain(*segments)) == [token for lines in documents for line in lines for token in line]
    firsts = {line[0] for lines in documents for line in (lines if recipe == "dnabert" else lines[:1])}
    assert firsts <= {segment[0] for segment in segments}
    assert examples.lengths.max() <= length


def test_roberta_packs_whole_sentences_to_full_length(tokenizer):
    documents = distinct_tokens([[4, 4]] * 100)
    examples, _, _ = made(tokenizer, documents, recipe="roberta", max_seq_length=28)
    assert Counter(examples.lengths.tolist()) == {28: 33, 10: 1}
    assert (examples.input_ids == CLS).sum() == len(examples)


def test_half_of_dnaberts_windows_are_full_and_the_rest_uniform():
    examples, _, _ = made(DNA, [[[5] * 400_000]], recipe="dnabert", max_seq_length=102)
    short = examples.lengths[examples.lengths < 102] - 2
    assert (len(short) / len(examples), short.mean()) == (pytest.approx(0.5, abs=0.03), pytest.approx(47.3, abs=2))


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    """Rich in A, as uniform bases leave nothing to learn in a few steps."""
    draw, path = random.Random(0), tmp_path_factory.mktemp("dna") / "genome.fa"
    path.write_text("".join(f">{n}\n{''.join(draw.choices('AAAAACGT', k=400))}\n" for n in range(40)))
    return path


@pytest.mark.parametrize(
    ("recipe", "kind", "masking"),
    [
        ("bert", "bpe", "dynamic"),
        ("albert", "sentencepiece", "static"),
        pytest.param("albert", "wordpiece", "dynamic", marks=pytest.mark.acceptance),
        ("roberta", "bpe", "dynamic"),
        pytest.param("roberta", "bpe", "static", marks=pytest.mark.acceptance),
        ("dnabert", "dna3", "dynamic"),
        pytest.param("dnabert", "dna3", "static", marks=pytest.mark.acceptance),
    ],
)
def test_both_formats_agree_and_the_trainer_learns_with_no_flag(
    make, cli, corpus, genome, tokenizer_paths, tmp_path, recipe, kind, masking
):
    options = {"recipe": recipe, "tokenizer": tokenizer_paths.get(kind, kind), "masking": masking}
    options |= {"max_seq_length": 32, "dupe_factor": 1, "eval_fraction": 0.1, "whole_word": recipe != "dnabert"}
    parquet, tfrecord = (
        make(genome if recipe == "dnabert" else corpus, format=name, **options) for name in ("parquet", "tfrecord")
    )
    assert verify(parquet) == verify(tfrecord) == []
    for split in ("train", "eval"):
        assert plain(whole_split(parquet, split)) == plain(whole_split(tfrecord, split))
    assert len(whole_split(parquet, "eval").masked_lm_ids) > 0
    assert (len(whole_split(parquet).masked_lm_ids) == 0) == (masking == "dynamic")
    assert "⟦" in cli("inspect", tfrecord.folder).out.split("Example 0")[1]

    result = cli("train", tfrecord.folder, "--out", tmp_path / "run", "--steps", 30, "--batch-size", 8, "--json").json
    assert result["after"]["masked_lm_loss"] < result["before"]["masked_lm_loss"] - 0.5
    assert (result["after"]["next_sentence_loss"] is None) == (recipe in ("roberta", "dnabert"))


def test_roberta_keeps_every_token_of_a_file_without_a_newline(make, tmp_path):
    words = [f"d{number % 1999}" for number in range(150_000)]
    (tmp_path / "a.txt").write_text(" ".join(words))
    dataset = make(tmp_path / "a.txt", recipe="roberta", split_size="50kB")
    ids = whole_split(dataset).input_ids
    assert Counter(ids[ids > MASK].tolist()) == Counter(IDS[word] for word in words)
    assert dataset.split("train").text.truncated_tokens == 0


def test_whole_words_are_masked_together_where_the_ids_do_not_tell(make, corpus, tokenizer_paths):
    dataset = make(corpus, tokenizer=tokenizer_paths["bpe"], recipe="roberta", whole_word=True, max_seq_length=64)
    examples, tokens = next(dataset.masked_blocks("train")), np.array(dataset.tokenizer.tokens)
    is_masked = np.isin(np.arange(len(examples.input_ids)), examples.masked_indices)
    words = tokens[examples.original_ids]
    inside_a_word = np.array(
        [
            word.isalpha() and word[0] not in "ĠĊ" and before[-1].isalpha() and before not in "ĠĊ"
            for before, word in itertools.pairwise(words)
        ]
    )
    assert (inside_a_word & is_masked[1:]).sum() > 20
    assert (is_masked[1:] == is_masked[:-1])[inside_a_word].all()


def test_datasets_and_duckdb_read_the_parquet_as_it_is(dataset, tmp_path):
    import datasets
    import duckdb

    examples, files = whole_split(dataset), f"{dataset.folder}/train/*.parquet"
    expected = ragged(examples.input_ids, examples.token_offsets), examples.next_sentence_labels.tolist()
    table = datasets.load_dataset("parquet", data_files=files, split="train", cache_dir=str(tmp_path))
    assert (list(table["input_ids"]), list(table["next_sentence_labels"])) == expected
    rows = duckdb.execute("select input_ids, next_sentence_labels from read_parquet(?)", [files]).fetchall()
    assert tuple(map(list, zip(*rows, strict=True))) == expected
