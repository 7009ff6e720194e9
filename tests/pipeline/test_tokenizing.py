import itertools
import json
import random
import unicodedata

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings

from maskmill.numeric.arrays import offsets_of
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.kinds import BERT_SPECIAL_TOKENS, wordpiece
from maskmill_pipeline.tokenizing import make_engine
from maskmill_pipeline.tokenizing.library import LibraryEngine
from maskmill_pipeline.tokenizing.wordpiece.engine import WordPieceEngine
from tests.peers import library_ids
from tests.strategies import TRICKY, unicode_lines


def small_tokenizer(lowercase=True, strip_accents=True):
    forms = "".join(TRICKY)
    letters = sorted(set(forms + forms.lower() + unicodedata.normalize("NFD", forms)))
    pieces = [*letters, "ab", "aba", "abab", "MASK", "mask", "оя"]
    tokens = [*BERT_SPECIAL_TOKENS.values(), *pieces, *(f"##{piece}" for piece in pieces if piece != "é")]
    return wordpiece(
        {token: index for index, token in enumerate(tokens)}, BERT_SPECIAL_TOKENS, lowercase, strip_accents
    )


def assert_same_ids(encoder, tokenizer, lines):
    """Each line is a piece of its own, so that words meet the ends of pieces."""
    data = [f"{line}\n".encode() for line in lines]
    text = np.frombuffer(b"".join(data), np.uint8).copy()
    ids, offsets = encoder.encode(text, offsets_of(np.array([len(piece) for piece in data], np.int64)))
    assert ids.tolist() == library_ids(tokenizer.backend, lines, tokenizer.vocab_size)
    assert offsets[1:].tolist() == (np.flatnonzero(ids == tokenizer.vocab_size) + 1).tolist()


@pytest.fixture(scope="module", params=list(itertools.product([False, True], repeat=2)), ids=str)
def crowded(request):
    """With a word table so small that entries are always being replaced."""
    tokenizer = small_tokenizer(*request.param)
    return WordPieceEngine(tokenizer, slot_bits=3), tokenizer


@settings(max_examples=300)
@given(unicode_lines)
def test_ids_equal_the_librarys(crowded, lines):
    assert_same_ids(*crowded, lines * 2)


@pytest.mark.parametrize("length", [7, 8, 31, 32, 33, 99, 100, 101, 5000])
def test_words_at_every_limit(crowded, length):
    lines = [f"{letter * length} {letter * length}b" for letter in ("a", "я", "한", "e\u0301", "\x00", "a\u200b")]
    assert_same_ids(*crowded, lines * 2)


def test_words_across_blocks_and_batches(crowded):
    draw = random.Random(0)
    parts = [*map(chr, range(11, 128)), *TRICKY[:30], *["a", "ab", " "] * 40]
    lines = ["".join(draw.choices(parts, k=length)) for length in (*range(130), 3000)]
    lines += [unit * count for unit in (".", "a ", "a.", " ") for count in (63, 64, 65, 191, 192, 193, 256, 600)]
    assert_same_ids(*crowded, lines)
    for line in lines[:100]:  # Here the text ends with the piece, and may be shorter than a block.
        text = np.frombuffer(line.encode(), np.uint8).copy()
        ids, _ = crowded[0].encode(text, np.array([0, len(text)]))
        assert ids.tolist() == library_ids(crowded[1].backend, [line], None)[:-1]


def test_a_literal_mask_is_ordinary_text():
    tokenizer = small_tokenizer()
    text = np.frombuffer(b"[MASK]", np.uint8).copy()
    ids, _ = make_engine(tokenizer).encode(text, np.array([0, 3, 6]))
    assert tokenizer.special_ids.mask not in ids
    ids, _ = make_engine(tokenizer).encode(text, np.array([0, 6]))
    assert [tokenizer.tokens[index] for index in ids] == ["[", "mask", "]"]


def changed(change):
    backend = tokenizers.Tokenizer.from_str(json.dumps(small_tokenizer().definition))
    change(backend)
    return Tokenizer(backend, BERT_SPECIAL_TOKENS)


@pytest.mark.parametrize(
    ("change", "encoder_type"),
    [
        (lambda backend: setattr(backend.normalizer, "clean_text", False), WordPieceEngine),
        (lambda backend: setattr(backend.normalizer, "handle_chinese_chars", False), WordPieceEngine),
        (lambda backend: setattr(backend.model, "max_input_chars_per_word", 3), WordPieceEngine),
        (lambda backend: setattr(backend.model, "continuing_subword_prefix", ""), WordPieceEngine),
        (lambda backend: backend.add_tokens(["a b"]), LibraryEngine),
        (lambda backend: setattr(backend, "normalizer", tokenizers.normalizers.NFKC()), LibraryEngine),
        (lambda backend: setattr(backend, "pre_tokenizer", tokenizers.pre_tokenizers.Whitespace()), LibraryEngine),
    ],
)
def test_unusual_tokenizers_get_the_right_ids_by_one_path_or_the_other(change, encoder_type):
    tokenizer = changed(change)
    encoder = make_engine(tokenizer)
    assert type(encoder) is encoder_type
    assert_same_ids(encoder, tokenizer, ["a b abab ababa", "", *(f"a{text}b {text}" for text in TRICKY)])
