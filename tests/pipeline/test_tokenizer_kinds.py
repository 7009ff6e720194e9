"""Byte-level BPE and SentencePiece, and sentence cuts with every kind of tokenizer."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill.data.fit import needs_word_marks
from maskmill.numeric.arrays import offsets_of
from maskmill.specs.data import ExampleSettings
from maskmill.storage.local_folder import LocalFolder
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.corpus.text.sentences import find_cuts
from maskmill_pipeline.recipes.words import WordStarts
from maskmill_pipeline.tokenizing import make_engine
from tests.peers import library_ids
from tests.refusals import refused
from tests.strategies import unicode_lines

KINDS = ["wordpiece", "bpe", "sentencepiece"]


@pytest.fixture(scope="module", params=KINDS)
def any_tokenizer(request, tokenizer_paths):
    return load_tokenizer(str(tokenizer_paths[request.param]))


def encoded(encoder, lines, split=False):
    data = [f"{line}\n".encode() for line in lines]
    text, offsets = (
        np.frombuffer(b"".join(data), np.uint8).copy(),
        offsets_of(np.array(list(map(len, data)), np.int64)),
    )
    return encoder.encode(text, offsets, *[find_cuts(text, offsets)] * split)


@given(unicode_lines, st.sampled_from([" cats. Dog ", "。字", "! É"]))
def test_ids_equal_the_librarys_with_or_without_sentence_cuts(any_tokenizer, lines, joint):
    lines = [joint.join([line.replace("[", "")] * 2) for line in lines]
    end, encoder = any_tokenizer.vocab_size, make_engine(any_tokenizer)
    expected = library_ids(any_tokenizer.backend, lines, end)
    assert encoded(encoder, lines)[0].tolist() == expected
    ids, offsets = encoded(encoder, lines, split=True)
    by_line = [
        [index for index in ids[start:stop] if index != end] + [end] for start, stop in itertools.pairwise(offsets)
    ]
    assert list(itertools.chain(*by_line)) == expected


def test_a_cut_falls_between_the_sentences(any_tokenizer):
    ids, _ = encoded(make_engine(any_tokenizer), ["é cats run . dog swims .", "red 字。blue"], split=True)
    ends = np.flatnonzero(ids == any_tokenizer.vocab_size)
    sentences = [any_tokenizer.backend.decode(part[:-1].tolist()).strip() for part in np.split(ids, ends + 1)[:-1]]
    assert (len(sentences), sentences[1].replace(" .", "."), sentences[3]) == (4, "dog swims.", "blue")


def test_a_literal_special_token_is_ordinary_text(any_tokenizer):
    line = " ".join(token for role, token in any_tokenizer.special_tokens.items() if role != "unk")
    ids, _ = encoded(make_engine(any_tokenizer), [line, line.replace(" ", "")])
    assert set(ids) & any_tokenizer.control_ids <= {any_tokenizer.special_ids.unk}


def test_word_starts_come_from_the_tokenizer(any_tokenizer):
    words, settings = ["cats", "runingers", "d1234", "north", "swimsing"], ExampleSettings(whole_word=True)
    words = words if any_tokenizer.word_marker != "Ġ" else [word for word in words if word.isalpha()]
    ids, _ = encoded(make_engine(any_tokenizer, needs_word_marks(settings, any_tokenizer)), [" ".join(words)] * 2)
    ids = ids[ids != any_tokenizer.vocab_size]
    starts = np.flatnonzero(~WordStarts(settings, any_tokenizer).continues[ids])
    groups = np.split(ids % (any_tokenizer.vocab_size + 1), starts[1:])
    assert len(ids) > len(groups)
    assert [any_tokenizer.backend.decode(group.tolist()).strip() for group in groups] == words * 2


def test_the_saved_copy_is_the_same_tokenizer_also_to_transformers(any_tokenizer, tmp_path):
    from transformers import AutoTokenizer

    any_tokenizer.save(LocalFolder(tmp_path))
    assert load_tokenizer(str(tmp_path)).info == any_tokenizer.info
    special, line = any_tokenizer.special_ids, "cats run north ."
    ids = encoded(make_engine(any_tokenizer), [line])[0][:-1]
    assert AutoTokenizer.from_pretrained(tmp_path)(line)["input_ids"] == [special.cls, *ids, special.sep]


def test_a_sentencepiece_model_gives_its_own_librarys_ids(tokenizer_paths, corpus):
    import sentencepiece

    path, lines = (
        str(tokenizer_paths["sentencepiece"]),
        [line for line in corpus.read_text().split("\n") if line][:300],
    )
    tokenizer = load_tokenizer(path)
    ids, _ = encoded(make_engine(tokenizer), lines)
    theirs = sentencepiece.SentencePieceProcessor(model_file=path).encode(lines)
    assert ids[ids != tokenizer.vocab_size].tolist() == list(itertools.chain(*theirs))


@pytest.mark.parametrize("keep", [0, 100, -100])
def test_a_damaged_sentencepiece_model_is_named(tokenizer_paths, tmp_path, keep):
    (tmp_path / "spiece.model").write_bytes(tokenizer_paths["sentencepiece"].read_bytes()[:keep])
    with refused(r"spiece.model is not a SentencePiece model, or is cut off"):
        load_tokenizer(str(tmp_path))


def test_a_vocabulary_and_merges_are_the_same_tokenizer(tokenizer_paths, tmp_path):
    whole = load_tokenizer(str(tokenizer_paths["bpe"]))
    whole.backend.model.save(str(tmp_path))
    assert load_tokenizer(str(tmp_path)).info == whole.info
