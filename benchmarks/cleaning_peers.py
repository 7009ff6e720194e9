"""datatrove and rensa, for benchmarks.cleaning and the acceptance tests. This runs in an environment of their own.

pipeline FOLDER WORK WORKERS   filter and deduplicate FOLDER's JSON Lines, and print how many documents stay
verdicts FILE                  print the filters' verdict on each document, with its text if it stays
signatures FILE                print rensa's seconds for the documents' signatures
"""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any


def web_filters() -> list[Any]:
    """In FineWeb's order, and with its one change to the defaults."""
    from datatrove.pipeline import filters

    return [
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
    ]


def pipeline(folder: str, work: str, workers: str) -> int:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    filtered, signatures, pairs, dropped, out = (f"{work}/{name}" for name in ("1", "2", "3", "4", "out"))
    files = len(list(Path(folder).iterdir()))
    first = [JsonlReader(folder), *web_filters(), JsonlWriter(filtered, compression=None)]
    stages = [
        ([*first, minhash.MinhashDedupSignature(signatures)], files),
        ([minhash.MinhashDedupBuckets(signatures, pairs)], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(pairs, dropped)], 1),
        ([JsonlReader(filtered), minhash.MinhashDedupFilter(dropped), JsonlWriter(out, compression=None)], files),
    ]
    for number, (steps, tasks) in enumerate(stages):
        logs = f"{work}/logs/{number}"
        LocalPipelineExecutor(steps, tasks, min(tasks, int(workers)), logs, start_method="fork").run()
    return sum(path.read_bytes().count(b"\n") for path in Path(out).iterdir())


def _texts(path: str) -> list[str]:
    return [json.loads(line)["text"] for line in Path(path).read_bytes().splitlines()]


def verdicts(path: str) -> list[dict[str, str | None]]:
    from datatrove.data import Document

    def verdict(document: Document) -> dict[str, str | None]:
        for each in filters:
            if (answer := each.filter(document)) is not True:
                return {"reason": answer[1], "text": None}
        return {"reason": None, "text": document.text}

    filters = web_filters()
    return [verdict(Document(text, "")) for text in _texts(path)]


def signatures(path: str) -> dict[str, float]:
    """rensa has no words of its own, so it is timed with and without making the 5-grams in Python."""
    from rensa import RMinHash

    texts, started = _texts(path), time.perf_counter()
    documents = (re.findall(r"\w+", text.lower()) for text in texts)
    shingles = [list(map(" ".join, zip(*(words[at:] for at in range(5)), strict=False))) for words in documents]
    made = time.perf_counter()
    RMinHash.digest_matrix_from_token_sets(shingles, 112, 1)
    return {"given 5-grams": time.perf_counter() - made, "from text": time.perf_counter() - started}


if __name__ == "__main__":
    print(
        json.dumps({"pipeline": pipeline, "verdicts": verdicts, "signatures": signatures}[sys.argv[1]](*sys.argv[2:]))
    )
