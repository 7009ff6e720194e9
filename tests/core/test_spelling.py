import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import models, pre_tokenizers

from maskmill.storage.local_folder import LocalFolder
from maskmill.tokenizer import kinds
from maskmill.tokenizer.spelling import Speller
from maskmill_cli.data import decoded
from maskmill_cli.end_to_end import filled_masks

SPECIAL = kinds.ROBERTA_SPECIAL_TOKENS


@pytest.fixture(scope="module")
def bytewise():
    """Its one merge joins the end of a Cyrillic letter to the start of the next."""
    tokens = [*SPECIAL.values(), *sorted(pre_tokenizers.ByteLevel.alphabet()), "´Ð"]
    model = models.BPE({token: index for index, token in enumerate(tokens)}, [("´", "Ð")])
    tokenizer = kinds.byte_level_bpe(model, SPECIAL, False, False)
    tokenizer.backend.add_tokens(["é é"])  # An added token is written as it is.
    return type(tokenizer)(tokenizer.backend, SPECIAL)


def shown(tokenizer, text, masked, first=0):
    ids = tokenizer.backend.encode(text, add_special_tokens=False).ids[first:]
    seen = [tokenizer.special_ids.mask if at in masked else index for at, index in enumerate(ids)]
    pieces = Speller(tokenizer).pieces(seen, {at: ids[at] for at in masked})
    example = {"tokens": seen, "pieces": pieces, "next_sentence_label": None}
    return decoded.show_example(0, example, "roberta").partition("\n")[2]


@given(text=st.text(), masked=st.sets(st.integers(0, 30)))
def test_the_pieces_join_to_the_text_whatever_is_masked(bytewise, text, masked):
    ids = bytewise.backend.encode(text + " é é", add_special_tokens=False).ids
    originals = {at: ids[at] for at in masked if at < len(ids)}
    seen = [bytewise.special_ids.mask if at in originals else index for at, index in enumerate(ids)]
    pieces = Speller(bytewise).pieces(seen, originals)
    assert "".join(piece["text"] for piece in pieces) == text + " é é"
    assert sum((piece["shown"] or "").count("<mask>") for piece in pieces) == len(originals)


@pytest.mark.parametrize(
    ("text", "masked", "expected"),
    [
        ("猫 и\n  пёс", [], "猫 и↵\n  пёс"),
        ("a猫b", [2], "a⟦…<mask>…→猫⟧b"),
        ("да!", [0], "⟦<mask>…а→да⟧!"),
        ("a\nb c", [1, 3], "a⟦<mask>→↵⟧\nb⟦<mask>→ ⟧c"),
    ],
)
def test_a_mask_is_marked_around_whole_characters(bytewise, text, masked, expected):
    assert shown(bytewise, text, masked) == expected


def test_an_example_may_start_inside_a_character(bytewise):
    assert shown(bytewise, "猫犬", [], first=1) == "…犬"


def test_sentencepiece_gives_spaces_and_joins_its_fallback_bytes():
    tokens = [*SPECIAL.values(), "▁", "▁the", "▁cat", "s", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = kinds.unigram([(token, -1.0) for token in tokens], b"", SPECIAL, False, False, True)
    assert shown(tokenizer, "the cats 猫", [1]) == " the ⟦<mask>→cat⟧s 猫"


def test_wordpiece_keeps_its_tokens_apart(tokenizer):
    assert shown(tokenizer, "red cats run", [2]) == "red cat ⟦[MASK]→##s⟧ run"


def test_inspect_and_filled_masks_show_russian_as_text(cli, make, bytewise, tmp_path, monkeypatch):
    bytewise.save(LocalFolder(tmp_path / "tokenizer"))
    (tmp_path / "a.txt").write_text("\n\n".join(f"Кот {number} видел cat и пса." for number in range(40)))
    dataset = make(tmp_path / "a.txt", tokenizer=tmp_path / "tokenizer", recipe="modernbert", eval_fraction=0)
    text = cli("inspect", dataset.folder).out.partition("Example 0")[2]
    assert "видел cat и пса." in re.sub("⟦.*?→|⟧", "", text)
    assert "Ð" in cli("inspect", dataset.folder, "--json").json["examples"][0]["tokens"]

    guesses = [bytewise.vocabulary[token] for token in ("Ð", "Ċ", "x")]
    monkeypatch.setattr(
        "maskmill_trainer.judging.fill_mask.guess", lambda _, examples, count: [guesses] * len(examples)
    )
    filled = filled_masks.fill_masks(dataset, "run", 2)
    assert [item["guesses"] for item in filled] == [["…", "↵", "x"]] * 2
    assert all("л cat и п" in item["text"].replace("<mask>", item["answer"]) for item in filled)


def test_filled_masks_show_whole_words_at_both_ends(make, tmp_path, monkeypatch):
    # "cats" is two tokens. Eight tokens from "blue" end inside it, on the left in one text and the right in the other.
    texts = [f"{'cats ' * 9}{'red ' * count}blue {'red ' * count}run {'cats ' * 9}" for count in (1, 2)]
    (tmp_path / "a.txt").write_text("\n\n".join(texts))
    dataset = make(tmp_path / "a.txt", recipe="roberta", max_seq_length=48, eval_fraction=0)
    monkeypatch.setattr("maskmill_trainer.judging.fill_mask.guess", lambda _, examples, count: [[]] * len(examples))
    shown = [item["text"].split() for item in filled_masks.fill_masks(dataset, "run", 2)]
    assert [(words[0], words[-1]) for words in shown] == [("cats", "cats")] * 2
