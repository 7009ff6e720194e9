"""Our SentencePiece encoder against `tokenizers`', alone and in one thread. It fails if their ids differ.

    python -m benchmarks.unigram CORPUS... [--tokenizers FacebookAI/xlm-roberta-base albert/albert-base-v2]

A CORPUS is UTF-8, plain or .xz, of which the first --megabytes count. Both get it from memory, in the same batches,
and are timed inside their encoding calls: ours with documents, and `encode_batch_fast` with their lines. Cold is a
new encoder's first pass over the text, and warm its second. Start-up is what a process does once with a loaded
tokenizer, before it encodes. They take turns. Times are the processor's, so waiting for a busy machine does not count.
"""

import argparse
import itertools
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpora import read_corpus
from benchmarks.figures import spread, with_range
from benchmarks.wordpiece import PASSES, Encode, batches_of, timed
from maskmill.numeric.arrays import Array
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.tokenizing.library import backend_for_text
from maskmill_pipeline.tokenizing.unigram.engine import UnigramEngine

TOKENIZERS = ["FacebookAI/xlm-roberta-base", "albert/albert-base-v2"]


def ours(tokenizer: Tokenizer) -> Encode:
    return timed(UnigramEngine(tokenizer), tokenizer.vocab_size)


def theirs(tokenizer: Tokenizer) -> Encode:
    """With special tokens renamed, since to us a literal "<mask>" is ordinary text."""
    backend = backend_for_text(tokenizer)
    backend.model._clear_cache()

    def encode(documents: list[bytes]) -> tuple[Array, float]:
        lines = b"".join(documents).decode().split("\n")
        started = time.process_time()
        encodings = backend.encode_batch_fast(lines, add_special_tokens=False)
        seconds = time.process_time() - started
        return np.fromiter(itertools.chain.from_iterable(one.ids for one in encodings), np.int32), seconds

    return encode


ENCODERS: dict[str, Callable[[Tokenizer], Encode]] = {"maskmill": ours, "tokenizers": theirs}


def start_up(tokenizer: Tokenizer) -> dict[str, float]:
    """Each is given the tokenizer as it is after loading, and ours its kernels."""
    ours(tokenizer)(["Loads the code: é…".encode()])
    seconds = {}
    for name, make in ENCODERS.items():
        fresh, started = Tokenizer(tokenizer.backend, tokenizer.special_tokens), time.process_time()
        make(fresh)
        seconds[name] = time.process_time() - started
    return seconds


def compare(corpus: str, text: bytes, tokenizer: Tokenizer, repeats: int) -> dict[str, Any]:
    batches, first_ids = list(batches_of(text)), None
    rates: dict[str, dict[str, list[float]]] = {name: {state: [] for state in PASSES} for name in ENCODERS}
    for name in [*ENCODERS] * repeats:
        encode = ENCODERS[name](tokenizer)
        for state in PASSES:
            ids, seconds = zip(*map(encode, batches), strict=True)
            rates[name][state].append(len(text) / sum(seconds) / 1e6)
            if not all(map(np.array_equal, ids, first_ids := first_ids or ids)):
                sys.exit(f"{corpus}: the ids differ.")
    result: dict[str, Any] = {"corpus": corpus, "bytes": len(text)}
    for state in PASSES:
        own, other = (rates[name][state] for name in ENCODERS)
        ratios = [a / b for a, b in zip(own, other, strict=True)]
        result[state] = {"maskmill_mb_s": spread(own), "tokenizers_mb_s": spread(other), "ratio": spread(ratios)}
    return result


def show(name: str, result: dict[str, Any], repeats: int) -> None:
    started = ", ".join(f"{encoder} {seconds:.2f} s" for encoder, seconds in result["start_up_s"].items())
    print(f"{name}: the same ids, median of {repeats} (range). Start-up: {started}")
    for row in result["corpora"]:
        line = f"  {row['corpus']:22}{row['bytes'] / 1e6:5.1f} MB  "
        for state in PASSES:
            own, other = (row[state][f"{encoder}_mb_s"]["median"] for encoder in ENCODERS)
            line += f"{state} {own:5.1f} against {other:.2f} MB/s, {with_range(row[state]['ratio'], 'times'):28}"
        print(line.rstrip(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path, nargs="+", metavar="CORPUS")
    parser.add_argument("--tokenizers", nargs="+", default=TOKENIZERS)
    parser.add_argument("--megabytes", type=float, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    size = round(options.megabytes * 1e6)
    texts = {path.name: read_corpus(path)[:size].decode(errors="ignore").encode() for path in options.corpora}
    results: dict[str, Any] = {}
    for name in options.tokenizers:
        if not UnigramEngine.supports(tokenizer := load_tokenizer(name)):
            sys.exit(f"{name} is not a Unigram tokenizer that the compiled engine takes.")
        results[name] = {
            "start_up_s": start_up(tokenizer),
            "corpora": [compare(corpus, text, tokenizer, options.repeats) for corpus, text in texts.items()],
        }
        if not options.json:
            show(name, results[name], options.repeats)
    if options.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
