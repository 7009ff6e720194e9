"""Training BERT on real shards, against BertForPreTraining of `transformers`, in one run.

    python -m benchmarks.training CORPUS [--rows tiny mini base gpu] [--repeats 3]

Both start from the same weights and take turns at the same batches, with the same precision, dropout, clipping and
fused AdamW. `transformers` gets SDPA, and rows padded to the batch's longest. The row `gpu` is base at length 512 in
bf16, with both compiled; there `transformers` also runs with FlashAttention 2 if that is installed.
"""

import argparse
import contextlib
import dataclasses
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.figures import spread, with_range
from benchmarks.trainers import PRECISIONS, Ours, Peer, TimedSteps, batches_by_turn
from benchmarks.turns import print_standings, race
from benchmarks.workbench import common_parser, from_exported_weights, positive, prepared
from maskmill.model_files.checkpoint import Checkpoint
from maskmill_trainer.distributed.hardware import Hardware, gpu_count
from maskmill_trainer.metrics.peak_flops import peak_tflops
from maskmill_trainer.objectives import make_model


@dataclass(frozen=True)
class Row:
    model: str
    batch_size: int
    steps: int  # In a turn.
    length: int = 128
    device: str = "cpu"
    precision: str = "auto"


ROWS = {
    "tiny": Row("tiny", batch_size=32, steps=2),
    "mini": Row("mini", batch_size=32, steps=1),
    "base": Row("base", batch_size=8, steps=1),
    "gpu": Row("base", batch_size=64, steps=20, length=512, device="cuda", precision="bf16"),
}


def attentions(hardware: Hardware) -> list[str]:
    from transformers.utils import is_flash_attn_2_available

    return ["sdpa", "flash_attention_2"] if hardware.is_cuda and is_flash_attn_2_available() else ["sdpa"]


def measure(row: Row, dataset: Path, options: argparse.Namespace) -> dict[str, Any]:
    hardware = Hardware.choose(row.device, row.precision)
    settings = {"batch_size": row.batch_size, "device": row.device, "precision": hardware.precision}
    spec = from_exported_weights(dataset, row.model, compile=hardware.is_cuda, **settings)
    *turns, spare = batches_by_turn(spec, row.steps, options.repeats + 1)
    # A compiler must see the real shapes. On the CPU, one example loads the kernels and makes the optimizer's state.
    warm_up = spare if spec.compile else spare[0].in_batches(1)[:1]
    trainers = {"maskmill": partial(Ours, spec, pairs=True)}
    trainers |= {f"transformers, {name}": partial(Peer, spec, True, name) for name in attentions(hardware)}
    makers = {name: partial(TimedSteps, make, warm_up, turns) for name, make in trainers.items()}
    standings = race(makers, options.repeats)

    with torch.device("meta"):  # Only its shape is needed.
        model = make_model(Checkpoint(str(spec.init_checkpoint)).architecture, pairs=True)
    batches = [each for turn in turns for each in turn]
    flops = [
        speed
        * sum(model.training_flops(model.batch_of(each)) for each in turn)
        / sum(len(each.input_ids) for each in turn)
        for speed, turn in zip(standings["maskmill"].tokens_per_second, turns, strict=True)
    ]
    peak = (options.peak_tflops or peak_tflops(hardware)) if hardware.is_cuda else None
    shares = [each / (peak * 1e12) for each in flops] if peak else None
    padding = float(1 - sum(each.lengths.mean() for each in batches) / sum(each.lengths.max() for each in batches))
    device = torch.cuda.get_device_name() if hardware.is_cuda else f"{torch.get_num_threads()} CPU thread(s)"
    if not options.json:
        title = f"{row.model} on {device} in {hardware.precision}: {options.repeats} turns of {row.steps} step(s) of "
        print_standings(f"{title}{row.batch_size} × {row.length}, {padding:.1%} of it padding", standings)
        of_peak = f", {with_range(spread(shares), style='.1%')} of the peak" if shares else ""
        print(f"  ours does {with_range(spread([each / 1e9 for each in flops]), 'GFLOP/s')}{of_peak}", flush=True)
    return {
        **dataclasses.asdict(row),
        "device": device,
        "precision": hardware.precision,
        "padding": padding,
        "our_flops_per_second": flops,
        "our_share_of_peak": shares,
        "contestants": {name: dataclasses.asdict(own) for name, own in standings.items()},
    }


def main() -> None:
    parser = common_parser(__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    for flag in ("--batch-size", "--steps", "--length"):
        parser.add_argument(flag, type=positive, help="in place of each row's own")
    parser.add_argument("--precision", choices=PRECISIONS, help="in place of each row's own")
    parser.add_argument("--peak-tflops", type=float, help="for a GPU that maskmill does not know")
    options = parser.parse_args()
    changes = {
        name: value for name in ("batch_size", "steps", "length", "precision") if (value := vars(options)[name])
    }
    results: dict[str, dict[str, Any] | None] = dict.fromkeys(options.rows)
    datasets: dict[int, Path] = {}  # By length.
    with contextlib.ExitStack() as stack:
        for name in results:
            row = dataclasses.replace(ROWS[name], **changes)
            if row.device == "cuda" and not gpu_count("auto"):
                if not options.json:
                    print(f"{name}: not run, as there is no CUDA device")
                continue
            if row.length not in datasets:
                datasets[row.length] = stack.enter_context(prepared(options, max_seq_length=row.length))
            results[name] = measure(row, datasets[row.length], options)
    if options.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
