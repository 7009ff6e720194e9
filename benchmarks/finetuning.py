"""Fine-tuning with `probe --finetune` against `transformers`' Trainer, in one run.

    python -m benchmarks.finetuning TASK.csv [--model mini] [--rows 1280] [--repeats 3]

The file has one or two columns of text, and then one of classes. Both start from the same random weights, and take one
pass in batches of 32 with the same precision, dropout and fused AdamW. Trainer gets SDPA, and batches that are padded
only to their own longest row. A turn is the whole job: loading, tokenizing, training, and scoring 100 rows.
"""

import argparse
import dataclasses
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
import transformers

from benchmarks.turns import Turn, print_standings, race
from benchmarks.workbench import positive
from maskmill import ProbeSpec
from maskmill.events import ignore
from maskmill.model_files.architecture import ARCHITECTURES
from maskmill.model_files.architecture.bert import BertArchitecture
from maskmill.storage import folder_at
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_cli import probe
from maskmill_trainer.checkpoint.saving import save_model
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.objectives import make_model
from tests.plain_probes import fine_tuned

RATE, BATCH_SIZE, TESTED = 1e-4, 32, 100


def with_probe(folder: Path, train: Path, precision: str) -> None:
    settings = {"finetune": True, "seeds": 1, "epochs": 1, "learning_rate": RATE, "batch_size": BATCH_SIZE}
    files = {"checkpoints": folder / "model", "task": train, "test": folder / "test.csv"}
    probe(ProbeSpec(**files, **settings, untrained=False, precision=precision), ignore)


def with_trainer(folder: Path, train: Path, precision: str) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    arguments = {"num_train_epochs": 1, "learning_rate": RATE, "per_device_train_batch_size": BATCH_SIZE}
    arguments |= {"bf16": precision == "bf16", "fp16": precision == "fp16"}
    fine_tuned(folder / "model", train, folder / "test.csv", folder / "trainer", **arguments)


class Job:
    def __init__(self, function, folder: Path, precision: str, tokens: int) -> None:
        self._run, self._tokens = partial(function, folder, folder / "train.csv", precision), tokens
        function(folder, folder / "warm-up.csv", precision)

    def take_turn(self, number: int) -> Turn:
        started = time.perf_counter()
        self._run()
        return Turn(self._tokens, time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("--model", default="mini", choices=BertArchitecture.named_sizes)
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16", "fp16"])
    parser.add_argument("--rows", type=positive, default=1280)
    parser.add_argument("--repeats", type=positive, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    hardware, tokenizer = Hardware.choose("auto", options.precision), load_tokenizer(options.tokenizer)
    shape = {**BertArchitecture.named_sizes[options.model], "vocab_size": tokenizer.vocab_size}
    model = make_model(ARCHITECTURES[shape["model_type"]].model_validate(shape), pairs=True)
    model.encoder.initialise(model)
    table = pd.read_csv(options.task).sample(frac=1, random_state=0)
    label = table.columns[-1]
    train, rest = table[: options.rows], table[options.rows :]
    tokens = sum(len(tokenizer.backend.encode(*row).ids[:128]) for row in train.drop(columns=label).to_numpy())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_model(model, tokenizer, folder_at(folder / "model"))
        train.to_csv(folder / "train.csv", index=False)
        train.groupby(label).head(2).to_csv(folder / "warm-up.csv", index=False)
        rest[rest[label].isin(train[label])][:TESTED].to_csv(folder / "test.csv", index=False)
        functions = {"maskmill": with_probe, "transformers' Trainer": with_trainer}
        makers = {name: partial(Job, own, folder, hardware.precision, tokens) for name, own in functions.items()}
        standings = race(makers, options.repeats)
    if options.json:
        print(json.dumps({name: dataclasses.asdict(own) for name, own in standings.items()}))
    else:
        title = f"{options.model} on {hardware.device.type} in {hardware.precision}: {len(train):,} rows"
        print_standings(title, standings)


if __name__ == "__main__":
    main()
