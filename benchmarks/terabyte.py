"""The real planner, exchange and sampler on a corpus that exists only as its counts.

    python -m benchmarks.terabyte [--size 1TB] [--ranks 256] [--ranks-a-machine 8] [--batch-size 8192]

The counts are those of `benchmarks.scaling` on English, multiplied up. No text is read and no shard is written: one
chunk and one relay carry zeros, and the sampler draws from a manifest without files. It measures sizes, not speed.
"""

import argparse
import json
import math
import tempfile
import tracemalloc
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydantic import ByteSize, TypeAdapter

from maskmill import PrepareSpec
from maskmill.data.dataset import Dataset
from maskmill.data.manifest import MANIFEST, Shard, TextCounts
from maskmill.data.unfinished import Receipt
from maskmill.events import ignore
from maskmill.numeric.arrays import offsets_of
from maskmill.system.units import byte_size
from maskmill_pipeline.corpus.files import Input
from maskmill_pipeline.driver import Driver
from maskmill_pipeline.stages import exchange
from maskmill_pipeline.stages.carrying import Blocks
from maskmill_pipeline.stages.held_out import LowestHashes
from maskmill_pipeline.stages.plan import make_plan
from maskmill_pipeline.stages.scan import Census, Chunk, ScannedUnit, Tally
from maskmill_trainer.data.loader import Loader, share_of

# For each byte of text.
DOCUMENTS, LINES, TOKENS, EXAMPLES = 1 / 2900, 0.0125, 0.301, 0.00107
BYTES_AN_EXAMPLE = 714
SHARD_SPREAD = 0.02  # The standard deviation of the shards' rows, as a share of their mean.


