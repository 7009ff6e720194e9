"""Training a small ModernBERT on real documents at length 2,048, against `transformers`, in one run.

    python -m benchmarks.modernbert CORPUS [--model modernbert-mini] [--steps 2] [--repeats 3]

All start from the same weights, and take the same masked rows with the same precision and fused AdamW. `transformers`
gets SDPA and sparse prediction, and the rows in two ways: one document a row, each alone so that nothing is padded;
and packed as they are, which lets documents see each other, so that it computes something else.
"""

import dataclasses
import json
from functools import partial

from benchmarks.trainers import PRECISIONS, Inputs, Ours, Peer, TimedSteps, batches_by_turn
from benchmarks.turns import print_standings, race
from benchmarks.workbench import common_parser, from_exported_weights, positive, prepared
from maskmill import TrainSpec
from maskmill.data.examples import Examples
from maskmill_trainer.data.batches import padded
from maskmill_trainer.distributed.hardware import Hardware

LENGTH = 2048


class RowByRow(Peer):
    def __init__(self, spec: TrainSpec, packed: bool) -> None:
        super().__init__(spec, pairs=False, sparse_prediction=True)
        self._packed = packed

    def inputs(self, examples: Examples) -> list[tuple[Inputs, float]]:
        """Each row, and its share of the batch's predictions."""
        rows = dataclasses.replace(examples, position_ids=None) if self._packed else examples.documents()
        inputs = []
        for row in rows.in_batches(1):
            tensors = padded(row, pad_id=0, sentence_label=None)
            del tensors["attention_mask"]
            inputs.append((tensors, len(row.masked_lm_ids) / len(examples.masked_lm_ids)))
        return inputs

    def step(self, inputs: list[tuple[Inputs, float]], rate: float) -> None:
        for row, share in inputs:
            (self.outputs(row).loss * share).backward()
        self.update(rate)


def main() -> None:
    parser = common_parser(__doc__)
    parser.add_argument("--model", default="modernbert-mini")
    parser.add_argument("--precision", choices=PRECISIONS, default="auto")
    parser.add_argument("--batch-size", type=positive, default=2)
    parser.add_argument("--steps", type=positive, default=2)
    options = parser.parse_args()
    hardware = Hardware.choose("auto", options.precision)
    with prepared(options, recipe="modernbert", max_seq_length=LENGTH) as data:
        spec = from_exported_weights(data, options.model, batch_size=options.batch_size, precision=options.precision)
        *turns, spare = batches_by_turn(spec, options.steps, options.repeats + 1)
        trainers = {
            "maskmill": partial(Ours, spec, pairs=False),
            "transformers, by document": partial(RowByRow, spec, packed=False),
            "transformers, packed": partial(RowByRow, spec, packed=True),
        }
        makers = {name: partial(TimedSteps, make, spare[:1], turns) for name, make in trainers.items()}
        standings = race(makers, options.repeats)
    if options.json:
        print(json.dumps({name: dataclasses.asdict(own) for name, own in standings.items()}))
    else:
        title = f"{options.model} on {hardware.device.type} in {hardware.precision}: {options.repeats} turns"
        print_standings(title, standings)


if __name__ == "__main__":
    main()
