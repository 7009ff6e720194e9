import numpy as np
import pytest

from maskmill.numeric import draws
from maskmill_pipeline.stages.held_out import DEFAULT_BYTES, LowestHashes, choose_held_out


def held(documents, size, fraction=None):
    hashes = draws.keys(draws.stream("documents"), np.arange(documents))
    lowest = LowestHashes()
    for part in np.array_split(np.tile(hashes, 2), 5):
        lowest = lowest.merge(LowestHashes.of(part, np.full(len(part), size)))
    return int((hashes < choose_held_out(lowest.one_copy_each(), fraction).below).sum())


@pytest.mark.parametrize(
    ("documents", "fraction", "expected"),
    [(19, None, 0), (20, None, 2), (1000, None, 10), (1000, 0, 0), (1000, 0.25, 250), (4, 0.1, 2), (3, 0.5, 0)],
)
def test_small_corpora_are_counted_exactly(documents, fraction, expected):
    assert held(documents, 100, fraction) == expected


@pytest.mark.parametrize("size", [300, 50_000])
def test_the_default_is_capped(size):
    assert held(2_000_000, size) * size == pytest.approx(DEFAULT_BYTES, rel=0.03)


def test_a_given_fraction_is_not_capped():
    assert held(500_000, 50_000, 0.1) == pytest.approx(50_000, rel=0.02)
