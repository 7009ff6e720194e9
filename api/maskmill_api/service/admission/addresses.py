"""The addresses that the service may call for a job."""

import contextlib

import httpx2

from maskmill_api.errors import RefusalError
from maskmill_api.settings import ServeSpec


def require_allowed_webhook(address: str, offered: ServeSpec) -> None:
    """Refuse an address that is not under one of the operator's. Both are read by the library that will call it."""
    with contextlib.suppress(httpx2.InvalidURL, UnicodeError):
        url = httpx2.URL(address)
        is_plain = not url.userinfo and not any(sign in url.path for sign in ("..", "\\", "%"))
        if is_plain and any(_is_under(url, httpx2.URL(allowed)) for allowed in offered.allow_webhook):
            return
    if not offered.allow_webhook:
        fix = "Leave it out, or have the service started with --allow-webhook."
        raise RefusalError(422, "The service allows no webhooks.", fix, field="webhook")
    fix = f"Give one under {' or '.join(offered.allow_webhook)}."
    raise RefusalError(422, "The service does not allow this address.", fix, field="webhook")


def _is_under(url: httpx2.URL, allowed: httpx2.URL) -> bool:
    is_same_server = (url.scheme, url.raw_host, url.port) == (allowed.scheme, allowed.raw_host, allowed.port)
    return is_same_server and f"{url.path}/".startswith(f"{allowed.path.rstrip('/')}/")
