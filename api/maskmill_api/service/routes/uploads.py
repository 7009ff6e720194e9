"""Uploads: one file or several, which never change once they are here."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import insert

from maskmill.storage.listing import files_under
from maskmill_api.errors import RefusalError
from maskmill_api.limits import USUAL_PAGE
from maskmill_api.protocol import new_id
from maskmill_api.schemas import Upload, UploadPage
from maskmill_api.service.context import Context, Service
from maskmill_api.service.routes import Cursor, Id, Limit, Owner
from maskmill_api.service.web.access import AUser
from maskmill_api.service.web.transfers import BINARY, Room, receive_file, receive_form
from maskmill_api.store import files, lifecycle, quotas
from maskmill_api.store.database import now
from maskmill_api.store.pages import AnyRow, find, page
from maskmill_api.store.tables import uploads

router = APIRouter(prefix="/v1/uploads", tags=["uploads"])

_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_BODY = {**BINARY, "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILES}}}}
_Name = Annotated[str | None, Query(description="The name of a file that is the whole body.", examples=["corpus.txt"])]


def _shown(upload: AnyRow) -> Upload:
    return Upload.model_validate({**upload._mapping, "ref": f"upload:{upload.id}"})


@router.post("", status_code=201, openapi_extra={"requestBody": {"required": True, "content": _BODY}})
async def upload_files(request: Request, caller: AUser, service: Service, name: _Name = None) -> Upload:
    """Store one file, which is the body, or a form of several. Keep their names, which tell their formats."""
    room = await run_in_threadpool(_room_of, service, caller.name)
    with service.data.incoming() as folder:
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            await receive_form(request, folder, room)
        elif name:
            await receive_file(request, folder / files.require_file_name(name, "name"), room)
        else:
            raise RefusalError(
                422, "The file has no name.", "Give one, as in /v1/uploads?name=corpus.txt.", field="name"
            )
        return await run_in_threadpool(_keep, service, folder, caller.name)


def _room_of(service: Context, owner: str) -> Room:
    with service.database.read() as connection:
        most = service.spec.max_disk
        return Room(quotas.room_of(connection, owner, most), quotas.over_disk_quota(owner, most))


def _keep(service: Context, folder: Path, owner: str) -> Upload:
    """Record the files that were received into `folder` as an upload, and move them to its place."""
    names, upload_id = files_under(folder), new_id()
    if not (size := sum((folder / name).stat().st_size for name in names)):
        raise RefusalError(422, "It is empty.", "Send a file, as in curl -F file=@corpus.txt.", field="body")
    with service.database.write(across_jobs=True) as connection:
        quotas.require_room(connection, owner, service.spec.max_disk, size)  # Others may have arrived meanwhile.
        values = {"id": upload_id, "name": names[0], "owner": owner, "files": len(names), "bytes": size}
        row = connection.execute(insert(uploads).values(**values, created_at=now(connection)).returning(uploads)).one()
        service.data.place(folder, service.data.of_upload(upload_id))
    return _shown(row)


@router.get("")
def list_uploads(
    caller: AUser, service: Service, owner: Owner = None, cursor: Cursor = None, limit: Limit = USUAL_PAGE
) -> UploadPage:
    with service.database.read() as connection:
        rows, cursor = page(connection, uploads, caller, cursor, limit, owner=owner)
    return UploadPage(items=list(map(_shown, rows)), next_cursor=cursor)


@router.get("/{upload_id}")
def show_upload(upload_id: Id, caller: AUser, service: Service) -> Upload:
    with service.database.read() as connection:
        return _shown(find(connection, uploads, upload_id, caller))


@router.delete("/{upload_id}", status_code=204)
def delete_upload(upload_id: Id, caller: AUser, service: Service) -> None:
    with service.database.write(across_jobs=True) as connection:
        find(connection, uploads, upload_id, caller)
        lifecycle.remove_upload(connection, upload_id)
    files.remove(service.data.of_upload(upload_id))
