"""Contestants that take turns on the same cores, so that a machine's slow spells fall on all of them.

Each lives in a process of its own, which keeps their memory apart.
"""

import contextlib
import multiprocessing
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import torch

from benchmarks.figures import spread, with_range


class Turn(NamedTuple):
    tokens: int  # Real ones: padding earns nothing.
    seconds: float


class Contestant(Protocol):
    def take_turn(self, number: int) -> Turn: ...


@dataclass(frozen=True)
class Standing:
    tokens_per_second: list[float]  # In each turn.
    ratios: list[float]  # Of the first contestant's speed to this one's, in each turn.
    peak_bytes: int | None


def own_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def peak_bytes() -> int | None:
    """Of this process: on its GPU if it used one, and else resident, libraries included. None if unknown."""
    if torch.cuda.is_initialized() and (on_gpu := torch.cuda.max_memory_allocated()):
        return on_gpu
    status = Path("/proc/self/status")  # getrusage would count the parent's memory too.
    found = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return int(found[1]) << 10 if found else None


_contestant: Contestant  # Of this process.


def _enter(make: Callable[[], Contestant]) -> None:
    global _contestant
    _contestant = make()


def _speed(number: int) -> float:
    turn = _contestant.take_turn(number)
    return turn.tokens / turn.seconds


def race(makers: Mapping[str, Callable[[], Contestant]], repeats: int) -> dict[str, Standing]:
    """Ours comes first. Making a contestant, which includes warming it up, is not timed."""
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(own_process()) for name in makers}
        for entry in [processes[name].submit(_enter, make) for name, make in makers.items()]:
            entry.result()
        speeds: dict[str, list[float]] = {name: [] for name in makers}
        for number in range(repeats):
            for name, process in processes.items():
                speeds[name].append(process.submit(_speed, number).result())
        ours = next(iter(speeds.values()))
        return {
            name: Standing(
                own, [a / b for a, b in zip(ours, own, strict=True)], processes[name].submit(peak_bytes).result()
            )
            for name, own in speeds.items()
        }


def gibibytes(count: int | None) -> str:
    return "unknown" if count is None else f"{count / 2**30:.2f} GiB"


def print_standings(title: str, standings: Mapping[str, Standing]) -> None:
    print(f"{title}\n  {'median (range)':34}{'real tokens a second':40}{'ours is, times':26}peak memory")
    for place, (name, own) in enumerate(standings.items()):
        speed, ratio = with_range(spread(own.tokens_per_second)), with_range(spread(own.ratios)) if place else ""
        print(f"  {name:34}{speed:40}{ratio:26}{gibibytes(own.peak_bytes)}", flush=True)
