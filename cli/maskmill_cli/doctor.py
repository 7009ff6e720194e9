"""`doctor`: what this machine will use and why, and what is wrong with it."""

import os
import platform
import signal
from collections.abc import Iterator
from functools import partial
from typing import cast

from maskmill import __version__
from maskmill.errors import MaskmillError, is_installed
from maskmill.events import Event, Listener
from maskmill.specs.training import DoctorSpec
from maskmill.system.children import Child, Parent
from maskmill.system.findings import Finding
from maskmill.system.gpus import installed_gpus
from maskmill.system.machine import usable_cores, usable_memory
from maskmill.system.units import byte_size
from maskmill_cli.reports import Report

# The modules that show each extra to be installed.
_EXTRAS = {
    "pipeline": ("apache_beam",),
    "documents": ("fastwarc", "pypdfium2", "resiliparse"),
    "trainer": ("torch", "safetensors", "scipy", "tensorboard"),
    "api": ("fastapi", "sqlalchemy", "alembic", "uvicorn"),
    "s3": ("s3fs",),
    "gcp": ("gcsfs",),
    "dask": ("distributed",),
    "tensorflow": ("tensorflow",),
}


def doctor(spec: DoctorSpec, listener: Listener) -> Report:
    extras = {extra: all(map(is_installed, modules)) for extra, modules in _EXTRAS.items()}
    findings = [*_of_machine(spec, extras), *(_of_training(spec) if extras["trainer"] else [_no_trainer(spec)])]
    problems = sum(finding.status == "problem" for finding in findings)
    width = max(len(finding.topic) for finding in findings)
    lines = []
    for finding in findings:
        mark = "PROBLEM: " if finding.status == "problem" else ""
        lines.append(f"{finding.topic:{width}}  {mark}{finding.text}")
        if finding.fix:
            lines.append(f"{'':{width}}  {finding.fix}")
    lines.append(f"\nProblems: {problems}." if problems else "\nNothing is wrong.")
    topics = {
        each.topic: {"status": each.status, "text": each.text, "fix": each.fix, **each.facts} for each in findings
    }
    return Report({"ok": not problems, "findings": topics}, "\n".join(lines), failed=bool(problems))


def _of_machine(spec: DoctorSpec, extras: dict[str, bool]) -> Iterator[Finding]:
    python, cores, memory = platform.python_version(), usable_cores(), usable_memory()
    text = f"{__version__}, on Python {python}, {platform.system()} {platform.machine()}"
    yield Finding("maskmill", text, {"version": __version__, "python": python})
    limit = "" if cores == os.cpu_count() else f" of {os.cpu_count()}, by this process's affinity or its cgroup"
    yield Finding("cores", f"{cores}{limit}", {"cores": cores})
    yield Finding("memory", f"{byte_size(memory)} available", {"bytes": memory})
    installed, missing = ([name for name, found in extras.items() if found == wanted] for wanted in (True, False))
    text = ", ".join(installed) or "none"
    yield Finding("extras", f"{text} (not {', '.join(missing)})" if missing else text, {"installed": installed})
    if spec.device != "cpu" and (gpus := installed_gpus()):
        text = f"{gpus.driver or 'nvidia-smi does not answer'}, for {', '.join(gpus.names)}"
        yield Finding("driver", text, {"version": gpus.driver, "gpus": gpus.names})


def _no_trainer(spec: DoctorSpec) -> Finding:
    missing = next(module for module in _EXTRAS["trainer"] if not is_installed(module))
    return Finding(
        "training",
        f"cannot run here, as {missing} is not installed.",
        status="problem" if spec.device == "cuda" or spec.compile else "note",
        fix='In a clone of maskmill, run: pip install ".[trainer]"',
    )


def _of_training(spec: DoctorSpec) -> list[Finding]:
    """Return the trainer's findings. They are made in a child, as a broken PyTorch or driver may crash or hang it."""
    findings: list[Finding] = []
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}  # For such tiny steps, threads only wait on a busy machine.
    with Child("The check of PyTorch", partial(_send_findings, spec), environment) as child:
        try:
            child.result(lambda event: findings.append(cast(Finding, event)))
        except MaskmillError as error:
            fix = (
                error.fix or "Install PyTorch and the trainer extra again. With a GPU, check that `nvidia-smi` works."
            )
            findings.append(Finding("training", error.cause, status="problem", fix=fix))
    return findings


def _send_findings(spec: DoctorSpec, parent: Parent) -> None:
    signal.alarm(900 if spec.compile else 180)  # This ends even a process that is stuck inside the driver's library.
    from maskmill_trainer.checkup import check_training

    for finding in check_training(spec):
        parent.channel.send(cast(Event, finding))
