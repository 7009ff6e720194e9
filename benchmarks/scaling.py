"""The time and the peak memory of `maskmill prepare` as the corpus grows.

    python -m benchmarks.scaling CORPUS [--sizes 300MB 3GB 40GB] [--small-files 100000] [--plot memory.png]

CORPUS is UTF-8, plain or .xz, and is repeated up to each size. Above 2.25 GB, the files are hard links to one.
"""

import argparse
import json
import math
import re
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import Any

from pydantic import ByteSize, TypeAdapter

from benchmarks.corpora import read_corpus
from benchmarks.memory import run_maskmill
from maskmill.data.dataset import Dataset
from maskmill.system.units import byte_size
from maskmill.tokenizer.loading import load_tokenizer

LARGEST_FILE = 2_250_000_000
SETTINGS = ["--max-seq-length", 512, "--max-predictions", 70, "--whole-word", "--dupe-factor", 1]


def write_repeated(text: bytes, size: int, folder: Path) -> None:
    files = math.ceil(size / LARGEST_FILE)
    with (folder / "0.txt").open("wb") as file:
        for start in range(0, size // files, len(text)):
            part = text[: size // files - start]
            file.write(part[: part.rfind(b"\n") + 1])
    for number in range(1, files):
        (folder / f"{number}.txt").hardlink_to(folder / "0.txt")


def write_small_files(text: bytes, count: int, folder: Path) -> None:
    lines = re.split(rb"\n+", text)
    for number in range(count):
        (parent := folder / f"{number // 1000:03}").mkdir(exist_ok=True)
        own = lines[number * len(lines) // count : (number + 1) * len(lines) // count]
        (parent / f"{number}.txt").write_bytes(b"\n".join(own) + b"\n")


def measure(scratch: Path, workers: int, repeats: int) -> dict[str, Any]:
    """Of the corpus in `scratch`, which is then removed."""
    corpus, out, runs = scratch / "corpus", scratch / "dataset", []
    for _ in range(repeats):
        shutil.rmtree(out, ignore_errors=True)
        command = ["prepare", corpus, "--tokenizer", scratch / "tokenizer.json", "--out", out, "--workers", workers]
        runs.append(run_maskmill([*command, *SETTINGS]))
    train, seconds = Dataset(str(out)).split("train"), [seconds for seconds, _ in runs]
    assert train.text
    result = {
        "bytes": sum(path.stat().st_size for path in corpus.rglob("*.txt")),
        "files": len(list(corpus.rglob("*.txt"))),
        "seconds": statistics.median(seconds),
        "seconds_range": [min(seconds), max(seconds)],
        "peak_gib": statistics.median(peak for _, peak in runs) / 2**30,
        "sentences": train.text.sentences,
        "text_tokens": train.text.tokens,
        "examples": train.rows,
        "shards": len(train.shards),
        "dataset_bytes": sum(shard.bytes for shard in train.shards),
        "manifest_bytes": (out / "manifest.json").stat().st_size,
    }
    shutil.rmtree(out)
    shutil.rmtree(corpus)
    corpus.mkdir()
    return result


def plot(results: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    sizes, peaks = zip(*sorted((result["bytes"], result["peak_gib"]) for result in results), strict=True)
    figure = Figure(figsize=(5, 3.2), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.plot(sizes, peaks, marker="o", color="#1f6fb2")
    for size, peak in zip(sizes, peaks, strict=True):
        axes.annotate(f"{peak:.2f}", (size, peak), xytext=(0, 7), textcoords="offset points", ha="center")
    axes.set(xscale="log", ylim=(0, 1.5 * max(peaks)), xlabel="Text", ylabel="Peak memory of all processes, GiB")
    axes.set_xticks(sizes, list(map(byte_size, sizes)))
    axes.minorticks_off()
    axes.set_title("maskmill prepare", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument(
        "--sizes", type=TypeAdapter(ByteSize).validate_python, nargs="*", default=[3 * 10**8, 3 * 10**9]
    )
    parser.add_argument("--small-files", type=int, help="also cut the corpus into so many files")
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--scratch", default=".", help="a folder on a disk, as /tmp may be in memory")
    parser.add_argument("--earlier", type=Path, help="the --json of a run of other sizes, to show with these")
    parser.add_argument("--plot", type=Path, help="draw memory against size to this PNG")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    text = read_corpus(options.corpus).rstrip() + b"\n\n"
    results: dict[str, list[dict[str, Any]]] = {"sizes": [], "small_files": []}
    with tempfile.TemporaryDirectory(dir=options.scratch, prefix=".benchmark-") as name:
        (corpus := Path(name, "corpus")).mkdir()
        load_tokenizer(options.tokenizer).backend.save(f"{name}/tokenizer.json")
        for size in (1 << 20, *options.sizes):  # The first compiles the kernels, once for an installation.
            write_repeated(text, size, corpus)
            results["sizes"].append(measure(Path(name), options.workers, options.repeats if results["sizes"] else 1))
        del results["sizes"][0]
        if options.small_files:
            write_small_files(text, options.small_files, corpus)
            results["small_files"].append(measure(Path(name), options.workers, options.repeats))
    for kind, earlier in json.loads(options.earlier.read_text()).items() if options.earlier else ():
        results[kind] += earlier

    if options.plot:
        plot(results["sizes"], options.plot)
    if options.json:
        print(json.dumps(results))
        return
    for result in (rows := results["sizes"] + results["small_files"]):
        time, memory = (result[name] / rows[0][name] for name in ("seconds", "peak_gib"))
        print(
            f"{byte_size(result['bytes']):>9} in {result['files']:,} file(s): {result['seconds']:,.1f} s "
            f"({time:.1f}x), {result['peak_gib']:.2f} GiB ({memory:.2f}x), {result['sentences']:,} sentences"
        )


if __name__ == "__main__":
    main()
