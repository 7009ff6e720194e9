"""Match, Link and Settle: from the chunks' keys to each document's cluster.

Match and Link run on all workers. Settle is one pass over the few links that reach from one range to an earlier one.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.system.scratch import scratch_folder
from maskmill_pipeline.cleaning import clusters
from maskmill_pipeline.cleaning.stages.cleaning import JUDGED, LINKED, SETTLED, numbered, put_arrays, read_arrays
from maskmill_pipeline.cleaning.stages.workshop import Workshop

_LINKS_AT_ONCE = 1 << 20


def match_keys(shop: Workshop, part: int, carried: Iterable[bytes]) -> None:
    """Link the documents that share one of this part's keys, and send each link to its later document's range."""
    if not shop.links.has(part):
        _, links = clusters.match(shop.keys.receive_all(part, carried))
        shop.links.store(part, links, _ranges_of(shop, links["later"]))


def link_range(shop: Workshop, number: int, carried: Iterable[bytes]) -> None:
    """Apply a range's links, and store its members with the links that are left for earlier ranges."""
    if shop.scratch.exists(name := numbered(LINKED, number)):
        return
    chunks = [at for at, placed in enumerate(shop.plan.chunks) if placed.range == number]
    members = np.concatenate([read_arrays(shop.scratch, numbered(JUDGED, at))["members"] for at in chunks])
    first = shop.plan.range_starts[number]
    left = [clusters.join(members, first, links) for links in shop.links.receive(number, carried)]
    put_arrays(shop.scratch, name, members=members, left=np.concatenate([np.empty(0, clusters.LINK), *left]))


def settle(shop: Workshop) -> None:
    """Apply the links that are left, from the last range to the first, and store each range's final members."""
    with scratch_folder() as folder:
        for number in reversed(range(shop.plan.ranges)):
            stored, first = read_arrays(shop.scratch, numbered(LINKED, number)), shop.plan.range_starts[number]
            _pass_on(shop, stored["left"], folder)
            for links in _waiting(folder / f"{number}.links"):
                _pass_on(shop, clusters.join(stored["members"], first, links), folder)
            np.save(folder / f"{number}.npy", stored["members"])
        for number in range(shop.plan.ranges):
            members = np.load(folder / f"{number}.npy")
            if shop.settings.keep_dropped:
                _point_to_firsts(shop, number, members, folder)
            put_arrays(shop.scratch, numbered(SETTLED, number), members=members)


def _ranges_of(shop: Workshop, documents: Array) -> Array:
    return np.searchsorted(shop.plan.range_starts, documents, "right") - 1


def _by_range(shop: Workshop, documents: Array) -> Iterator[tuple[int, Array]]:
    """Yield each range that holds some of the documents, and the places of those in the array."""
    ranges = _ranges_of(shop, documents)
    order = np.argsort(ranges)
    numbers, starts = np.unique(ranges[order], return_index=True)
    return zip(numbers.tolist(), np.split(order, starts[1:]), strict=False)


def _pass_on(shop: Workshop, links: Array, folder: Path) -> None:
    for number, places in _by_range(shop, links["later"]):
        with (folder / f"{number}.links").open("ab") as file:
            file.write(links[places].tobytes())


def _waiting(path: Path) -> Iterator[Array]:
    if path.exists():
        with path.open("rb") as file:
            while block := file.read(_LINKS_AT_ONCE * clusters.LINK.itemsize):
                yield np.frombuffer(block, clusters.LINK)


def _point_to_firsts(shop: Workshop, number: int, members: Array, folder: Path) -> None:
    """Make each parent the first of its cluster, which no order of work changes. Earlier ranges' already are."""
    starts, parents = shop.plan.range_starts, members["parent"]
    outside = np.flatnonzero(parents < starts[number])
    for earlier, places in _by_range(shop, parents[outside]):
        theirs = np.load(folder / f"{earlier}.npy", mmap_mode="r")["parent"]
        parents[outside[places]] = theirs[parents[outside[places]] - starts[earlier]]
    clusters.flatten(members, starts[number])
    np.save(folder / f"{number}.npy", members)
