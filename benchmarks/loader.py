"""Loading with dynamic masks, against DataCollatorForLanguageModeling over a `datasets` table, in one run.

    python -m benchmarks.loader CORPUS [--batch-sizes 32] [--seconds 3] [--repeats 3]

Each has one process and one thread, and makes shuffled, masked and padded tensors from the same examples. `Batches`
decodes Parquet shards as it goes, unless the corpus is so small that they all stay in its memory. The peer's table is
uncompressed and memory-mapped, with the special tokens marked beforehand. "The trainer's own" is what `train` runs in
a thread: one step at a time, unpadded, with the indices that attention needs.
"""

import dataclasses
import itertools
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import DataLoader

from benchmarks.turns import Turn, print_standings, race
from benchmarks.workbench import common_parser, positive, prepared
from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.data.manifest import TOKENIZER_FOLDER
from maskmill_trainer import Batches
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.data.loader import Loader
from maskmill_trainer.objectives.masked_lm import MaskedLM


def write_table(dataset: Dataset, folder: Path) -> None:
    import datasets

    special = dataset.tokenizer.special_ids

    def as_arrow(block: Examples) -> pa.Table:
        columns = {
            "input_ids": block.input_ids,
            "token_type_ids": block.segment_ids.astype(np.int8),
            "special_tokens_mask": np.isin(block.input_ids, [special.cls, special.sep]).astype(np.int8),
        }
        lists = {name: pa.ListArray.from_arrays(block.token_offsets, values) for name, values in columns.items()}
        return pa.table({**lists, "next_sentence_label": block.next_sentence_labels})

    datasets.disable_progress_bars()
    datasets.Dataset(pa.concat_tables(map(as_arrow, dataset.blocks("train")))).save_to_disk(folder)


def public_batches(data: Path, batch_size: int) -> Iterator[int]:
    return (np.count_nonzero(batch["attention_mask"].numpy()) for batch in Batches(data, batch_size))


def trainers_batches(data: Path, batch_size: int) -> Iterator[int]:
    loader = Loader.of(Dataset(str(data)), batch_size, seed=0)
    heads = {"masked_lm": MaskedLM.rows}
    return (len(Batch.of(loader.batch(step), heads, "grouped").tokens.ids) for step in itertools.count())


def peers_batches(data: Path, table: Path, batch_size: int) -> Iterator[int]:
    """The table's rows come as lists, which the collator pads faster than NumPy's or PyTorch's arrays."""
    import datasets  # Here, so that they take no memory in our processes.
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(data / TOKENIZER_FOLDER)
    collator = transformers.DataCollatorForLanguageModeling(tokenizer)
    epoch = DataLoader(datasets.load_from_disk(table), batch_size, shuffle=True, collate_fn=collator)
    return (np.count_nonzero(batch["attention_mask"].numpy()) for _ in itertools.count() for batch in epoch)


class TimedBatches:
    def __init__(self, make: Callable[[], Iterator[int]], seconds: float) -> None:
        """`make` gives each batch's count of real tokens."""
        torch.set_num_threads(1)
        self._counts, self._seconds = make(), seconds
        next(self._counts)

    def take_turn(self, number: int) -> Turn:
        tokens, started = 0, time.perf_counter()
        while True:
            tokens += int(next(self._counts))
            if (seconds := time.perf_counter() - started) >= self._seconds:
                return Turn(tokens, seconds)


def main() -> None:
    parser = common_parser(__doc__)
    parser.add_argument("--batch-sizes", nargs="+", type=positive, default=[32])
    parser.add_argument("--length", type=positive, default=128)
    parser.add_argument("--seconds", type=float, default=3, help="of a turn")
    options, results = parser.parse_args(), {}
    with prepared(options, max_seq_length=options.length, masking="dynamic") as data:
        write_table(Dataset(str(data)), table := data.with_name("table"))
        for size in options.batch_sizes:
            sources = {
                "maskmill, Batches": partial(public_batches, data, size),
                "maskmill, the trainer's own": partial(trainers_batches, data, size),
                "datasets and the collator": partial(peers_batches, data, table, size),
            }
            makers = {name: partial(TimedBatches, make, options.seconds) for name, make in sources.items()}
            standings = race(makers, options.repeats)
            results[size] = {name: dataclasses.asdict(own) for name, own in standings.items()}
            if not options.json:
                title = f"Batches of {size} × {options.length}: {options.repeats} turns of {options.seconds:g} s"
                print_standings(title, standings)
    if options.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
