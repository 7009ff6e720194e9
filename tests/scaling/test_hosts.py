"""Dask across hosts that share only a network. Each is a network namespace, with a disk that no other sees."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys

import pytest

from tests.samples import files_of, numbered_documents, write_corpus
from tests.services import until
from tests.stages import prepared
from tests.stores import running

# The exchange takes two hops, though it is small. One worker loses its network as it tokenizes its second chunk, and
# another is killed after its first shard.
PRELOAD = """
import itertools, os, subprocess
from maskmill_pipeline.stages import exchange, routing, steps
routing._FEW_BLOCKS, routing._FEWEST_RELAYS = 0, 8
tokenize, build_shards, chunks = exchange.tokenize, steps.build_shards, itertools.count(1)
def cut_off(*arguments):
    if next(chunks) == 2:
        subprocess.run(["ip", "link", "set", "eth0", "down"], check=True)
    return tokenize(*arguments)
def killed(*arguments):
    next(build_shards(*arguments))
    os.kill(os.getpid(), 9)
def dask_setup(worker):  # Dask loads this file twice, and calls this once.
    if os.environ["FATE"] == "cut-off":
        exchange.tokenize = cut_off
    if os.environ["FATE"] == "killed":
        steps.build_shards = killed
"""
UPLOAD = """
import sys
from maskmill.storage import folder_at, object_store
object_store.call("s3://bucket", lambda filesystem, path: filesystem.mkdir(path))
folder_at("s3://bucket").put("corpus.txt", sys.stdin.buffer.read())
"""
DOWNLOAD = """
import json
from tests.stores import objects_of
print(json.dumps({name: content.hex() for name, content in objects_of("s3://bucket/data").items()}))
"""


def ip(*arguments):
    return subprocess.check_output(["ip", *arguments], text=True)


class Network:
    """Hosts on a switch of their own, with no route to this machine or beyond."""

    def __init__(self, stack, disk):
        self._stack, self._disk, self._prefix, self.addresses = stack, disk, f"maskmill-{secrets.token_hex(3)}", {}
        self._switch = self._new_namespace("switch")
        ip("-n", self._switch, "link", "add", "switch", "up", "type", "bridge")

    def _new_namespace(self, name):
        ip("netns", "add", namespace := self.namespace(name))
        self._stack.callback(ip, "netns", "delete", namespace)
        return namespace

    def namespace(self, host):
        return f"{self._prefix}-{host}"

    def add(self, host):
        own = self._new_namespace(host)
        self.addresses[host] = f"10.0.0.{len(self.addresses) + 1}"
        ip("-n", self._switch, "link", "add", host, "type", "veth", "peer", "name", "eth0", "netns", own)
        ip("-n", self._switch, "link", "set", host, "master", "switch", "up")
        ip("-n", own, "address", "add", f"{self.addresses[host]}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            ip("-n", own, "link", "set", link, "up")

    def on(self, host, *command):
        """Return a command that runs on a host. `ip netns exec` keeps its mounts from all other processes."""
        start = 'mount -t tmpfs disk "$0" && cd "$0" && TMPDIR="$0" MASKMILL_CACHE="$0/cache" exec "$@"'
        return ["ip", "netns", "exec", self.namespace(host), "sh", "-c", start, *map(str, (self._disk, *command))]


@pytest.mark.acceptance
@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can make network namespaces.")
def test_dask_on_several_hosts_with_only_a_bucket_loses_two_workers_and_gives_the_local_shards(tmp_path, vocab):
    corpus = write_corpus(tmp_path / "corpus.txt", numbered_documents(2000))
    settings = {"max_seq_length": 48, "dupe_factor": 2, "split_size": "16kB", "shard_size": "24kB"}
    local = prepared(tmp_path / "local", corpus, tokenizer=vocab, **settings)
    (preload := tmp_path / "preload.py").write_text(PRELOAD)
    (disk := tmp_path / "disk").mkdir()
    fates, log = ("cut-off", "killed", "spared"), tmp_path / "dask.log"

    with contextlib.ExitStack() as stack:
        network = Network(stack, disk)
        for host in ("store", "scheduler", "command", *fates):
            network.add(host)
        store, scheduler = network.addresses["store"], f"tcp://{network.addresses['scheduler']}:8786"
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        environment |= {"AWS_ENDPOINT_URL": f"http://{store}:8333", "PYTHONPATH": os.pathsep.join(sys.path)}
        environment |= {"MASKMILL_RETRY_SECONDS": "120", "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "20s"}

        def start(host, *command, log=log):
            return stack.enter_context(running(network.on(host, *command), log, env=environment | {"FATE": host}))

        def python(*arguments, **options):
            command = network.on("command", sys.executable, *arguments)
            ended = subprocess.run(command, env=environment, capture_output=True, timeout=600, **options)
            assert ended.returncode == 0, ended.stderr.decode() + log.read_text()
            return ended

        flags = ["-s3", "-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"]
        flags += ["-master.raftHashicorp", "-master.electionTimeout=500ms", "-volume.minFreeSpace=0", "-volume.max=50"]
        start("store", shutil.which("weed"), "server", "-dir=.", f"-ip={store}", *flags, log=tmp_path / "store.log")
        dask = [sys.executable, "-m", "dask"]
        start("scheduler", *dask, "scheduler", "--interface=eth0", "--no-dashboard")
        worker = ["worker", scheduler, "--interface=eth0", "--no-dashboard", "--nthreads=1", "--no-nanny"]
        workers = [start(fate, *dask, *worker, "--memory-limit=2GiB", f"--preload={preload}") for fate in fates]
        until(lambda: log.read_text().count("Registered to") == len(fates))
        python("-c", UPLOAD, input=corpus.read_bytes())

        command = ["-m", "maskmill_cli", "prepare", "s3://bucket/corpus.txt", "--out=s3://bucket/data"]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in {**settings, "tokenizer": vocab}.items()]
        progress = python(
            *command, "--runner=DaskRunner", "--runner-options", f"dask_client_address={scheduler}"
        ).stderr
        made = {name: bytes.fromhex(content) for name, content in json.loads(python("-c", DOWNLOAD).stdout).items()}

        assert "state DOWN" in ip("-n", network.namespace("cut-off"), "link", "show", "eth0")
        assert [worker.poll() for worker in workers[1:]] == [-9, None]
    assert (b"Shuffling" in progress, list(disk.iterdir())) == (True, [])
    manifest = type(local.manifest).model_validate_json(made.pop("manifest.json"))
    assert (manifest.fingerprint, manifest.splits) == (local.manifest.fingerprint, local.manifest.splits)
    assert made == {name: content for name, content in files_of(tmp_path / "local").items() if name != "manifest.json"}
