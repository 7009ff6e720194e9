"""`maskmill prepare` against `tokenizers`' batch encoding alone, on the same text and cores, in one run.

    python -m benchmarks.prepare CORPUS [--size 1GB] [--repeats 3]

CORPUS is UTF-8, plain or .xz, and is repeated up to the size. Ours is timed as a whole command. The peer is timed
inside its encoding calls only, so its start-up and its reading are free.
"""

import argparse
import json
import lzma
import math
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from pydantic import ByteSize, TypeAdapter

from benchmarks.memory import run_maskmill
from maskmill.tokenizer_files import load_tokenizer

FORMATS = ("parquet", "tfrecord")
PEER_BATCH_BYTES = 1 << 20


def write_corpus(source: Path, size: int, target: Path) -> int:
    """Returns how many copies it took."""
    text = (lzma.decompress(source.read_bytes()) if source.suffix == ".xz" else source.read_bytes()).rstrip() + b"\n\n"
    copies = max(1, math.ceil(size / len(text)))
    with target.open("wb") as file:
        for _ in range(copies):
            file.write(text)
    return copies


def time_peer(corpus: Path, tokenizer: str, most_bytes: int) -> float:
    """Bytes a second."""
    backend = load_tokenizer(tokenizer).backend
    seconds, done = 0.0, 0
    with corpus.open("rb") as file:
        while done < most_bytes and (lines := file.readlines(PEER_BATCH_BYTES)):
            texts = [line.decode() for line in lines if line.strip()]
            started = time.perf_counter()
            backend.encode_batch_fast(texts, add_special_tokens=False)
            seconds += time.perf_counter() - started
            done += sum(map(len, lines))
    return done / seconds


def time_ours(corpus: Path, tokenizer: str, shard_format: str, workers: int, out: Path) -> tuple[float, int]:
    """Bytes a second, and the peak of the summed resident memory of all its processes."""
    command = ["prepare", corpus, "--tokenizer", tokenizer, "--out", out, "--format", shard_format]
    command += ["--workers", workers, "--max-seq-length", 512, "--whole-word", "--dupe-factor", 1]
    seconds, peak = run_maskmill(command)
    shutil.rmtree(out)
    return corpus.stat().st_size / seconds, peak


def summarise(rates: list[float]) -> dict[str, float]:
    return {"median_mb_s": statistics.median(rates) / 1e6, "min_mb_s": min(rates) / 1e6, "max_mb_s": max(rates) / 1e6}


def main() -> None:
    size = TypeAdapter(ByteSize).validate_python
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--size", type=size, default="1GB")
    parser.add_argument("--peer-size", type=size, help="time the peer on only this much, for a quicker look")
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", default=".", help="a folder on a disk, as /tmp may be in memory")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(options.workers)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.workers])

    rates: dict[str, list[float]] = {name: [] for name in ("tokenizers", *FORMATS)}
    peaks = dict.fromkeys(FORMATS, 0)
    with tempfile.TemporaryDirectory(dir=options.scratch, prefix=".benchmark-") as name:
        corpus, out, tokenizer = Path(name, "corpus.txt"), Path(name, "dataset"), str(Path(name, "tokenizer.json"))
        load_tokenizer(options.tokenizer).backend.save(tokenizer)
        write_corpus(options.corpus, 0, corpus)
        for shard_format in FORMATS:  # Compiles the kernels, which happens once for an installation.
            time_ours(corpus, tokenizer, shard_format, options.workers, out)
        copies = write_corpus(options.corpus, options.size, corpus)
        total = corpus.stat().st_size
        for _ in range(options.repeats):
            rates["tokenizers"].append(time_peer(corpus, tokenizer, options.peer_size or total))
            for shard_format in FORMATS:
                rate, peak = time_ours(corpus, tokenizer, shard_format, options.workers, out)
                rates[shard_format].append(rate)
                peaks[shard_format] = max(peaks[shard_format], peak)

    results = {name: summarise(values) for name, values in rates.items()}
    for shard_format in FORMATS:
        ratio = results[shard_format]["median_mb_s"] / results["tokenizers"]["median_mb_s"]
        results[shard_format] |= {"ratio": ratio, "peak_gib": peaks[shard_format] / 2**30}
    if options.json:
        print(json.dumps({"bytes": total, "copies": copies, **results}))
        return
    print(f"{total / 1e6:,.0f} MB ({copies} copies), {options.workers} cores, median of {options.repeats}")
    for name, result in results.items():
        ours = f"  {result['ratio']:.1f}x  peak {result['peak_gib']:.2f} GiB" if name in FORMATS else ""
        print(
            f"{name:11} {result['median_mb_s']:6.1f} MB/s ({result['min_mb_s']:.1f} to {result['max_mb_s']:.1f}){ours}"
        )


if __name__ == "__main__":
    main()
