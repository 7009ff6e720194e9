"""The service behind a real PgBouncer."""

import concurrent.futures
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from sqlalchemy import make_url

from benchmarks.postgresql import free_port
from tests.services import Claimer
from tests.stores import running

pytestmark = pytest.mark.servers
CONFIG = """
[databases]
* = host=127.0.0.1 port={url.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = {mode}
default_pool_size = {connections}
server_round_robin = 1
"""
IDLE_LIMIT = "SHOW idle_in_transaction_session_timeout"


@pytest.fixture(params=[("session", 30), ("transaction", 2)], ids=lambda setting: setting[0])
def pooled_url(request, postgresql, tmp_path):
    """With two connections to the database, a client's transactions go now to one and now to the other."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "PgBouncer is not installed. On Debian or Ubuntu: apt-get install pgbouncer"
    url, port, (mode, connections) = make_url(postgresql.new_database()), free_port(), request.param
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users.txt").write_text(f'"{url.username}" "{url.password}"\n')
        Path(folder, "pgbouncer.ini").write_text(CONFIG.format(url=url, port=port, mode=mode, connections=connections))
        account = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        with running([program, "pgbouncer.ini"], tmp_path / "pgbouncer.log", port, cwd=folder, user=account):
            yield url.set(port=port).render_as_string(hide_password=False)


def test_jobs_are_taken_once_each_and_no_setting_outlives_its_transaction(pooled_url, start):
    service = start(database_url=pooled_url)
    claimers = [Claimer(service.http_as(None)) for _ in range(4)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda _: service.queue(), range(24)))
        taken = list(pool.map(lambda claimer: list(iter(claimer.run, None)), claimers))
    assert sorted(job for own in taken for job in own) == sorted(jobs)
    with service.context.database.write() as connection:
        assert connection.exec_driver_sql(IDLE_LIMIT).scalar() == "1min"
    with service.context.database.read() as connection:
        assert {connection.exec_driver_sql(IDLE_LIMIT).scalar() for _ in range(4)} == {"0"}
        assert not connection.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar()
