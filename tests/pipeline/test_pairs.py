import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from maskmill.numeric import draws
from maskmill.specs.data import ExampleSettings
from maskmill_pipeline.recipes import CUTTERS
from maskmill_pipeline.recipes.bucket import CutSettings
from maskmill_pipeline.recipes.words import WordStarts
from tests.samples import IDS, bucket_of, documents_in, segments_of, whole_split

KEY = draws.stream("test")


def paired(tokenizer, bucket, **settings):
    settings = ExampleSettings(**settings)
    continues = WordStarts(settings, tokenizer).continues
    own = CutSettings(settings.max_seq_length, tokenizer.special_ids, continues, settings.short_seq_prob)
    pairer = CUTTERS[settings.recipe](bucket, own)
    table, dropped = pairer.draw(KEY)
    examples = pairer.lay_out(table)
    return list(zip(segments_of(examples), examples.next_sentence_labels.tolist(), strict=True)), dropped


def plain_pairs(documents, index, room, short_prob, swaps):
    """BERT's and ALBERT's recipe on lists, draw for draw. Yields (A, B), the label, and the tokens dropped."""
    counter, sentences = draws.keys(KEY, np.array([index])), documents[index]

    def take(source, target):
        return next((source[:n] for n in range(1, len(source)) if sum(map(len, source[:n])) >= target), source)

    target = 2 + draws.below(counter, room - 1) if draws.uniform(counter) < short_prob else room
    while sentences:
        chunk = take(sentences, target)
        a_end = 1 + draws.below(counter, len(chunk) - 1)
        a, b = list(itertools.chain(*chunk[:a_end])), list(itertools.chain(*chunk[a_end:]))
        label = len(chunk) == 1 or draws.uniform(counter) < 0.5
        is_random = len(chunk) == 1 if swaps else label
        if label and not is_random:
            a, b = b, a
        if is_random:
            other = (documents[:index] + documents[index + 1 :])[draws.below(counter, len(documents) - 1)]
            b = list(itertools.chain(*take(other[draws.below(counter, len(other)) :], target - len(a))))
        dropped = max(0, len(a) + len(b) - room)
        for _ in range(dropped):
            (a if len(a) > len(b) else b).pop(0 if draws.uniform(counter) < 0.5 else -1)
        yield (a, b), int(label), dropped
        sentences = sentences[a_end if is_random else len(chunk) :]


@given(st.data(), st.integers(2, 30), st.sampled_from([0, 0.5, 1]), st.sampled_from(["bert", "albert"]))
def test_pairs_match_the_plain_twin(tokenizer, data, room, short_prob, recipe):
    shape = data.draw(st.lists(st.lists(st.integers(1, room), min_size=1, max_size=9), min_size=2, max_size=5))
    numbers = itertools.count(IDS["d0"])
    documents = [[list(itertools.islice(numbers, length)) for length in lengths] for lengths in shape]
    expected = [
        pair
        for index in range(len(documents))
        for pair in plain_pairs(documents, index, room, short_prob, recipe == "albert")
    ]
    pairs, dropped = paired(
        tokenizer, bucket_of(documents), max_seq_length=room + 3, short_seq_prob=short_prob, recipe=recipe
    )
    assert pairs == [(segments, label) for segments, label, _ in expected]
    assert dropped == sum(count for _, _, count in expected)


def test_a_random_segment_never_comes_from_a_copy_of_the_document(tokenizer):
    cat, dog = IDS["cat"], IDS["dog"]
    pairs, _ = paired(tokenizer, bucket_of([[[cat]]] * 500 + [[[dog]]], hashes=[1] * 500 + [2]))
    assert pairs == [(([cat], [dog]), 1)] * 500 + [(([dog], [cat]), 1)]


def test_a_very_long_line_is_split_between_words_and_not_thrown_away(tokenizer):
    lines = [
        [piece for word in range(first, first + 600) for piece in (IDS[f"d{word}"], IDS["##ing"], IDS["##s"])]
        for first in (0, 600)
    ]
    pairs, _ = paired(tokenizer, bucket_of([[line] for line in lines]), short_seq_prob=0)
    own_text = [a if label else a + b for (a, b), label in pairs]
    assert len(documents_in(itertools.chain(*own_text))) > 0.8 * 1200
    assert 0.3 < np.mean([label for _, label in pairs]) < 0.7
    untruncated = [(a, b) for (a, b), _ in pairs if len(a) + len(b) < 125]
    assert untruncated
    assert all(documents_in(a[:1]) and documents_in(b[:1]) for a, b in untruncated)


def test_labels_tell_the_truth_in_a_prepared_dataset(dataset):
    examples, checked = whole_split(dataset), 0
    for (a, b), label in zip(segments_of(examples), examples.next_sentence_labels, strict=True):
        if documents_in(a) and documents_in(b):
            assert (len(documents_in(a)), len(documents_in(b)), documents_in(a) != documents_in(b)) == (1, 1, label)
            checked += 1
    assert checked > 0.9 * len(examples)
