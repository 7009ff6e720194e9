"""Each step of `clean` on a block of documents."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskmill.numeric import draws
from maskmill.specs.cleaning import DocumentSettings
from maskmill_pipeline.cleaning import clusters, language, minhash, pii, repeated_lines, web
from maskmill_pipeline.cleaning.characters import table_for
from maskmill_pipeline.cleaning.minhash import NO_KEY, MinHash, hash_words, room_for_words
from maskmill_pipeline.cleaning.overlap import RunIndex
from maskmill_pipeline.cleaning.texts import FILTER_REASONS, REASONS, Texts
from maskmill_pipeline.cleaning.web.counts import count_words
from maskmill_pipeline.cleaning.web.words import JUDGED_BYTES, Words, split_words
from tests.cleaning import jaccard, page, plain_firsts, plain_run_text, plain_words, runs_of, words

GERMAN = "Die Paketverwaltung prüft jede Datei, bevor sie installiert wird.\nDanach startet der Dienst neu {sofort}"
CHINESE = (
    "软件包管理器在安装之前会检查每一个文件，然后重新启动相关的服务。如果校验失败，系统会保留旧的版本并通知管理员。"
    "用户可以在配置文件中关闭这项功能，但是我们不建议这样做，因为损坏的文件可能导致整台机器无法启动。"
)
ODD_TEXT = st.text(st.sampled_from("abS19 \n\t.,-'’…•[]{#@:/+%$é中😀\xa0\u0301nt"), max_size=80)


def strings(texts):
    return [texts[row] for row in range(len(texts))]


def reasons_of(verdict):
    return [REASONS[code] for code in verdict.reasons]


def filtered(*documents, **options):
    return web.judge(Texts.of_strings(documents), DocumentSettings(filters="web", **options))


def keys_of(*documents, threshold=0.72):
    texts, minhash = Texts.of_strings(documents), MinHash(threshold)
    return minhash.band_keys(minhash.signatures(texts.data, texts.offsets))


@settings(max_examples=60)
@given(st.text(st.sampled_from("aAbé É19٣ \n.,-_'Жж\u0301"), max_size=40))
def test_minhash_finds_the_words_of_its_twin(text):
    texts = Texts.of_strings([text])
    found = room_for_words(texts.offsets)
    found, expected = found[: hash_words(texts.data, table_for(texts.data), found)].tolist(), plain_words(text)
    assert [found.index(word) for word in found] == [expected.index(word) for word in expected]


def test_case_accents_punctuation_and_numbers_make_no_difference_and_short_texts_have_no_keys():
    first, same, other, short = keys_of(
        "On 3 May the café opened its doors",
        "ON 1,250.5 MAY -- the cafe opened, its doors!",
        "On 3 May the café shut",
        "a b c d",
    )
    assert ((first == same).all(), (first == other).any(), (short == NO_KEY).all()) == (True, False, True)


def test_a_signature_is_what_plain_arithmetic_gives():
    texts = Texts.of_strings([page(0)])
    found = room_for_words(texts.offsets)
    found = [int(draws.mix(word)) for word in found[: hash_words(texts.data, table_for(texts.data), found)]]
    runs = [sum(map(int.__mul__, run, minhash._PLACES.tolist())) % 2**32 for run in runs_of(found, 5)]
    functions = zip(minhash._FACTORS.tolist(), minhash._TERMS.tolist(), strict=True)
    expected = [min(((run ^ run >> 15) * factor + term) % 2**32 for run in runs) for factor, term in functions]
    assert MinHash().signatures(texts.data, texts.offsets).tolist() == [expected]


def test_a_signature_is_the_least_of_its_parts():
    """Long documents are signed a few thousand runs at a time."""
    items = words(random.Random(0), 5000)
    texts = Texts.of_strings([" ".join(part) for part in (items, items[:1004], items[1000:3004], items[3000:])])
    whole, *parts = MinHash().signatures(texts.data, texts.offsets)
    assert (whole == np.min(parts, axis=0)).all()


@pytest.mark.parametrize(("threshold", "shape"), [(0.72, (14, 8)), (0.5, (22, 5)), (0.9, (6, 17))])
def test_pairs_match_as_often_as_theory_says(threshold, shape):
    draw, minhash = random.Random(1), MinHash(threshold)
    shared = round(2 * 60 * threshold / (1 + threshold)) + 4
    pairs = [
        (items[:64], items[:shared] + items[64 : 128 - shared]) for items in (words(draw, 128) for _ in range(300))
    ]
    texts = [" ".join(items) for pair in pairs for items in pair]
    keys = keys_of(*texts, threshold=threshold)
    chance = minhash.chance(jaccard(*texts[:2]))
    assert ((minhash.bands, minhash.rows), 0.4 < chance < 0.8) == (shape, True)
    assert (keys[::2] == keys[1::2]).any(axis=1).mean() == pytest.approx(chance, abs=3 * 0.5 / 300**0.5)


def test_near_copies_are_found_in_a_script_without_spaces():
    first, edited, reversed_text = keys_of(CHINESE, CHINESE.replace("管理员", "用户"), CHINESE[::-1])
    assert ((first == edited).any(), (first == reversed_text).any()) == (True, False)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=14), st.integers(1, 12))
def test_only_the_first_of_each_cluster_is_its_own_parent_however_the_ranges_fall(pairs, size):
    links = np.array([(max(pair), min(pair), False) for pair in pairs], clusters.LINK)
    members = clusters.unlinked(0, 12)
    for first in reversed(range(0, 12, size)):
        is_own = links["later"] >= first
        links = np.concatenate([links[~is_own], clusters.join(members[first : first + size], first, links[is_own])])
    clusters.flatten(members, 0)
    assert members["parent"].tolist() == plain_firsts(12, pairs)


@pytest.mark.parametrize(
    "expected",  # As spaCy 3.8's English tokenizer cuts them.
    [
        "He| |does|n't| |know|,| |it|'s| |\"|well|-|known|\"|...",
        "(|see| |https://a.org/x-y/z|)| |e.g.| |Dr.| |Who|'ll| |pay| |$|5| |or| |10|%|.",
        "and|/|or| |1|-|2| |3.14| |end|.|Next| |U.S.| |NASA|.| |5|km| |a|,|b| |--flag| |#|#| |snake_case",
    ],
)
def test_words_are_cut_as_the_published_rules_expect(expected):
    texts, room = Texts.of_strings([expected.replace("|", "")]), Words.room_for(200)
    count = split_words(texts.data, table_for(texts.data), room)
    assert room.lengths[:count].tolist() == [len(word) for word in expected.split("|") if word != " "]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["a", "bb", "ccc"]), max_size=60))
def test_repeated_runs_are_counted_as_by_their_twin(items):
    (counts,) = count_words(Texts.of_strings([" ".join(items)]))
    assert counts["run_text"][2:].tolist() == [plain_run_text(items, size) for size in range(2, 11)]


def _lines(text):
    return text.split("\n")


_PAGE, _PHRASE = page(0), " ".join(words(random.Random(5), 10))
BREAKING = {
    "max_duplicate_paragraphs": _PAGE + "\n\nSee also" * 3,
    "max_duplicate_paragraph_text": "\n\n".join([*_lines(_PAGE)[:4], page(1, 3), page(1, 3)]),
    "max_duplicate_lines": _PAGE + "\nMore" * 8,
    "max_duplicate_line_text": "\n".join([_PAGE, *[page(1).replace("\n", " ")] * 2]),
    **{f"max_top_{size}_gram": _PAGE + " buy now" * 40 for size in (2, 3, 4)},
    **{f"max_duplicate_{size}_grams": _PAGE + f" {_PHRASE}" * 5 for size in range(5, 11)},
    "min_words": page(0, 3),
    "max_words": page(0, 11_000),
    "min_word_length": _PAGE + " " + " ".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz", k=200)),
    "max_word_length": _PAGE + " " + "".join(words(random.Random(0), 150)),
    "max_hashes": _PAGE.replace("\n", " ##\n"),
    "max_ellipses": _PAGE.replace(" the ", "… the... "),
    "max_bullet_lines": "- " + _PAGE.replace("\n", "\n• "),
    "max_ellipsis_lines": _PAGE.replace("\n", "..\n", 5),
    "min_letter_words": _PAGE + " " + " ".join(map(str, range(100, 130))),
    "min_stop_words": _PAGE.title().replace("It Is", "it is from you"),
    "max_lorem_ipsum": _PAGE + " LOREM Ipsum.",
    "max_curly_brackets": _PAGE + " {",
    "min_sentences": _PAGE.replace(".\n", ", ", 8),
    "min_ended_lines": _PAGE.replace(".\n", "\n"),
    "max_short_lines": _PAGE + "".join(f"\nIt is {word} now." for word in words(random.Random(0), 30)),
    "max_trimmed_duplicate_line_text": _PAGE + "\n" + _lines(_PAGE)[0],
    "max_lines_a_word": "\n".join(map(" ".join, zip(*[iter(_PAGE.replace(".", "").split())] * 3, strict=False))),
    "only_removed_lines": _PAGE.replace("\n", " JavaScript\n") + " javascript",
}


@pytest.mark.parametrize("rule", FILTER_REASONS)
def test_each_rule_drops_what_breaks_it_and_can_be_turned_off(rule):
    others = {name: "off" for name in FILTER_REASONS[:-1] if name != rule}
    assert reasons_of(filtered(_PAGE, BREAKING[rule], rules=others, language="en")) == ["", rule]
    off = {**others, rule if rule in FILTER_REASONS[:-1] else "javascript_lines": "off"}
    assert reasons_of(filtered(BREAKING[rule], rules=off, language="en")) == [""]


def test_the_first_rule_is_the_reason_and_a_limit_can_be_moved():
    short = page(0, 3)
    assert reasons_of(filtered(_PAGE, short)) == ["", "min_words"]
    assert reasons_of(filtered(short, rules=["min_words=20"])) == ["min_sentences"]
    assert reasons_of(filtered(short, rules=["MIN-WORDS = 20", "min_sentences=3"])) == [""]


def test_c4s_rules_remove_lines_and_citations():
    junk = ["Home", "", "Please enable JavaScript here.", "We Use Cookies, sorry.", f"A word of {'x' * 1001} letters."]
    text = "\n".join([*junk, "  It was so.[12][edit] And a[x] too.  ", page(0, 30), "No full stop here"])
    verdict = filtered(text)
    assert strings(verdict.texts) == [f"It was so. And a[x] too.\n{page(0, 30)}\nNo full stop here"]
    kinds = ("few_word_lines", "javascript_lines", "policy_lines", "long_word_lines")
    assert +verdict.edits == {"removed_citations": 2, **{f"removed_{kind}": 1 for kind in kinds}}
    verdict = filtered(text, rules={"unended_lines": True, "citations": False})
    assert strings(verdict.texts) == [f"It was so.[12][edit] And a[x] too.\n{page(0, 30)}"]


def test_english_rules_neither_drop_nor_edit_other_languages_but_repetition_is_junk_in_all():
    verdict = filtered(GERMAN, CHINESE, "This is a short line of English text.", "Jetzt günstig kaufen! " * 30)
    assert reasons_of(verdict) == ["", "", "min_words", "max_top_2_gram"]
    assert strings(verdict.texts)[:2] == [GERMAN, CHINESE]


def test_a_document_longer_than_the_room_for_words_is_judged_by_its_start_and_kept_whole():
    text = "é" + "\n".join([_PAGE.replace("\n", " é ")] * (JUDGED_BYTES // len(_PAGE) + 9))
    verdict = filtered(text, rules=dict.fromkeys(FILTER_REASONS[:-1], "off"), language="en")
    assert strings(verdict.texts) == [text]


@settings(max_examples=60)
@given(st.lists(ODD_TEXT, max_size=4))
def test_no_text_upsets_a_kernel_and_no_character_is_lost_between_words(documents):
    texts, room = Texts.of_strings(documents), Words.room_for(400)
    for text in documents:
        data = Texts.of_strings([text]).data
        assert room.lengths[: split_words(data, table_for(data), room)].sum() == len("".join(text.split()))
    nothing = dict.fromkeys([*FILTER_REASONS[:-1], "line_words", "citations"], "off")
    kept = filtered(*documents, rules=nothing, language="en").texts
    assert [text.split() for text in strings(kept)] == [text.split() for text in documents]
    assert len(set(texts.hashes())) == len(set(documents))
    assert len(filtered(*documents).reasons) == len(keys_of(*documents)) == len(documents)
    assert strings(repeated_lines.remove_lines(texts, np.empty(0, np.uint64)).texts) == documents


def test_languages_are_told_apart_from_all_over_a_document():
    late_german = "Home | About us | Contact | Sign in\n" * 8 + GERMAN * 30
    texts = Texts.of_strings(
        [GERMAN, CHINESE, "THE PACKAGE MANAGER CHECKS EVERY FILE.".replace(" ", "\xa0"), late_german]
    )
    assert reasons_of(language.judge(texts, DocumentSettings(language="DE,en"))) == ["", "language", "", ""]
    assert reasons_of(language.judge(texts, DocumentSettings(language="de"))) == ["", "language", "language", ""]


def test_a_run_of_a_test_text_is_an_overlap_and_a_short_text_only_as_a_whole_document():
    items = words(random.Random(0), 60)
    long, medium, short = (" ".join(part) for part in (items[:30], items[30:39], items[40:45]))
    index = RunIndex.of([Texts.of_strings([long, medium]), Texts.of_strings([short, CHINESE, ""])], 12)
    documents = {
        f"{_PAGE} {', '.join(items[5:17]).upper()}. {page(1)}": True,
        f"{_PAGE} {' '.join(items[5:16])} {page(1)}": False,
        f"{_PAGE} {medium}": True,
        f"{_PAGE} {' '.join(items[30:38])}": False,
        f"{short.title()}?": True,
        f"{short} {_PAGE}": False,
        f"他说{CHINESE[5:35]}就走了": True,
        f"他说{CHINESE[5:20]}就走了": False,
        "": False,
    }
    assert index.judge(Texts.of_strings(list(documents))).reasons.astype(bool).tolist() == list(documents.values())


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Ask <a.b+c@mail.example.org>, or jörg@müller.de.", "Ask <email@example.com>, or email@example.com."),
        ("请联系li@example.cn谢谢", "请联系email@example.com谢谢"),
        ("From 8.8.8.8:53, 10.0.0.7/24 and 192.168.1.1.", "From 192.0.2.1:53, 192.0.2.1/24 and 192.0.2.1."),
        ("At [2a00:1450:4001:81b::200e]:443 or fe80::1: down", "At [2001:db8::1]:443 or 2001:db8::1: down"),
        ("v1.2.3.4, version 1.2.3.4, 1.2.3.4.5, 300.1.1.1, 127.0.0.1, 255.255.255.0", None),
        ("@name, a@b, react@18.2.0, 2024:10:05, face::feed and std::vector", None),
    ],
)
def test_addresses_are_masked_and_their_lookalikes_are_not(text, masked):
    assert strings(pii.mask(Texts.of_strings(["before", text, "after"])).texts) == ["before", masked or text, "after"]


def test_repeated_lines_go_and_the_paragraphs_around_them_stay_apart():
    documents = ["Menu\n\nOne\n\n  Menu \n\nTwo\n---\nMenu", "Three\nMenu\nFour\n---\n\nFour", "Menu\n---"]
    lines, counts = repeated_lines.count_lines(texts := Texts.of_strings(documents))
    assert sorted(counts) == [1, 1, 1, 1, 3]
    verdict = repeated_lines.remove_lines(texts, lines[counts > 1])
    assert strings(verdict.texts)[:2] == ["One\n\nTwo\n---", "Three\nFour\n---\n\nFour"]
    assert (reasons_of(verdict), verdict.edits) == (["", "", "only_repeated_lines"], {"removed_repeated_lines": 5})
