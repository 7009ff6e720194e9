"""The service behind a real nginx, set up as the manual says."""

import hashlib
import os
import re
import shutil
from pathlib import Path

import psutil
import pytest

from benchmarks.postgresql import free_port
from maskmill_api import Client
from tests.stores import running

pytestmark = pytest.mark.acceptance
MANUAL = Path(__file__).parents[3] / "docs/deployment.md"
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr warn;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""
SIZE = 5 * 10**9  # More than 32 bits can count.


def test_an_upload_of_gigabytes_passes_whole_with_no_copy_and_in_little_memory(cluster, tmp_path):
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "nginx is not installed. On Debian or Ubuntu: apt-get install nginx-light"
    location = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.S)[1].replace("8000", str(cluster.port))
    (tmp_path / "nginx.conf").write_text(CONFIG.format(port=(port := free_port()), location=location))
    with (large := tmp_path / "large.txt").open("wb") as file:
        for offset in range(0, SIZE, SIZE // 100):  # It takes no room here, and each part of it differs.
            file.seek(offset), file.write(str(offset).encode())
        file.truncate(SIZE)
    cluster.callback(shutil.rmtree, cluster.data)
    service = psutil.Process(cluster.serve("--no-worker").pid)
    before = service.memory_info().rss
    command = [program, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    with running(command, tmp_path / "nginx.log", port), Client(f"http://127.0.0.1:{port}") as client:
        memory = []
        upload = client.upload(large, on_bytes=lambda _: memory.append(service.memory_info().rss))
    assert (upload.bytes, max(memory) - before < 100 << 20) == (SIZE, True)
    assert "buffered" not in (tmp_path / "nginx.log").read_text()
    with large.open("rb") as sent, next(cluster.data.rglob("large.txt")).open("rb") as stored:
        assert hashlib.file_digest(sent, "sha1").digest() == hashlib.file_digest(stored, "sha1").digest()
