"""Recipes against each other at equal time, by `compare`, by `eval` on the same masks, and by a frozen `probe`.

    python -m benchmarks.budget TEXT HELD_OUT --work DIR --runs budget:60 defaults:600 trainer:600:1

A run is a recipe, its seconds, and its number of seeds if that is not --seeds. A budget's seconds include loading
PyTorch and measuring. The others get as many steps as fill their seconds at their measured speed, so that once that is
known they can run beside other work.
DIR keeps the models, so a later command adds runs and trains only those.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.figures import spread, with_range
from benchmarks.turns import own_process
from maskmill.system.tables import table


class Recipe(NamedTuple):
    vocab_size: int
    data: str  # Flags of `prepare`.
    training: str = ""  # Flags of `train`.
    has_budget: bool = False
    trainer_rate: float | None = None  # If set, `transformers` trains.


def _budgeted(flags: str = "") -> Recipe:
    return Recipe(_COMMON_VOCAB, _USUAL, flags, has_budget=True)


_SHORT, _USUAL = "--recipe roberta --max-seq-length 64", "--recipe roberta --max-seq-length 128"
_COMMON_VOCAB = 8000
_TRIAL = "--dropout 0 --beta2 0.98 --schedule wsd --mask-prob 0.25 --learning-rate 2e-3"
RECIPES = {
    "budget": Recipe(16_000, _USUAL, has_budget=True),  # The data is what `run --budget` chooses for 10 MB.
    "defaults": Recipe(30_000, ""),
    "trial": Recipe(_COMMON_VOCAB, _SHORT, _TRIAL + " --warmup-steps {twentieth} --decay-steps {half}"),
    "budget-8k": _budgeted(),
    # Each of these turns one of its choices off.
    "random-start": _budgeted("--initialisation random"),
    "adamw": _budgeted("--optimizer adamw --learning-rate 3e-3"),
    "whole-length": _budgeted("--start-length 128"),
    "whole-vocabulary": _budgeted(f"--vocab-sample {_COMMON_VOCAB}"),
    "trainer": Recipe(_COMMON_VOCAB, _USUAL, trainer_rate=1e-3),
    "trainer-slow": Recipe(_COMMON_VOCAB, _USUAL, trainer_rate=3e-4),
    "trainer-fast": Recipe(_COMMON_VOCAB, _USUAL, trainer_rate=3e-3),
}
_FEW_STEPS, _MANY_STEPS = 10, 70


def maskmill(*arguments: object) -> Any:
    done = subprocess.run(
        [sys.executable, "-m", "maskmill_cli", *map(str, arguments), "--json"], capture_output=True, text=True
    )
    return sys.exit(done.stderr) if done.returncode else json.loads(done.stdout)


def dataset_for(recipe: Recipe, options: argparse.Namespace) -> Path:
    vocabulary = options.work / f"vocab-{recipe.vocab_size}"
    data = Path(f"{vocabulary}-data{recipe.data.replace(' ', '')}")
    if not (vocabulary / "tokenizer.json").exists():
        maskmill("vocab", options.text, "--size", recipe.vocab_size, "--out", vocabulary)
    if not (data / "manifest.json").exists():
        held_out = ("--eval-input", options.held_out, "--eval-examples", 600)
        maskmill("prepare", options.text, "--tokenizer", vocabulary, *held_out, "--out", data, *recipe.data.split())
    return data


def train_to_budget(recipe: Recipe, data: Path, out: Path, seconds: int, seed: int) -> float:
    """Return the seconds that the whole command took."""
    started = time.perf_counter()
    maskmill("train", data, "--out", out, "--overwrite", "--seed", seed, *recipe.training.split(), "--budget", seconds)
    return time.perf_counter() - started


def train_ours(recipe: Recipe, data: Path, out: Path, steps: int, seed: int) -> float:
    """Return the seconds that the steps took."""
    flags = recipe.training.format(twentieth=steps // 20, half=steps // 2).split()
    flags += ["--precision", "fp32"]  # As a budget and Trainer use. bf16 would slow so small a model on a CPU.
    flags += ["--steps", steps, "--eval-every", steps, "--max-eval-examples", 32]  # Scoring would take from its time.
    return maskmill("train", data, "--out", out, "--overwrite", "--seed", seed, *flags)["seconds"]


def train_theirs(recipe: Recipe, data: Path, out: Path, steps: int, seed: int) -> float:
    """Train BERT `tiny` with `transformers`' Trainer: batches of 32, and a tenth of the steps for warming up."""
    import transformers

    from maskmill_trainer import Batches

    tokenizer = transformers.AutoTokenizer.from_pretrained(data / "tokenizer")
    shape = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 512}
    transformers.set_seed(seed)
    model = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=len(tokenizer), **shape))
    lengths = {"max_steps": steps, "warmup_steps": steps // 10, "per_device_train_batch_size": 32}
    quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
    arguments = transformers.TrainingArguments(out, learning_rate=recipe.trainer_rate, seed=seed, **lengths, **quiet)
    trainer = transformers.Trainer(model, arguments, train_dataset=Batches(data, 32, seed=seed).examples())
    trainer.remove_callback(transformers.PrinterCallback)
    seconds = trainer.train().metrics["train_runtime"]
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    return seconds


def train_for_steps(recipe: Recipe, data: Path, out: Path, steps: int, seed: int) -> float:
    with own_process() as process:
        train = train_theirs if recipe.trainer_rate else train_ours
        return process.submit(train, recipe, data, out, steps, seed).result()


def steps_per_second(name: str, options: argparse.Namespace) -> float:
    """Measure a recipe's speed, once. The difference of two runs leaves out the time for starting and ending."""
    name = "trainer" if RECIPES[name].trainer_rate else name  # Its rate does not change its speed.
    if not (record := options.work / f"{name}-speed.json").exists():
        recipe, data, out = RECIPES[name], dataset_for(RECIPES[name], options), options.work / "timed"
        train_for_steps(recipe, data, out, _FEW_STEPS, seed=0)  # This compiles the kernels.
        few, many = (train_for_steps(recipe, data, out, steps, seed=0) for steps in (_FEW_STEPS, _MANY_STEPS))
        record.write_text(json.dumps((_MANY_STEPS - _FEW_STEPS) / (many - few)))
    return json.loads(record.read_text())


def trained(name: str, seconds: int, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    recipe, out = RECIPES[name], options.work / f"{name}-{seconds}-{seed}"
    if not (record := out.with_suffix(".json")).exists():
        data, took = dataset_for(recipe, options), float(seconds)
        if recipe.has_budget:
            took = train_to_budget(recipe, data, out, seconds, seed)
        else:
            train_for_steps(recipe, data, out, round(seconds * steps_per_second(name, options)), seed)
        record.write_text(json.dumps({"recipe": name, "given": seconds, "seconds": took, "model": str(out)}))
    return json.loads(record.read_text())


def add_scores(runs: list[dict[str, Any]], options: argparse.Namespace) -> None:
    models = [run["model"] for run in runs]
    compared = maskmill("compare", *models, "--text", options.held_out, "--words", options.words)["results"]
    for run, own in zip(runs, compared, strict=True):
        run["bits_per_byte"] = own["score"]
        if RECIPES[run["recipe"]].vocab_size == _COMMON_VOCAB and options.loss:
            data = dataset_for(RECIPES["trial"], options)
            run["loss"] = maskmill("eval", data, "--checkpoint", run["model"])["masked_lm_loss"]
    if options.task:
        probed = maskmill("probe", *models, "--task", options.task, "--no-untrained")["results"]
        for run, own in zip(runs, probed, strict=True):
            run["probe"] = 100 * own["score"]


def plot(groups: dict[tuple[str, int], list[dict[str, Any]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    lines = {
        "budget": "maskmill --budget",
        "defaults": "maskmill without a budget",
        "trainer": "transformers' Trainer",
    }
    for (name, label), colour in zip(lines.items(), ("#1f6feb", "#8b949e", "#d9730d"), strict=True):
        own = [runs for (recipe, _), runs in sorted(groups.items()) if recipe == name]
        seconds, scores = (
            [statistics.median(run[key] for run in runs) for runs in own] for key in ("seconds", "bits_per_byte")
        )
        if own:
            axes.plot(seconds, scores, "o-", color=colour, label=label)
    axes.set(
        xlabel="Seconds on two cores; each point is a finished run",
        ylabel="Held-out loss, bits per byte",
        xlim=(0, None),
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(lines), frameon=False, fontsize=9)
    figure.savefig(path)


def _run_named(text: str) -> tuple[str, int, int | None]:
    found = re.fullmatch(r"([^:]+):(\d+)(?::(\d+))?", text)
    if not found or found[1] not in RECIPES:
        raise argparse.ArgumentTypeError(f"give RECIPE:SECONDS[:SEEDS], with one of {', '.join(RECIPES)}")
    return found[1], int(found[2]), int(found[3]) if found[3] else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("held_out", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--runs", type=_run_named, nargs="+", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--words", type=int, default=3000, help="that `compare` hides")
    parser.add_argument("--loss", action="store_true", help="also score the models of 8,000 tokens on the same masks")
    parser.add_argument("--task", type=Path, help="a labelled file for a frozen probe")
    parser.add_argument("--no-scores", action="store_true", help="only train")
    parser.add_argument("--plot", type=Path, help="the PNG to draw")
    options = parser.parse_args()
    runs = [
        trained(name, seconds, seed, options)
        for name, seconds, seeds in options.runs
        for seed in range(seeds or options.seeds)
    ]
    if options.no_scores:
        return
    add_scores(runs, options)

    groups, rows = defaultdict(list), [["median (range)", "seconds", "bits a byte", "loss", "probe"]]
    for run in runs:
        groups[run["recipe"], run["given"]].append(run)
    for (name, _), own in groups.items():
        styles = {"seconds": ".0f", "bits_per_byte": ".3f", "loss": ".3f", "probe": ".1f"}
        figures = [
            with_range(spread([run[key] for run in own]), style=style) if key in own[0] else ""
            for key, style in styles.items()
        ]
        rows.append([name, *figures])
    print(table(rows))
    if options.plot:
        plot(groups, options.plot)


if __name__ == "__main__":
    main()
