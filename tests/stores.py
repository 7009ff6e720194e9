"""Object stores to test with, all on loopback: SeaweedFS, a Cloud Storage emulator, and a stand-in for the hub."""

import contextlib
import hashlib
import http.client
import itertools
import json
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from benchmarks.postgresql import free_port
from maskmill.storage import folder_at, object_store
from tests.services import until


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(self, content, status=200, **headers):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data * (self.command != "HEAD"))

    def __getattr__(self, name):
        return self.answer if name.startswith("do_") else object.__getattribute__(self, name)


@contextlib.contextmanager
def serving(answer):
    """Yields the port."""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), type("Own", (Handler,), {"answer": lambda self: answer(self)})
    ) as server:
        server.handle_error = lambda *_: None  # A client that hangs up.
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def running(command, log, port=None, **options):
    with (
        log.open("ab") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options) as child,
    ):
        try:
            until(lambda: child.poll() is not None or not port or _is_open(port))
            assert child.poll() is None, log.read_text()
            yield child
        finally:
            child.kill()


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def seaweedfs(folder):
    """Yields the port of its S3 API. It takes its one account from the AWS variables."""
    weed = shutil.which("weed")
    assert weed, "SeaweedFS is not installed: make seaweedfs"
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    flags = [f"-{name}={value}" for name, value in {**ports, "ip": "127.0.0.1", "ip.bind": "127.0.0.1"}.items()]
    flags += [
        "-s3",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=200",
    ]
    flags += ["-master.raftHashicorp", "-master.electionTimeout=500ms", "-volume.minFreeSpace=0"]
    with running([weed, "server", f"-dir={folder}", *flags], folder / "log", ports["s3.port"], cwd=folder):
        yield ports["s3.port"]


@contextlib.contextmanager
def storage_emulator(folder):
    port = free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--host=127.0.0.1", f"--port={port}"]
    with running([*command, "--in-memory", "--default-bucket=bucket"], folder / "log", port, cwd=folder):
        yield port


class Faults:
    """Passes requests on to a port, and spoils one in `every`, in each of four ways in turn."""

    def __init__(self, port, every):
        self._port, self.every, self._numbers = port, every, itertools.count(1)
        self.requests, self.spoiled = [], 0

    def __call__(self, request):
        turn, rest = divmod(next(self._numbers), self.every)
        fault = None if rest else ("busy", "broken", "answer lost", "cut short")[turn % 4]
        self.spoiled += bool(fault)
        self.requests.append((request.command, request.path, request.headers))
        body = request.body()
        if fault in ("busy", "broken"):
            status, code = (503, "SlowDown") if fault == "busy" else (500, "InternalError")
            return request.reply(f"<Error><Code>{code}</Code><Message>Injected</Message></Error>".encode(), status)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as upstream:
            upstream.request(request.command, request.path, body, dict(request.headers))
            response = upstream.getresponse()
            data = response.read()
        request.close_connection = bool(fault)
        if fault != "answer lost":
            headers = {name: value for name, value in response.getheaders() if name != "Transfer-Encoding"}
            headers.setdefault("Content-Length", len(data))
            request.reply(data[: len(data) // 2] if fault else data, response.status, **headers)
        return None


def use_endpoint(monkeypatch, variable, port):
    monkeypatch.setenv(variable, f"http://127.0.0.1:{port}")
    object_store._filesystem.cache_clear()


def upload(files, url):
    for name, content in files.items():
        folder_at(url).put(name, content)
    return url


def objects_of(url):
    return {name: folder_at(url).read(name) for name in object_store.objects_under(url)}


def hub_of(files):
    """The routes that `HfFileSystem` uses, for one dataset. Its listings have two entries on a page."""

    def entry(path):
        oid = hashlib.sha1(files.get(path, b"")).hexdigest()
        return {
            "type": "file" if path in files else "directory",
            "path": path,
            "oid": oid,
            "size": len(files.get(path, "")),
        }

    paths = sorted({"/".join(name.split("/")[:depth]) for name in files for depth in range(1, name.count("/") + 2)})

    def answer(request):
        address, body = urlsplit(request.path), request.body()
        path, query = unquote(address.path), parse_qs(address.query)
        if "/datasets/team/notes" not in path:
            return request.reply({}, 404, **{"X-Error-Code": "RepoNotFound"})
        if "/resolve/main/" in path:
            content = files[path.partition("/resolve/main/")[2]]
            start, _, end = request.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
            return request.reply(content[int(start) : int(end) + 1 if end else None], 206)
        if "/paths-info/" in path:
            return request.reply([entry(name) for name in parse_qs(body.decode())["paths"] if name in paths])
        if "/tree/" not in path:
            return request.reply({"id": "team/notes", "sha": "0" * 40})
        folder, start = path.partition("/tree/main")[2].strip("/"), int(query.get("cursor", [0])[0])
        if folder and (folder in files or folder not in paths):
            return request.reply({}, 404, **{"X-Error-Code": "EntryNotFound"})
        deep = query["recursive"][0].lower() == "true"
        inside = [
            name
            for name in paths
            if name.rpartition("/")[0] == folder or (deep and f"/{name}".startswith(f"/{folder}/".replace("//", "/")))
        ]
        following = f"http://{request.headers['Host']}{address.path}?recursive={deep}&cursor={start + 2}"
        link = {"Link": f'<{following}>; rel="next"'} if start + 2 < len(inside) else {}
        return request.reply(list(map(entry, inside[start : start + 2])), **link)

    return answer
