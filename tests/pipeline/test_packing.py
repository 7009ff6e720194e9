import collections

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from maskmill.data.examples import Examples
from maskmill.data.inspection.verify import verify
from maskmill.numeric.arrays import offsets_of
from maskmill_pipeline.recipes.best_fit import best_fit, fill_gaps
from maskmill_pipeline.recipes.single import cut_into_parts
from tests.samples import CLS, SEP, numbered_documents, ragged, whole_split, write_corpus


@given(st.integers(5, 300).flatmap(lambda most: st.tuples(st.just(most), st.lists(st.integers(1, most), max_size=60))))
def test_the_kernel_leaves_the_rooms_that_plain_best_fit_leaves(case):
    capacity, sizes = case
    rooms = []
    for size in sorted(sizes, reverse=True):
        room = min((room for room in rooms if room >= size), default=None)
        if room is not None:
            rooms.remove(room)
        rooms.append((capacity if room is None else room) - size)
    loads = np.bincount(best_fit(np.array(sizes, np.int64), capacity), sizes)
    assert sorted(capacity - loads) == sorted(rooms)


@given(st.lists(st.integers(1, 400), min_size=1, max_size=80), st.integers(20, 200))
def test_filling_gaps_keeps_every_token_once_and_every_short_document_whole(sizes, length):
    offsets = offsets_of(np.array(sizes))
    parts = cut_into_parts(offsets, length - 2)
    is_cut = np.repeat(sizes, sizes)[parts[:, 0]] > length - 2
    before = best_fit(parts[:, 1] - parts[:, 0] + 2, length)
    filled, rows = fill_gaps(parts, before, is_cut, length)
    assert sorted(at for start, end in filled for at in range(start, end)) == list(range(sum(sizes)))
    assert set(map(tuple, parts[~is_cut])) <= set(map(tuple, filled))
    assert set(offsets[:-1]) <= set(filled[:, 0])
    loads = np.bincount(rows, filled[:, 1] - filled[:, 0] + 2)
    assert (loads.min() > 0, loads.max() <= length, rows.max() <= before.max()) == (True, True, True)


def test_rows_are_full_of_whole_documents_and_no_token_is_lost(packed, tokenizer):
    texts = [tokenizer.backend.encode("\n".join(lines)).ids for lines in numbered_documents(300)]
    found = Examples.join([whole_split(packed), whole_split(packed, "eval")]).documents()
    documents = ragged(found.original_ids, found.token_offsets)
    assert {tuple(ids) for ids in texts if len(ids) <= 128} <= set(map(tuple, documents))
    assert max(map(len, texts)) > 128
    counts = [collections.Counter(index for ids in each for index in ids[1:-1]) for each in (texts, documents)]
    assert counts[0] == counts[1]
    assert whole_split(packed).lengths.mean() > 0.97 * 128
    assert verify(packed) == []


def test_each_document_has_its_own_masks_at_30_percent_and_15_when_held_out(packed):
    for split, rate in (("train", 0.3), ("eval", 0.15)):
        documents = Examples.join(list(packed.masked_blocks(split))).documents()
        assert np.diff(documents.mask_offsets).tolist() == np.rint((documents.lengths - 2) * rate).clip(1).tolist()
        assert not np.isin(documents.masked_lm_ids, [CLS, SEP]).any()


def test_a_byte_level_tokenizer_sees_a_documents_line_ends_also_in_tfrecords(make, tmp_path, tokenizer_paths):
    texts = numbered_documents(30)
    settings = {"recipe": "modernbert", "format": "tfrecord", "whole_word": True, "eval_fraction": 0.1}
    dataset = make(write_corpus(tmp_path / "text.txt", texts), tokenizer=tokenizer_paths["bpe"], **settings)
    found = Examples.join([whole_split(dataset), whole_split(dataset, "eval")]).documents()
    decoded = dataset.tokenizer.backend.decode_batch(ragged(found.original_ids, found.token_offsets))
    assert (sorted(decoded), verify(dataset)) == (sorted(map("\n".join, texts)), [])
