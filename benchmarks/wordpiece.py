"""Our WordPiece encoder against nanotoken's, alone and in one thread. It fails if their ids differ.

    python -m benchmarks.wordpiece CORPUS... [--tokenizer google-bert/bert-base-uncased] [--repeats 3]

A CORPUS is UTF-8, plain or .xz. Both get its documents from memory, in the same batches and in the form that each
takes, and are timed inside their encoding calls. Cold is a new encoder's first pass over the text. Warm is the next
pass over the same text, or as many as make 10 MB. Making the encoder is timed apart: ours from a loaded tokenizer,
with its kernels loaded before, and nanotoken's from JSON. They take turns, each turn in a new process. Times are
the processor's, so waiting for a busy machine does not count.
"""

import argparse
import hashlib
import json
import math
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import nanotoken
import numpy as np
import psutil

from benchmarks.corpora import read_corpus
from benchmarks.figures import spread, with_range
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.tokenizing import Engine
from maskmill_pipeline.tokenizing.wordpiece.engine import WordPieceEngine

BATCH_BYTES = 1 << 22
WARM_BYTES = 10_000_000
PASSES = ("cold", "warm")

Encode = Callable[[list[bytes]], tuple[Array, float]]  # Documents to their ids, and the seconds that count.


def timed(engine: Engine, line_end: int) -> Encode:
    def encode(documents: list[bytes]) -> tuple[Array, float]:
        text = np.frombuffer(b"".join(documents), np.uint8).copy()
        offsets = offsets_of(np.fromiter(map(len, documents), np.int64))
        started = time.process_time()
        ids, _ = engine.encode(text, offsets)
        seconds = time.process_time() - started
        return ids[ids != line_end], seconds

    return encode


def ours(tokenizer: Tokenizer) -> Encode:
    return timed(WordPieceEngine(tokenizer), tokenizer.vocab_size)


def theirs(tokenizer: Tokenizer) -> Encode:
    """Without added tokens, since to us a literal "[MASK]" is ordinary text."""
    encoder = nanotoken.Tokenizer.from_json(json.dumps({**tokenizer.definition, "added_tokens": []})).backend

    def encode(documents: list[bytes]) -> tuple[Array, float]:
        started = time.process_time()
        ids, _ = encoder.encode_batch(documents, add_special_tokens=False, parallel=False)
        return ids, time.process_time() - started

    return encode


ENCODERS = {"maskmill": ours, "nanotoken": theirs}


def batches_of(text: bytes) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for document in text.split(b"\n\n"):
        batch.append(document + b"\n")
        size += len(document) + 1
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def measure(name: str, text: bytes, tokenizer_name: str) -> dict[str, Any]:
    tokenizer, batches = load_tokenizer(tokenizer_name), list(batches_of(text))
    first = ENCODERS[name](tokenizer)  # It stays, so that the measured one finds no memory ready for it.
    first(["Loads the code, also for what is not ASCII: é".encode()])
    process = psutil.Process()
    before = peak = process.memory_info().rss
    started = time.process_time()
    encode = ENCODERS[name](tokenizer)
    result: dict[str, Any] = {"making_s": time.process_time() - started}
    digest = hashlib.sha256()
    for state, count in zip(PASSES, (1, math.ceil(WARM_BYTES / len(text))), strict=True):
        total = 0.0
        for batch in batches * count:
            ids, seconds = encode(batch)
            total, peak = total + seconds, max(peak, process.memory_info().rss)
            digest.update(ids.astype(np.int32))
        result[state] = count * len(text) / total / 1e6
    return result | {"ids": digest.hexdigest(), "peak_mib": (peak - before) / 2**20}


def compare(corpus: Path, tokenizer: str, repeats: int) -> dict[str, Any]:
    text = read_corpus(corpus)
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in ENCODERS}
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([WordPieceEngine.__module__])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in [*ENCODERS] * repeats:
            runs[name].append(pool.submit(measure, name, text, tokenizer).result())
    if len({run["ids"] for own in runs.values() for run in own}) > 1:
        sys.exit(f"{corpus}: the ids differ.")
    result: dict[str, Any] = {
        name: {
            **{f"{state}_mb_s": spread([run[state] for run in own]) for state in PASSES},
            "making_s": spread([run["making_s"] for run in own]),
            "peak_mib": max(run["peak_mib"] for run in own),
        }
        for name, own in runs.items()
    }
    ratios = {
        state: result["maskmill"][f"{state}_mb_s"]["median"] / result["nanotoken"][f"{state}_mb_s"]["median"]
        for state in PASSES
    }
    return {"corpus": corpus.name, "bytes": len(text), "ratios": ratios, **result}


def show(result: dict[str, Any], repeats: int) -> None:
    print(f"{result['corpus']}: {result['bytes'] / 1e6:.1f} MB, the same ids, median of {repeats} (range)")
    for name in ENCODERS:
        own = result[name]
        rates = "  ".join(f"{state} {with_range(own[f'{state}_mb_s'], 'MB/s'):32}" for state in PASSES)
        print(f"  {name:10} {rates}  made in {own['making_s']['median']:.2f} s  adds up to {own['peak_mib']:.0f} MiB")
    print("  ours is    " + ", ".join(f"{ratio:.2f}x {state}" for state, ratio in result["ratios"].items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path, nargs="+", metavar="CORPUS")
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if not WordPieceEngine.supports(load_tokenizer(options.tokenizer)):
        sys.exit(f"{options.tokenizer} is not WordPiece with BERT's normalizer and pre-tokenizer.")
    results = [compare(corpus, options.tokenizer, options.repeats) for corpus in options.corpora]
    if options.json:
        print(json.dumps(results))
        return
    for result in results:
        show(result, options.repeats)


if __name__ == "__main__":
    main()
