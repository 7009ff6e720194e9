"""`serve`: listen, keep the leases, and run the built-in worker until a signal comes."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

import uvicorn

from maskmill.errors import InputError, MaskmillError
from maskmill.events import Listener, Notice, ignore
from maskmill.phrases import Phrase
from maskmill.storage.http import is_loopback
from maskmill.system import environment
from maskmill_api.service import runners
from maskmill_api.service.app import create_app
from maskmill_api.service.context import Context
from maskmill_api.service.examiner import CorpusFunctions
from maskmill_api.service.upkeep import disk, webhooks
from maskmill_api.settings import Role, ServeSpec, WorkerSpec
from maskmill_api.store import leases, tokens
from maskmill_api.store.database import UNAVAILABLE
from maskmill_api.worker.abilities import installed_abilities
from maskmill_api.worker.loop import ChildFunctions, work

_GIVEN_TOKENS: dict[Role, str] = {"admin": environment.ADMIN_TOKEN, "worker": environment.WORKER_TOKEN}


def serve(
    spec: ServeSpec, functions: ChildFunctions, looks: CorpusFunctions, stop: threading.Event, listener: Listener
) -> None:
    """Run the service, and its built-in worker if it is to have one, until `stop` is set."""
    service = Context(spec, looks)
    with listening(service, listener) as url:
        listener(Notice(f"Serving on {url}, with data in {service.data.path}."))
        if spec.worker and installed_abilities():
            # The worker ends first, so that it can hand its job back.
            folder = str(service.data.own / "work")
            own = WorkerSpec(server=url, name="built-in", gpus=spec.gpus, work_dir=folder, shared_disk=True)
            work(own, functions, service.built_in_token, stop, listener)
        elif spec.worker:
            listener(Notice("No worker is built in: that needs the pipeline or the trainer extra.", warning=True))
        stop.wait()


@contextlib.contextmanager
def listening(service: Context, listener: Listener = ignore) -> Iterator[str]:
    """Run the service in threads, and yield the address at which this machine reaches it."""
    with contextlib.closing(service.database), contextlib.closing(service.examiner), service.data.receiving():
        _set_up_tokens(service)
        service.data.sweep()
        disk.measure_older_jobs(service)
        bound = _bind(service.spec.host, service.spec.port)
        config = uvicorn.Config(
            create_app(service), log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=5
        )
        server, done = uvicorn.Server(config), threading.Event()
        threads = [
            threading.Thread(target=server.run, args=[[bound]]),
            threading.Thread(target=_keep_house, args=[service, done]),
            threading.Thread(target=_settle_runners, args=[service, done]),
            threading.Thread(target=_repeat, args=[partial(webhooks.announce, service), 1, done]),
            threading.Thread(target=_repeat, args=[partial(disk.delete_expired, service, listener), 600, done]),
        ]
        host, port = bound.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        for thread in threads:
            thread.start()
        try:
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            server.should_exit = True
            done.set()
            for thread in threads:
                thread.join()
            bound.close()


def _set_up_tokens(service: Context) -> None:
    """Store the tokens that the environment gives, and refuse to be open to other machines without any."""
    given = {role: secret for role, name in _GIVEN_TOKENS.items() if (secret := os.environ.get(name, "").strip())}
    if len(set(given.values())) < len(given):
        raise InputError(f"{' and '.join(_GIVEN_TOKENS.values())} are the same.", "Give each its own.")
    with service.database.write(across_jobs=True) as connection:
        for role, secret in given.items():
            if len(secret) < tokens.SHORTEST_TOKEN:
                raise InputError(
                    f"{_GIVEN_TOKENS[role]} is too short.", f"Use {tokens.SHORTEST_TOKEN} random characters."
                )
            tokens.adopt(connection, role, secret)
        if not is_loopback(service.spec.host) and not tokens.are_in_use(connection):
            raise InputError(
                Phrase("{host} lets other machines in, and there are no tokens.", host=service.spec.host),
                "Make one first: maskmill tokens create NAME --role admin",
            )


def _bind(host: str, port: int) -> socket.socket:
    try:
        bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        fix = Phrase("Choose another {host} or {port}.")
        raise MaskmillError(f"Cannot listen on {host}, port {port}: {cause}.", fix) from None
    # asyncio does this only for sockets of its own making. Without it, each reply waits 40 ms for an ACK.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


def _keep_house(service: Context, done: threading.Event) -> None:
    """Take back jobs whose leases have run out, and remove abandoned files, until `done` is set.

    Workers cannot renew a lease while we or the database are away, so after that they get a whole one to do it in.
    """
    lease_seconds, present_since = service.spec.lease_seconds, time.monotonic()
    while not done.wait(min(5, lease_seconds / 4)):
        try:
            with service.database.write(across_jobs=True) as connection:
                if time.monotonic() - present_since > lease_seconds:
                    leases.expire(connection, service.spec.max_retries)
        except UNAVAILABLE:
            present_since = time.monotonic()
        with contextlib.suppress(OSError):
            service.data.sweep()


def _repeat(chore: Callable[[], None], seconds: float, done: threading.Event) -> None:
    """Do a chore now and after each pause, until `done` is set. One that fails is left for the next time."""
    while not done.is_set():
        with contextlib.suppress(*UNAVAILABLE, OSError):
            chore()
        done.wait(seconds)


def _settle_runners(service: Context, done: threading.Event) -> None:
    """End what ended jobs have left on a runner. This has its own thread, as a slow answer must not delay leases."""
    while not done.wait(min(5, service.spec.lease_seconds / 4)):
        with contextlib.suppress(*UNAVAILABLE):
            runners.settle(service)
