"""What this machine can do."""

import json
import os
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from maskmill import __version__
from maskmill.errors import InputError, require_extra
from maskmill.system.machine import usable_cores
from maskmill_api.protocol import Offer, new_id
from maskmill_api.settings import Ability, WorkerSpec

_EXTRAS: dict[Ability, tuple[str, str]] = {"prepare": ("pipeline", "apache_beam"), "train": ("trainer", "torch")}


def installed_abilities() -> list[Ability]:
    return [ability for ability, (_, module) in _EXTRAS.items() if find_spec(module)]


def gpu_environment(spec: WorkerSpec) -> dict[str, str]:
    return {} if spec.gpus is None else {"CUDA_VISIBLE_DEVICES": spec.gpus.replace("none", "")}


def offer_of(spec: WorkerSpec) -> Offer:
    can = sorted(set(spec.can or installed_abilities() or _EXTRAS))
    for ability in can:
        require_extra(*_EXTRAS[ability])
    return Offer(
        id=new_id(),
        name=spec.name or socket.gethostname(),
        version=__version__,
        can=can,
        gpus=_gpu_names(spec) if "train" in can and spec.gpus != "none" else [],
        cores=usable_cores(),
        shared_disk=spec.shared_disk,
    )


def _gpu_names(spec: WorkerSpec) -> list[str]:
    """PyTorch is asked, as a GPU that its build cannot use is none. That takes seconds, so only where one may be."""
    names: list[str] = []
    if spec.gpus or shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists():
        command = [sys.executable, "-P", "-m", "maskmill_trainer.gpu_names"]
        asked = subprocess.run(command, env={**os.environ, **gpu_environment(spec)}, capture_output=True, check=False)
        names = json.loads(asked.stdout.splitlines()[-1]) if asked.returncode == 0 else []
    if spec.gpus and len(names) != len(spec.gpus.split(",")):
        raise InputError(f"--gpus {spec.gpus}: PyTorch finds {len(names)} of them. Check the driver and its build.")
    return names
