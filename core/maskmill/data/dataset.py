"""A dataset, opened for reading."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import numpy as np

from maskmill.data.contradictions import contradictions, differences_from_tokenizer
from maskmill.data.examples import Examples
from maskmill.data.manifest import MANIFEST, RESTORE, TOKENIZER_FOLDER, WORK_FOLDER, Manifest, Shard, Split
from maskmill.data.masking import Masker
from maskmill.data.remote_dataset import RemoteFiles
from maskmill.data.shards import block_count, read_block
from maskmill.data.unfinished import HEARTBEAT, Follower
from maskmill.errors import InputError
from maskmill.numeric import draws
from maskmill.phrases import Phrase
from maskmill.storage.folder import is_url
from maskmill.storage.local_folder import LocalFolder
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.loading import load_tokenizer

_TOKENIZER_FILES = (f"{TOKENIZER_FOLDER}/tokenizer.json", f"{TOKENIZER_FOLDER}/tokenizer_config.json")


class Dataset:
    def __init__(
        self, location: str, follow: bool = False, on_wait: Callable[[], object] = lambda: None, checked: bool = True
    ) -> None:
        """Open the dataset whose folder, or whose manifest, is at this path or URL.

        With `follow`, wait for the first shards of one that is still being prepared, and call `on_wait` if that takes
        any waiting. `manifest` then lists only the shards so far. A manifest that contradicts itself is refused,
        unless `checked` is False, which lets `verify` list the faults.
        """
        self._location, self._checked = location, checked
        self._remote = RemoteFiles(location) if is_url(location) else None
        self._follower = Follower(str(self), (self._remote or self.folder).read, self._finished) if follow else None
        self.manifest = self._follower.next_manifest(on_wait) if self._follower else self._finished()
        self.is_growing = bool(self._follower and not self._follower.is_finished)

    def __str__(self) -> str:
        return str(self._remote or self.folder)

    def _finished(self) -> Manifest:
        with self._small_files(MANIFEST, f"{WORK_FOLDER}/{HEARTBEAT}") as folder:
            manifest = Manifest.read(folder)
        if self._checked:
            self._refuse_any(contradictions(manifest))
        return manifest

    def _refuse_any(self, faults: Iterator[str]) -> None:
        if fault := next(faults, None):
            fix = Phrase("Restore it, or prepare the dataset again with {overwrite}.", overwrite=True)
            raise InputError(f"{self}/{MANIFEST}: {fault}.", fix)

    def grow(self, wait: bool = True) -> None:
        """Add the shards that have been finished since the last call. With `wait`, wait until there is one."""
        known = self.manifest
        if not (self._follower and self._follower.in_use.acquire(blocking=wait)):
            return
        try:
            if self.is_growing and self.manifest is known:  # Or else another thread has just added some.
                self.manifest = self._follower.next_manifest() if wait else self._follower.poll() or known
                self.is_growing = not self._follower.is_finished  # Last, so that False means a whole manifest.
        finally:
            self._follower.in_use.release()

    def stop_waiting(self) -> None:
        """Make `grow` raise StoppedError where it would wait, also in a thread that is waiting already."""
        if self._follower:
            self._follower.stop_waiting()

    @property
    def is_local(self) -> bool:
        return not self._remote

    @cached_property
    def folder(self) -> LocalFolder:
        folder = LocalFolder.at(self._location)
        return LocalFolder(folder.path.parent) if folder.path.name == MANIFEST else folder

    def _small_files(self, *names: str) -> AbstractContextManager[LocalFolder]:
        """Yield a local folder with those of these files that exist."""
        return self._remote.copies(*names) if self._remote else nullcontext(self.folder)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        self._refuse_any(self.tokenizer_contradictions())
        return self._stored_tokenizer

    def tokenizer_contradictions(self) -> Iterator[str]:
        """Describe what the manifest says wrongly of its tokenizer. Raise InputError if that is damaged or another."""
        if self.manifest.tokenizer:
            yield from differences_from_tokenizer(self.manifest.tokenizer, self._stored_tokenizer.info)

    @cached_property
    def _stored_tokenizer(self) -> Tokenizer:
        if not self.manifest.tokenizer:
            raise InputError(
                f"{self} has no tokenizer, which this needs.", Phrase("Adopt its records with {tokenizer}.")
            )
        with self._small_files(*_TOKENIZER_FILES) as folder:
            path = folder.path / _TOKENIZER_FILES[0]
            tokenizer = load_tokenizer(str(path))
            if tokenizer.info.sha256 != self.manifest.tokenizer.sha256:
                raise InputError(f"{path} is not the tokenizer that made this dataset.", RESTORE)
        return tokenizer

    @property
    def known_tokenizer(self) -> Tokenizer | None:
        """The tokenizer, or None for records that were adopted without one."""
        return self.tokenizer if self.manifest.tokenizer else None

    def read_block(self, shard: Shard, split: Split, block: int) -> Examples:
        with self._remote.holding(shard, split) if self._remote else nullcontext(self.folder) as folder:
            return read_block(folder, shard, split, block)

    def expect(self, current: Sequence[Shard], following: Sequence[Shard], split: Split) -> None:
        """If the dataset is on another machine, keep the `current` shards here and start fetching the `following`."""
        if self._remote:
            self._remote.keep(current, split)
            self._remote.prefetch(following, split)

    def split(self, name: str) -> Split:
        if name not in self.manifest.splits:
            fix = Phrase("Use {split}, or prepare it with {eval_fraction} or {eval_input}.", split="train")
            raise InputError(f"{self} has no {name} split.", fix)
        return self.manifest.splits[name]

    def blocks(self, split_name: str, most_rows: int | None = None) -> Iterator[Examples]:
        """Yield a split's examples in stored order, a block at a time."""
        split = self.split(split_name)
        left = split.rows if most_rows is None else most_rows
        for shard in split.shards:
            for block in range(block_count(shard, split)):
                if left <= 0:
                    return
                examples = self.read_block(shard, split, block)
                yield examples if len(examples) <= left else examples.take(np.arange(left))
                left -= len(examples)

    def masked_blocks(
        self, split_name: str, most_rows: int | None = None, draw: tuple[int, ...] = ()
    ) -> Iterator[Examples]:
        """Yield what `blocks` does, and mask it if the masks are dynamic. The same `draw` gives the same masks."""
        split = self.split(split_name)
        masker = Masker(self.tokenizer, split) if split.masking.dynamic else None
        for number, block in enumerate(self.blocks(split_name, most_rows)):
            keys = draws.keys(draws.stream("fixed masks", number, *draw), np.arange(len(block)))
            yield masker.mask(block, keys) if masker else block

    def require_shards(self) -> None:
        """Check the shards' names and sizes, so that a bad copy fails at once and not hours into training."""
        if not self.is_local:
            return  # A shard from elsewhere is checked as it is fetched.
        for split in self.manifest.splits.values():
            for shard in split.shards:
                if not self.folder.exists(shard.path) or self.folder.size(shard.path) != shard.bytes:
                    cause = f"{self.folder.shown(shard.path)} is missing or has the wrong size."
                    raise InputError(cause, f"{RESTORE} `maskmill verify` checks all shards.")
