"""Opening the database, bringing it up to date, and its transactions."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from maskmill.errors import InputError, UnreachableError
from maskmill.system import environment
from maskmill_api.settings import StoreSettings
from maskmill_api.store.files import DataFolder

UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
_LOCK = f"pg_advisory_xact_lock({int.from_bytes(b'maskmill')})"
# A replica that freezes in mid-transaction must not hold the others up for ever. This is set for each transaction, as
# a pooler refuses it at start-up, and may give the next transaction another connection.
_IDLE_LIMIT = "set_config('idle_in_transaction_session_timeout', '60s', true)"


def now(connection: Connection) -> float:
    """Return the time by the database's clock, because those of the service's replicas may differ."""
    if connection.dialect.name == "sqlite":
        return time.time()
    return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())


class Database:
    """The job database, which is brought up to the current format when it is opened."""

    def __init__(self, settings: StoreSettings) -> None:
        url = _address(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = _sqlite(url) if self.is_sqlite else _postgresql(url)
        # SQLite's writers would otherwise poll for their turn, and some would starve.
        self._turn = threading.Lock() if self.is_sqlite else contextlib.nullcontext()
        try:
            self._migrate()
        except exc.DatabaseError as error:
            self.close()
            cause = str(error.orig).strip().splitlines()[0]
            raise UnreachableError(
                f"The database {self} cannot be opened: {cause}.", "Check it, and its URL."
            ) from None

    def __str__(self) -> str:
        return self.engine.url.set(query={}).render_as_string(hide_password=True)

    def close(self) -> None:
        self.engine.dispose()

    def read(self) -> Connection:
        """Return a connection outside any transaction, so that it may be held while files are checked."""
        connection = self.engine.connect()
        return connection if self.is_sqlite else connection.execution_options(isolation_level="AUTOCOMMIT")

    @contextlib.contextmanager
    def write(self, across_jobs: bool = False) -> Iterator[Connection]:
        """Yield a connection in a transaction.

        Transactions that are `across_jobs` follow one job's dependence on another. They run one at a time, so that
        they cannot deadlock.
        """
        with self._turn, self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(
                    f"SELECT {_IDLE_LIMIT}, {_LOCK}" if across_jobs else f"SELECT {_IDLE_LIMIT}"
                )
            yield connection

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "maskmill_api.store:migrations")
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        with self.write(across_jobs=True) as connection:
            if (version := MigrationContext.configure(connection).get_current_revision()) not in {None, *known}:
                raise InputError(f"{self} has format {version}, which is newer than this maskmill.", "Upgrade it.")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def _address(settings: StoreSettings) -> URL:
    if not (text := settings.database_url or os.environ.get(environment.DATABASE_URL)):
        return URL.create("sqlite", database=str(DataFolder(settings.data_dir).own / "jobs.db"))
    with contextlib.suppress(exc.ArgumentError, ValueError):
        url = make_url(text)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database and Path(url.database).parent.is_dir():
            return url
    raise InputError("The database URL is not one that we know.", "Write it as postgresql://USER:PASSWORD@HOST/NAME.")


def _sqlite(url: URL) -> Engine:
    # We begin transactions ourselves: the driver would do so only at the first write, after the reads that decide it.
    options = {"timeout": 30, "isolation_level": None}
    engine = create_engine(url, connect_args=options, max_overflow=-1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql(url: URL) -> Engine:
    return create_engine(
        url.update_query_dict({"connect_timeout": "5", **url.query}),
        connect_args={"prepare_threshold": None},  # A prepared statement stays on one of a pooler's connections.
        pool_size=10,
        pool_pre_ping=True,
        hide_parameters=True,
    )
