"""The parts that say whether training on the device is right."""

import contextlib
import json
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

from benchmarks.gpu_check.kit import NEEDED_THERE, PROJECT
from benchmarks.gpu_check.setting import Part
from maskmill import TrainSpec, history
from maskmill.events import Notice
from maskmill.phrases import flag_of

_MASKMILL = [sys.executable, "-m", "maskmill_cli"]
_STEPS, _SAVE_EVERY = 200, 20
_MOST_DRIFT = 0.01  # Of a step's loss. A GPU's sums come in no fixed order, so two runs part slowly.


def run_doctor(part: Part) -> bool:
    part.note(", ".join(f"{name} {metadata.version(name)}" for name in NEEDED_THERE))
    command = [*_MASKMILL, "doctor", "--json", f"--device={part.sizes.device}"]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout)
    findings = result["findings"]
    for topic, finding in findings.items():
        part.note(f"{topic}: {finding['text']} {finding['fix']}".strip())
    has_device = findings.get("device", {}).get("status") == "ok"
    part.note(
        "The device can be used." if has_device else f"No other part can run. {part.outcome.lines[-1]}",
        has_device=has_device,
        card=findings.get("gpu 0", {}).get("name"),
    )
    return result["ok"]


def run_tests(keywords: str, part: Part) -> bool:
    """Run the GPU's tests whose names match. A rehearsal can only import them and set up their fixtures."""
    files = [path for path in sorted(PROJECT.glob("tests/**/test_*.py")) if "pytest.mark.gpu" in path.read_text()]
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "-v", "--tb=short", "--durations=5", *map(str, files)]
    command += ["--disable-plugin-autoload", "-p", "pytest_timeout", "-p", "no:cacheprovider"]
    command += ["-k", keywords, f"--basetemp={part.work / part.name}"]
    if part.sizes.device == "cpu":
        part.note("The tests need a GPU. They were imported and their fixtures set up, and none was run.")
        command.append("--setup-only")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="")
            if line.startswith(("FAILED ", "ERROR ", "SKIPPED ")):
                part.note(line.strip())
    part.note(f"pytest: {line.strip().strip('= ')}")
    return process.returncode == 0


def compare_gradients(name: str, part: Part) -> bool:
    """Compare a step of the benchmark's model with the CPU's, in each way that a run may take it."""
    from maskmill_trainer.distributed.hardware import Hardware
    from maskmill_trainer.trial_step import TrialStep

    workload, held = part.sizes.workloads[name], []
    lengths = [workload.length, workload.length // 3, 40, 40, 17, 9]
    trial = TrialStep(workload.model, workload.vocab_size, lengths)
    cases = [("fp32", False), ("auto", False), ("fp16", False)]
    if part.sizes.compile:
        cases.append(("auto", True))
    for precision, compiled in cases:
        hardware = Hardware.choose(part.sizes.device, precision)
        agreement = trial.on(hardware, compiled)
        held.append(agreement.holds)
        way = f"{hardware.precision}, {hardware.attention} attention, {'compiled' if compiled else 'not compiled'}"
        part.note(
            f"`{workload.model}` on {hardware.device} ({way}) {'agrees' if held[-1] else 'DIFFERS'}: {agreement}."
        )
    return all(held)


def kill_and_resume(part: Part) -> bool:
    """Kill a run after its first checkpoint, resume it, and compare each step with that of an unbroken run."""
    from maskmill_trainer import train

    settings = {"model": part.sizes.workloads["mini"].model, "batch_size": 8, "steps": _STEPS, "log_every": 1}
    settings |= {"save_every": _SAVE_EVERY, "device": part.sizes.device, "processes": 1, "learning_rate": 2e-4}
    data, broken, unbroken = str(part.dataset("mini")), part.work / "broken", part.work / "unbroken"
    flags = [f"{flag_of(name)}={value}" for name, value in settings.items()]
    with subprocess.Popen([*_MASKMILL, "train", data, f"--out={broken}", *flags]) as process:
        while process.poll() is None and not _is_past_a_checkpoint(broken):
            time.sleep(0.005)
        process.kill()
    events = []
    train(TrainSpec(dataset=data, out=broken, **settings), events.append)
    resumed = [event.message for event in events if isinstance(event, Notice) and "Resuming" in event.message]
    if process.returncode != -9 or not resumed:
        part.note(f"The run ended with status {process.returncode} before it could be killed, or did not resume.")
        return False
    train(TrainSpec(dataset=data, out=unbroken, **settings))
    found, expected = (history(str(out)).to_pylist() for out in (broken, unbroken))
    if [(line["step"], line["tokens"]) for line in found] != [(line["step"], line["tokens"]) for line in expected]:
        part.note(f"Killed with SIGKILL. {resumed[0]} Its steps or its tokens DIFFER from those of an unbroken run.")
        return False
    losses = [[line["masked_lm_loss"] for line in lines] for lines in (found, expected)]
    drift = max(abs(ours - theirs) / theirs for ours, theirs in zip(*losses, strict=True))
    first, last = (sum(part_of_run) / 10 for part_of_run in (losses[0][:10], losses[0][-10:]))
    part.note(
        f"Killed with SIGKILL. {resumed[0]} All {len(found)} steps have the tokens of an unbroken run, and its loss "
        f"to {drift:.1e} ({_MOST_DRIFT} is allowed). The loss went from {first:.3f} to {last:.3f}.",
        drift=drift,
    )
    return drift <= _MOST_DRIFT and last < first


def _is_past_a_checkpoint(run: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):
        has_saved = any(run.glob("checkpoints/step-*/state.json"))
        return has_saved and (run / "metrics.jsonl").read_text().count("\n") > _SAVE_EVERY + 3
    return False
