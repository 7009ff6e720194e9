"""The service on a small disk of its own, which is a tmpfs in a mount namespace that ends with it."""

import subprocess
import sys

import pytest

from maskmill_api import limits

pytestmark = pytest.mark.acceptance
ROOM = 20 << 20


def test_a_full_disk_is_named_loses_nothing_and_can_be_cleared_through_the_service(cluster, corpus, vocab):
    cluster.data.mkdir(parents=True)
    script = f'mount -t tmpfs -o size={limits.RESERVED_BYTES + ROOM} tmpfs "$0" && exec "$@" --data-dir "$0"'
    serve = [sys.executable, "-m", "maskmill_cli", "serve", "--no-worker", f"--port={cluster.port}"]
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, cluster.data, *serve]
    cluster.callback(cluster.enter_context(subprocess.Popen(command)).kill)
    cluster.wait_for_service()
    client, http = cluster.client, cluster.client._http
    spec = {"inputs": [client.upload(corpus).ref], "tokenizer": client.upload(vocab).ref, "dupe_factor": 1}
    job = client.submit("prepare", spec).id

    def megabytes(count):
        return (bytes(1 << 20) for _ in range(count))

    for content in (b"".join(megabytes(21)), megabytes(21)):
        response = http.post("v1/uploads?name=large", content=content)
        assert (response.status_code, "disk is full" in response.text) == (507, True)
    fillers, size = [], 8 << 20
    while size >= 1024:
        if (response := http.post("v1/uploads?name=filler", content=bytes(size))).is_success:
            fillers.append(response.json()["id"])
        else:
            size //= 2
    assert sum(upload.bytes for upload in client.uploads()) > ROOM * 0.7  # The refused ones left nothing behind.

    cluster.worker("worker", "--can", "prepare")
    failed = client.wait(job, 120)
    assert (failed.state, failed.error) == (
        "failed",
        "The service's disk is full. Delete jobs or uploads, or enlarge it.",
    )
    for filler in fillers:
        client.delete_upload(filler)
    client.retry(job)
    assert client.examples(cluster.succeeded(job).id)[0].tokens[0] == "[CLS]"
