"""Timing one turn of `maskmill prepare`, or of a peer."""

import contextlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.figures import Figures
from benchmarks.memory import run_maskmill
from maskmill.data.dataset import Dataset
from maskmill.tokenizer.loading import load_tokenizer

LENGTH = 512
PEER_BATCH_BYTES = 1 << 20


@contextlib.contextmanager
def on_cores(count: int, first: int = 0) -> Iterator[None]:
    """Keeps this thread, and what it starts, to so many cores where the system can."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[first % len(allowed) :][:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def rate_without_start(seconds: float, corpus: Path, start_seconds: float, start: Path) -> float:
    if corpus == start or seconds <= start_seconds:
        sys.exit("The text is too short to tell the work from the start-up. Raise --size or --peer-size.")
    return (corpus.stat().st_size - start.stat().st_size) / (seconds - start_seconds) / 1e6


def time_tokenizers(corpus: Path, tokenizer: Path) -> Figures:
    backend, seconds = load_tokenizer(str(tokenizer)).backend, 0.0
    os.environ["TOKENIZERS_PARALLELISM"] = "true"
    with corpus.open("rb") as file:
        while lines := file.readlines(PEER_BATCH_BYTES):
            texts = [line.decode() for line in lines if line.strip()]
            started = time.perf_counter()
            backend.encode_batch_fast(texts, add_special_tokens=False)
            seconds += time.perf_counter() - started
    return {"mb_s": corpus.stat().st_size / seconds / 1e6}


def _in_blocks(columns: dict[str, list[list[int]]]) -> dict[str, list[list[int]]]:
    blocks = {}
    for name, rows in columns.items():
        joined: list[int] = []
        for row in rows:
            joined += row
        blocks[name] = [joined[end - LENGTH : end] for end in range(LENGTH, len(joined) + 1, LENGTH)]
    return blocks


def time_datasets(corpus: Path, start: Path, tokenizer: Path, workers: int) -> Figures:
    """Its two maps, batched, with a process for each core."""
    import datasets
    import transformers

    datasets.disable_progress_bars()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # The processes take all cores already.
    theirs = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tokenizer))

    def tokenize(texts: list[str]) -> Any:
        return theirs(texts, return_special_tokens_mask=True)

    def seconds_on(path: Path) -> float:
        with tempfile.TemporaryDirectory(dir=tokenizer.parent) as cache:
            lines = datasets.Dataset.from_text(str(path), cache_dir=cache)
            started = time.perf_counter()
            tokens = lines.map(tokenize, batched=True, num_proc=workers, input_columns="text", remove_columns="text")
            tokens.map(_in_blocks, batched=True, num_proc=workers)
            return time.perf_counter() - started

    start_seconds = min(seconds_on(start) for _ in range(2))  # The first imports more.
    return {"mb_s": rate_without_start(seconds_on(corpus), corpus, start_seconds, start)}


def time_ours(corpus: Path, tokenizer: Path, workers: int, *flags: object, start: Path | None = None) -> Figures:
    """With `start`, also the rate without start-up."""
    out = tempfile.mkdtemp(dir=tokenizer.parent)
    command = ["prepare", corpus, "--tokenizer", tokenizer, "--out", out, "--max-seq-length", LENGTH, *flags]
    with on_cores(workers):
        seconds, peak = run_maskmill([*command, "--workers", workers])
    split = Dataset(out).split("train")
    shutil.rmtree(out)
    figures = {"mb_s": corpus.stat().st_size / seconds / 1e6, "seconds": seconds, "peak_gib": peak / 2**30}
    figures["example_bytes"] = sum(shard.bytes for shard in split.shards) / split.rows
    if start:
        start_seconds = time_ours(start, tokenizer, workers, *flags)["seconds"]
        figures["running_mb_s"] = rate_without_start(seconds, corpus, start_seconds, start)
    return figures


def time_side_by_side(corpus: Path, tokenizer: Path, cores: int, *flags: object, start: Path) -> Figures:
    """The summed rates of commands that share nothing but the machine."""

    def on_core(number: int) -> Figures:
        with on_cores(1, first=number):
            return time_ours(corpus, tokenizer, 1, *flags, start=start)

    with ThreadPoolExecutor(cores) as pool:
        each = list(pool.map(on_core, range(cores)))
    return {key: sum(figures[key] for figures in each) for key in ("mb_s", "running_mb_s")}
