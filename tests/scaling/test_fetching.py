"""A machine fetches about its own share of a dataset, as the bucket's requests show."""

import itertools
import threading
from collections import Counter
from fractions import Fraction
from urllib.parse import unquote

import pytest

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill_trainer.data.loader import Feed, Loader
from tests import stores
from tests.refusals import refused
from tests.samples import files_of, numbered_documents, plain, write_corpus
from tests.stages import prepared, running_on, this_process

BATCH, TRACKS = 256, 4


@pytest.fixture(scope="module")
def local(tmp_path_factory, vocab):
    folder = tmp_path_factory.mktemp("many shards")
    corpus = write_corpus(folder / "corpus.txt", numbered_documents(1000))
    with running_on(this_process):
        return prepared(folder / "data", corpus, tokenizer=vocab, max_seq_length=32, dupe_factor=4, shard_size="32kB")


class Machines:
    """Each has a cache of its own, and reaches the bucket through a server that counts what it is asked for."""

    def __init__(self, url, counter, monkeypatch, folder):
        self._url, self._counter, self._monkeypatch = url, counter, monkeypatch
        self._caches = (folder / f"cache-{number}" for number in itertools.count())

    def run(self, ranks, world_size, steps, tracks=TRACKS):
        """Return a new machine's batches by rank, and how often it has fetched each shard."""
        self._monkeypatch.setenv("MASKMILL_CACHE", str(next(self._caches)))
        self._counter.requests.clear()
        loaders = {rank: loader_of(Dataset(self._url), tracks) for rank in ranks}
        batches = [[loaders[rank].batch(step, rank, world_size) for rank in ranks] for step in range(steps)]
        for thread in threading.enumerate():
            if thread.name == "maskmill-fetch":
                thread.join()
        paths = [unquote(path) for method, path, _ in self._counter.requests if method == "GET"]
        return batches, Counter(path[path.index("train/") :] for path in paths if path.endswith(".parquet"))


def loader_of(dataset, tracks):
    return Loader([Feed(dataset, 1, 4, tracks=tracks)], [Fraction(1)], BATCH)


@pytest.fixture
def machines(s3, seaweedfs, local, monkeypatch, tmp_path):
    stores.upload(files_of(local.folder.path), s3)
    with stores.serving(counter := stores.Faults(seaweedfs, every=10**9)) as port:
        stores.use_endpoint(monkeypatch, "AWS_ENDPOINT_URL", port)
        yield Machines(s3, counter, monkeypatch, tmp_path)


@pytest.mark.servers
def test_four_machines_fetch_a_quarter_each_and_draw_the_batches_of_one(machines, local):
    split = local.split("train")
    sizes, steps = {shard.path: shard.bytes for shard in split.shards}, split.rows // BATCH

    def share(fetched):
        return sum(sizes[path] * times for path, times in fetched.items()) / sum(sizes.values())

    batches, fetched = zip(*(machines.run([first, first + 1], 8, steps) for first in range(0, 8, 2)), strict=True)
    assert all(0.24 < share(own) < 0.32 for own in fetched)
    alone = loader_of(local, TRACKS)
    for step in range(0, steps, 7):
        assert plain(Examples.join([part for own in batches for part in own[step]])) == plain(alone.batch(step))
    # The first version of the sampler spares a machine only a few shards, and those as each is a single block.
    assert share(machines.run([2, 3], 8, steps, tracks=1)[1]) > 0.75


@pytest.mark.servers
def test_a_small_cache_fetches_no_shard_again_for_each_block_and_each_is_checked(machines, local, s3, monkeypatch):
    monkeypatch.setenv("MASKMILL_CACHE_SIZE", "1kB")
    monkeypatch.setattr("functools.lru_cache", lambda maxsize: lambda function: function)  # As if each block were new.
    first = local.split("train").shards[:TRACKS]
    assert machines.run([0], 1, steps=3)[1] == {shard.path: 1 for shard in first}
    stores.upload({first[2].path: local.folder.read(first[1].path)}, s3)
    with refused(f"{first[2].path} does not match its checksum"):
        machines.run([0], 1, steps=1)