class Simulation:
    def __init__(self, size: int, folder: Path) -> None:
        """Plan `size` bytes of text for a cluster, with one pass of the `bert` recipe at length 512."""
        self.size, self._folder, self._draw = size, folder, np.random.default_rng(0)
        (vocab := folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nword\n##s\n")
        settings = {"max_seq_length": 512, "dupe_factor": 1, "runner": "DaskRunner"}
        spec = PrepareSpec.parse({"inputs": ["corpus"], "tokenizer": str(vocab), "out": str(folder), **settings})
        inputs = [Input("corpus", "train", {"corpus": size}, {"corpus": ""})]
        preparation = Driver(spec, inputs, ignore).preparation
        self._chunk_bytes = size // math.ceil(size / preparation.unit_size)
        self.plan = make_plan(preparation.plan, inputs, self._census())
        self.route = exchange.route_of(self.plan, preparation.exchange.coding, is_text=True, is_distributed=True)
        self._carrier = exchange.carrier_of(preparation.folders, self.plan, self.route, spills=False)

    def _census(self) -> Census:
        size, documents = self._chunk_bytes, round(self._chunk_bytes * DOCUMENTS)
        tally = Tally(documents, documents, round(size * LINES), size, pairable_bytes=size)
        units = [ScannedUnit(0, tally, [Chunk(f"{n}", documents, size)], Counter()) for n in range(self.size // size)]
        lowest = np.cumsum(self._draw.exponential(2**64 / (self.size * DOCUMENTS), 8192)).astype(np.uint64)
        return Census(units, {"train": LowestHashes.of(lowest, np.full(len(lowest), round(1 / DOCUMENTS)))})

    def shuffle(self) -> dict[str, float]:
        """Carry one chunk and one relay, and return what the blocks of all would be."""
        route, documents = self.route, round(self._chunk_bytes * DOCUMENTS)
        record = 2 * (round((TOKENS + LINES) / DOCUMENTS) + 11)  # A document's 16-bit words, with its header.
        zeros = memoryview(bytes(record * documents))

        def chunk() -> Blocks:
            counts = np.bincount(self._draw.integers(route.receivers, size=documents), minlength=route.receivers)
            return Blocks([zeros], offsets_of(record * counts)[None])

        first = [len(block) for _, block in self._carrier.send(0, chunk())]
        figures = {"chunks": route.senders, "buckets": route.receivers, "relays": route.relays}
        carried, blocks, peak = sum(first) * route.senders, len(first) * route.senders, 0
        if route.relays:
            tracemalloc.start()
            gathered = (next(self._carrier.send(sender, chunk()))[1] for sender in route.senders_of_relay(0))
            second = [len(block) for _, block in self._carrier.relay(0, gathered)]
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            carried, blocks = carried + len(zeros) * route.senders, blocks + route.batches * route.receivers
            figures |= {"second_hop_block_bytes": np.mean(second)}
        return figures | {
            "blocks": blocks,
            "carried_bytes": carried,
            "block_bytes": carried / blocks,
            "first_hop_block_bytes": np.mean(first),
            "one_hop_block_bytes": len(zeros) / route.receivers,
            "relay_peak_bytes": peak,
        }

    def dataset(self) -> Dataset:
        """Return the planned dataset, which has a manifest and no shards."""
        paths, text = self.plan.splits["train"].shards, TextCounts(**dict.fromkeys(TextCounts.model_fields, 0))
        counts = self._draw.normal(1, SHARD_SPREAD, len(paths)) * self.size * EXAMPLES / len(paths)
        unused = {"sha256": "", "predictions": 0, "label_1_rows": 0}
        shards = [
            Shard(
                path=path, rows=rows, tokens=round(rows * TOKENS / EXAMPLES), bytes=rows * BYTES_AN_EXAMPLE, **unused
            )
            for path, rows in zip(paths, counts.astype(int).tolist(), strict=True)
        ]
        receipts = {"eval": [], "train": [Receipt(fingerprint="", shard=shard, text=text) for shard in shards]}
        (self._folder / MANIFEST).write_bytes(self.plan.as_manifest(receipts).to_json())
        return Dataset(str(self._folder), checked=False)


def shards_needed(loader: Loader, steps: Iterable[int], ranks: int, ranks_a_machine: int) -> list[set[int]]:
    """Return the shards that each machine's ranks read from in these steps of the first epoch."""
    needed: list[set[int]] = [set() for _ in range(0, ranks, ranks_a_machine)]
    for step in steps:
        (start,), (stop,) = loader.positions(step), loader.positions(step + 1)
        chosen = loader.feeds[0].ordered(start, stop, stop - start)[1]
        for rank in range(ranks):
            needed[rank // ranks_a_machine].update(chosen[share_of(stop - start, rank, ranks), 1].tolist())
    return needed


def fetching(dataset: Dataset, batch_size: int, ranks: int, ranks_a_machine: int) -> dict[str, float]:
    """Return what the machines fetch in an epoch, which is each shard that one of their ranks reads from."""
    loader, split = Loader.of(dataset, batch_size, seed=0), dataset.split("train")
    tracks, steps = loader.feeds[0].tracks, split.rows // batch_size
    # A whole shard lasts many steps, so a few looks find it. At the end, tracks take small parts of others'.
    lasts = min(shard.rows for shard in split.shards) * tracks // batch_size
    end = max(0, steps - 2 * lasts)
    needed = shards_needed(loader, [*range(0, end, max(1, lasts // 2)), *range(end, steps)], ranks, ranks_a_machine)
    assert len(set().union(*needed)) == len(split.shards), "The looks have missed a shard."
    sizes = np.array([shard.bytes for shard in split.shards])
    fetched = [int(sizes[list(own)].sum()) for own in needed]
    return {
        "dataset_bytes": int(sizes.sum()),
        "machines": len(needed),
        "tracks": tracks,
        "share_bytes": sizes.sum() / len(needed),
        "mean_fetched_bytes": np.mean(fetched),
        "most_fetched_bytes": max(fetched),
        "most_fetched_in_shares": round(max(fetched) * len(needed) / sizes.sum(), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=TypeAdapter(ByteSize).validate_python, default=10**12)
    parser.add_argument("--ranks", type=int, default=256)
    parser.add_argument("--ranks-a-machine", type=int, default=8)
    parser.add_argument("--batch-size", type=int, default=8192)
    parser.add_argument("--only-shuffle", action="store_true")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        simulation = Simulation(int(options.size), Path(folder))
        figures = simulation.shuffle()
        if not options.only_shuffle:
            figures |= fetching(simulation.dataset(), options.batch_size, options.ranks, options.ranks_a_machine)
    if options.json:
        print(json.dumps(figures))
        return
    for name, value in figures.items():
        shown = byte_size(value) if name.endswith("_bytes") else f"{value:,}"
        print(f"{name.removesuffix('_bytes').replace('_', ' '):>24}  {shown}")


if __name__ == "__main__":
    main()
