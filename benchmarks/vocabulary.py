"""The whole of `maskmill vocab` against a script that runs `tokenizers`' trainer, on the same cores.

    python -m benchmarks.vocabulary CORPUS... [--dna GENOME] [--size 30000] [--repeats 3]

A CORPUS is UTF-8, plain or .xz, with a blank line between documents, and a GENOME is FASTA, plain or .gz. Every
twentieth document, or stretch of 10,000 bases, is held out, and both vocabularies then encode those. A word there is
what stands between white space; for DNA it is 100 bases. The two take turns, each turn in a new process, after one
that compiles our kernels. The library gets DNA in runs of 128 bases, as its time grows with a run's length squared.
"""

import argparse
import contextlib
import gzip
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import tokenizers

from benchmarks.corpora import first_part, read_corpus
from benchmarks.figures import spread, with_range
from maskmill.specs.data import USUAL_DNA_TOKENS

HELD_OUT_EVERY = 20
STRETCH_BASES, RUN_BASES, WORD_BASES = 10_000, 128, 100
OURS = ("-m", "maskmill_cli", "vocab")
PEER = """
import sys
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

kind, size, corpus, out = sys.argv[1:]
options = dict(vocab_size=int(size), min_frequency=2, show_progress=False)
options["special_tokens"] = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
if kind == "wordpiece":
    tokenizer, trainer = Tokenizer(models.WordPiece()), trainers.WordPieceTrainer(**options)
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
elif kind == "bpe":
    trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **options)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
else:
    tokenizer, trainer = Tokenizer(models.BPE(unk_token="[UNK]")), trainers.BpeTrainer(**options)
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
# This is faster than `train`, which goes by lines.
tokenizer.train_from_iterator(open(corpus, encoding="utf-8").read().split("\\n\\n"), trainer)
tokenizer.save(out)
"""


class Task(NamedTuple):
    name: str
    kind: str  # "wordpiece", "bpe" or "dna"
    size: int
    ours: Path  # The text to learn from, as each takes it.
    theirs: Path
    held_out: list[str]
    words: float


def divided(documents: list[str]) -> tuple[list[str], list[str]]:
    learnt = [document for number, document in enumerate(documents, 1) if number % HELD_OUT_EVERY]
    if not (held_out := documents[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]):
        sys.exit(f"A corpus needs {HELD_OUT_EVERY} documents or more.")
    return learnt, held_out


def text_tasks(corpus: Path, size: int, scratch: Path) -> list[Task]:
    learnt, held_out = divided(read_corpus(corpus).decode().split("\n\n"))
    (path := scratch / "corpus.txt").write_text("\n\n".join(learnt), "utf-8")
    words = sum(len(document.split()) for document in held_out)
    return [Task(corpus.name, kind, size, path, path, held_out, words) for kind in ("wordpiece", "bpe")]


def dna_task(genome: Path, scratch: Path) -> Task:
    def cut(bases: str, length: int) -> list[str]:
        return [bases[start : start + length] for start in range(0, len(bases), length)]

    with (gzip.open if genome.suffix == ".gz" else open)(genome, "rt") as lines:
        bases = "".join(line.strip().upper() for line in lines if not line.startswith(">"))
    learnt, held_out = divided(cut("".join(filter("ACGT".__contains__, bases)), STRETCH_BASES))
    (ours := scratch / "genome.fna").write_text("".join(f">{at}\n{stretch}\n" for at, stretch in enumerate(learnt)))
    (theirs := scratch / "runs.txt").write_text("\n\n".join("\n".join(cut(one, RUN_BASES)) for one in learnt))
    return Task(genome.name, "dna", USUAL_DNA_TOKENS, ours, theirs, held_out, sum(map(len, held_out)) / WORD_BASES)


def run_python(*arguments: object) -> tuple[float, int]:
    """Return the seconds of a command that is one process, and the peak of its resident memory."""
    peak, started = 0, time.perf_counter()
    with psutil.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as run:
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, run.memory_info().rss)
            time.sleep(0.01)
        if run.returncode:
            sys.exit(run.stderr.read().decode())
        return time.perf_counter() - started, peak


def quality(path: Path, task: Task) -> dict[str, float]:
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    encoded = [each.ids for each in tokenizer.encode_batch_fast(task.held_out, add_special_tokens=False)]
    return {
        "vocab_size": tokenizer.get_vocab_size(),
        "tokens_a_word": sum(map(len, encoded)) / task.words,
        "unknown": sum(ids.count(tokenizer.token_to_id("[UNK]")) for ids in encoded),
    }


def compare(task: Task, repeats: int, scratch: Path) -> dict[str, Any]:
    made = {"maskmill": scratch / "ours/tokenizer.json", "tokenizers": scratch / "theirs.json"}
    algorithm = "wordpiece" if task.kind == "wordpiece" else "bpe"
    flags = ["--algorithm", algorithm, "--size", task.size, "--out", made["maskmill"].parent, "--overwrite"]
    run_python(*OURS, first_part(task.ours, 50_000, scratch / f"first{task.ours.suffix}"), *flags)
    turns: dict[str, list[tuple[float, int]]] = {name: [] for name in made}
    for _ in range(repeats):
        turns["maskmill"].append(run_python(*OURS, task.ours, *flags))
        turns["tokenizers"].append(run_python("-c", PEER, task.kind, task.size, task.theirs, made["tokenizers"]))
    result = {
        name: {
            "seconds": spread([seconds for seconds, _ in own]),
            "peak_mib": max(peak for _, peak in own) / 2**20,
            **quality(made[name], task),
        }
        for name, own in turns.items()
    }
    ratio = spread([theirs / ours for (ours, _), (theirs, _) in zip(*turns.values(), strict=True)])
    return {"corpus": task.name, "kind": task.kind, "bytes": task.ours.stat().st_size, "ratio": ratio, **result}


def show(result: dict[str, Any]) -> None:
    print(f"{result['corpus']}, {result['kind']}: {result['bytes'] / 1e6:.1f} MB, median (range)")
    for name in ("maskmill", "tokenizers"):
        own = result[name]
        print(
            f"  {name:11}{with_range(own['seconds'], 's'):26}{own['peak_mib']:6,.0f} MiB  {own['vocab_size']:,} tokens"
            f"  held out: {own['tokens_a_word']:.4f} tokens a word, {own['unknown']:,} unknown"
        )
    print(f"  ours is    {with_range(result['ratio'], 'times')} as fast", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path, nargs="*", metavar="CORPUS")
    parser.add_argument("--dna", type=Path, metavar="GENOME")
    parser.add_argument("--size", type=int, default=30_000, help="of a vocabulary for text")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options, results = parser.parse_args(), []
    if not (options.corpora or options.dna):
        parser.error("give a CORPUS or --dna")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for source in [*options.corpora, *filter(None, [options.dna])]:
            tasks = [dna_task(source, scratch)] if source is options.dna else text_tasks(source, options.size, scratch)
            for task in tasks:
                results.append(compare(task, options.repeats, scratch))
                if not options.json:
                    show(results[-1])
    if options.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
