import hashlib
import json

import numpy as np
import pytest
import tokenizers

from maskmill import InputError
from maskmill.storage.local_folder import LocalFolder
from maskmill.tokenizer.kinds import BERT_SPECIAL_TOKENS, unigram
from maskmill.tokenizer.loading import MOST_TOKENS_TO_PREPARE, load_tokenizer
from tests.refusals import refused

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def load(tmp_path, tokens, encoding="utf-8", newline="\n", **options):
    (tmp_path / "vocab.txt").write_bytes((newline.join(tokens) + newline).encode(encoding))
    return load_tokenizer(str(tmp_path / "vocab.txt"), **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_an_id_is_the_line_number_however_the_file_is_saved(tmp_path, encoding, newline):
    tokens = [*SPECIALS, "a", "\u2028", "##\u2028", "\x85", "z"]
    assert load(tmp_path, tokens, encoding, newline).tokens == tokens


def test_blank_lines_at_the_end_are_no_tokens(tmp_path):
    assert load(tmp_path, [*SPECIALS, "a", "", " \t", ""]).tokens == [*SPECIALS, "a"]


def test_duplicates_and_blank_lines_keep_later_ids_and_are_never_drawn(tmp_path):
    tokenizer = load(tmp_path, [*SPECIALS, "a", "", "", "a", "[unused3]", "z"])
    assert (tokenizer.vocab_size, tokenizer.vocabulary["a"], tokenizer.vocabulary["z"]) == (11, 8, 10)
    assert tokenizer.ordinary_ids.tolist() == [8, 10]
    tokenizer.save(LocalFolder(tmp_path / "copy"))
    assert load_tokenizer(str(tmp_path / "copy")).info == tokenizer.info


@pytest.mark.parametrize(
    ("words", "expected"),
    [(["the", "cafe"], (True, True)), (["The", "cafe"], (False, False)), (["the", "café"], (True, False))],
)
def test_casing_is_inferred_from_a_bare_vocabulary(tmp_path, words, expected):
    tokenizer = load(tmp_path, SPECIALS + words)
    assert (tokenizer.lowercase, tokenizer.strip_accents) == expected


def test_a_config_and_then_flags_override_the_inference(tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert not load(tmp_path, [*SPECIALS, "the"]).lowercase
    flagged = load(tmp_path, [*SPECIALS, "the"], lowercase=True)
    assert (flagged.lowercase, flagged.strip_accents) == (True, False)


@pytest.mark.parametrize("missing", SPECIALS)
def test_a_missing_special_token_is_named(tmp_path, missing):
    with pytest.raises(InputError) as caught:
        load(tmp_path, [token for token in [*SPECIALS, "a"] if token != missing])
    assert f"vocab.txt has no {missing} token" in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.txt", b"[PAD]\n\xd7\n", r"line 2 \(byte 6\): not valid UTF-8"),
        ("spiece.vocab", "<unk>\t0\n▁the\t-3.1\n".encode(), "SentencePiece"),
        ("tokenizer.json", b'{"model": ', "not a tokenizer.json"),
        ("vocab.txt", b"", r"has no \[PAD\], \[UNK\]"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with refused(message):
        load_tokenizer(str(tmp_path / name))


def test_saved_padding_and_truncation_are_ignored(tmp_path, tokenizer):
    backend = tokenizers.Tokenizer.from_str(json.dumps(tokenizer.definition))
    backend.enable_padding(length=9)
    backend.enable_truncation(2)
    backend.save(str(tmp_path / "tokenizer.json"))
    loaded = load_tokenizer(str(tmp_path))
    assert loaded.backend.encode("cat dog fish", add_special_tokens=False).tokens == ["cat", "dog", "fish"]
    assert loaded.info == tokenizer.info


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize("strip_accents", [False, True])
def test_transformers_loads_the_saved_tokenizer_with_its_casing(tmp_path, lowercase, strip_accents):
    from transformers import AutoTokenizer

    words = ["Café", "café", "Cafe", "cafe"]
    load(tmp_path, SPECIALS + words, lowercase=lowercase, strip_accents=strip_accents).save(
        LocalFolder(tmp_path / "saved")
    )
    encoded = AutoTokenizer.from_pretrained(tmp_path / "saved")("Café", "Café")
    expected = 5 + lowercase + 2 * strip_accents
    assert encoded["input_ids"] == [2, expected, 3, expected, 3]
    assert encoded["token_type_ids"] == [0, 0, 0, 1, 1]


def test_a_wordpiece_hash_is_that_of_its_whole_definition(tmp_path):
    words = ['"vocab": {}', "é", "\U0001f600", "\uffff", "a\\b", *(f"w{number}" for number in range(2500))]
    (tmp_path / "added_tokens.json").write_text(json.dumps({"zz": len(words) + 5, "aa": len(words) + 6}))
    tokenizer = load(tmp_path, SPECIALS + words, lowercase=True, strip_accents=True)
    content = {key: tokenizer.definition[key] for key in ("model", "normalizer", "pre_tokenizer")}
    content |= {"added": tokenizer.definition["added_tokens"][5:], "special": tokenizer.special_ids.model_dump()}
    assert tokenizer.info.sha256 == hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def test_a_vocabulary_past_the_limit_is_refused_for_preparing_alone(tmp_path, tokenizer):
    with refused(r"vocab\.txt has 1,100,005 tokens, and the limit .* is 1,100,000"):
        load(tmp_path, SPECIALS + ["a"] * MOST_TOKENS_TO_PREPARE, for_preparing=True)
    model = {**tokenizer.definition["model"], "vocab": {**tokenizer.vocabulary, "far": MOST_TOKENS_TO_PREPARE}}
    (tmp_path / "tokenizer.json").write_text(json.dumps({**tokenizer.definition, "model": model}))
    with refused(r"tokenizer\.json has 1,100,001 tokens"):
        load_tokenizer(str(tmp_path), for_preparing=True)
    assert load_tokenizer(str(tmp_path)).vocab_size == 1_100_001


@pytest.mark.parametrize(("left", "stored"), [("a", "a b"), ("a ", ["a ", "b"]), ("#version", ["#version", "b"])])
def test_merges_are_saved_in_the_older_form_where_it_can_hold_them(tmp_path, left, stored):
    vocabulary = {token: index for index, token in enumerate([*SPECIALS, left, "b", f"{left}b"])}
    tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [(left, "b")])).save(str(tmp_path / "tokenizer.json"))
    (tokenizer := load_tokenizer(str(tmp_path))).save(LocalFolder(tmp_path / "saved"))
    assert json.loads((tmp_path / "saved/tokenizer.json").read_text())["model"]["merges"] == [stored]
    assert load_tokenizer(str(tmp_path / "saved")).info == tokenizer.info


def test_scores_halfway_between_two_float32s_keep_their_hash_when_saved_and_loaded(tmp_path):
    scores = np.random.default_rng(0).uniform(-15, -8, 2000).astype(np.float32).tolist()
    pieces = [*((token, 0.0) for token in BERT_SPECIAL_TOKENS.values()), *((f"{n},", s) for n, s in enumerate(scores))]
    tokenizer = unigram(pieces, b"", BERT_SPECIAL_TOKENS, False, False, False)
    tokenizer.save(LocalFolder(tmp_path))
    assert load_tokenizer(str(tmp_path)).info == tokenizer.info
