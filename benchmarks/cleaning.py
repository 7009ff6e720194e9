"""`maskmill clean` against datatrove and rensa on the same cores, and its memory as the corpus grows.

    whole        near-duplicates and --filters web, each side from its start to its last file
    signatures   112 minima for each document, on one core
    memory       the default steps on each of --sizes, and on a million copies of one page

The first two rows take documents from all over the corpus, each once, and add near-copies of a tenth of them. They
keep only the lines that are plain sentences, as the filters would else drop nearly all before MinHash sees it. The
larger texts are made of the corpus's lines in random order, again with a tenth of near-copies.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ByteSize, TypeAdapter

from benchmarks.corpora import read_corpus
from benchmarks.figures import spread, with_range
from benchmarks.memory import run_maskmill
from maskmill.specs.cleaning import RECORD
from maskmill.system.machine import usable_cores
from maskmill_pipeline.cleaning.minhash import MinHash
from maskmill_pipeline.cleaning.texts import Texts

PEERS = Path(__file__).parents[1] / ".peers/bin/python"
_PROSE = re.compile(r"""^[A-Z][\w ,;:.'"()/-]{40,}[.?!]$""", re.MULTILINE)
_SHORTEST_PAGE, _LONGEST_PAGE, _LINES_A_PAGE, _FILES = 500, 100_000, 40, 8


def ask_peers(*arguments: object) -> Any:
    if not PEERS.exists():
        raise SystemExit("Install datatrove and rensa first: make peers")
    command = [PEERS, "-P", Path(__file__).with_name("cleaning_peers.py"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "RAYON_NUM_THREADS": "1"})
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def pages_of(corpus: Path, size: int, only_prose: bool = False) -> list[str]:
    """Documents of a page's length, in a seeded order, and near-copies in which one word in a hundred is gone."""
    draw, pages, total = random.Random(0), [], 0
    documents = read_corpus(corpus).decode().split("\n\n")
    if only_prose:
        documents = ["\n".join(_PROSE.findall(text)) for text in documents]
    candidates = [text for text in dict.fromkeys(documents) if _SHORTEST_PAGE <= len(text) <= _LONGEST_PAGE]
    for text in draw.sample(candidates, len(candidates)):
        is_copied = draw.random() < 0.1
        copies = [" ".join(word for word in text.split(" ") if draw.random() > 0.01)] if is_copied else []
        pages += [text, *copies]
        if (total := total + sum(len(each.encode()) for each in (text, *copies))) >= size:
            break
    return draw.sample(pages, len(pages))


def write_lines(path: Path, texts: list[str]) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts))
    return path


def cleaned(source: Path, out: Path, *flags: object) -> tuple[float, int, dict[str, Any]]:
    seconds, peak = run_maskmill(["clean", source, "--out", out, *flags])
    record = json.loads((out / RECORD).read_text())
    shutil.rmtree(out)
    return seconds, peak, record


def whole(pages: list[str], options: argparse.Namespace, scratch: Path) -> None:
    for number in range(_FILES):  # datatrove never shares a file among workers.
        write_lines(scratch / "pages" / f"{number}.jsonl", pages[number::_FILES])
    flags = ["--filters", "web", "--workers", options.workers]
    cleaned(scratch / "pages", scratch / "out", *flags)  # The kernels are compiled once.
    ours, theirs = [], []
    for _ in range(options.repeats):
        before = cleaned(scratch / "pages", scratch / "out", *flags)[0]
        started = time.perf_counter()
        kept = ask_peers("pipeline", scratch / "pages", tempfile.mkdtemp(dir=scratch), options.workers)
        theirs.append(time.perf_counter() - started)
        after, _, record = cleaned(scratch / "pages", scratch / "out", *flags)
        ours.append((before + after) / 2)
    idle = cleaned(write_lines(scratch / "few.jsonl", pages[:20]), scratch / "out", *flags)[0]
    print(f"Whole command: {record['bytes_in'] / 1e6:.1f} MB in {len(pages):,} documents, {options.workers} workers")
    print(
        f"  maskmill   {with_range(spread(ours), 's')}, keeps {record['documents_out']:,}; {idle:.2f} s for 20 of them"
    )
    print(f"  datatrove  {with_range(spread(theirs), 's')}, keeps {kept:,}")
    print(f"  ratio      {with_range(spread([b / a for a, b in zip(ours, theirs, strict=True)]))}")


