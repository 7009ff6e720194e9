"""Who the caller is, what they use, and what of theirs is old."""

from typing import Annotated

from fastapi import APIRouter, Query

from maskmill_api import limits
from maskmill_api.errors import RefusalError
from maskmill_api.schemas import Account, Expired, Quota, Unused
from maskmill_api.service.context import Service
from maskmill_api.service.web.access import AUser
from maskmill_api.store import quotas, retention, tokens

router = APIRouter(prefix="/v1", tags=["accounts"])

_Days = Annotated[float | None, Query(ge=0, le=limits.KEEP_DAYS, description="Default: the service's `keep_days`.")]


@router.get("/me")
def show_account(caller: AUser, service: Service) -> Account:
    spec = service.spec
    with service.database.read() as connection:
        return Account(
            name=caller.name,
            role=caller.role,
            signed_in=tokens.are_in_use(connection),
            disk=Quota(used=quotas.disk(connection, caller.name), limit=spec.max_disk),
            running=Quota(
                used=connection.execute(quotas.running_of(caller.name)).scalar_one(), limit=spec.max_running
            ),
            queued=Quota(used=quotas.queued(connection, caller.name), limit=spec.max_queued),
            max_upload=spec.max_upload,
            keep_days=spec.keep_days,
            hub=spec.allow_hub,
            webhooks=spec.allow_webhook,
        )


@router.get("/expired")
def list_expired(caller: AUser, service: Service, days: _Days = None) -> Expired:
    """List what a service that keeps things for so many days would delete now. This deletes nothing."""
    if (days := service.spec.keep_days if days is None else days) is None:
        raise RefusalError(422, "The service keeps everything.", "Give a number of days to try.", field="days")
    with service.database.read() as connection:
        rows = retention.unused(connection, days, caller)
    items = [Unused.model_validate(row, from_attributes=True) for row in rows[: limits.PAGE]]
    return Expired(days=days, count=len(rows), bytes=sum(row.bytes for row in rows), items=items)
