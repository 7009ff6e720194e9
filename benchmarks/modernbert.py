"""Training a small ModernBERT on real documents at length 2,048, against `transformers`, in one run.

    python -m benchmarks.modernbert CORPUS [--model modernbert-mini] [--steps 2] [--repeats 3]

All start from the same weights, and take the same masked rows with the same precision and fused AdamW. `transformers`
gets SDPA and sparse prediction, and the rows in two ways: one document a row, each alone so that nothing is padded;
and packed as they are, which lets documents see each other, so that it computes something else.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers

from benchmarks.prepare import write_corpus
from maskmill import PrepareSpec, TrainSpec
from maskmill.dataset import Dataset
from maskmill.events import ignore
from maskmill.examples import Examples
from maskmill.fit import DataShape
from maskmill.storage import Folder
from maskmill_pipeline import prepare
from maskmill_trainer.batch import Batch
from maskmill_trainer.hardware import Hardware
from maskmill_trainer.loader import Loader
from maskmill_trainer.optimizer import make_optimizer
from maskmill_trainer.starting_model import starting_model
from maskmill_trainer.step import Stepper
from maskmill_trainer.weights import export
from maskmill_trainer.world import World

LENGTH, RATE = 2048, 1e-4
Step = Callable[[Examples], object]


def peer(folder: Path, hardware: Hardware, packed: bool) -> Step:
    options = {"attn_implementation": "sdpa", "sparse_prediction": True}
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder, **options).to(hardware.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)

    def step(examples: Examples) -> None:
        for row in (examples if packed else examples.documents()).in_batches(1):
            ids = torch.from_numpy(row.input_ids).long()
            labels = torch.full_like(ids, -100)
            labels[row.masked_indices] = torch.from_numpy(row.masked_lm_ids).long()
            with hardware.autocast():
                loss = model(input_ids=ids[None].to(hardware.device), labels=labels[None].to(hardware.device)).loss
            (loss * len(row.masked_lm_ids) / len(examples.masked_lm_ids)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
        optimizer.step()
        optimizer.zero_grad()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--model", default="modernbert-mini")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    hardware = Hardware.choose("auto", options.precision)
    with tempfile.TemporaryDirectory() as name:
        corpus, out, weights = Path(name, "corpus.txt"), Path(name, "data"), Path(name, "model")
        write_corpus(options.corpus, 0, corpus)
        prepare(
            PrepareSpec(
                inputs=[corpus], tokenizer=options.tokenizer, out=out, recipe="modernbert", max_seq_length=LENGTH
            )
        )
        dataset, spec = Dataset(str(out)), TrainSpec(dataset=out, out="unused", model=options.model)
        model = starting_model(spec, DataShape.of(dataset.manifest, dataset.tokenizer), None, ignore)
        export(model, dataset.tokenizer, Folder(weights))
        stepper = Stepper(
            model.to(hardware.device), make_optimizer(model, spec), spec, hardware, World(hardware.device)
        )
        steps: dict[str, Step] = {
            "maskmill": lambda examples: stepper.take(0, [Batch.of(examples, hardware.attention)], RATE),
            "transformers, by document": peer(weights, hardware, packed=False),
            "transformers, packed": peer(weights, hardware, packed=True),
        }
        loader = Loader.of(dataset, options.batch_size, seed=0)
        batches = [loader.batch(step) for step in range(options.steps * options.repeats + 1)]

    rates: dict[str, list[float]] = {name: [] for name in steps}
    for step in steps.values():
        step(batches[-1])
    for repeat in range(options.repeats):
        own = batches[repeat * options.steps : (repeat + 1) * options.steps]
        for name, step in steps.items():
            started = time.perf_counter()
            for examples in own:
                step(examples)
            rates[name].append(sum(len(examples.input_ids) for examples in own) / (time.perf_counter() - started))
    ratios = {
        name: statistics.median(a / b for a, b in zip(rates["maskmill"], own, strict=True))
        for name, own in rates.items()
    }
    if options.json:
        print(json.dumps({name: {"tokens_per_second": rates[name], "ratio": ratios[name]} for name in rates}))
        return
    print(
        f"{options.model}, {hardware.device.type}, {hardware.precision}: tokens a second, median of {options.repeats}"
    )
    for name, own in rates.items():
        print(
            f"{name:26} {statistics.median(own):7,.0f} ({min(own):,.0f} to {max(own):,.0f})  ours {ratios[name]:.2f}x"
        )


if __name__ == "__main__":
    main()
