"""Telling a job's webhook that the job has ended: at least once, unless every try fails."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2
from sqlalchemy import select, update

from maskmill.phrases import first_line
from maskmill.storage.http import connect
from maskmill_api.errors import RefusalError
from maskmill_api.service.admission.addresses import require_allowed_webhook
from maskmill_api.service.context import Context
from maskmill_api.service.web.views import shown_job
from maskmill_api.store import lifecycle, records
from maskmill_api.store.database import now
from maskmill_api.store.pages import AnyRow
from maskmill_api.store.tables import jobs

PAUSES = (30, 120, 600, 3600, 3600)  # The seconds after each try. The last is for a service that dies in it.
_AT_ONCE, _SECONDS_TO_ANSWER = 16, 10


def announce(service: Context) -> None:
    """Make the tries that are due. Each is booked first, so that no other replica makes it too."""
    with service.database.read() as connection:
        if not connection.scalar(select(jobs.c.id).where(jobs.c.webhook_due <= now(connection)).limit(1)):
            return
    with service.database.write() as connection:
        time = now(connection)
        due = select(jobs).where(jobs.c.webhook_due <= time).limit(_AT_ONCE).with_for_update(skip_locked=True)
        booked = [
            lifecycle.change(connection, job.id, webhook_due=time + _pause(job), webhook_tries=job.webhook_tries + 1)
            for job in connection.execute(due).all()
        ]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(partial(_try, service), booked))


def _pause(job: AnyRow) -> float:
    return PAUSES[min(job.webhook_tries, len(PAUSES) - 1)]


def _try(service: Context, job: AnyRow) -> None:
    failure = _post(service, job)
    is_last = not failure or job.webhook_tries >= len(PAUSES)
    with service.database.write() as connection:
        # It may have been retried or deleted meanwhile.
        same = update(jobs).where(jobs.c.id == job.id, jobs.c.webhook_due == job.webhook_due)
        if connection.execute(same.values(webhook_due=None if is_last else job.webhook_due)).rowcount and failure:
            sequel = "That was the last try." if is_last else "It will be tried again."
            records.note(connection, job.id, f"The webhook was not told: {failure}. {sequel}", "warning")


def _post(service: Context, job: AnyRow) -> str | None:
    """Return what went wrong, if anything. No redirect is followed, and the reply's body is not read."""
    shown = shown_job(job, service.data)
    # Chat services show `text`, and would take a name in angle brackets for a link or a mention.
    body = {"text": re.sub("[<>]", " ", repr(shown)).strip(), "job": shown.model_dump(mode="json")}
    try:
        require_allowed_webhook(job.webhook, service.spec)
        with (
            connect(job.webhook, None) as http,
            http.stream("POST", job.webhook, json=body, timeout=_SECONDS_TO_ANSWER) as response,
        ):
            return None if response.is_success else f"it answers {response.status_code}"
    except RefusalError:
        return "the service no longer allows its address"
    except httpx2.HTTPError as error:
        return first_line(error)
