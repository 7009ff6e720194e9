import itertools
import json
import lzma
import random
from collections import Counter

import numpy as np
import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from transformers import AutoTokenizer

from maskmill.corpus.formats.choices import Choice
from maskmill.numeric.arrays import offsets_of
from maskmill.specs.data import CorpusSettings
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.corpus.files import Span
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.text.sentences import find_cuts
from maskmill_pipeline.tokenizing import make_engine
from maskmill_pipeline.tokenizing.byte_level.engine import ByteLevelEngine
from maskmill_pipeline.tokenizing.library import LibraryEngine, backend_for_text
from maskmill_pipeline.tokenizing.unigram.engine import UnigramEngine
from maskmill_pipeline.tokenizing.unigram.pieces import pieces_of
from maskmill_pipeline.tokenizing.wordpiece.engine import WordPieceEngine
from tests.peers import library_ids
from tests.samples import whole_split
from tests.strategies import unicode_lines
from tests.tokenizer_twins import assert_as_the_library, packed

pytestmark = pytest.mark.acceptance


@pytest.fixture(scope="module", params=["uncased", "cased", "multilingual-cased"])
def pair(request):
    """Our encoder, and the released tokenizer as `tokenizers` loads it by itself."""
    name = f"google-bert/bert-base-{request.param}"
    ours = load_tokenizer(name)
    assert WordPieceEngine.supports(ours)
    assert load_tokenizer(hf_hub_download(name, "vocab.txt")).info == ours.info
    return WordPieceEngine(ours), tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


def assert_same_ids(pair, lines):
    encoder, library = pair
    data = [f"{line}\n".encode() for line in lines]
    ids, _ = encoder.encode(
        np.frombuffer(b"".join(data), np.uint8).copy(), offsets_of(np.array(list(map(len, data)), int))
    )
    assert np.array_equal(ids, library_ids(library, lines, library.get_vocab_size()))


def test_every_text_from_the_file_to_the_ids(pair, data):
    encoder, library = pair
    paths = sorted((data / "text").iterdir())
    assert len(paths) >= 9
    for path in paths:
        span = Span(str(path), 0, path.stat().st_size, whole=True)
        batches = Reader(CorpusSettings(inputs=[path]), Choice(), Purpose()).read(span, lambda _: None)
        ours = np.concatenate([encoder.encode(batch.text, offsets_of(batch.table["bytes"]))[0] for batch in batches])
        lines = (
            (lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()).decode().split("\n")
        )
        theirs = np.concatenate(
            [library_ids(library, lines[at : at + 20_000], -1) for at in range(0, len(lines), 20_000)]
        )
        assert np.array_equal(ours[ours != library.get_vocab_size()], theirs[theirs != -1]), path.name


def test_every_code_point(pair):
    characters = [chr(code) for code in range(0x110000) if code != 0x0A and not 0xD800 <= code < 0xE000]
    for start in range(0, len(characters), 50_000):
        assert_same_ids(pair, [f"{c} the{c}s {c}{c}" for c in characters[start : start + 50_000]])


@settings(max_examples=2000)
@given(unicode_lines)
def test_any_unicode(pair, lines):
    assert_same_ids(pair, lines)


@pytest.mark.parametrize(("name", "lowercase"), [("uncased", True), ("cased", False), ("multilingual-cased", False)])
def test_casing_of_a_bare_released_vocabulary(tmp_path, name, lowercase):
    (tmp_path / "vocab.txt").symlink_to(hf_hub_download(f"google-bert/bert-base-{name}", "vocab.txt"))
    tokenizer = load_tokenizer(str(tmp_path / "vocab.txt"))
    assert (tokenizer.lowercase, tokenizer.strip_accents) == (lowercase, lowercase)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("FacebookAI/roberta-base", "tokenizer.json"),
        ("FacebookAI/roberta-base", "vocab.json"),
        ("albert/albert-base-v2", "tokenizer.json"),
        ("albert/albert-base-v2", "spiece.model"),
        ("FacebookAI/xlm-roberta-base", "tokenizer.json"),
        ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"),
    ],
)
def test_bpe_and_sentencepiece_give_the_ids_of_transformers(data, tmp_path, name, file):
    for needed in (file, *["merges.txt"] * (file == "vocab.json")):
        (tmp_path / needed).symlink_to(hf_hub_download(name, needed))
    ours, theirs = load_tokenizer(str(tmp_path / file)), AutoTokenizer.from_pretrained(name)
    texts = [path.read_text()[:200_000] for path in sorted((data / "text").glob("*.txt"))]
    lines = [line.strip() for text in texts for line in text.split("\n") if line.strip()]
    lines = [line for line in lines if not any(token in line for token in theirs.all_special_tokens)]
    assert (ours.vocab_size, ours.special_ids.mask) == (len(theirs), theirs.mask_token_id)
    assert_same_ids((make_engine(ours), theirs.backend_tokenizer), lines)


