"""A PostgreSQL server of our own, on loopback, for tests and benchmarks."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _program(name: str) -> str:
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    if not found:
        raise RuntimeError("PostgreSQL's server is not installed. On Debian or Ubuntu: apt-get install postgresql")
    return str(found)


class PostgreSQL:
    def __init__(self, user: str = "maskmill", password: str | None = None) -> None:
        self.port, password = free_port(), password or secrets.token_hex(8)
        self.url = f"postgresql://{user}:{password}@127.0.0.1:{self.port}"
        self._folder = Path(tempfile.mkdtemp(prefix="maskmill-postgresql-"))
        self._account = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        (self._folder / "password").write_text(password)
        if self._account:
            shutil.chown(self._folder, self._account)
        self._run("initdb", "-U", user, "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync")
        self.start()

    def _run(self, name: str, *arguments: str) -> None:
        command = [_program(name), "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._account, stdout=subprocess.DEVNULL, check=True)

    def start(self) -> None:
        self._run("pg_ctl", "start", "-l", "log", "-o", f"-p {self.port} -h 127.0.0.1 -k ''")

    def crash(self) -> None:
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self, name: str | None = None) -> str:
        name = name or f"test_{secrets.token_hex(4)}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f'CREATE DATABASE "{name}"')
        return f"{self.url}/{name}"

    def close(self) -> None:
        self.crash()
        shutil.rmtree(self._folder)
