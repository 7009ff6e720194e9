"""The way that an exchange's bytes take from each of its senders to each of its receivers.

In one hop there is a block for every pair, so blocks shrink as the corpus grows: to 2 kB at a terabyte. A large
exchange therefore takes two. A relay gets, from one batch of senders, all that they have for one group of receivers,
and passes it on as one block for each of those.
"""

import math
from dataclasses import dataclass

# Relays' files are scratch files, so a change to these is a change of the scratch layout.
_FEW_BLOCKS = 8192  # So many take a few seconds at most, however small they are.
_RELAY_BYTES = 96 << 20
_FEWEST_RELAYS = 64  # Work for every worker.
# Below these, fetching each block costs more than a second hop over all the bytes does.
_SMALL_ON_A_DISK, _SMALL_ON_A_CLUSTER = 32_000, 256_000


@dataclass(frozen=True)
class Route:
    """A group is a run of receivers. A batch has senders from all over the corpus, whose parts may differ."""

    senders: int
    receivers: int
    groups: int = 0  # 0 for one hop.
    batches: int = 0

    @staticmethod
    def choose(senders: int, receivers: int, size: int, is_distributed: bool) -> "Route":
        """Return the route for about `size` bytes. It is worked out in integers, so that all machines agree."""
        direct = Route(senders, receivers)
        small = _SMALL_ON_A_CLUSTER if is_distributed else _SMALL_ON_A_DISK
        if direct.blocks <= max(_FEW_BLOCKS, size // small):
            return direct
        relays = max(-(-size // _RELAY_BYTES), _FEWEST_RELAYS)
        # With this many groups, both hops have blocks of one size, and together the fewest.
        groups = max(1, min(math.isqrt(relays * receivers // senders), relays, receivers))
        relayed = Route(senders, receivers, groups, min(-(-relays // groups), senders))
        return relayed if 2 * relayed.blocks < direct.blocks else direct

    @property
    def relays(self) -> int:
        return self.groups * self.batches

    @property
    def blocks(self) -> int:
        """How many blocks all hops carry, at most."""
        if not self.relays:
            return self.senders * self.receivers
        return self.senders * self.groups + self.batches * self.receivers

    def relays_of_sender(self, sender: int) -> range:
        first = sender % self.batches * self.groups
        return range(first, first + self.groups)

    def senders_of_relay(self, relay: int) -> range:
        return range(relay // self.groups, self.senders, self.batches)

    def receivers_of_relay(self, relay: int) -> range:
        group = relay % self.groups
        return range(group * self.receivers // self.groups, (group + 1) * self.receivers // self.groups)

    def relays_of_receiver(self, receiver: int) -> range:
        group = ((receiver + 1) * self.groups - 1) // self.receivers
        return range(group, self.relays, self.groups)
