"""What Cloud Storage's manual says and its emulator leaves out, added in front of that."""

import contextlib
import gzip
import http.client
import json
import re
import threading
from urllib.parse import parse_qs, quote, urlsplit

_TOKEN = "a-test-token"
_one_writer = threading.Lock()


def sign_in(monkeypatch, folder):
    """Give Google's clients a user's default credentials. Their token never expires, so none asks Google for one."""
    user = {"type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "unused"}
    (folder / "credentials.json").write_text(json.dumps({**user, "token": _TOKEN, "expiry": "2999-01-01T00:00:00Z"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder / "credentials.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "my-project")


def has_token(request):
    return request.headers.get("Authorization") == f"Bearer {_TOKEN}"


def refuse_anonymous(request):
    request.reply({"error": {"code": 401, "message": "The request has no valid credentials."}}, 401)


class Relay:
    """Passes requests on to a port. `before` may answer one itself, by returning a status."""

    def __init__(self, port):
        self._port, self.before = port, lambda request, body: None

    def __call__(self, request):
        body = request.body()
        if status := self.before(request, body):
            return request.reply(b"", status)
        return self.answer(request, body)

    def answer(self, request, body):
        status, headers, data = self.ask(request.command, request.path, body, dict(request.headers))
        request.reply(data, status, **headers)

    def ask(self, *request):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as upstream:
            upstream.request(*request)
            response = upstream.getresponse()
            headers = {name: value for name, value in response.getheaders() if name != "Transfer-Encoding"}
            return response.status, headers, response.read()


class CloudStorage(Relay):
    """It has `ifGenerationMatch` and decompressive transcoding, and Google's own client must bring a token."""

    def answer(self, request, body):
        address = urlsplit(request.path)
        if "gcloud-python" in request.headers.get("User-Agent", "") and not has_token(request):
            return refuse_anonymous(request)
        if address.path.startswith("/upload/"):
            with _one_writer:
                if self._meets_condition(address, body):
                    return super().answer(request, body)
            return request.reply({"error": {"code": 412, "message": "A precondition has failed."}}, 412)
        is_download = address.path.startswith("/download/")
        if is_download and self._metadata(address.path.removeprefix("/download")).get("contentEncoding") == "gzip":
            if "gzip" not in request.headers.get("Accept-Encoding", ""):  # It is unpacked, and any range is ignored.
                return request.reply(gzip.decompress(self.ask("GET", request.path)[2]))
            status, headers, data = self.ask("GET", request.path, body, dict(request.headers))
            return request.reply(data, status, **{**headers, "Content-Encoding": "gzip"})
        return super().answer(request, body)

    def _meets_condition(self, address, body):
        if not (expected := parse_qs(address.query).get("ifGenerationMatch")):
            return True
        name = json.loads(re.search(rb'\{"name".*', body)[0])["name"]
        found = self._metadata(f"{address.path.removeprefix('/upload')}/{quote(name, safe='')}")
        return [found.get("generation", "0")] == expected

    def _metadata(self, path):
        status, _, data = self.ask("GET", path)
        return json.loads(data) if status == 200 else {}
