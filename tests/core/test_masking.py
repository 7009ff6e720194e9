import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill.data.masking import Masker, budgets
from maskmill.numeric import draws
from tests.samples import CLS, IDS, MASK, SEP, UNK, VOCABULARY, layout_of, pair_examples, plain, ragged

CAT, ING = IDS["cat"], IDS["##ing"]
segments = st.lists(st.sampled_from([CAT, IDS["dog"], ING, IDS["##s"], UNK]), min_size=1, max_size=30)


def mask(tokenizer, pairs, seed=0, cap=20, **options):
    examples = pair_examples(pairs)
    keys = draws.keys(draws.stream(seed), np.arange(len(pairs)))
    return examples, Masker(tokenizer, layout_of(128, cap, **options)).mask(examples, keys)


def plain_choice(row, budget, whole_word, key):
    """What the kernel must choose, draw for draw."""
    groups = []
    for position, token in enumerate(row):
        if token in (CLS, SEP):
            continue
        if whole_word and VOCABULARY[token].startswith("##") and row[position - 1] not in (CLS, SEP):
            groups[-1].append(position)
        else:
            groups.append([position])
    counter, chosen = np.array([key]), []
    while groups and len(chosen) < budget:
        pick = draws.below(counter, len(groups))
        group, groups[pick] = groups[pick], groups[-1]
        groups.pop()
        chosen += group if len(chosen) + len(group) <= budget else []
    return sorted(chosen) or group[:budget]


@given(
    st.lists(st.tuples(segments, segments), min_size=1, max_size=5),
    st.booleans(),
    st.integers(1, 12),
    st.sampled_from([0.01, 0.15, 1.0]),
)
def test_positions_match_the_plain_twin_and_labels_restore_the_row(tokenizer, pairs, whole_word, cap, probability):
    clean, masked = mask(tokenizer, pairs, cap=cap, whole_word=whole_word, probability=probability)
    keys = draws.keys(draws.stream(0), np.arange(len(pairs)))
    expected = [
        plain_choice(row, min(cap, max(1, round(len(row) * probability))), whole_word, key)
        for row, key in zip(ragged(clean.input_ids, clean.token_offsets), keys, strict=True)
    ]
    assert ragged(masked.masked_lm_positions, masked.mask_offsets) == expected
    assert masked.original_ids.tolist() == clean.input_ids.tolist()


@pytest.mark.parametrize(("length", "budget"), [(5, 1), (10, 2), (30, 4), (128, 19), (512, 77)])
def test_budget_counts_special_tokens_and_rounds_ties_to_even(length, budget):
    assert budgets(layout_of(512, 80))[length] == budget


def test_a_word_never_crosses_a_separator(tokenizer):
    _, masked = mask(tokenizer, [([CAT] * 4, [ING, ING, CAT, CAT])] * 500, cap=3, probability=0.3, whole_word=True)
    rows = ragged(masked.masked_lm_positions, masked.mask_offsets)
    assert all((6 in row) == (7 in row) for row in rows)
    assert any(6 in row and 4 not in row for row in rows)


def test_something_is_masked_even_if_every_word_overshoots(tokenizer):
    _, masked = mask(tokenizer, [([CAT, ING, ING], [CAT, ING, ING])], whole_word=True)
    assert masked.masked_lm_positions.tolist() in ([1], [5])


def test_corruption_is_80_10_10_with_ordinary_tokens_only(tokenizer):
    _, masked = mask(tokenizer, [([CAT] * 60, [CAT] * 65)] * 10_000)
    shown = masked.input_ids[masked.masked_indices]
    assert (shown == MASK).mean() == pytest.approx(0.8, abs=0.005)
    assert (shown == CAT).mean() == pytest.approx(0.1, abs=0.005)
    assert not [VOCABULARY[index] for index in set(shown) - {MASK} if VOCABULARY[index].startswith("[")]
    by_position = np.bincount(masked.masked_lm_positions)
    assert np.abs(by_position[by_position > 0] - 1520).max() < 170


def test_a_mask_depends_on_its_row_and_key_alone(tokenizer):
    masker, examples = (
        Masker(tokenizer, layout_of(128, 20)),
        pair_examples([([CAT] * n, [CAT] * 9) for n in (5, 20, 40)]),
    )
    keys, last = draws.keys(draws.stream(3), np.arange(3)), np.array([2])
    assert plain(masker.mask(examples, keys).take(last)) == plain(masker.mask(examples.take(last), keys[last]))


def run_lengths(masked):
    breaks = np.flatnonzero(np.diff(masked.masked_indices) != 1)
    return np.diff([-1, *breaks, len(masked.masked_indices) - 1])


def test_shorter_ngrams_are_likelier(tokenizer):
    """The budget of 3 is spent on the first draw, or else on runs that are cut to fit what is left."""
    _, masked = mask(tokenizer, [([CAT] * 124, [CAT])] * 20_000, cap=3, ngram=3)
    runs = np.bincount(run_lengths(masked), minlength=4)[1:] / len(masked)
    one, two, three = 6 / 11, 3 / 11, 2 / 11
    assert runs == pytest.approx([3 * one * one + one * (1 - one) + two, one * (1 - one) + two, three], abs=0.06)


def test_an_ngram_is_whole_words_and_stays_on_its_side_of_a_separator(tokenizer):
    _, masked = mask(tokenizer, [([CAT, ING] * 3, [CAT, ING] * 3)] * 2000, probability=0.4, ngram=3, whole_word=True)
    assert set(run_lengths(masked)) == {2, 4, 6}
    assert SEP not in masked.masked_lm_ids


@pytest.mark.parametrize("span", [3, 4, 5, 6, 11])
def test_dna_spans_mask_the_stated_share_for_each_k(tokenizer, span):
    examples = pair_examples([([CAT] * 509, [CAT])] * 600)
    masked = Masker(tokenizer, layout_of(513, 510, span=span)).mask(
        examples, draws.keys(draws.stream(0), np.arange(600))
    )
    assert len(masked.masked_lm_ids) / 510 / 600 == pytest.approx(0.15, abs=0.008)
    lengths = run_lengths(masked)
    assert np.bincount(lengths).argmax() == span
    assert (lengths < span).mean() < 0.06  # Only at the ends of a row.
