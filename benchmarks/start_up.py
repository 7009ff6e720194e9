"""The whole time of `maskmill prepare` on a small corpus, as usual and at the first use after installing.

    python -m benchmarks.start_up CORPUS [--size 1MB] [--repeats 5]

CORPUS is UTF-8, plain or .xz. The first use has an empty cache of kernels. The peer only imports our libraries.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pydantic import ByteSize, TypeAdapter

from benchmarks.corpora import read_corpus
from benchmarks.figures import spread, with_range
from maskmill.tokenizer.loading import load_tokenizer


def seconds_of(*arguments: object, **variables: str) -> float:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], env=os.environ | variables, capture_output=True)
    return sys.exit(done.stderr.decode()) if done.returncode else time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--size", type=TypeAdapter(ByteSize).validate_python, default="1MB")
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        text, tokenizer = Path(folder, "text.txt"), f"{folder}/tokenizer.json"
        text.write_bytes(read_corpus(options.corpus)[: options.size].rpartition(b"\n")[0])
        load_tokenizer(options.tokenizer).backend.save(tokenizer)

        def prepare(turn: object) -> float:
            command = ["prepare", text, "--tokenizer", tokenizer, "--out", f"{folder}/{turn}"]
            return seconds_of("-m", "maskmill_cli", *command, NUMBA_CACHE_DIR=f"{folder}/kernels")

        first, imports = prepare("first"), "import numba, pyarrow, pydantic.main, rich.progress, tokenizers"
        turns = [(prepare(turn), seconds_of("-c", imports)) for turn in range(options.repeats)]
    usual, peer = map(spread, zip(*turns, strict=True))
    print(f"prepare: {with_range(usual, 's')}; importing its libraries: {with_range(peer, 's')}")
    print(f"Ratio: {with_range(spread([ours / theirs for ours, theirs in turns]))}")
    print(f"The first use: {first:.1f} s, which is {first - usual['median']:.1f} s more")


if __name__ == "__main__":
    main()
