"""Intervals must cover a truth that we know, where a group's items are correlated and its sizes uneven."""

import numpy as np
import pytest

from maskmill_trainer.judging.intervals import ExampleMoments, Interval, paired_bootstrap, ratio_interval

TRUTH = 6.0


def losses_of_documents(generator, documents):
    """Return each token's loss and its document. Documents differ in length and in how hard they are."""
    groups = np.repeat(np.arange(documents), 1 + generator.lognormal(2.5, 1, documents).astype(int))
    return generator.normal(0, 0.7, documents)[groups] + generator.gamma(4, TRUTH / 4, len(groups)), groups


def coverage(interval_of, documents, trials):
    generator = np.random.default_rng(documents)
    intervals = (interval_of(*losses_of_documents(generator, documents)) for _ in range(trials))
    return np.mean([interval.low <= TRUTH <= interval.high for interval in intervals])


def by_document(losses, groups):
    return ratio_interval(np.bincount(groups, losses), np.bincount(groups))


@pytest.mark.parametrize("documents", [3, 10, 100])
def test_the_jackknife_covers_the_truth(documents):
    assert 0.93 < coverage(by_document, documents, 2000) < 0.97


def test_tokens_as_units_would_not():
    assert coverage(lambda losses, _: ratio_interval(losses, np.ones(len(losses))), 100, 300) < 0.8


def test_the_bootstrap_covers_the_truth():
    def drawn(losses, groups):
        return paired_bootstrap([lambda items: losses[items].mean()], groups, resamples=150)[0].own

    assert 0.88 < coverage(drawn, 40, 150) < 0.99


def test_pairing_finds_a_difference_that_the_own_intervals_hide():
    losses, groups = losses_of_documents(np.random.default_rng(0), 30)
    metrics = [lambda items, less=less: losses[items].mean() - less for less in (0, 0, 0.01)]
    first, same, better = paired_bootstrap(metrics, groups.astype(str), resamples=100)
    assert same.difference == (0, 0, 0)
    assert not same.difference.excludes_zero
    assert better.own.high > first.own.low
    assert better.difference.excludes_zero


def test_one_group_gives_no_bounds():
    assert ratio_interval(np.array([6.0, 0]), np.array([2, 0])) == Interval(3, None, None)
    assert paired_bootstrap([len], np.zeros(4))[0].own == Interval(4, None, None)


@pytest.mark.parametrize(("documents", "least", "most"), [(3, 0.92, 1), (40, 0.92, 0.995)])
def test_the_bound_without_document_ids_covers_the_truth(documents, least, most):
    """Documents have uneven numbers of examples, and half of what an example's tokens share is their document's."""
    generator, covered = np.random.default_rng(0), []
    for _ in range(600):
        owners = np.repeat(np.arange(documents), 1 + generator.lognormal(1.5, 0.8, documents).astype(int))
        levels = generator.normal(0, 0.5, documents)[owners] + generator.normal(0, 0.5, len(owners))
        rows = np.repeat(np.arange(len(owners)), 19)
        moments = ExampleMoments()
        moments.add(levels[rows] + generator.gamma(4, TRUTH / 4, len(rows)), rows, np.bincount(rows))
        interval = moments.interval(len(owners) / documents, documents)
        covered.append(interval.low <= TRUTH <= interval.high)
    assert least < np.mean(covered) <= most
