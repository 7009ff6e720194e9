"""The steps on a Dask cluster, as one task for each work item.

Beam's own `DaskRunner` would group by key through Dask's bags. That takes about two million tasks for each step of a
terabyte, keeps the tokens on workers that may be lost, and gives no step more tasks than the first has.
"""

import contextlib
import os
import pickle
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import dask
from dask.distributed import Client, KilledWorker, LocalCluster, as_completed

from maskmill.errors import MaskmillError, UnreachableError
from maskmill.events import Event
from maskmill.specs.runners import RunnerSettings, parse_options
from maskmill.storage.folder import Folder
from maskmill.system.children import for_parent
from maskmill_pipeline.execution.runners.base import Runner
from maskmill_pipeline.execution.runners.stored_shuffle import Item, Outputs, group_by_key, store

_SHUFFLE = "shuffle"  # In the scratch folder. It has a folder for each step's blocks.
_ADDRESS = "dask_client_address"
# Beam's options for Dask's client, with the client's own name and type for each.
_CLIENT_OPTIONS: dict[str, tuple[str, type]] = {
    _ADDRESS: ("address", str),
    "dask_scheduler_file": ("scheduler_file", str),
    "dask_client_name": ("name", str),
    "dask_connection_timeout": ("timeout", str),
    "dask_connection_limit": ("connection_limit", int),
}
# Dask measures itself for a dashboard, which a cluster of our own does not have, on the cores that do the work.
_UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


class _Failure(NamedTuple):
    """A task's error, as its result. Dask's client would wait for ever for an error that it cannot unpickle."""

    error: MaskmillError
    traceback: str


class Dask(Runner):
    def run(self) -> None:
        shuffle = self.workload.folders.scratch / _SHUFFLE
        self.workload.folders.scratch.remove(_SHUFFLE)  # Only the attempt that wrote them knew what the files hold.
        client, earlier = self._connect(), ""
        items = [Item(key, [None]) for key in range(self.workload.units)]
        for name in self.workload.steps:
            had_blocks = any(len(item.places) for item in items)
            items = group_by_key(self._run_step(client, name, items, shuffle / earlier, shuffle / name))
            if had_blocks:
                shuffle.remove(earlier)
            earlier = name

    def _connect(self) -> Any:
        options = _client_options(self.workload.runner)
        if not options.keys() & {"address", "scheduler_file"}:
            self._cluster = _own_cluster(self.workload.workers)
            options["address"] = self._cluster.scheduler_address
        try:
            return Client(**options)
        except OSError as error:
            raise UnreachableError(f"Dask does not answer ({error}).", f"Check {_ADDRESS}.") from None

    def _run_step(
        self, client: Any, name: str, items: list[Item], source: Folder, target: Folder
    ) -> Iterator[Outputs]:
        # As bytes, the scheduler passes them on without loading our stages or searching them for tasks.
        work = pickle.dumps((self.workload.steps[name], self.workload.settings, source, target))
        futures = client.map(_run_item, [work] * len(items), list(map(pickle.dumps, items)), key=name, pure=False)
        with _explaining(name):
            for done in as_completed(futures).batches():
                for outcome, events in map(pickle.loads, client.gather(done)):
                    for event in events:
                        self.channel.send(event)
                    if isinstance(outcome, _Failure):
                        print(outcome.traceback, file=sys.stderr, flush=True)
                        raise outcome.error
                    yield outcome
                for future in done:
                    future.release()  # Or Dask would run it again if its worker were lost.


def _own_cluster(workers: int) -> Any:
    # Dask's own threshold would have the workers give back, and fault in again, the memory of nearly every array.
    allocator = {name: value for name, value in os.environ.items() if name.startswith("MALLOC_")}
    environment = dask.config.get("distributed.nanny.pre-spawn-environ") | allocator
    dask.config.set({**_UNWATCHED, "distributed.nanny.pre-spawn-environ": environment})
    # The workers hold nothing that Dask could spill, so a limit on their memory would only pause or kill them.
    return LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit=0, dashboard_address=None)


def _run_item(work: bytes, pickled_item: bytes) -> bytes:
    """Be a task, and return its outputs or its failure, and its events."""
    (step, settings, source, target), item = pickle.loads(work), pickle.loads(pickled_item)
    events: list[Event] = []
    try:
        return pickle.dumps((store(target, step(settings, events.append, item.key, item.read(source))), events))
    except Exception as error:
        return pickle.dumps((_Failure(for_parent(error), traceback.format_exc()), events))


@contextlib.contextmanager
def _explaining(step: str) -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        cause = f"Each of Dask's workers that took one part of {step} has died."
        raise MaskmillError(cause, "Give each at least 2 GiB a thread. The same command goes on.") from None
    except CancelledError:
        raise UnreachableError(
            "Dask's scheduler is gone, or has cancelled the job.", "The same command goes on."
        ) from None


def _client_options(settings: RunnerSettings) -> dict[str, Any]:
    given = dict(parse_options(settings.runner_options))
    if any(name != _ADDRESS or not value for name, value in given.items()):
        # Beam refuses the options that it does not know. It takes seconds to load, which a plain address is spared.
        import apache_beam.runners.dask.dask_runner  # noqa: F401

        from maskmill_pipeline.execution.runners.remote import beam_options

        beam_options(settings, {})
    return {own: kind(given[name]) for name, (own, kind) in _CLIENT_OPTIONS.items() if given.get(name)}
