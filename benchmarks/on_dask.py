"""`maskmill prepare` on Dask against the local runner, in turns and on the same cores.

    python -m benchmarks.on_dask CORPUS [--size 1GB] [--workers 2] [--repeats 3] [--out s3://BUCKET/FOLDER]

Both are the whole command. On Dask it starts its own cluster, whose scheduler shares the workers' cores. CORPUS is
UTF-8, plain or .xz, and is repeated up to the size.
"""

import argparse
import json
import tempfile
from pathlib import Path

from pydantic import ByteSize, TypeAdapter

from benchmarks.corpora import read_corpus
from benchmarks.figures import spread, with_range
from benchmarks.memory import run_maskmill
from benchmarks.scaling import SETTINGS, write_repeated
from maskmill.data.dataset import Dataset
from maskmill.storage import folder_at
from maskmill.tokenizer.loading import load_tokenizer

RUNNERS = ("DirectRunner", "DaskRunner")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--size", type=TypeAdapter(ByteSize).validate_python, default=10**9)
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", default=".", help="a folder on a disk, as /tmp may be in memory")
    parser.add_argument("--out", help="a folder in a bucket for the datasets, in place of the scratch folder")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    text = read_corpus(options.corpus).rstrip() + b"\n\n"
    with tempfile.TemporaryDirectory(dir=options.scratch, prefix=".benchmark-") as name:
        (corpus := Path(name, "corpus")).mkdir()
        load_tokenizer(options.tokenizer).backend.save(tokenizer := f"{name}/tokenizer.json")
        parent, own = folder_at(options.out or name), Path(name).name.lstrip(".")
        command = ["prepare", corpus, "--tokenizer", tokenizer, "--out", parent / own, "--workers", options.workers]

        def turn(runner: str) -> tuple[float, int, object]:
            seconds, peak = run_maskmill([*command, *SETTINGS, "--runner", runner])
            splits = Dataset(str(parent / own)).manifest.splits
            parent.remove(own)
            return seconds, peak, splits

        write_repeated(text, 1 << 20, corpus)
        turn(RUNNERS[0])  # It compiles the kernels, once for an installation.
        write_repeated(text, options.size, corpus)
        turns = [[turn(runner) for runner in RUNNERS] for _ in range(options.repeats)]
    assert all(local[2] == dask[2] for local, dask in turns), "The runners' shards differ."

    results = {"ratio": spread([dask[0] / local[0] for local, dask in turns])}
    for runner, runs in zip(RUNNERS, zip(*turns, strict=True), strict=True):
        results[f"{runner} seconds"] = spread([seconds for seconds, _, _ in runs])
        results[f"{runner} GiB"] = spread([peak / 2**30 for _, peak, _ in runs])
    if options.json:
        print(json.dumps(results))
        return
    for runner in RUNNERS:
        print(
            f"{runner}: {with_range(results[f'{runner} seconds'], 's')}, {with_range(results[f'{runner} GiB'], 'GiB')}"
        )
    print(f"Dask takes {with_range(results['ratio'])} times as long, and gives the same shards.")


if __name__ == "__main__":
    main()
