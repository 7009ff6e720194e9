"""The commands that run the service and its workers, and keep its tokens."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from maskmill.errors import require_extra
from maskmill.events import Listener
from maskmill.specs import AnyCase, Spec
from maskmill.system import environment
from maskmill_api.kinds import KINDS
from maskmill_api.settings import Role, ServeSpec, StoreSettings, WorkerSpec
from maskmill_cli.reports import Report, listing

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from maskmill_api.service.examiner import CorpusFunctions
    from maskmill_api.worker.loop import ChildFunctions

# The table of commands, each with its function, its spec and its summary. It is passed in because it imports us.
_Commands = Mapping[str, tuple[Callable[[Any, Listener], Report], type[Spec], str]]


class TokenName(StoreSettings):
    """The settings of `tokens revoke`."""

    holder: str = Field(
        pattern=r"^\w[\w.@-]{0,99}$", description="Its name, which is the owner of the jobs made with it."
    )


class NewToken(TokenName):
    """The settings of `tokens create`."""

    role: Annotated[Role, AnyCase] = Field("user", description="An admin may see and change all users' jobs.")


@contextlib.contextmanager
def _until_signalled() -> Iterator[threading.Event]:
    """Yield an event that SIGTERM or Ctrl-C sets. A second Ctrl-C interrupts at once."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=stop.set).start()  # The code that we interrupted may hold the event's lock.

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def child_functions(commands: _Commands) -> "ChildFunctions":
    from maskmill_api.worker.loop import ChildFunctions
    from maskmill_cli.service.job import gpu_names, run_job

    return ChildFunctions({kind: partial(run_job, *commands[kind][:2]) for kind in KINDS}, gpu_names)


def corpus_functions() -> "CorpusFunctions":
    from maskmill_api.service.examiner import CorpusFunctions
    from maskmill_cli.service.job import check_corpus, preview_corpus

    return CorpusFunctions(check_corpus, preview_corpus)


def serve(spec: ServeSpec, listener: Listener, commands: _Commands) -> Report:
    from maskmill_api.service import server

    with _until_signalled() as stop:
        server.serve(spec, child_functions(commands), corpus_functions(), stop, listener)
    return Report({}, "The service has stopped.")


def worker(spec: WorkerSpec, listener: Listener, commands: _Commands) -> Report:
    from maskmill_api.worker.loop import work

    with _until_signalled() as stop:
        work(spec, child_functions(commands), os.environ.get(environment.TOKEN), stop, listener)
    return Report({}, "The worker has stopped.")


@contextlib.contextmanager
def _store(spec: StoreSettings) -> Iterator["Connection"]:
    """Yield a transaction on the service's database."""
    require_extra("api", "sqlalchemy", "alembic")
    from maskmill_api.store.database import Database

    with contextlib.closing(Database(spec)) as database, database.write(across_jobs=True) as connection:
        yield connection


def create_token(spec: NewToken, listener: Listener) -> Report:
    with _store(spec) as connection:
        from maskmill_api.store import tokens

        secret = tokens.create(connection, spec.holder, spec.role)
    return Report({"name": spec.holder, "role": spec.role, "token": secret}, secret)


def list_tokens(spec: StoreSettings, listener: Listener) -> Report:
    with _store(spec) as connection:
        from maskmill_api.store import tokens

        return listing(tokens.listing(connection), ["name", "role", "revoked"])


def revoke_token(spec: TokenName, listener: Listener) -> Report:
    with _store(spec) as connection:
        from maskmill_api.store import tokens

        tokens.revoke(connection, spec.holder)
    return Report({"name": spec.holder, "revoked": True}, f"The token {spec.holder} is revoked.")