def signatures(pages: list[str], options: argparse.Namespace, scratch: Path) -> None:
    def our_seconds() -> float:
        started = time.perf_counter()
        MinHash().signatures(texts.data, texts.offsets)
        return time.perf_counter() - started

    texts = Texts.of_strings(pages)
    our_seconds()
    path, size = write_lines(scratch / "all.jsonl", pages), len(texts.data) / 1e6
    turns = [{"maskmill": our_seconds(), **ask_peers("signatures", path)} for _ in range(max(3, options.repeats))]
    print(f"Signatures: {size:.1f} MB on one core. Ours are made from UTF-8 text.")
    for name in turns[0]:
        speed, ratio = spread([size / turn[name] for turn in turns]), [turn[name] / turn["maskmill"] for turn in turns]
        title, times = ("", "") if name == "maskmill" else ("rensa, ", f"ours is {with_range(spread(ratio))} times")
        print(f"  {title + name:24}{with_range(speed, 'MB/s'):32}{times}")


def _shuffled_pages(corpus: Path, size: int) -> Iterator[bytes]:
    """Yield blocks of pages. Every tenth page is one of 20,000 originals with one line changed."""
    lines = [line + "\n" for line in read_corpus(corpus).decode().split("\n") if line.strip()]
    stock, draw = Texts.of_strings([*lines, "\n"]), np.random.default_rng(0)
    sizes, originals = stock.sizes, draw.integers(len(lines), size=(20_000, _LINES_A_PAGE + 1))
    while size > 0:
        picks = draw.integers(len(lines), size=(1000, _LINES_A_PAGE + 1))
        picks[::10, 1:] = originals[draw.integers(len(originals), size=len(picks[::10])), 1:]
        picks[:, -1] = len(lines)
        block = Texts.of_ranges(stock.data, stock.offsets[picks.ravel()], sizes[picks.ravel()]).data.tobytes()
        size -= len(block)
        yield block


def memory(pages: list[str], options: argparse.Namespace, scratch: Path) -> None:
    page = next(text for text in pages if 1000 <= len(text) <= 1100).encode() + b"\n\n"
    texts = {size.human_readable(decimal=True): _shuffled_pages(options.corpus, size) for size in options.sizes}
    texts["a million copies"] = (page * 1000 for _ in range(1000))
    print(f"Memory of all processes, with {options.workers} workers")
    for name, blocks in texts.items():
        with (path := scratch / "large.txt").open("wb") as file:
            file.writelines(blocks)
        before = os.times()
        seconds, peak, record = cleaned(path, scratch / "out", "--workers", options.workers, *options.flags.split())
        used = sum(os.times()[2:4]) - sum(before[2:4])
        print(
            f"  {name:18}{record['bytes_in'] / 1e6:>8,.0f} MB, {record['documents_in']:,} documents to "
            f"{record['documents_out']:,}: {peak / 2**30:.2f} GiB, {seconds:.0f} s, {used:.0f} CPU seconds",
            flush=True,
        )


def main() -> None:
    rows, byte_size = (
        {each.__name__: each for each in (whole, signatures, memory)},
        TypeAdapter(ByteSize).validate_python,
    )
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="English text with a blank line between documents")
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--size", type=byte_size, default="11MB", help="of the text for the first two rows")
    parser.add_argument("--markup", action="store_true", help="keep the lines that are no plain sentences")
    parser.add_argument("--sizes", type=byte_size, nargs="+", default=[byte_size("1GB"), byte_size("10GB")])
    parser.add_argument("--flags", default="", help="more flags for the memory rows, as in --flags='--filters web'")
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    pages = pages_of(options.corpus, options.size, only_prose=not options.markup)
    with tempfile.TemporaryDirectory() as scratch:
        for row in options.rows:
            rows[row](pages, options, Path(scratch))


if __name__ == "__main__":
    main()
