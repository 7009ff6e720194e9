"""One attempt's calls to the service. They wait out its absence, and all end once the attempt is over."""

import functools
import hashlib
import math
import threading
import time
from collections.abc import Callable
from io import BufferedReader
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from maskmill.storage.http import copy_rest, patiently, require_present
from maskmill_api.client import checked
from maskmill_api.errors import ApiError
from maskmill_api.protocol import Assignment
from maskmill_api.schemas import Body
from maskmill_api.sending import chunks_of


class AbandonedError(Exception):
    """The attempt is over: the job is no longer ours, or the time to hand it back is up."""


class Link:
    """The calls of one attempt. `lost` is set once the job is no longer ours.

    Once the worker is to `stop`, or the job is `cancelled`, the attempt has `grace` seconds to save it and end.
    """

    def __init__(self, http: httpx2.Client, assignment: Assignment, stop: threading.Event, grace: float) -> None:
        self._http, self._grace, self._deadline = http, grace, math.inf
        self.path = f"v1/attempts/{assignment.job}/{assignment.attempt}"
        self._stop, self.cancelled, self.lost = stop, threading.Event(), threading.Event()

    @property
    def is_stopping(self) -> bool:
        return self._stop.is_set() or self.cancelled.is_set()

    @property
    def is_over(self) -> bool:
        if self.is_stopping:
            self._deadline = min(self._deadline, time.monotonic() + self._grace)
        return self.lost.is_set() or time.monotonic() > self._deadline

    def check(self) -> None:
        """Raise AbandonedError if the attempt is over."""
        if self.is_over:
            raise AbandonedError

    def _call(
        self, request: Callable[[], httpx2.Response], on_failure: Callable[[], None] | None = None
    ) -> httpx2.Response:
        """Make a request, and repeat it while the service is away. A refusal of our lease ends the attempt."""
        try:
            return checked(patiently(lambda: require_present(request()), "", math.inf, on_failure or self.check))
        except ApiError as error:
            if error.status not in (401, 409):
                raise
            self.lost.set()
            raise AbandonedError from None

    def get(self, name: str) -> Any:
        return self._call(lambda: self._http.get(f"{self.path}/{name}")).json()

    def post(self, name: str, body: Body | None = None) -> httpx2.Response:
        return self._call(lambda: self._http.post(f"{self.path}/{name}", json=body and body.model_dump(mode="json")))

    def download(self, name: str, target: Path, on_bytes: Callable[[int], object] = lambda _: None) -> None:
        """Copy a file from the service. A worker that is stopping has no use for it, and gives up at once."""

        def go_on(count: int = 0) -> None:
            if self.is_over or self.is_stopping:
                raise AbandonedError
            on_bytes(count)

        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            self._call(functools.partial(copy_rest, self._http, f"{self.path}/{quote(name)}", file, go_on), go_on)

    def upload(self, name: str, file: BufferedReader) -> None:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        size = file.tell()

        def put() -> httpx2.Response:
            file.seek(0)
            content, headers = chunks_of(file, size, lambda _: self.check()), {"Content-Length": str(size)}
            return self._http.put(f"{self.path}/files/{quote(name)}?sha256={digest}", content=content, headers=headers)

        self._call(put)

    def delete(self, name: str) -> None:
        self._call(lambda: self._http.delete(f"{self.path}/files/{quote(name)}"))
