import numpy as np

from maskmill.numeric import draws


def test_keys_are_splitmix64():
    """The generator's published first outputs for a state of zero."""
    assert draws.keys(np.uint64(0), np.arange(3)).tolist() == [
        0xE220A8397B1DCDAF,
        0x6E789E6AA1B965F4,
        0x06C45D188009454F,
    ]


def test_bounded_draws_are_uniform():
    counter = np.array([draws.stream(1, "test")])
    counts = np.bincount([draws.below(counter, 7) for _ in range(70_000)])
    assert len(counts) == 7
    assert np.abs(counts - 10_000).max() < 400


def test_a_permutation_depends_on_its_key():
    first, second = (draws.permutation(draws.stream(seed), 100).tolist() for seed in (1, 2))
    assert sorted(first) == sorted(second) == list(range(100))
    assert first != second
