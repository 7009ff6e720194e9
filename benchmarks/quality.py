"""Whether speed costs quality: `train` against a plain `transformers` loop, by held-out loss and wall time.

    python -m benchmarks.quality CORPUS [--plot quality.png] [--steps 120] [--dropout 0] [--repeats 1]

Both have the same initial weights, batches, masks, schedule and optimizer. Each draws its own dropout, so only with
--dropout 0 do they agree to rounding. A clock starts before the model is loaded, and runs on through evaluations and
our checkpoints. Each repeat has another seed, and the plot shows the first.
"""

import dataclasses
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn import functional

from benchmarks.figures import spread, with_range
from benchmarks.trainers import PRECISIONS, Peer
from benchmarks.turns import gibibytes, own_process, peak_bytes
from benchmarks.workbench import common_parser, from_exported_weights, positive, prepared
from maskmill import TrainSpec
from maskmill.events import Notice
from maskmill.runs.mix import Mix
from maskmill_trainer import Batches, train
from maskmill_trainer.optim.schedule import Schedule


class Point(NamedTuple):
    step: int
    seconds: float
    loss: float  # Masked-LM, on the held-out split.


@dataclass(frozen=True)
class Curve:
    points: list[Point]
    peak_bytes: int | None


def train_ours(spec: TrainSpec) -> Curve:
    import torch._dynamo  # noqa: F401  Optimizers load it on first use. No import is timed, for either.

    started, seconds = time.perf_counter(), []

    def note_evaluation(event: object) -> None:
        if isinstance(event, Notice) and "held-out masked-LM" in event.message:
            seconds.append(time.perf_counter() - started)

    train(spec, note_evaluation)
    lines = map(json.loads, Path(spec.out, "metrics.jsonl").read_text().splitlines())
    evaluations = zip((line for line in lines if line["split"] == "eval"), seconds, strict=True)
    return Curve([Point(line["step"], at, line["masked_lm_loss"]) for line, at in evaluations], peak_bytes())


def train_peer(spec: TrainSpec) -> Curve:
    from transformers import BertForPreTraining  # noqa: F401

    started, points = time.perf_counter(), []
    torch.manual_seed(spec.seed)
    peer = Peer(spec, pairs=True)
    schedule = Schedule.of(spec, Mix(spec).lengths(spec), peer.model.config.hidden_size)
    batches = iter(Batches(spec.datasets[0], spec.batch_size, seed=spec.seed))
    for step in range(schedule.steps + 1):
        if step % spec.eval_every == 0 or step == schedule.steps:
            loss = held_out_loss(peer, Batches(spec.datasets[0], spec.batch_size, split="eval"))
            points.append(Point(step, time.perf_counter() - started, loss))
        if step < schedule.steps:
            peer.step(next(batches), schedule.rate(step))
    return Curve(points, peak_bytes())


@torch.no_grad()
def held_out_loss(peer: Peer, batches: Batches) -> float:
    peer.model.eval()
    losses = []
    for batch in batches:
        labels = batch.pop("labels").to(peer.hardware.device)
        del batch["next_sentence_label"]
        logits = peer.outputs(batch).prediction_logits[labels >= 0]
        losses.append(functional.cross_entropy(logits.float(), labels[labels >= 0], reduction="none"))
    peer.model.train()
    return torch.cat(losses).mean().item()


def plot(curves: dict[str, Curve], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    for (name, curve), colour in zip(curves.items(), ("#1f6feb", "#d9730d"), strict=True):
        _, seconds, losses = zip(*curve.points, strict=True)
        label = f"{name}: {losses[-1]:.3f} after {seconds[-1]:,.0f} s"
        axes.plot(seconds, losses, "o-", color=colour, markersize=3.5, label=label)
    axes.set(xlabel="Wall time, seconds", ylabel="Held-out masked-LM loss", xlim=(0, None))
    axes.set_title(title, loc="left", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path)


def report(runs: list[dict[str, Curve]]) -> None:
    ends = {name: [run[name].points[-1] for run in runs] for name in runs[0]}
    for name, own in ends.items():
        first = with_range(spread([run[name].points[0].loss for run in runs]), style=".4f")
        last = with_range(spread([end.loss for end in own]), style=".4f")
        seconds = with_range(spread([end.seconds for end in own]))
        print(f"  {name:13} from {first} to {last} in {seconds} s, peak {gibibytes(runs[0][name].peak_bytes)}")
    pairs = list(zip(*ends.values(), strict=True))
    gap = with_range(spread([ours.loss - theirs.loss for ours, theirs in pairs]), style="+.5f")
    ratio = with_range(spread([theirs.seconds / ours.seconds for ours, theirs in pairs]))
    print(f"  our loss differs by {gap}, and ours is {ratio} times as fast")


def main() -> None:
    parser = common_parser(__doc__, repeats=1)
    parser.add_argument("--plot", type=Path, help="the PNG to draw")
    parser.add_argument("--model", default="tiny", help="a size of BERT")
    parser.add_argument("--steps", type=positive, default=120)
    parser.add_argument("--batch-size", type=positive, default=8)
    parser.add_argument("--length", type=positive, default=128)
    parser.add_argument("--learning-rate", type=float, default=2e-3)
    parser.add_argument("--dropout", type=float, help="default: the model's own")
    parser.add_argument("--precision", choices=PRECISIONS, default="auto")
    parser.add_argument("--eval-every", type=positive, default=20)
    parser.add_argument("--eval-examples", type=positive, default=64)
    options, runs = parser.parse_args(), []
    if options.plot and not options.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {options.plot.parent}")
    shared = ("steps", "batch_size", "learning_rate", "dropout", "precision", "eval_every")
    settings = {name: vars(options)[name] for name in shared}
    with prepared(options, max_seq_length=options.length, eval_examples=options.eval_examples) as data:
        for seed in range(options.repeats):
            spec, curves = from_exported_weights(data, options.model, seed=seed, **settings), {}
            for name, run in (("maskmill", train_ours), ("transformers", train_peer)):
                with own_process() as process:
                    curves[name] = process.submit(run, spec).result()
            runs.append(curves)
    title = f"BERT {options.model}, {options.steps:,} steps of {options.batch_size} × {options.length}"
    if options.plot:
        plot(runs[0], f"{title}, from the same weights and batches", options.plot)
    if options.json:
        print(json.dumps([{name: dataclasses.asdict(curve) for name, curve in run.items()} for run in runs]))
    else:
        print(f"{title}: held-out masked-LM loss, median (range) of {options.repeats}")
        report(runs)


if __name__ == "__main__":
    main()
