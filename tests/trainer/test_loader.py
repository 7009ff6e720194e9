import hashlib
import itertools
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill_trainer.data.loader import Feed, Loader, usual_tracks
from maskmill_trainer.data.sampler import Sampler
from tests.samples import plain, ragged, whole_split


class Steps(Sampler):
    def __init__(self, shard_rows, block_rows, batch_size, lanes, seed, tracks=1):
        super().__init__(shard_rows, block_rows, lanes, seed, tracks)
        self.batch = lambda step: self.take(step * batch_size, (step + 1) * batch_size)


def sequence(sampler, steps):
    return [tuple(example[1:]) for step in steps for example in sampler.batch(step).tolist()]


@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=6).filter(sum),
    st.integers(1, 8),
    st.integers(1, 40),
    st.integers(1, 5),
    st.integers(1, 4),
)
def test_each_example_appears_once_an_epoch_and_any_step_can_be_sought(
    shard_rows, block_rows, batch_size, lanes, tracks
):
    total = sum(shard_rows)
    steps = range(-(-3 * total // batch_size))
    drawn = sequence(Steps(shard_rows, block_rows, batch_size, lanes, 1, tracks), steps)
    assert len(drawn) == len(steps) * batch_size
    everything = [(shard, *divmod(row, block_rows)) for shard, rows in enumerate(shard_rows) for row in range(rows)]
    for epoch in range(3):
        assert sorted(drawn[epoch * total : (epoch + 1) * total]) == everything
    assert sequence(Steps(shard_rows, block_rows, batch_size, lanes, 1, tracks), steps[-1:]) == drawn[-batch_size:]


@pytest.mark.parametrize(("tracks", "digest"), [(1, "b6c487d4b604"), (4, "90502f25381e")])
def test_each_version_keeps_its_order(tracks, digest):
    """One track is version 1. Stored runs depend on these, so no expected value may change."""
    drawn = Sampler([50, 0, 33, 71, 8, 64, 19], 8, 5, 12345, tracks).take(0, 1000)
    assert hashlib.sha256(drawn.astype("<i8").tobytes()).hexdigest()[:12] == digest


def test_a_batch_of_many_tracks_has_as_many_shards_and_new_company_in_each_epoch():
    sampler = Steps([640] * 64, 64, 512, 32, seed=1, tracks=8)
    batches = [[set(sequence(sampler, [80 * epoch + step])) for step in range(80)] for epoch in (0, 1)]
    assert min(len({example[0] for example in batch}) for epoch in batches for batch in epoch) >= 8
    assert max(len(first & second) for first, second in itertools.product(*batches)) < 512 / 5


def test_tracks_divide_the_batch_and_leave_a_small_one_whole():
    assert list(map(usual_tracks, [1, 127, 128, 256, 1000, 4099, 8192, 65536])) == [1, 1, 2, 4, 10, 1, 64, 64]


@pytest.mark.parametrize("world_size", [2, 3, 8])
def test_in_a_mix_of_tracks_the_ranks_make_up_one_batch_and_keep_to_their_tracks(dataset, dynamic, world_size):
    def rows(*batches):
        return sorted(row for batch in batches for row in ragged(batch.input_ids, batch.token_offsets))

    feeds, tracks = [Feed(each, 1, 4, start=3, tracks=4) for each in (dataset, dynamic)], set()
    loader = Loader(feeds, [Fraction(7), Fraction(3)], 24)
    for step in range(0, 400, 23):
        assert rows(*(loader.batch(step, rank, world_size) for rank in range(world_size))) == rows(loader.batch(step))
    assert loader.positions(1000) == [3 + 16_800, 3 + 7200]
    for feed in feeds:
        feed.examples = lambda start, stop, own, *_, feed=feed: tracks.update(
            feed.ordered(start, stop, stop - start)[0][own] % 4
        )
    for step in range(50):
        loader.parts(step, rank=1, world_size=world_size)
    assert tracks == {2: {2, 3}, 3: {1, 2}, 8: {0}}[world_size]


def test_epochs_and_seeds_give_other_orders():
    orders = [tuple(sequence(Steps([50] * 4, 10, 200, 4, seed), [epoch])) for seed in (1, 2) for epoch in (0, 1)]
    assert len(set(orders)) == 4


def test_the_first_epoch_depends_only_on_the_shards_reached():
    early, later = (sequence(Steps([40, 40, *rest], 10, 8, 4, seed=1), range(10)) for rest in ([], [33, 7]))
    assert early == later


def test_a_batch_reads_no_more_blocks_than_two_windows():
    sampler = Steps([1000] * 20, 64, 32, 8, seed=1)
    assert max(len(np.unique(sampler.batch(step)[:, 1:3], axis=0)) for step in range(1500)) <= 16


def test_an_epoch_is_the_dataset_in_either_format(datasets):
    stored = whole_split(datasets["parquet"])
    epochs = [Examples.join([Loader.of(dataset, len(stored), seed=3).batch(0)]) for dataset in datasets.values()]
    assert plain(epochs[0]) == plain(epochs[1]) != plain(stored)
    assert sorted(ragged(epochs[0].input_ids, epochs[0].token_offsets)) == sorted(
        ragged(stored.input_ids, stored.token_offsets)
    )


@pytest.mark.parametrize("name", ["dynamic", "dataset"])  # One shard, and three of unequal size.
@pytest.mark.parametrize("world_size", [2, 3, 7])
def test_the_ranks_shares_make_up_the_same_batch_with_the_same_masks(request, name, world_size):
    data = request.getfixturevalue(name)
    whole, *ranks = (Loader.of(data, 7, seed=1, lanes=2) for _ in range(1 + world_size))
    for step in range(0, 2000, 37):
        shares = [loader.batch(step, rank, world_size) for rank, loader in enumerate(ranks)]
        assert plain(Examples.join(shares)) == plain(whole.batch(step))
        assert min(map(len, shares)) == 7 // world_size


def masks_by_example(dataset, batch_size, seed, epoch):
    loader, rows = Loader.of(dataset, batch_size, seed, lanes=1), dataset.split("train").rows
    drawn = Examples.join(
        [loader.batch(step) for step in range(epoch * rows // batch_size, (epoch + 1) * rows // batch_size)]
    )
    originals, shown = (ragged(ids, drawn.token_offsets) for ids in (drawn.original_ids, drawn.input_ids))
    return dict(zip(map(tuple, originals), shown, strict=True))


def test_a_dynamic_mask_depends_on_seed_epoch_and_example_alone(dynamic):
    rows = dynamic.split("train").rows
    draws = [masks_by_example(dynamic, rows, seed, epoch) for seed in (1, 2) for epoch in (0, 1)]
    assert masks_by_example(dynamic, 1, seed=1, epoch=1) == draws[1]
    for first, second in itertools.combinations(draws, 2):
        assert len(first) == len(second) == rows
        assert sum(first[example] == second[example] for example in first) < rows / 10


def test_memory_is_flat_from_10_shards_to_1000(dataset):
    def peak(count):
        repeated, split = Dataset(str(dataset.folder)), dataset.split("train")
        splits = {"train": split.model_copy(update={"shards": split.shards[:1] * count})}
        repeated.manifest = dataset.manifest.model_copy(update={"splits": splits})
        tracemalloc.start()
        loader = Loader.of(repeated, 4, seed=1)
        for shard in range(0, count, max(2, count // 100)):  # Far enough apart that each batch reads new blocks.
            loader.batch(shard * split.shards[0].rows // 4)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(1000) < 1.2 * peak(10)
