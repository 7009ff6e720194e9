"""`worker`: ask for a job, run it, and ask again, until a signal comes."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import httpx2

from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.storage.folder import local_path
from maskmill.storage.http import connect, require_present
from maskmill.storage.local_folder import LocalFolder
from maskmill.system import environment
from maskmill_api.client import checked
from maskmill_api.errors import ApiError
from maskmill_api.protocol import ASIDE, Assignment, Ending, Offer, new_id
from maskmill_api.settings import WorkerSpec, server_address
from maskmill_api.worker.abilities import GpuNames, gpu_environment, offer_of
from maskmill_api.worker.attempt import Attempt
from maskmill_api.worker.job_process import JobFunction
from maskmill_api.worker.link import Link

_POLL_SECONDS, _SECONDS_TO_END_ASIDE = 0.5, 5
_ALIVE = "alive"  # Touched at each answer of the service's, for a container's health check.


class ChildFunctions(NamedTuple):
    """What a worker calls in child processes. Its caller supplies them, as this package knows only core."""

    jobs: Mapping[str, JobFunction]  # By the name of their kind.
    gpu_names: GpuNames


def work(
    spec: WorkerSpec, functions: ChildFunctions, token: str | None, stop: threading.Event, listener: Listener
) -> None:
    """Run the service's jobs, one at a time, until `stop` is set. A trainer also fills masks beside its job."""
    server, offer = server_address(spec.server), offer_of(spec, functions.gpu_names)
    home = local_path(spec.work_dir).resolve() if spec.work_dir else environment.cache_folder().resolve()
    job_environment = _job_environment(spec, server, token, home)

    def take_jobs(http: httpx2.Client, offer: Offer, stop: threading.Event, listener: Listener) -> None:
        for assignment in _assignments(http, offer, stop, listener):
            listener(Notice(f"Job {assignment.job} ({assignment.kind}): attempt {assignment.attempt} starts."))
            (folder := own.path / ("aside" if offer.can == ASIDE else "job")).mkdir()
            link = Link(http, assignment, stop, spec.stop_seconds)
            try:
                attempt = Attempt(assignment, link, server, folder)
                ending = attempt.run(functions.jobs[assignment.kind], job_environment)
            finally:
                link.lost.set()
                own.remove(folder.name)
            listener(Notice(f"Job {assignment.job}: {_outcome(ending, link)}"))
        with contextlib.suppress(httpx2.TransportError):
            http.delete(f"v1/workers/{offer.id}", timeout=2)

    def take_jobs_aside(stop: threading.Event) -> None:
        with connect(server, token) as http, contextlib.suppress(ApiError):  # The main loop meets it too, and says so.
            take_jobs(http, offer.model_copy(update={"id": new_id(), "can": ASIDE, "gpus": []}), stop, ignore)

    with (
        connect(server, token) as http,
        _own_folder(LocalFolder(home / "workers"), offer.id) as own,
        _meanwhile(take_jobs_aside) if "train" in offer.can else contextlib.nullcontext(),
    ):
        http.event_hooks["response"].append(functools.partial(_note_answer, home / _ALIVE))
        gpus = f", on {', '.join(offer.gpus)}" if offer.gpus else ""
        listener(Notice(f"Worker {offer.name} takes jobs from {server}{gpus}. It can {', '.join(offer.can)}."))
        take_jobs(http, offer, stop, listener)


@contextlib.contextmanager
def _meanwhile(loop: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run a loop in a thread for the length of the block. It is given the event at which to end."""
    done = threading.Event()
    (thread := threading.Thread(target=loop, args=[done], daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join(_SECONDS_TO_END_ASIDE)


def _outcome(ending: Ending | None, link: Link) -> str:
    if link.cancelled.is_set():
        return "cancelled."
    return f"{ending.outcome}. {ending.error or ''}".strip() if ending else "no longer ours."


def _assignments(http: httpx2.Client, offer: Offer, stop: threading.Event, listener: Listener) -> Iterator[Assignment]:
    """Yield each job that the service gives us. Say when the service goes away, and when it is back."""
    is_away = False
    while not stop.is_set():
        try:
            response = checked(require_present(http.post("v1/claims", json=offer.model_dump(), timeout=20)))
        except (httpx2.TransportError, ApiError) as error:
            if isinstance(error, ApiError) and error.status < 500:
                raise
            if not is_away:
                listener(Notice(f"The service does not answer ({str(error).rstrip('.')}). Waiting.", warning=True))
            is_away = True
        else:
            if is_away:
                listener(Notice("The service answers again."))
            is_away = False
            if response.status_code == httpx2.codes.OK:
                yield Assignment.model_validate_json(response.content)
                continue
        stop.wait(_POLL_SECONDS)


def _job_environment(spec: WorkerSpec, server: str, token: str | None, home: Path) -> dict[str, str]:
    """Return the environment variables of a job's process, without the service's own secrets."""
    secrets = (environment.DATABASE_URL, environment.ADMIN_TOKEN, environment.WORKER_TOKEN)
    # With these, the trainer would take itself for one process of somebody else's run.
    ranks = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
    return {
        **{name: value for name, value in os.environ.items() if name not in secrets + ranks},
        **gpu_environment(spec),
        environment.SERVER: server,
        environment.TOKEN: token or "",
        environment.CACHE: str(home),
        environment.CACHE_SIZE: str(int(environment.cache_size() if spec.cache_size is None else spec.cache_size)),
        environment.RETRY_SECONDS: "inf",
    }


@contextlib.contextmanager
def _own_folder(workers: LocalFolder, name: str) -> Iterator[LocalFolder]:
    """Yield a locked folder for this worker. First remove those of killed workers, which nobody has locked."""
    for other in workers.names():
        with contextlib.suppress(InputError, OSError), (workers / other).claim():
            if (workers / other).names():  # An empty one may be that of a worker that starts just now.
                workers.remove(other)
    with (workers / name).claim():
        yield workers / name


def _note_answer(alive: Path, response: httpx2.Response) -> None:
    if response.is_success:
        with contextlib.suppress(OSError):
            alive.touch()
