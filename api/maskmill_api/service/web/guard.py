"""What holds for every request: a limit on its body, safe headers on its reply, and a count of it."""

import re
import time

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from maskmill.system.units import byte_size
from maskmill_api import limits
from maskmill_api.service.web.problems import reply

_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"private, no-cache"),
]
_OUTPUT_FILE = re.compile(r"/v1/attempts/[^/]+/[^/]+/files/")


class Guard:
    """The middleware around every route. It counts a body as it arrives, since a request need not state a length."""

    def __init__(self, app: ASGIApp, max_upload: int, registry: CollectorRegistry) -> None:
        self._app, self._max_upload = app, max_upload
        self._seconds = Histogram(
            "maskmill_request_seconds", "Time to answer.", ["route", "status"], registry=registry
        )
        self._bytes = Counter("maskmill_body_bytes", "Bytes of bodies.", ["route", "direction"], registry=registry)

    def _limit(self, scope: Scope) -> int:
        if (scope["method"], scope["path"]) == ("POST", "/v1/uploads"):
            return self._max_upload
        is_output = scope["method"] == "PUT" and _OUTPUT_FILE.match(scope["path"])
        return limits.OUTPUT_FILE_BYTES if is_output else limits.JSON_BYTES

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, limit, status, sizes = time.perf_counter(), self._limit(scope), 500, {"in": 0, "out": 0}
        too_large = f"The body is over its limit of {byte_size(limit)}. Send less at once."

        async def receive_within_limit() -> Message:
            message = await receive()
            sizes["in"] += len(message.get("body", b""))
            if sizes["in"] > limit:
                raise HTTPException(413, too_large)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            sizes["out"] += len(message.get("body", b""))
            await send(message)

        declared = int(Headers(scope=scope).get("content-length", 0))
        try:
            app = reply(413, too_large) if declared > limit else self._app
            await app(scope, receive_within_limit, send_with_headers)
        finally:
            route = getattr(scope.get("route"), "name", "other")
            self._seconds.labels(route, status).observe(time.perf_counter() - started)
            for direction, size in sizes.items():
                self._bytes.labels(route, direction).inc(size)
