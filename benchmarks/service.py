"""Submit, claim and list over HTTP, with 10,000 and with 100,000 stored jobs, in one run.

    python -m benchmarks.service [--postgresql]

Both services run at once and take the requests in turn, so that a busy machine slows both alike. Of the stored jobs,
half have ended, a quarter wait for this worker, and a quarter for GPUs or cores that it lacks, at a higher priority.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import httpx2
from sqlalchemy import insert

from benchmarks.postgresql import PostgreSQL, free_port
from maskmill import __version__
from maskmill.storage.http import connect, patiently
from maskmill_api.settings import StoreSettings
from maskmill_api.store.database import Database
from maskmill_api.store.tables import jobs, turns

SIZES, OWNERS = (10_000, 100_000), 7
SPEC = {"inputs": ["corpus.txt"], "size": 1000}
OFFER = {"id": "0" * 12, "name": "bench", "version": __version__, "can": ["prepare", "train"], "gpus": [], "cores": 2}
# State, kind, what it needs, processes and priority.
MIX = [
    *[("succeeded", "train", "train", 1, 0), ("succeeded", "prepare", "prepare", 1, 0)] * 2,
    *[("queued", "vocab", "prepare", 1, 0)] * 2,
    ("queued", "train", "cuda", 1, 5),
    ("queued", "train", "train", 8, 5),
]
LISTS = {
    "list": {},
    "list, filtered": {"state": "succeeded", "kind": "train"},
    "list, deep page": {"cursor": "500"},
    "list, no match": {"state": "failed", "owner": "user-1"},
}


def fill(settings: StoreSettings, count: int) -> None:
    def row(number: int) -> dict[str, object]:
        state, kind, needs, processes, priority = MIX[number % len(MIX)]
        values = {"state": state, "kind": kind, "needs": needs, "processes": processes, "priority": priority}
        values |= {"id": f"{number:012x}", "owner": f"user-{number % OWNERS}", "spec": SPEC, "created_at": time.time()}
        return {**values, "waiting_for": [], "queue": needs if state == "queued" else None}

    with contextlib.closing(Database(settings)) as database, database.write() as connection:
        connection.execute(insert(jobs), [row(number) for number in range(count)])
        connection.execute(insert(turns), [{"owner": f"user-{number}", "taken_at": 0} for number in range(OWNERS)])
        connection.exec_driver_sql("ANALYZE" if not database.is_sqlite else "SELECT 1")  # As autovacuum would have.


@contextlib.contextmanager
def service_with(count: int, database_url: str | None) -> Iterator[httpx2.Client]:
    with tempfile.TemporaryDirectory(dir=".", prefix=".benchmark-") as folder:
        Path(folder, "corpus.txt").write_text("Some text.\n")
        fill(StoreSettings(data_dir=folder, database_url=database_url), count)
        port = free_port()
        command = [
            sys.executable,
            "-m",
            "maskmill_cli",
            "serve",
            "--no-worker",
            f"--port={port}",
            f"--data-dir={folder}",
        ]
        command += [f"--database-url={database_url}"] if database_url else []
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, **quiet) as process, connect(f"http://127.0.0.1:{port}", None) as http:
            try:
                patiently(lambda: http.get("healthz"), "The service", 60)
                yield http
            finally:
                process.terminate()


def one_round(http: httpx2.Client, times: dict[str, list[float]]) -> None:
    def timed(name: str, method: str, path: str, **options: object) -> httpx2.Response:
        started = time.perf_counter()
        response = http.request(method, path, **options).raise_for_status()
        times[name].append(time.perf_counter() - started)
        return response

    timed("submit", "POST", "v1/jobs", json={"kind": "vocab", "spec": SPEC})
    claimed = timed("claim", "POST", "v1/claims", json=OFFER).json()
    timed("finish", "POST", f"v1/attempts/{claimed['job']}/1/ending", json={"outcome": "succeeded"})
    for name, filters in LISTS.items():
        timed(name, "GET", "v1/jobs", params=filters)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", action="store_true", help="start a PostgreSQL server, in place of SQLite")
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    times: list[dict[str, list[float]]] = [defaultdict(list) for _ in SIZES]
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(PostgreSQL())) if options.postgresql else None
        services = [stack.enter_context(service_with(size, server and server.new_database())) for size in SIZES]
        for _ in range(options.rounds):
            for http, own in zip(services, times, strict=True):
                one_round(http, own)
    medians = {name: [1000 * statistics.median(own[name]) for own in times] for name in times[0]}
    if options.json:
        print(json.dumps({name: {"ms": pair, "ratio": pair[1] / pair[0]} for name, pair in medians.items()}))
        return
    print(f"Median of {options.rounds}, in ms {SIZES[0]:9,} {SIZES[1]:9,}  ratio")
    for name, (small, large) in medians.items():
        print(f"{name:20} {small:9.2f} {large:9.2f} {large / small:6.2f}")


if __name__ == "__main__":
    main()
