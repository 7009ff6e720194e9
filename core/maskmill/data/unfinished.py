"""A dataset that is still being prepared: its plan, and a receipt for each shard that is done."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from maskmill.data.manifest import (
    MANIFEST,
    WORK_FOLDER,
    Description,
    Layout,
    Manifest,
    Record,
    Shard,
    Split,
    TextCounts,
)
from maskmill.errors import StoppedError, UnreachableError
from maskmill.storage.heartbeat import Pulse

# These lie in the work folder.
PLAN, RECEIPTS, HEARTBEAT = "plan.json", "receipts", "heartbeat.json"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_SECONDS_TO_START = 20  # How long a preparation that starts along with us may take to replace an earlier one's files.
_SECONDS_BETWEEN_PLANS = 30  # A large corpus's plan takes megabytes.
_Found = TypeVar("_Found", bound=Description)


class PlannedSplit(Layout):
    """A split before its shards are written, when only their paths are known."""

    buckets: int
    shards: list[str]  # Shard `i` is built from bucket `i % buckets`.


class Receipt(Record):
    """The proof that a shard is whole, and of which preparation made it."""

    fingerprint: str
    shard: Shard
    text: TextCounts  # The counts of the shard's whole bucket, but with only this shard's truncated tokens.


class Outline(Description):
    """The part of a preparation's plan that a reader needs."""

    splits: dict[str, PlannedSplit]  # Held-out first, which is also how buckets are numbered.

    def as_manifest(self, receipts: dict[str, list[Receipt]]) -> Manifest:
        """Return the manifest of a dataset that has the shards of these receipts, which are in order, by split."""
        splits = {}
        for name, planned in self.splits.items():
            layout = planned.model_dump(include=set(Layout.model_fields))
            first_pass = [receipt.text for receipt in receipts[name][: planned.buckets]]
            text = TextCounts(
                documents=sum(counts.documents for counts in first_pass),
                sentences=sum(counts.sentences for counts in first_pass),
                tokens=sum(counts.tokens for counts in first_pass),
                unknown_tokens=sum(counts.unknown_tokens for counts in first_pass),
                truncated_tokens=sum(receipt.text.truncated_tokens for receipt in receipts[name]),
            )
            splits[name] = Split(**layout, text=text, shards=[receipt.shard for receipt in receipts[name]])
        return Manifest(**self.model_dump(include=set(Description.model_fields)), splits=splits)


def receipt_name(shard_path: str) -> str:
    return f"{RECEIPTS}/{shard_path}.json"


class Follower:
    """Reads ever longer manifests of an unfinished dataset, and at last the stored one.

    Each lists all held-out shards, and the training shards up to the first that is not done.
    """

    def __init__(self, name: str, read: Callable[[str], bytes], finished: Callable[[], Manifest]) -> None:
        """Follow a dataset. `read` fetches a file or raises FileNotFoundError, and `finished` reads the manifest."""
        self._name, self._read, self._finished = name, read, finished
        self._pulse = Pulse(lambda: read(f"{WORK_FOLDER}/{HEARTBEAT}"), patience=120)
        was_dead = self._pulse.cause_of_death(may_yet_start=True)
        self._stale_until = time.monotonic() + (_SECONDS_TO_START if was_dead else 0)
        self._outline: Outline | None = None
        self._plan_due = 0.0
        self._receipts: dict[str, list[Receipt]] = {}
        self._stop = threading.Event()
        self.is_finished = False
        self.in_use = threading.Lock()  # For callers in several threads, as only one may poll at a time.

    def stop_waiting(self) -> None:
        self._stop.set()

    def next_manifest(self, on_wait: Callable[[], object] = lambda: None) -> Manifest:
        """Wait for a longer manifest and return it. Raise UnreachableError if the preparation has died."""
        pause = _FIRST_PAUSE
        while True:
            # This comes before the poll, so that all that the preparation wrote before it ended is still taken.
            cause = self._pulse.cause_of_death(may_yet_start=not self._outline)
            if self._pulse.has_changed or time.monotonic() >= self._stale_until:
                if manifest := self.poll():
                    return manifest
                if cause:
                    raise UnreachableError(f"The preparation of {self._name} has ended: {cause}.", "Start it again.")
            if pause == _FIRST_PAUSE:
                on_wait()
            if self._stop.wait(pause := min(1.5 * pause, _LONGEST_PAUSE)):
                raise StoppedError(f"Stopped while waiting for {self._name}.")

    def poll(self) -> Manifest | None:
        """Return a longer manifest, or None if there is nothing new."""
        if self._optional(MANIFEST) is not None:
            if not self._outline and not self._pulse.cause_of_death():
                return None  # A running preparation may be about to replace it.
            self.is_finished = True
            return self._same(self._finished())
        if not self._outline or time.monotonic() >= self._plan_due:
            self._read_plan()
        if not self._outline:
            return None
        before = len(self._receipts["train"])
        for name in self._outline.splits:
            if not self._take_receipts(self._outline, name):
                break
        return self._outline.as_manifest(self._receipts) if len(self._receipts["train"]) > before else None

    def _read_plan(self) -> None:
        self._plan_due = time.monotonic() + _SECONDS_BETWEEN_PLANS
        if plan := self._optional(f"{WORK_FOLDER}/{PLAN}"):
            self._outline = self._same(Outline.model_validate_json(plan))
            self._receipts = self._receipts or {name: [] for name in self._outline.splits}

    def _take_receipts(self, outline: Outline, split: str) -> bool:
        """Add the split's newly finished shards in order, and return whether it now has all."""
        receipts = self._receipts[split]
        for path in outline.splits[split].shards[len(receipts) :]:
            stored = self._optional(f"{WORK_FOLDER}/{receipt_name(path)}")
            if not stored or (receipt := Receipt.model_validate_json(stored)).fingerprint != outline.fingerprint:
                return False
            receipts.append(receipt)
        return True

    def _same(self, found: _Found) -> _Found:
        """Return a plan or a manifest, unless it is of another dataset than the one that we began to follow."""
        if self._outline and found.fingerprint != self._outline.fingerprint:
            raise UnreachableError(f"{self._name} is now made from other text or settings.", "Prepare it as before.")
        return found

    def _optional(self, name: str) -> bytes | None:
        try:
            return self._read(name)
        except (FileNotFoundError, NotADirectoryError):
            return None
