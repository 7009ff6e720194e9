import concurrent.futures
import fcntl
import random
import threading

import pytest

from maskmill.storage.shard_cache import ShardCache


def read(cache, key, fills):
    def fill(folder):
        fills.append(key)
        folder.put("shard", key.encode())

    with cache.holding(key, 10, fill) as folder:
        return folder.read("shard").decode()


def test_the_least_recently_used_goes_first_and_one_in_use_never(tmp_path):
    cache, fills = ShardCache(tmp_path, 30), []
    with cache.holding("f", 10, lambda folder: folder.put("shard", b"held")) as held:
        for key in "abacab":
            read(cache, key, fills)
        assert held.read("shard") == b"held"
    assert fills == list("abcb")
    assert len(list(tmp_path.iterdir())) == 3


def test_readers_at_once_fetch_a_shard_once_and_never_see_one_vanish(tmp_path):
    keys = random.Random(0).choices("abcdef", k=300)
    for limit, most_fills in ((60, 6), (20, 600)):
        fills = []
        with concurrent.futures.ThreadPoolExecutor(6) as pool:
            found = pool.map(read, [ShardCache(tmp_path / str(limit), limit) for _ in keys], keys, [fills] * 300)
            assert list(found) == keys
        assert len(fills) <= most_fills


def test_a_fetch_that_failed_is_not_taken_for_a_shard(tmp_path):
    def broken(folder):
        folder.put("shard", b"half")
        raise ConnectionError

    cache = ShardCache(tmp_path, 30)
    with pytest.raises(ConnectionError), cache.holding("a", 10, broken):
        pass
    assert read(cache, "a", []) == "a"


def test_ranks_that_miss_together_all_get_an_entry_that_the_first_keeps(tmp_path, monkeypatch):
    """Each keeps a checkpoint's entry until its process ends, and meanwhile waits for the others."""
    missed, holding, late = threading.Barrier(2), threading.Barrier(2), threading.Event()
    flock, fills = fcntl.flock, []

    def in_the_worst_order(descriptor, mode):
        if mode == fcntl.LOCK_EX and missed.wait(10):
            late.wait(10)  # One of the two asks for its lock only when the other has the entry.
        flock(descriptor, mode)

    def rank(_):
        with ShardCache(tmp_path, 30).holding("a", 10, fills.append):
            late.set()
            holding.wait(10)

    monkeypatch.setattr(fcntl, "flock", in_the_worst_order)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(rank, range(2)))
    assert len(fills) == 1
