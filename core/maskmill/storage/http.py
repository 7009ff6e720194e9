"""Talking to a server that may be away for a while, and copying files from it."""

import io
import ipaddress
import os
from collections.abc import Callable
from functools import cache
from typing import BinaryIO, TypeVar
from urllib.parse import quote

import httpx2

from maskmill.errors import InputError, UnreachableError
from maskmill.phrases import first_line
from maskmill.system.environment import SERVER, TOKEN, retry_seconds
from maskmill.system.retrying import retrying

Result = TypeVar("Result")
_PASSING_STATUSES = (408, 429, 502, 503, 504)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def connect(url: str, token: str | None) -> httpx2.Client:
    """Return a client that sends `token` with each request. Refuse a malformed address or token."""
    try:
        address = httpx2.URL(url)
    except httpx2.InvalidURL:
        address = httpx2.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise InputError(f"{url} is not a server's address.", "Write it as http://HOST:PORT.")
    if token and not (token.strip().isascii() and token.strip().isprintable()):
        raise InputError(f"{TOKEN} holds characters that no token has.", "Copy it again.")
    return httpx2.Client(
        base_url=address,
        headers={"Authorization": f"Bearer {token.strip()}"} if token else {},
        timeout=httpx2.Timeout(60, connect=5),
        trust_env=not is_loopback(address.host),  # Through a proxy, a loopback address would be the proxy's own.
    )


def _status(response: httpx2.Response) -> str:
    return f"{response.status_code} {response.reason_phrase}"


def require_present(response: httpx2.Response) -> httpx2.Response:
    """Return the response, or raise a TransportError if its status says that the server is away for now."""
    if response.status_code in _PASSING_STATUSES:
        raise httpx2.TransportError(_status(response))
    return response


def patiently(
    action: Callable[[], Result], server: object, seconds: float, on_failure: Callable[[], object] = lambda: None
) -> Result:
    """Repeat `action`, which must be safe to repeat, while the server is away. See `retrying` for the arguments."""
    try:
        return retrying(lambda error: isinstance(error, httpx2.TransportError), seconds, on_failure=on_failure)(action)
    except httpx2.TransportError as error:
        raise UnreachableError(
            f"{server} does not answer ({first_line(error)}).", "Is it running, and there?"
        ) from None


def copy_rest(
    client: httpx2.Client, path: str, file: BinaryIO, on_bytes: Callable[[int], object] = lambda _: None
) -> httpx2.Response:
    """Fetch what `file` still lacks, so that a repeat goes on where the connection broke. Return the response."""
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={file.tell()}-"} if file.tell() else {})}
    with client.stream("GET", path, headers=headers) as response:
        if not require_present(response).is_success:
            response.read()
            return response
        if response.status_code != httpx2.codes.PARTIAL_CONTENT:
            file.truncate(file.seek(0))
        for chunk in response.iter_bytes():
            on_bytes(file.write(chunk))
    return response


class HttpFolder:
    """The files under a URL, to read. The user's token is sent only to the server that it is for."""

    def __init__(self, url: str) -> None:
        server = os.environ.get(SERVER, "").rstrip("/")
        self._url, self._has_answered = url.rstrip("/"), False
        self._token = os.environ.get(TOKEN) if server and url.startswith(f"{server}/") else None

    def __str__(self) -> str:
        return self._url

    def read(self, name: str) -> bytes:
        self.fetch(name, content := io.BytesIO())
        return content.getvalue()

    def fetch(self, name: str, file: BinaryIO) -> None:
        """Copy a file to `file`, or raise FileNotFoundError."""
        client = _client(self._url, self._token, os.getpid())
        response = patiently(lambda: copy_rest(client, quote(name), file), self, retry_seconds(self._has_answered))
        self._has_answered = True
        if response.status_code == httpx2.codes.NOT_FOUND:
            raise FileNotFoundError(f"{self}/{name}")
        if not response.is_success:
            fix = f"Set {SERVER} and {TOKEN}." if response.status_code in (401, 403) else "Check the address."
            raise InputError(f"{self}/{name}: the server answers {_status(response)}.", fix)


@cache
def _client(url: str, token: str | None, process: int) -> httpx2.Client:
    """Return a client. It is cached by `process`, as a forked one must not share its parent's connections."""
    return connect(url, token)
