"""How much of `maskmill prepare` is serial, stage by stage, and the speed-up that this allows on many cores.

    python -m benchmarks.cores CORPUS [--size 10GB] [--shapes txt jsonl.gz csv fasta] [--cores 64]

CORPUS is UTF-8, plain or .xz, and is repeated up to the size in one file of each shape. FASTA is random bases, in
records of 10 million. The times of the work items are those that the runner logs. Serial time is that of a stage with
one item, and all that lies outside the stages: start-up, the check of a sample, Beam, and cleaning up.

The speed-up on more cores is worked out by dealing the measured items, in their order, to that many workers. So it
leaves out what they would lose to each other in memory and on the disk.
"""

import argparse
import csv
import heapq
import io
import json
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ByteSize, TypeAdapter
from xopen import xopen

from benchmarks.corpora import read_corpus
from benchmarks.memory import run_maskmill
from benchmarks.scaling import SETTINGS
from maskmill.data.manifest import WORK_FOLDER
from maskmill.system.tables import table
from maskmill.system.units import byte_size
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.stages.folders import LOG

SHAPES = ("txt", "txt.gz", "jsonl", "jsonl.gz", "jsonl.zst", "csv", "fasta")


def one_copy(text: str, shape: str) -> bytes:
    """Return what is repeated in a file of this shape."""
    documents = text.strip().split("\n\n")
    if shape.startswith("jsonl"):
        return "".join(json.dumps({"text": document}) + "\n" for document in documents).encode()
    if shape == "csv":
        csv.writer(rows := io.StringIO()).writerows([("id", "text"), *enumerate(documents)])
        return rows.getvalue().encode()
    if shape == "fasta":
        lines = np.random.default_rng(0).choice(np.frombuffer(b"ACGT", np.uint8), (5, 125_000, 81))
        lines[:, :, -1] = ord("\n")
        return b"".join(b">chr%d\n%b" % (number, record.tobytes()) for number, record in enumerate(lines))
    return text.rstrip().encode() + b"\n\n"


def logged_run(arguments: list[object], out: Path) -> tuple[float, int, list[dict[str, Any]]]:
    """Return a command's seconds, its peak memory and its stages' times. It removes its log, so that is held open."""
    path = out / WORK_FOLDER / LOG
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_maskmill, [*arguments, "--out", out])
        while not (path.exists() or running.done()):
            time.sleep(0.05)
        with path.open() as log:
            seconds, peak = running.result()
            stages = [json.loads(line) for line in log if line.startswith('{"step"')]
    shutil.rmtree(out)
    return seconds, peak, stages


def seconds_on(cores: int, items: list[float]) -> float:
    ends = [0.0] * cores
    for item in items:
        heapq.heapreplace(ends, ends[0] + item)
    return max(ends)


def show(seconds: float, stages: list[dict[str, Any]], workers: int, cores: int) -> None:
    outside = seconds - sum(stage["seconds"] for stage in stages)
    items = {"outside the stages": [outside], **{stage["step"]: stage["items"] for stage in stages}}
    work = sum(map(sum, items.values()))
    rows = [["", "items", "seconds of work", "serial share", f"seconds on {cores} cores"]]
    for name, own in items.items():
        serial = f"{own[0] / work:.2%}" if len(own) == 1 else ""
        rows.append([name, f"{len(own):,}", f"{sum(own):.2f}", serial, f"{seconds_on(cores, own):.2f}"])
    share = sum(own[0] for own in items.values() if len(own) == 1) / work
    dealt = sum(seconds_on(cores, own) for own in items.values())
    print(table([*rows, ["all", "", f"{work:.2f}", f"{share:.2%}", f"{dealt:.2f}"]]))
    busy, allowed = (work - outside) / (seconds - outside) / workers, 1 / (share + (1 - share) / cores)
    print(f"The {workers} workers were busy for {busy:.1%} of the stages' time.")
    print(f"On {cores} cores that share allows {allowed:.1f} times one worker, and these items {work / dealt:.1f}.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--size", type=TypeAdapter(ByteSize).validate_python, default="10GB")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["txt"])
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cores", type=int, default=64)
    parser.add_argument("--scratch", default=".", help="a folder on a disk, as /tmp may be in memory")
    options = parser.parse_args()
    text = read_corpus(options.corpus).decode()
    with tempfile.TemporaryDirectory(dir=options.scratch, prefix=".benchmark-") as name:
        load_tokenizer(options.tokenizer).backend.save(f"{name}/tokenizer.json")
        for shape in options.shapes:
            copy, path = one_copy(text, shape), Path(name, f"corpus.{shape}")
            copies = -(-options.size // len(copy))
            with xopen(path, "wb") as file:
                file.writelines([copy] * copies)
            recipe = ["dna6", "--recipe", "dna"] if shape == "fasta" else [f"{name}/tokenizer.json", *SETTINGS]
            command = ["prepare", path, "--workers", options.workers, "--tokenizer", *recipe]
            run_maskmill([*command, "--out", Path(name, "out"), "--dry-run"])  # This compiles the kernels.
            seconds, peak, stages = logged_run(command, Path(name, "out"))
            print(f"{shape}, {byte_size(copies * len(copy))}: {seconds:.1f} s, {peak / 2**30:.2f} GiB")
            show(seconds, stages, options.workers, options.cores)
            path.unlink()


if __name__ == "__main__":
    main()
