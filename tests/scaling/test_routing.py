"""An exchange brings each receiver its bytes, in blocks that stay few and large as the corpus grows."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskmill.numeric.arrays import offsets_of
from maskmill.storage.local_folder import LocalFolder
from maskmill_pipeline.stages.carrying import Blocks, Carrier
from maskmill_pipeline.stages.routing import Route


@st.composite
def routes(draw):
    senders, receivers = draw(st.integers(1, 6)), draw(st.integers(1, 7))
    if draw(st.booleans()):
        return Route(senders, receivers)
    return Route(senders, receivers, draw(st.integers(1, receivers)), draw(st.integers(1, senders)))


def grouped(outputs):
    groups = defaultdict(list)
    for key, value in outputs:
        groups[key].append(value)
    return groups


@settings(max_examples=60)
@given(routes(), st.booleans(), st.booleans(), st.integers(0, 9))
def test_each_receiver_gets_its_own_rows_and_no_others(tmp_path_factory, route, through_files, counts_index, seed):
    carrier = Carrier(
        route, LocalFolder(tmp_path_factory.mktemp("files")), through_files, str, "relayed", counts_index
    )
    draw, expected, sent = np.random.default_rng(seed), defaultdict(list), []
    for sender in range(route.senders):
        counts = draw.integers(0, 3, (2, route.receivers)) * draw.integers(0, 2, (2, 1))
        runs = [draw.integers(0, 1 << 60, own.sum()) for own in counts]
        for own, rows in zip(counts, runs, strict=True):
            for receiver, row in zip(np.arange(route.receivers).repeat(own), rows, strict=True):
                expected[receiver].append(row)
        blocks = Blocks([rows.view(np.uint8).data for rows in runs], 8 * np.stack(list(map(offsets_of, counts))))
        carrier.store(sender, blocks)
        sent += carrier.send(sender, blocks if seed % 2 else carrier.stored(sender))
    carried = grouped(sent)
    if route.relays:
        carried = grouped(output for relay in range(route.relays) for output in carrier.relay(relay, carried[relay]))
    for receiver in range(route.receivers):
        received = np.frombuffer(b"".join(carrier.receive(receiver, carried[receiver])), np.int64)
        assert sorted(received) == sorted(expected[receiver])


@pytest.mark.parametrize(("counts_index", "index"), [(True, [24, 25, 28]), (False, [0, 1, 4])])
def test_the_files_are_those_of_earlier_releases(tmp_path, counts_index, index):
    carrier = Carrier(Route(1, 2), LocalFolder(tmp_path), True, str, "relayed", counts_index)
    carrier.store(0, Blocks([memoryview(b"ab"), memoryview(b"cd")], np.array([[0, 1, 2], [0, 0, 2]])))
    assert (tmp_path / "0").read_bytes() == np.array(index, "<i8").tobytes() + b"abcd"


@given(st.integers(1, 10**6), st.integers(1, 10**6), st.integers(0, 10**14), st.booleans())
def test_a_relay_holds_little_and_is_used_only_where_it_saves_blocks(senders, receivers, size, is_distributed):
    route = Route.choose(senders, receivers, size, is_distributed)
    if route.relays:
        assert route.groups <= receivers
        assert route.batches <= senders
        assert size / route.relays <= max(96 << 20, size / senders)
        assert route.blocks < senders * receivers / 2
