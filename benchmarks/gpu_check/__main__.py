"""Check the trainer on this machine's GPU, and write one report.

    python -m benchmarks.gpu_check [--out DIR] [--parts bert transformers] [--seconds 560] [--rehearse]

Each part runs in a process of its own, with a time limit. The status is 1 if one fails or an H100 misses a target.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from benchmarks.gpu_check import kit
from benchmarks.gpu_check.report import Outcome, is_targets_card, summary, targets_of, write_report

# The parts that run side by side, and their share of the time. Those that are timed or fill the memory run alone.
STAGES = {
    ("doctor", "data"): 50,
    ("tests",): 70,
    ("compiled-tests", "bert-gradients", "modernbert-gradients", "resume"): 125,
    ("bert",): 75,
    ("transformers",): 115,
    ("modernbert",): 80,
    ("mini",): 45,
}
PARTS = [name for stage in STAGES for name in stage]
_LEEWAY = 1.5  # A stage may take this many times its share, as others will need less than theirs.
_PACKAGES = ("core", "pipeline", "trainer", "api", "cli", ".")


def environment_for(options: argparse.Namespace, work: Path) -> dict[str, str]:
    """Return the parts' environment, in which they find our source and the kit, and keep their caches in `work`."""
    if missing := [name for name in kit.NEEDED_THERE if not find_spec(name)]:
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}. Name a Python that has them: make gpu-check PYTHON=…")
    path = [kit.PROJECT / name for name in _PACKAGES]
    if kit.unpack(options.kit, work / "site"):
        path.append(work / "site")
    elif not all(map(find_spec, ("pydantic", "httpx2", "pytest"))):
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        sys.exit(
            f"{options.kit} has no wheels for Python {version} on {os.uname().machine}. Where there is a network, run "
            f"`make gpu-kit KIT_PYTHON={version} KIT_MACHINE={os.uname().machine}`, and copy that folder here."
        )
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, [*map(str, path), os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_OFFLINE": "1",
        "MASKMILL_CACHE": str(work / "cache"),
        **({"CUDA_VISIBLE_DEVICES": ""} if options.rehearse else {}),
    }


def run_stage(
    commands: Mapping[str, Sequence[str]], seconds: float, work: Path, environment: Mapping[str, str]
) -> dict[str, Outcome]:
    """Run parts side by side for at most `seconds`, and return what each has found. Their logs are left in `work`."""
    started, running, outcomes = time.monotonic(), {}, {}
    try:
        for name, command in commands.items():
            with (work / f"{name}.log").open("wb") as log:
                running[name] = subprocess.Popen(
                    command, stdout=log, stderr=log, cwd=kit.PROJECT, env=environment, start_new_session=True
                )
        while waiting := running.keys() - outcomes.keys():
            time.sleep(0.1)
            elapsed = time.monotonic() - started
            for name in waiting:
                if (status := running[name].poll()) is not None or elapsed > seconds:
                    outcomes[name] = _outcome_of(name, status, elapsed, work)
    finally:
        for process in running.values():  # With all that it has started, which could hold the GPU's memory.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return outcomes


def _outcome_of(name: str, status: int | None, seconds: float, work: Path) -> Outcome:
    outcome = Outcome.load(work / f"{name}.json")
    outcome.status, outcome.seconds = {None: "out of time", 0: "passed"}.get(status, "failed"), seconds
    if status != 0:
        end = (work / f"{name}.log").read_text(errors="replace").splitlines()[-60:]
        outcome.output = "\n".join([outcome.output, *end]).strip()
    return outcome


def check(options: argparse.Namespace, work: Path) -> dict[str, Outcome]:
    deadline, environment = time.monotonic() + options.seconds, environment_for(options, work)
    chosen = {"doctor", "data", *options.parts}  # The others need those two.
    stages = {stage: share for stage, share in STAGES.items() if chosen & set(stage)}
    outcomes = {name: Outcome() for name in PARTS}
    (log := options.out / "log.txt").write_text("")
    write_report(outcomes, options.rehearse, options.out)
    for stage, share in stages.items():
        seconds = min(_LEEWAY * options.seconds * share / sum(stages.values()), deadline - time.monotonic())
        if seconds <= 0:
            break
        start = [sys.executable, "-m", "benchmarks.gpu_check.parts", str(work), str(options.out)]
        commands = {
            name: [*start, name, *(["rehearse"] if options.rehearse else [])] for name in stage if name in chosen
        }
        threads = 1 if options.rehearse else max(1, len(os.sched_getaffinity(0)) // len(commands))
        outcomes |= run_stage(commands, seconds, work, {"OMP_NUM_THREADS": str(threads), **environment})
        write_report(outcomes, options.rehearse, options.out)
        for name in commands:
            print(f"{name}: {outcomes[name].status} after {outcomes[name].seconds:.0f} s", flush=True)
            with log.open("ab") as file:
                file.write(f"==== {name}\n".encode() + (work / f"{name}.log").read_bytes())
        if outcomes["doctor"].figures.get("has_device") is False:
            print(outcomes["doctor"].lines[-1])
            break
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=os.environ.get("OUT") or "gpu-check", help="default: $OUT")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=float, default=560, help="the most that all parts may take")
    parser.add_argument("--kit", type=Path, default=kit.KIT)
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, at tiny sizes")
    options = parser.parse_args()
    options.out = options.out.absolute()
    options.out.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the parts are ended too.
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as work:
        outcomes = check(options, Path(work))
    print(f"\n{summary(outcomes, options.rehearse)}\n\nThe report is {options.out / 'report.md'}.")
    has_failed = any(outcomes[name].status != "passed" for name in {"doctor", "data", *options.parts})
    has_missed = is_targets_card(outcomes) and any(target.verdict == "missed" for target in targets_of(outcomes))
    return int(has_failed or has_missed)


if __name__ == "__main__":
    sys.exit(main())
