"""`maskmill prepare` against its peers, on the same text and cores, taking turns in one run.

    python -m benchmarks.prepare CORPUS [--rows ROW...] [--size 1GB] [--peer-size 20MB] [--repeats 3]

CORPUS is UTF-8, plain or .xz. It is repeated up to the size, except for the rows that say "once".

    bert         the bert recipe (length 512, whole words, one pass), in each format, against `tokenizers`' encoding
    once         the same on the corpus once, where start-up and a cold table of words count
    roberta      the roberta recipe against `datasets.map`, which tokenizes and groups as in run_mlm.py
    roberta-bpe  the same with byte-level BPE
    scaling      the bert recipe on all workers against a separate one-worker command on each core at once, which is
                 the machine's own limit, and against one worker on one core; all without start-up
    bytes        the bytes of an example in TFRecords, which have Google's features, against Parquet; once

Ours is timed as a whole command, and its memory is the resident memory of all its processes. The peers'
start-up and reading are free. Where start-up is left out, it is the time of the same work on the first 200 kB.
"""

import argparse
import json
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ByteSize, TypeAdapter

from benchmarks.corpora import first_part, write_corpus
from benchmarks.figures import Figures, spread, with_range
from benchmarks.preparers import on_cores, time_datasets, time_ours, time_side_by_side, time_tokenizers
from maskmill.tokenizer.loading import load_tokenizer

# Each ratio is a figure of the first contestant over that of the second.
RATIOS = {
    "bert": [("bert, parquet", "tokenizers", "mb_s"), ("bert, tfrecord", "tokenizers", "mb_s")],
    "once": [("once, parquet", "tokenizers", "mb_s"), ("once, tfrecord", "tokenizers", "mb_s")],
    "roberta": [("roberta, WordPiece", "datasets, WordPiece", "mb_s")],
    "roberta-bpe": [("roberta, BPE", "datasets, BPE", "mb_s")],
    "scaling": [
        ("bert, parquet", "bert, side by side", "running_mb_s"),
        ("bert, parquet", "bert, one worker", "running_mb_s"),
    ],
    "bytes": [("once, tfrecord", "once, parquet", "example_bytes")],
}
UNITS = {"mb_s": "MB/s", "running_mb_s": "MB/s without start-up", "example_bytes": "bytes an example"}
BERT = ("--whole-word", "--dupe-factor", 1)
START_BYTES = 200_000


def contestants(options: argparse.Namespace, folder: Path) -> tuple[dict[str, partial[Figures]], int]:
    """Those that the rows need, each with its text as the first argument; and how often the corpus is repeated."""
    once, repeated, workers = folder / "once.txt", folder / "repeated.txt", options.workers
    write_corpus(options.corpus, 0, once)
    copies = write_corpus(once, options.size if set(options.rows) - {"once", "bytes"} else 0, repeated)
    peers = first_part(repeated, options.peer_size or repeated.stat().st_size, folder / "peers.txt")
    start = first_part(once, START_BYTES, folder / "start.txt")
    wordpiece, bpe = folder / "wordpiece.json", folder / "bpe.json"
    load_tokenizer(options.tokenizer).backend.save(str(wordpiece))
    if "roberta-bpe" in options.rows:
        load_tokenizer(options.bpe_tokenizer).backend.save(str(bpe))
    scaling_start = start if "scaling" in options.rows else None
    known = {
        "tokenizers": partial(time_tokenizers, peers, wordpiece),
        "bert, parquet": partial(time_ours, repeated, wordpiece, workers, *BERT, start=scaling_start),
        "bert, tfrecord": partial(time_ours, repeated, wordpiece, workers, *BERT, "--format", "tfrecord"),
        "bert, one worker": partial(time_ours, repeated, wordpiece, 1, *BERT, start=start),
        "bert, side by side": partial(time_side_by_side, repeated, wordpiece, workers, *BERT, start=start),
        "once, parquet": partial(time_ours, once, wordpiece, workers, *BERT),
        "once, tfrecord": partial(time_ours, once, wordpiece, workers, *BERT, "--format", "tfrecord"),
        "datasets, WordPiece": partial(time_datasets, peers, start, wordpiece, workers),
        "roberta, WordPiece": partial(time_ours, repeated, wordpiece, workers, "--recipe", "roberta"),
        "datasets, BPE": partial(time_datasets, peers, start, bpe, workers),
        "roberta, BPE": partial(time_ours, repeated, bpe, workers, "--recipe", "roberta"),
    }
    needed = {name for row in options.rows for ratio in RATIOS[row] for name in ratio[:2]}
    chosen = {name: run for name, run in known.items() if name in needed}
    # Kernels are compiled once for an installation, so that is done before the timing.
    for arguments in {run.args[1:] for run in chosen.values() if run.func is time_ours}:
        time_ours(start, *arguments)
    return chosen, copies


def compare(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    chosen, copies = contestants(options, folder)
    turns = [{name: run() for name, run in chosen.items()} for _ in range(options.repeats)]
    results: dict[str, Any] = {
        name: {key: spread([turn[name][key] for turn in turns]) for key in turns[0][name]}
        | {"text_bytes": run.args[0].stat().st_size}
        for name, run in chosen.items()
    }
    ratios = [
        {"row": row, "of": ours, "to": peer, "figure": key}
        | spread([turn[ours][key] / turn[peer][key] for turn in turns])
        for row in options.rows
        for ours, peer, key in RATIOS[row]
    ]
    settings = {"copies": copies, "workers": options.workers, "repeats": options.repeats}
    return {**settings, "results": results, "ratios": ratios}


def show(report: dict[str, Any]) -> None:
    results = report["results"]
    print(
        f"Copies of the corpus: {report['copies']}. Cores: {report['workers']}. Median of {report['repeats']} (range)."
    )
    for name, own in results.items():
        peak = f"  peak {own['peak_gib']['max']:.2f} GiB" if "peak_gib" in own else ""
        print(f"{name:20} {own['text_bytes'] / 1e6:7,.0f} MB  {with_range(own['mb_s'], 'MB/s'):28}{peak}".rstrip())
    print("\nEach ratio is the median of the turns' own.")
    for ratio in report["ratios"]:
        first, second = (f"{results[ratio[side]][ratio['figure']]['median']:,.1f}" for side in ("of", "to"))
        sides = f"{ratio['of']} / {ratio['to']}: {first} / {second} {UNITS[ratio['figure']]}"
        print(f"{ratio['row']:12} {with_range(ratio, 'times'):28} {sides}")


def main() -> None:
    size = TypeAdapter(ByteSize).validate_python
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--rows", nargs="+", choices=RATIOS, default=list(RATIOS), metavar="ROW")
    parser.add_argument("--size", type=size, default="1GB")
    parser.add_argument("--peer-size", type=size, default="20MB", help="the peers get this first part; 0 for all")
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--bpe-tokenizer", default="FacebookAI/roberta-base")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", default=".", help="a folder on a disk, as /tmp may be in memory")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(options.workers)
    os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"  # Or `datasets` calls home, even for local files.
    with on_cores(options.workers), tempfile.TemporaryDirectory(dir=options.scratch, prefix=".benchmark-") as folder:
        report = compare(options, Path(folder))
    if options.json:
        print(json.dumps(report))
    else:
        show(report)


if __name__ == "__main__":
    main()
