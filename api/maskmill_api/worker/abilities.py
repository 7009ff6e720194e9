"""What this machine can do."""

import contextlib
import os
import shutil
import socket
import subprocess
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from maskmill import __version__
from maskmill.errors import InputError, MaskmillError, require_extra
from maskmill.events import ignore
from maskmill.phrases import Phrase
from maskmill.system.children import Child, Parent
from maskmill.system.machine import usable_cores
from maskmill_api.protocol import Offer, new_id
from maskmill_api.settings import GPU_ABILITY, Ability, WorkerSpec

GpuNames = Callable[[Parent], list[str]]
# The extra that each ability needs, and a module that shows it to be installed.
_EXTRAS: dict[Ability, tuple[str, str]] = {"prepare": ("pipeline", "apache_beam"), "train": ("trainer", "torch")}


def installed_abilities() -> list[Ability]:
    return [ability for ability, (_, module) in _EXTRAS.items() if find_spec(module)]


def gpu_environment(spec: WorkerSpec) -> dict[str, str]:
    return {} if spec.gpus is None else {"CUDA_VISIBLE_DEVICES": spec.gpus.replace("none", "")}


def offer_of(spec: WorkerSpec, gpu_names: GpuNames) -> Offer:
    can = sorted(set(spec.can or installed_abilities() or _EXTRAS))
    for ability in can:
        require_extra(*_EXTRAS[ability])
    return Offer(
        id=new_id(),
        name=spec.name or socket.gethostname(),
        version=__version__,
        can=can,
        gpus=_usable_gpus(spec, gpu_names) if GPU_ABILITY in can and spec.gpus != "none" else [],
        cores=usable_cores(),
        shared_disk=spec.shared_disk,
    )


def _usable_gpus(spec: WorkerSpec, gpu_names: GpuNames) -> list[str]:
    """Return the names of the GPUs that PyTorch can use. Asking it takes seconds, so ask only if there may be one."""
    names: list[str] = []
    if spec.gpus or shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists():
        environment = {**os.environ, **gpu_environment(spec)}
        child = Child("The search for GPUs", partial(gpu_names), environment, log=subprocess.DEVNULL)
        with child, contextlib.suppress(MaskmillError):
            names = child.result(ignore)
    if spec.gpus and len(names) != len(spec.gpus.split(",")):
        cause = Phrase("{gpus}: PyTorch finds {} of them.", len(names), gpus=spec.gpus)
        raise InputError(cause, "Check the driver and its build.")
    return names
