"""The datasets of a run: those that it trains on, each with its share of the tokens, and those that it only scores."""

import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import PurePosixPath
from typing import NamedTuple

from maskmill.data import fit
from maskmill.data.dataset import Dataset
from maskmill.data.fit import DataShape
from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.phrases import Phrase
from maskmill.specs.training import Lengths, TrainSettings


class Extent(NamedTuple):
    """How much of its data a run reads."""

    epochs: float  # Passes over the examples.
    text_passes: float | None  # An epoch is `dupe_factor` of these. None for adopted records, which state none.

    def __str__(self) -> str:
        epochs = f"{self.epochs:,.2f} epochs"
        return epochs if self.text_passes is None else f"{epochs} ({self.text_passes:,.2f} passes over the text)"


class Mix:
    """The opened datasets of a run. Datasets that do not go together are refused."""

    def __init__(self, spec: TrainSettings, listener: Listener = ignore) -> None:
        self.datasets = [_opened(name, spec.follow, spec.can_stream, listener) for name in spec.datasets]
        scored = [_opened(name, spec.follow, False, listener) for name in spec.eval_datasets]
        self.splits = [dataset.split("train") for dataset in self.datasets]
        self.all_datasets = [*self.datasets, *scored]
        names = _short_names(self.all_datasets)
        self.names = names[: len(self.datasets)]
        fingerprints = [dataset.manifest.fingerprint for dataset in self.datasets]
        for dataset, fingerprint in zip(self.datasets, fingerprints, strict=True):
            if (first := self.datasets[fingerprints.index(fingerprint)]) is not dataset:
                raise InputError(
                    f"{first} and {dataset} are the same dataset.", Phrase("Name it once, and use {weights}.")
                )

        shapes = {str(each): DataShape.of(each.manifest, each.known_tokenizer) for each in self.datasets}
        fit.require_dynamic(spec, list(shapes.values()))
        self.shape = fit.common_shape(
            shapes, {str(each): DataShape.of(each.manifest, each.known_tokenizer) for each in scored}
        )
        fit.require_held_out(spec, self.shape)
        self.weights = token_shares(spec, [split.tokens for split in self.splits])
        # A dataset that is only scored, and has no held-out split, is held out as a whole.
        self.held_out = {
            name: (dataset, "eval" if "eval" in dataset.manifest.splits else "train")
            for name, dataset in zip(names, self.all_datasets, strict=True)
            if "eval" in dataset.manifest.splits or dataset in scored
        }
        self.is_plain = len(names) == 1  # One dataset, and no other to score.

    @property
    def example_shares(self) -> list[Fraction]:
        """Each dataset's share of the examples. One of short examples gives more for its share of the tokens."""
        counts = [
            Fraction(weight) * split.rows / split.tokens
            for weight, split in zip(self.weights, self.splits, strict=True)
        ]
        return [count / sum(counts) for count in counts]

    @property
    def rows(self) -> int:
        return sum(split.rows for split in self.splits)

    @property
    def tokens_per_example(self) -> Fraction:
        lengths = (Fraction(split.tokens, split.rows) for split in self.splits)
        return sum((share * length for share, length in zip(self.example_shares, lengths, strict=True)), Fraction())

    def extent(self, examples: int) -> Extent | None:
        """Return how much of all the data so many examples are, or None while it is still being prepared."""
        return None if any(dataset.is_growing for dataset in self.datasets) else _extent(examples, self.datasets)

    def extents(self, examples: int) -> list[Extent]:
        """Return how much of each dataset a run of so many examples reads."""
        shares = zip(self.example_shares, self.datasets, strict=True)
        return [_extent(float(examples * share), [dataset]) for share, dataset in shares]

    def lengths(self, spec: TrainSettings) -> Lengths:
        return spec.lengths_over(self.rows, self.tokens_per_example)

    def stop_waiting(self) -> None:
        """End every wait for shards that are still being prepared."""
        for dataset in self.datasets:
            dataset.stop_waiting()

    def require_shards(self) -> None:
        for dataset in self.all_datasets:
            dataset.require_shards()


def _extent(examples: float, datasets: Sequence[Dataset]) -> Extent:
    epochs = examples / sum(dataset.split("train").rows for dataset in datasets)
    if any(dataset.manifest.adopted for dataset in datasets):
        return Extent(epochs, None)
    one_pass = sum(dataset.split("train").rows / dataset.manifest.spec["dupe_factor"] for dataset in datasets)
    return Extent(epochs, examples / one_pass)


def _opened(name: str, follow: bool, can_stream: bool, listener: Listener) -> Dataset:
    waiting = f"Waiting for {name}'s first shards."
    dataset = Dataset(name, follow, lambda: listener(Notice(waiting)))
    if dataset.is_growing and not can_stream:
        listener(Notice(f"Waiting for all of {name}: the settings of this run depend on the whole of its data."))
        while dataset.is_growing:
            dataset.grow()
    return dataset


def token_shares(spec: TrainSettings, tokens: Sequence[int]) -> list[float]:
    """Return each dataset's share of the tokens. They are rounded, so that every machine draws the same batches."""
    weights = spec.weights or [math.pow(count / max(tokens), 1 / (spec.temperature or 1)) for count in tokens]
    scaled = [weight / max(weights) for weight in weights]
    return [max(1e-12, round(weight / sum(scaled), 12)) for weight in scaled]


def _short_names(datasets: Sequence[Dataset]) -> list[str]:
    names = [PurePosixPath(str(dataset)).name[:80] or "dataset" for dataset in datasets]
    return [name if names.count(name) == 1 else f"{name}-{number}" for number, name in enumerate(names, 1)]
