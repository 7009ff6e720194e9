"""What the training benchmarks start from: their common flags, real shards, and initial weights."""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.memory import run_maskmill
from maskmill import TrainSpec
from maskmill.data.dataset import Dataset
from maskmill.data.fit import DataShape
from maskmill.events import ignore
from maskmill.phrases import flag_of
from maskmill.storage.local_folder import LocalFolder
from maskmill_trainer.checkpoint.saving import save_model
from maskmill_trainer.setup.starting_model import starting_model


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def common_parser(description: str, repeats: int = 3) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="any text that `maskmill prepare` reads")
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--repeats", type=positive, default=repeats)
    parser.add_argument("--json", action="store_true")
    return parser


@contextlib.contextmanager
def prepared(options: argparse.Namespace, **settings: object) -> Iterator[Path]:
    """One pass over the corpus, as a dataset in a temporary folder that has room for more beside it."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "data")
        flags = [f"{flag_of(name)}={value}" for name, value in {"dupe_factor": 1, **settings}.items()]
        run_maskmill(["prepare", options.corpus, "--tokenizer", options.tokenizer, "--out", out, *flags])
        yield out


def from_exported_weights(dataset: Path, model: str, **settings: object) -> TrainSpec:
    """The settings of a run that starts from random weights in a folder, where `transformers` can load them too."""
    opened, folder = Dataset(str(dataset)), Path(tempfile.mkdtemp(dir=dataset.parent))
    settings = {"dataset": str(dataset), "out": str(folder / "run"), "processes": 1, **settings}
    shape = DataShape.of(opened.manifest, opened.tokenizer)
    spec = TrainSpec.parse({**settings, "model": model})
    weights = starting_model(spec, spec.seed, shape, None, ignore).model
    save_model(weights, opened.tokenizer, LocalFolder(folder / "start"))
    return TrainSpec.parse({**settings, "init_checkpoint": str(folder / "start")})