@pytest.fixture(scope="module", params=["FacebookAI/roberta-base", "answerdotai/ModernBERT-base"])
def byte_level(request):
    tokenizer = load_tokenizer(request.param)
    assert ByteLevelEngine.supports(tokenizer)
    return tokenizer


def assert_same_on_every_text(encoders, data, every):
    for path in sorted((data / "text").iterdir()):
        span = Span(str(path), 0, path.stat().st_size, whole=True)
        batches = Reader(CorpusSettings(inputs=[path]), Choice(), Purpose()).read(span, lambda _: None)
        for batch in itertools.islice(batches, 0, None, every):
            offsets = offsets_of(batch.table["bytes"])
            cuts = find_cuts(batch.text, offsets)
            ours, theirs = (encoder.encode(batch.text, offsets, cuts) for encoder in encoders)
            assert all(map(np.array_equal, ours, theirs)), path.name


@pytest.mark.parametrize(("marks", "whole_pieces"), [(False, False), (True, True)])
def test_byte_level_bpe_on_every_text_with_its_cuts(byte_level, data, marks, whole_pieces):
    encoders = [kind(byte_level, marks, whole_pieces) for kind in (ByteLevelEngine, LibraryEngine)]
    assert_same_on_every_text(encoders, data, every=4)


def test_byte_level_bpe_on_every_code_point(byte_level):
    """With marks, as they show where a word ends even if its tokens would be the same."""
    encoders = [kind(byte_level, mark_words=True) for kind in (ByteLevelEngine, LibraryEngine)]
    characters = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    for start in range(0, len(characters), 50_000):
        text, offsets = packed([f"e{c}1{c}.{c}\t{c}" for c in characters[start : start + 50_000]])
        ours, theirs = (encoder.encode(text, offsets) for encoder in encoders)
        assert all(map(np.array_equal, ours, theirs)), hex(start)


@pytest.fixture(scope="module", params=["FacebookAI/xlm-roberta-base", "albert/spiece.model"])
def unigram(request, data):
    tokenizer = load_tokenizer(str(data / request.param) if request.param.endswith(".model") else request.param)
    assert UnigramEngine.supports(tokenizer)
    return tokenizer


@pytest.mark.parametrize(("marks", "whole_pieces"), [(False, False), (True, True)])
def test_unigram_on_every_text_with_its_cuts(unigram, data, marks, whole_pieces):
    encoders = [kind(unigram, marks, whole_pieces) for kind in (UnigramEngine, LibraryEngine)]
    assert_same_on_every_text(encoders, data, every=12)


def test_unigram_on_every_code_point(unigram):
    """After a letter and before an accent, as the map takes short graphemes whole. Planes 4 to 13 are empty."""
    codes = [*range(0xD800), *range(0xE000, 0x40000), *range(0xE0000, 0xE1000), *range(0x10FF00, 0x110000)]
    for start in range(0, len(codes), 10_000):
        pieces = [f"e{c}ª{c}\u0301。{c}" for c in map(chr, codes[start : start + 10_000])]
        assert_as_the_library(UnigramEngine(unigram, True), LibraryEngine(unigram, True), pieces)


def test_unigram_on_every_piece_of_its_vocabulary(unigram):
    """Run together and repeated, which makes ties, in all the scripts that it knows."""
    draw, tokens = random.Random(0), [token.replace("▁", " ") for token in unigram.tokens]
    draw.shuffle(tokens)
    pieces = ["".join(tokens[at : at + 10]) + tokens[at][-1] * 5 for at in range(0, len(tokens), 10)]
    assert_as_the_library(UnigramEngine(unigram), LibraryEngine(unigram), pieces)
    theirs = json.loads(backend_for_text(unigram).to_str())["model"]["vocab"]
    assert pieces_of(unigram).scores[1:].tolist() == [score for _, score in theirs]


def test_dna6_has_dnaberts_ids(make, data):
    vocabulary = (data / "dna/vocab.txt").read_text().split()
    assert load_tokenizer("dna6").tokens == vocabulary
    path = data / "dna/dnabert-finetune-6mers.txt"
    expected = Counter(vocabulary.index(kmer) for kmer in path.read_text().split())
    for tokenizer in ("dna6", data / "dna/vocab.txt"):
        ids = whole_split(make(path, tokenizer=tokenizer, recipe="dnabert", eval_fraction=0)).input_ids
        assert Counter(ids[ids > 4].tolist()) == expected
