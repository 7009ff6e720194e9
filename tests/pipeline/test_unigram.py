"""The compiled Unigram against `tokenizers`."""

import json
import random

import numpy as np
import pytest
import sentencepiece
import tokenizers
from tokenizers import AddedToken, Regex, models, processors
from tokenizers.normalizers import (
    NFC,
    NFD,
    NFKC,
    NFKD,
    BertNormalizer,
    Lowercase,
    Nmt,
    Precompiled,
    Prepend,
    Replace,
    Sequence,
    Strip,
    StripAccents,
)
from tokenizers.pre_tokenizers import Metaspace, Punctuation, WhitespaceSplit
from tokenizers.pre_tokenizers import Sequence as Splitters

from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.kinds import ROBERTA_SPECIAL_TOKENS
from maskmill.tokenizer.sentencepiece_model import UnigramModel
from maskmill_pipeline.tokenizing import make_engine
from maskmill_pipeline.tokenizing.library import LibraryEngine, backend_for_text
from maskmill_pipeline.tokenizing.unigram import forms
from maskmill_pipeline.tokenizing.unigram.engine import UnigramEngine
from maskmill_pipeline.tokenizing.unigram.pieces import pieces_of
from tests.strategies import TRICKY
from tests.tokenizer_twins import assert_as_the_library, packed, random_pieces

# What the kernels take by themselves nearly anywhere, and what may send a line through the library.
COMMON = [
    *"aabe11x.。，字я한é…ﬁª™ǆ¨▁_\t\xa0\u3000\n\n",
    *" " * 6,
    "<s>",
    "<unk>",
    "<0x41>",
    "e\u0301",
    "कि",
    "a''",
    "b```",
]
PARTS = [
    *COMMON,
    *TRICKY,
    *"'`\r\x01\u0600\u0d4e\u1100\u1161\u11a8\u0e33\uff9e\ufe0f\ufdfa\u094d©ㅠ🇩🏽",
    "😀\u200d",
    "क्",
]
MAP, FOLD = "the character map", Replace(Regex(" {2,}"), " ")
QUOTES = [Replace("``", '"'), Replace("''", '"')]
PIPELINES = {
    "xlm-r": ([MAP], [WhitespaceSplit(), Metaspace()]),
    "albert": ([*QUOTES, NFKD(), StripAccents(), Lowercase(), MAP], [WhitespaceSplit(), Metaspace()]),
    "albert that keeps accents": ([*QUOTES, NFKD(), Lowercase(), MAP, FOLD], [Metaspace()]),
    "converted": ([MAP, Strip(left=False), Replace(Regex(" {2,}"), "▁")], [Metaspace()]),
    "deberta": ([Strip(), MAP, FOLD], [Metaspace(prepend_scheme="first")]),
    "unsplit": ([MAP, Replace(Regex(r"\A +| +\z"), ""), FOLD, Replace(" ", "▁")], [Metaspace(split=False)]),
    "trained by tokenizers": ([Nmt(), NFKC(), FOLD], [Metaspace()]),
    "bare": ([], [Metaspace()]),
    "bare words": ([NFD()], [WhitespaceSplit(), Metaspace(split=False)]),
    "no prefix": ([NFC(), FOLD], [WhitespaceSplit(), Metaspace(prepend_scheme="never")]),
    "other marker": ([Replace("ab", "b a"), FOLD], [Metaspace("_", "never")]),
}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("unigram") / "any"  # A model has the default character map whatever its text.
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a"]), model_prefix=prefix, vocab_size=5, minloglevel=2
    )
    character_map = Precompiled(UnigramModel.read(prefix.with_suffix(".model")).character_map)

    def built(name, byte_tokens=0, added=(), change=lambda backend: None):
        normalizers, splitters = PIPELINES[name]
        normalizer = Sequence([character_map if step is MAP else step for step in normalizers])
        backend = tokenizers.Tokenizer(models.Unigram(vocabulary(normalizer, byte_tokens), 3, bool(byte_tokens)))
        backend.normalizer, backend.pre_tokenizer = normalizer, Splitters(splitters)
        backend.add_special_tokens(list(ROBERTA_SPECIAL_TOKENS.values()))
        backend.add_tokens(list(added))
        change(backend)
        return Tokenizer(backend, ROBERTA_SPECIAL_TOKENS)

    return built


