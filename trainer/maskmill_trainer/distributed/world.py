"""The processes of a run, and how they agree. A single process is a world of one, and communicates nothing."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from maskmill.errors import InputError, MaskmillError, explain
from maskmill.phrases import first_line

# The others wait while the first process downloads, verifies or saves.
_PATIENCE = timedelta(hours=1)
Value = TypeVar("Value")
Addends = Mapping[str, Tensor | Sequence[float]]  # Each is a vector, on the device or on the host.


class LostContactError(MaskmillError):
    """Another process failed, and only that one knows the cause."""


@dataclass(frozen=True)
class World:
    """This process among the others. Every process must call the methods that communicate, in the same order."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        """Whether this is the process that alone writes and reports."""
        return self.rank == 0

    def sum(self, values: Sequence[float]) -> list[float]:
        return self.sum_each({"values": values})["values"]

    def sum_each(self, addends: Addends) -> dict[str, list[float]]:
        """Sum each named vector over the processes, with one exchange and one wait for the device in all."""
        tensors = {name: each for name, each in addends.items() if isinstance(each, Tensor)}
        lists = {name: list(each) for name, each in addends.items() if not isinstance(each, Tensor)}
        parts, on_host = [each.double() for each in tensors.values()], list(itertools.chain(*lists.values()))
        if self.size == 1:
            sums = iter([*(torch.cat(parts).tolist() if parts else []), *on_host])
        else:
            pinned = torch.tensor(on_host, dtype=torch.float64, pin_memory=self.device.type == "cuda")
            joint = torch.cat([*parts, pinned.to(self.device, non_blocking=True)])  # A plain copy would wait too.
            distributed.all_reduce(joint)
            sums = iter(joint.tolist())
        return {name: list(itertools.islice(sums, len(addends[name]))) for name in [*tensors, *lists]}

    def any(self, flag: bool) -> bool:
        return self.sum([flag])[0] > 0

    def gather(self, value: Value) -> list[Value]:
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Raise one process's failure in all, so that none is left waiting. The block must not communicate."""
        failure = None
        try:
            yield
        except MaskmillError as error:
            failure = error
        except OSError as error:
            failure = explain(error)
        if self.any(failure is not None):
            raise next(found for found in self.gather(failure) if found)


def is_launched() -> bool:
    """Return whether this process is a rank that torchrun, or another launcher, has started."""
    return distributed.is_initialized() or {"RANK", "WORLD_SIZE"} <= os.environ.keys()


@contextlib.contextmanager
def joined(device: torch.device, rendezvous: str = "env://") -> Iterator[World]:
    """Join the other processes for the length of the block. A process group of the caller's is used as it is."""
    cuda = device.type == "cuda"
    ours = not distributed.is_initialized() and is_launched() and os.environ["WORLD_SIZE"] != "1"
    if not ours and not distributed.is_initialized():
        yield World(device)
        return
    finished = False
    try:
        if ours:
            _start_group(device, rendezvous)
        yield World(device, distributed.get_rank(), distributed.get_world_size())
        finished = True
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
            raise
        cause = first_line(error).rpartition("] ")[2].partition(". ")[0]
        raise LostContactError(
            f"Lost contact with another process ({cause}).", "See its output; the same command resumes the run."
        ) from None
    finally:
        # After a failure, closing NCCL could wait for ever on the others.
        if ours and distributed.is_initialized() and (finished or not cuda):
            distributed.destroy_process_group()


def _start_group(device: torch.device, rendezvous: str) -> None:
    cuda = device.type == "cuda"
    try:
        rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        distributed.init_process_group(
            "nccl" if cuda else "gloo", rendezvous, _PATIENCE, size, rank, device_id=device if cuda else None
        )
    except ValueError as error:
        raise InputError(f"RANK and WORLD_SIZE are set, but: {error}.", "Use torchrun, or unset them.") from None
