"""What every part is given: the sizes for a GPU or for a rehearsal, its folders, and a place for what it finds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.gpu_check.report import Outcome


class Workload(NamedTuple):
    """A model, and the data and the batches that it is timed on."""

    model: str
    recipe: str
    masking: str
    vocab_size: int
    length: int
    batch_size: int
    steps: int  # In each line of the log. Two lines warm up, and five are timed.


@dataclass(frozen=True)
class Sizes:
    device: str
    compile: bool
    corpus_words: int
    workloads: dict[str, Workload]


ON_A_GPU = Sizes(
    device="cuda",
    compile=True,
    corpus_words=12_000_000,
    workloads={
        "bert": Workload("base", "bert", "static", 30_522, length=512, batch_size=64, steps=10),
        "modernbert": Workload("modernbert-base", "modernbert", "dynamic", 50_368, 1024, batch_size=96, steps=5),
        "mini": Workload("mini", "bert", "dynamic", 30_522, length=128, batch_size=256, steps=50),
    },
)
REHEARSAL = Sizes(
    device="cpu",
    compile=False,
    corpus_words=60_000,
    workloads={
        "bert": Workload("tiny", "bert", "static", 500, length=64, batch_size=4, steps=1),
        "modernbert": Workload("modernbert-tiny", "modernbert", "dynamic", 600, length=192, batch_size=2, steps=1),
        "mini": Workload("tiny", "bert", "dynamic", 500, length=32, batch_size=8, steps=1),
    },
)


@dataclass
class Part:
    name: str
    sizes: Sizes
    work: Path  # Shared by all parts, and removed at the end.
    out: Path
    outcome: Outcome = field(default_factory=Outcome)

    def dataset(self, workload: str) -> Path:
        return self.work / "datasets" / workload

    def note(self, line: str, output: str = "", **figures: Any) -> None:
        """Add a line to the part's section of the report."""
        print(line)
        self.outcome.lines.append(line)
        self.outcome.figures |= figures
        self.outcome.output += output
        self.outcome.save(self.work / f"{self.name}.json")
