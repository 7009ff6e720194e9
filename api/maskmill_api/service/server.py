"""`serve`: listen, keep the leases, and run the built-in worker until a signal comes."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Iterator

import uvicorn

from maskmill.errors import InputError, MaskmillError
from maskmill.events import Listener, Notice
from maskmill.storage.http import is_loopback
from maskmill.system import environment
from maskmill_api.service import runners
from maskmill_api.service.app import create_app
from maskmill_api.service.context import Context
from maskmill_api.settings import Role, ServeSpec, WorkerSpec
from maskmill_api.store import leases, tokens
from maskmill_api.store.database import UNAVAILABLE
from maskmill_api.worker.abilities import installed_abilities
from maskmill_api.worker.loop import work

_GIVEN_TOKENS: dict[Role, str] = {"admin": environment.ADMIN_TOKEN, "worker": environment.WORKER_TOKEN}


def serve(spec: ServeSpec, stop: threading.Event, listener: Listener) -> None:
    service = Context(spec)
    with listening(service) as url:
        listener(Notice(f"Serving on {url}, with data in {service.data.path}."))
        if spec.worker and installed_abilities():
            # The worker ends first, so that it can hand its job back.
            own = WorkerSpec(server=url, name="built-in", work_dir=str(service.data.own / "work"), shared_disk=True)
            work(own, service.built_in_token, stop, listener)
        elif spec.worker:
            listener(Notice("No worker is built in: that needs the pipeline or the trainer extra.", warning=True))
        stop.wait()


@contextlib.contextmanager
def listening(service: Context) -> Iterator[str]:
    """Yields the address at which this machine reaches the service."""
    with contextlib.closing(service.database):
        _set_up_tokens(service)
        listener = _bind(service.spec.host, service.spec.port)
        config = uvicorn.Config(
            create_app(service), log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=5
        )
        server, done = uvicorn.Server(config), threading.Event()
        threads = [
            threading.Thread(target=server.run, args=[[listener]]),
            threading.Thread(target=_keep_house, args=[service, done]),
            threading.Thread(target=_settle_runners, args=[service, done]),
        ]
        host, port = listener.getsockname()[:2]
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
            listener.close()


def _set_up_tokens(service: Context) -> None:
    given = {role: secret for role, name in _GIVEN_TOKENS.items() if (secret := os.environ.get(name, "").strip())}
    if len(set(given.values())) < len(given):
        raise InputError(f"{' and '.join(_GIVEN_TOKENS.values())} are the same. Give each its own.")
    with service.database.write(across_jobs=True) as connection:
        for role, secret in given.items():
            if len(secret) < tokens.SHORTEST_TOKEN:
                raise InputError(f"{_GIVEN_TOKENS[role]} is too short. Use {tokens.SHORTEST_TOKEN} random characters.")
            tokens.adopt(connection, role, secret)
        if not is_loopback(service.spec.host) and not tokens.are_in_use(connection):
            raise InputError(
                f"--host {service.spec.host} lets other machines in, and there are no tokens. Make one first: "
                "maskmill tokens create NAME --role admin"
            )


def _bind(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise MaskmillError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None
    # asyncio does this only for sockets of its own making. Without it, each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _keep_house(service: Context, done: threading.Event) -> None:
    """Workers cannot renew while we or the database are away, so after that they get a whole lease to do it."""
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


def _settle_runners(service: Context, done: threading.Event) -> None:
    """In a thread of its own, so that a slow answer from Dataflow keeps no lease from running out."""
    while not done.wait(min(5, service.spec.lease_seconds / 4)):
        with contextlib.suppress(*UNAVAILABLE):
            runners.settle(service)
