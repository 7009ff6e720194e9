"""What `benchmarks.terabyte` shows, in a few steps of its epoch."""

import pytest

from benchmarks.terabyte import Simulation, shards_needed
from maskmill_pipeline.cleaning.clusters import KEY
from maskmill_pipeline.cleaning.stages.exchange import Exchange
from maskmill_pipeline.stages.folders import Folders
from maskmill_trainer.data.loader import Loader


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    return Simulation(10**12, tmp_path_factory.mktemp("terabyte"))


def test_a_terabyte_is_shuffled_in_large_blocks_and_little_memory(simulation):
    figures = simulation.shuffle()
    assert figures["one_hop_block_bytes"] < 3000
    assert min(figures[name] for name in ("block_bytes", "first_hop_block_bytes", "second_hop_block_bytes")) > 256_000
    assert figures["relay_peak_bytes"] < 200 << 20


@pytest.mark.parametrize("is_distributed", [False, True])
def test_so_are_the_keys_of_cleaning_it(tmp_path, is_distributed):
    keys = 15 * 10**12 // 2900
    route = Exchange(Folders(str(tmp_path), is_distributed), "keys", KEY, 30_000, keys // 2_000_000, keys).route
    assert 2 * keys * KEY.itemsize / route.blocks > 256_000


def test_each_of_32_machines_with_8_ranks_needs_its_own_shards_alone(simulation):
    loader = Loader.of(simulation.dataset(), 8192, seed=0)
    needed = shards_needed(loader, range(0, 5000, 250), ranks=256, ranks_a_machine=8)
    assert sorted(shard for own in needed for shard in own) == list(range(32 * 18))
    assert set(map(len, needed)) == {18}