def vocabulary(normalizer, byte_tokens):
    """Random stretches of text, some twice and some across words. Their few scores tie, or tie but for rounding."""
    draw = random.Random(0)
    text = normalizer.normalize_str("".join(random_pieces(COMMON, 0, 100) + random_pieces(PARTS, 0, 100)))
    text = text.replace(" ", "▁")
    pieces = [text[at : at + draw.choice([1, 2, 2, 3, 5])] for at in draw.sample(range(len(text)), 900)]
    pieces = [piece for piece in pieces if piece not in ("x", "я", "<unk>")]  # Only longer ones have "x" and "я".
    pieces += ["▁", "_", "1", "11", "111", *(f"<0x{byte:02X}>" for byte in range(byte_tokens))]
    scores = [-1.0, -2.0, -3.0, -0.1, -0.2, -0.3, *np.float32([-9.1234, -11.9753, -3.60173]).tolist()]
    return [*((token, 0.0) for token in ROBERTA_SPECIAL_TOKENS.values()), *((p, draw.choice(scores)) for p in pieces)]


def cuts_anywhere(text, offsets):
    starts = np.flatnonzero(text & 0xC0 != 0x80)
    return np.sort(np.random.default_rng(0).choice(starts, len(starts) // 12))


def assert_same_on_random_text(tokenizer, marks, whole_pieces):
    assert type(make_engine(tokenizer, marks, whole_pieces)) is UnigramEngine
    crowded = UnigramEngine(tokenizer, marks, whole_pieces, slot_bits=6)
    library = LibraryEngine(tokenizer, marks, whole_pieces)
    for seed, (parts, count) in enumerate([(PARTS, 0), (PARTS, 1), (COMMON, 150), (PARTS, 300)]):
        pieces = random_pieces(parts, seed + 10 * marks + 20 * whole_pieces, count)
        assert_as_the_library(crowded, library, pieces, cuts_anywhere)


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize(("marks", "whole_pieces", "byte_tokens"), [(False, False, 0), (True, True, 0xF0)])
def test_ids_cuts_and_marks_equal_the_librarys(build, name, marks, whole_pieces, byte_tokens):
    assert_same_on_random_text(build(name, byte_tokens), marks, whole_pieces)


@pytest.mark.parametrize("name", ["albert", "converted", "unsplit", "no prefix"])
def test_added_tokens(build, name):
    assert_same_on_random_text(build(name, 256, added=["1", "11a", "aB", "。字", "f", "Я", "s>"]), True, False)


@pytest.mark.parametrize("name", ["xlm-r", "albert", "converted"])
def test_graphemes_whose_form_depends_on_their_length(build, name):
    tokenizer = build(name, 256)
    befores = ["", "a", "😀\u200d", "©\u200d", "क्", "\u1100", "\u1161", "가", "\u0600", "\r", " "]
    bases = ["e", "ª", "™", "\u0958", "\xa0", "\u1161", "ㅠ", "…", "\n"]
    marks = ["", "\u0301", "\u0301\u0323", "\u0301\u0323\u0301", "\u200d", "\ufe0f", "\x01\u0301", "\u200d😀"]
    pieces = [f"{before}{base}{mark}b" for before in befores for base in bases for mark in marks]
    assert_as_the_library(make_engine(tokenizer, whole_pieces=True), LibraryEngine(tokenizer, False, True), pieces)


def test_long_words_and_lines_and_text_that_grows(build):
    tokenizer = build("albert", 256)
    lengths = [*range(1, 10), 30, 31, 32, 63, 64, 65, 191, 192, 193, 256, 1000]
    pieces = [unit * length for unit in ("1", "ab", "字", "x", " ", "a ", "\n", "'", "한") for length in lengths]
    pieces.append("".join(random.Random(0).choices("abe1x", k=100_000)))
    for some in (pieces * 2, ["\ufdfa" * 1000, "a\n" * 1000], ["\ufdfa\n" * 1000]):
        assert_as_the_library(make_engine(tokenizer, marks=True), LibraryEngine(tokenizer, True), some)


@pytest.mark.parametrize("name", ["xlm-r", "albert", "converted"])
def test_of_text_in_many_scripts_only_an_irregular_line_goes_through_the_library(build, name, monkeypatch):
    lines = [
        "It's ``quoted''.  So… Done.",
        "Ёжик и\u0306од. Да",
        "مَرْحَبًا بالعالم؟ نعم",
        "你好，世界。（再见！）好",
        "ｶﾞｷﾞ か\u3099「引用。」と",
        "हिन्दी क़िला। ठीक",
        "น้ำดื่ม",
        "한국어 \u1112\u1161\u11ab ㅠㅠ",
        "Tie\u0302\u0301ng Việt",
        "👩🏽\u200d💻 ❤\ufe0f 🇩🇪 ok",
        "\x01odd",
        "می\u200cخواهم",
    ]
    tokenizer, asked, encode = build(name), [], LibraryEngine.encode
    engine, library = make_engine(tokenizer), LibraryEngine(tokenizer)

    def spy(self, text, *rest):
        if self is not library:
            asked.append(text.tobytes())
        return encode(self, text, *rest)

    monkeypatch.setattr(LibraryEngine, "encode", spy)
    assert_as_the_library(engine, library, ["\n".join(lines)])
    assert asked == [b"\x01odd\n"] * 2


def test_endless_new_graphemes_take_bounded_memory(build, monkeypatch):
    monkeypatch.setattr(forms, "_MOST_UNIT_BYTES", 1000)
    tokenizer, draw = build("xlm-r", 256), random.Random(0)
    engine, marks = make_engine(tokenizer), list(map(chr, range(0x300, 0x340)))
    for count in (5000, 10, 5000):
        pieces = ["e" + "".join(draw.choices(marks, k=4)) for _ in range(count)]
        assert_as_the_library(engine, LibraryEngine(tokenizer), pieces)
        assert len(engine._forms.tables.is_stripped) < 5000


def test_the_scores_are_the_library_engines_to_the_last_bit(build):
    draw = np.random.default_rng(0)
    doubles = np.concatenate([draw.uniform(-20, 0, 5000), -(10 ** draw.uniform(-12, 20, 1000))])
    scores = [*doubles.tolist(), *doubles.astype(np.float32).tolist()]
    pieces = ["▁", '"', "\\", '["",1],["', *map(str, range(len(scores) - 4))]
    tokenizer = build("bare", change=with_model(*zip(pieces, scores, strict=True)))
    theirs = json.loads(backend_for_text(tokenizer).to_str())["model"]["vocab"]
    assert pieces_of(tokenizer).scores[1:].tolist() == [score for _, score in theirs]


def test_pieces_may_start_anywhere_in_the_text(build):
    tokenizer, (text, offsets) = build("xlm-r"), packed(["a b\n", "\x01a。b\nab\n", "", "e a\n", "b"])
    ours, theirs = (
        kind(tokenizer).encode(text, offsets[1:-1], np.array([9])) for kind in (UnigramEngine, LibraryEngine)
    )
    assert all(map(np.array_equal, ours, theirs))


def with_model(*entries, unknown=3):
    special = [(token, 0.0) for token in ROBERTA_SPECIAL_TOKENS.values()]
    return lambda backend: setattr(backend, "model", models.Unigram([*special, *entries], unknown))


@pytest.mark.parametrize(
    "change",
    [
        lambda backend: setattr(backend, "normalizer", BertNormalizer()),
        lambda backend: setattr(backend, "normalizer", Prepend("▁")),
        lambda backend: setattr(backend, "normalizer", Replace(Regex(r"\d+"), "0")),
        lambda backend: setattr(backend, "normalizer", Replace("ab", "")),
        lambda backend: setattr(backend, "normalizer", Sequence([FOLD, NFKC()])),
        lambda backend: setattr(backend, "normalizer", Replace(Regex(" {2,}"), "▁")),
        lambda backend: setattr(backend, "pre_tokenizer", None),
        lambda backend: setattr(backend, "pre_tokenizer", Splitters([Punctuation(), Metaspace()])),
        lambda backend: setattr(backend, "pre_tokenizer", Splitters([WhitespaceSplit(), Metaspace("▁", "first")])),
        lambda backend: setattr(backend, "post_processor", processors.RobertaProcessing(("</s>", 2), ("<s>", 0))),
        lambda backend: backend.add_tokens(["a b"]),
        lambda backend: backend.add_tokens(["fi", "ﬁ"]),
        lambda backend: backend.add_tokens([AddedToken("[x]", lstrip=True)]),
        lambda backend: backend.add_tokens([AddedToken("[x]", normalized=False)]),
        with_model(("a", -1.0)),
        with_model(("▁", -1e300)),
        with_model(("▁", -1.0), ("?", -1.0), unknown=6),
    ],
)
def test_other_tokenizers_go_through_the_library(build, change):
    assert type(make_engine(build("xlm-r", change=change))) is LibraryEngine
