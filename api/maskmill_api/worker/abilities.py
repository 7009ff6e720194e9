"""What this machine can do."""

import os
import socket
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from maskmill import __version__
from maskmill.errors import InputError, MaskmillError, require_extra
from maskmill.events import ignore
from maskmill.phrases import Phrase
from maskmill.system.children import Child, ChildFailedError, Parent
from maskmill.system.gpus import VISIBLE_GPUS, installed_gpus
from maskmill.system.machine import usable_cores
from maskmill_api.protocol import Offer, new_id
from maskmill_api.settings import Ability, Need, WorkerSpec

GpuNames = Callable[[Parent], list[str]]
# The extra that each ability needs, and a module that shows it to be installed.
_EXTRAS: dict[Ability, tuple[str, str]] = {"prepare": ("pipeline", "apache_beam"), "train": ("trainer", "torch")}


def installed_abilities() -> list[Ability]:
    return [ability for ability, (_, module) in _EXTRAS.items() if find_spec(module)]


def gpu_environment(spec: WorkerSpec) -> dict[str, str]:
    return {} if spec.gpus is None else {VISIBLE_GPUS: spec.gpus.replace("none", "")}


def offer_of(spec: WorkerSpec, gpu_names: GpuNames) -> Offer:
    abilities = sorted(set(spec.can or installed_abilities() or _EXTRAS))
    for ability in abilities:
        require_extra(*_EXTRAS[ability])
    can: list[Need] = [*abilities]
    if "train" in can and "prepare" in installed_abilities():
        can.append("run")
    return Offer(
        id=new_id(),
        name=spec.name or socket.gethostname(),
        version=__version__,
        can=can,
        gpus=_usable_gpus(spec, gpu_names) if "train" in can and spec.gpus != "none" else [],
        cores=usable_cores(),
        shared_disk=spec.shared_disk,
    )


def _usable_gpus(spec: WorkerSpec, gpu_names: GpuNames) -> list[str]:
    """Return the names of the GPUs, or refuse to start if PyTorch cannot use them.

    Asking it takes seconds, so we ask only if there may be one.
    """
    if not (spec.gpus or installed_gpus()):
        return []
    with Child("The search for GPUs", partial(gpu_names), {**os.environ, **gpu_environment(spec)}) as child:
        try:
            names = child.result(ignore)
        except ChildFailedError as error:
            fix = Phrase("Run `maskmill doctor`. To use the CPU instead, pass {gpus}.", gpus="none")
            raise MaskmillError(error.cause, fix) from None
    if spec.gpus and len(names) != len(spec.gpus.split(",")):
        cause = Phrase("{gpus}: PyTorch finds {} of them.", len(names), gpus=spec.gpus)
        raise InputError(cause, "`maskmill doctor` lists this machine's GPUs, by their numbers.")
    return names
