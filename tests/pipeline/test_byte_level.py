"""The compiled byte-level BPE against `tokenizers`."""

import itertools
import json
import random

import pytest
import tokenizers
from tokenizers import AddedToken, normalizers, pre_tokenizers, processors

from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.kinds import ROBERTA_SPECIAL_TOKENS
from maskmill_pipeline.tokenizing import make_engine
from maskmill_pipeline.tokenizing.byte_level.engine import ByteLevelEngine
from maskmill_pipeline.tokenizing.library import LibraryEngine
from tests.strategies import TRICKY
from tests.tokenizer_twins import assert_as_the_library, random_pieces

PARTS = [
    *TRICKY,
    *"'''stmdSrevl019²٣Ⅷ\r\n\n\n\u1100\u1161\u0338=",
    *["'re", "'ve", "'ll", "aaa", "<mask>", "<s>", "[x]", "[x]]", ". A", "! É", "。—", '。" ', "。字"],
    *" " * 20,
]


@pytest.fixture(scope="module")
def trained():
    """Trained without the pre-tokenizer's cuts, so that a word's end in the wrong place gives other tokens."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=1500, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    backend.train_from_iterator(random_pieces(PARTS, 0, 2000), trainer)
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.add_special_tokens(list(ROBERTA_SPECIAL_TOKENS.values()))
    return backend.to_str()


def changed(definition, change):
    backend = tokenizers.Tokenizer.from_str(definition)
    change(backend)
    return Tokenizer(backend, ROBERTA_SPECIAL_TOKENS)


def like_roberta(backend):
    """It leaves spaces out of a token's offsets, which the library's cuts are placed by."""
    ends = [(token, backend.token_to_id(token)) for token in ("</s>", "<s>")]
    backend.post_processor = processors.RobertaProcessing(*ends, trim_offsets=True, add_prefix_space=False)


def like_modernbert(backend):
    backend.normalizer = normalizers.NFC()
    backend.add_tokens(["  ", "   ", " " * 5, "[x]", "x]]", "ask>", ". A"])


@pytest.mark.parametrize("change", [like_roberta, like_modernbert])
@pytest.mark.parametrize(("marks", "whole_pieces"), list(itertools.product([False, True], repeat=2)))
def test_ids_cuts_and_marks_equal_the_librarys(trained, change, marks, whole_pieces):
    tokenizer = changed(trained, change)
    assert type(make_engine(tokenizer, marks, whole_pieces)) is ByteLevelEngine
    crowded = ByteLevelEngine(tokenizer, marks, whole_pieces, slot_bits=6)
    library = LibraryEngine(tokenizer, marks, whole_pieces)
    for seed, count in enumerate([0, 1, 1, 2, 500]):
        assert_as_the_library(crowded, library, random_pieces(PARTS, seed + 10 * marks + 20 * whole_pieces, count))


def test_long_words_and_lines(trained):
    tokenizer = changed(trained, like_roberta)
    lengths = [*range(1, 10), 31, 32, 33, 255, 256, 257, 1000]
    pieces = [unit * length for unit in ("a", "ab", "字", " ", "a ", "\x00") for length in lengths]
    pieces.append("".join(random.Random(0).choices("abstmd", k=100_000)))
    assert_as_the_library(make_engine(tokenizer, marks=True), LibraryEngine(tokenizer, True), pieces * 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda backend: setattr(backend, "normalizer", normalizers.NFKC()),
        lambda backend: setattr(backend.pre_tokenizer, "add_prefix_space", True),
        lambda backend: setattr(backend.pre_tokenizer, "use_regex", False),
        lambda backend: setattr(backend, "pre_tokenizer", None),
        lambda backend: setattr(backend.model, "ignore_merges", True),
        lambda backend: setattr(backend.model, "end_of_word_suffix", "</w>"),
        lambda backend: backend.add_tokens(["é字"]),
        lambda backend: backend.add_tokens([AddedToken("[x]", lstrip=True)]),
        lambda backend: backend.add_tokens([AddedToken("[x]", single_word=True)]),
        lambda backend: backend.add_tokens([AddedToken("ask>", normalized=False)]),
        lambda backend: backend.add_tokens([AddedToken("[x]"), AddedToken("x]]", normalized=False)]),
    ],
)
def test_other_tokenizers_go_through_the_library(trained, change):
    assert type(make_engine(changed(trained, change))) is LibraryEngine


def test_a_vocabulary_that_lacks_a_byte_goes_through_the_library(trained):
    definition = json.loads(trained)
    vocabulary = definition["model"]["vocab"]
    vocabulary["no tilde"] = vocabulary.pop("~")
    assert type(make_engine(changed(json.dumps(definition), like_roberta))) is LibraryEngine
