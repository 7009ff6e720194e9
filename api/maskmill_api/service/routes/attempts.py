"""The workers' side: claiming a job, reading its inputs, reporting, and returning its outputs."""

import time
from pathlib import Path as FilePath
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from maskmill import __version__
from maskmill.data.manifest import WORK_FOLDER
from maskmill.data.unfinished import HEARTBEAT
from maskmill.errors import InputError
from maskmill.storage.heartbeat import Beat
from maskmill.storage.listing import files_under
from maskmill_api.errors import RefusalError
from maskmill_api.kinds import KINDS
from maskmill_api.protocol import Assignment, Ending, InputFile, Inputs, Offer, Orders, Report
from maskmill_api.schemas import is_file_name
from maskmill_api.service.context import Context, Service
from maskmill_api.service.references import ADMITTED, References
from maskmill_api.service.roots import Place
from maskmill_api.service.routes import Id
from maskmill_api.service.runners import remote_settings
from maskmill_api.service.web.access import AWorker
from maskmill_api.service.web.transfers import BINARY, FILE_RESPONSES, receive_file, send_file
from maskmill_api.store import files, leases, lifecycle, quotas
from maskmill_api.store.pages import AnyRow

router = APIRouter(prefix="/v1", tags=["for workers alone"])

_ATTEMPT = "/attempts/{job_id}/{attempt}"
_Attempt = Annotated[int, Path(ge=1, lt=2**31)]


def _held(job_id: Id, attempt: _Attempt, caller: AWorker, service: Service) -> AnyRow:
    """Return the job, if this attempt holds it. That is enough for reading.

    Whatever changes a job checks the lease again, in the transaction that does so.
    """
    with service.database.read() as connection:
        return leases.held(connection, job_id, attempt, caller, lock=False)


_Held = Annotated[AnyRow, Depends(_held)]


@router.post("/claims", response_model=Assignment, responses={204: {"description": "No job fits."}})
def claim_job(offer: Offer, caller: AWorker, service: Service) -> Assignment | Response:
    if offer.version != __version__:
        raise RefusalError(
            409, f"The service is maskmill {__version__}, and this worker {offer.version}.", "Install the same."
        )
    lease_seconds = service.spec.lease_seconds
    with service.database.write() as connection:
        job = leases.claim(connection, offer, caller, service.spec, time.monotonic() - service.started)
    if not job:
        return Response(status_code=204)
    return Assignment(job=job.id, attempt=job.attempt, kind=job.kind, lease_seconds=lease_seconds)


@router.delete("/workers/{worker_id}", status_code=204)
def sign_off(worker_id: Id, caller: AWorker, service: Service) -> None:
    with service.database.write() as connection:
        leases.sign_off(connection, worker_id, caller)


@router.post(f"{_ATTEMPT}/reports")
def report(job_id: Id, attempt: _Attempt, report: Report, caller: AWorker, service: Service) -> Orders:
    with service.database.write() as connection:
        job = leases.held(connection, job_id, attempt, caller)
        leases.take_report(connection, job, report, service.spec.lease_seconds)
    return Orders(is_cancelled=lifecycle.is_saving(job))


@router.post(f"{_ATTEMPT}/ending", status_code=204)
def end_attempt(job_id: Id, attempt: _Attempt, ending: Ending, caller: AWorker, service: Service) -> None:
    with service.database.write(across_jobs=True) as connection:
        leases.finish(connection, leases.held(connection, job_id, attempt, caller), ending, service.spec.max_retries)


@router.post(f"{_ATTEMPT}/shards", status_code=204)
def offer_shards(job_id: Id, attempt: _Attempt, caller: AWorker, service: Service) -> None:
    """Say that the first shards can be read, so that the runs that wait for them may start."""
    with service.database.write(across_jobs=True) as connection:
        lifecycle.offer_shards(connection, leases.held(connection, job_id, attempt, caller))


def _references(service: Context, job: AnyRow) -> References:
    with service.database.read() as connection:
        return References(service, connection, KINDS[job.kind], job.spec, ADMITTED)


@router.get(f"{_ATTEMPT}/inputs")
def list_inputs(job: _Held, service: Service) -> Inputs:
    """List the job's spec and files. Paths are checked anew, as links may have changed since it was submitted."""
    references = _references(service, job)
    found, streamed = references.files(), []
    follows = any(reference.is_pending for reference in references.all)
    if follows or not job.shared_disk:
        found.pop("dataset", None)
        streamed = [each.place.name for each in references.all if each.place and each.role == "dataset"]
    with references.blaming("runner"):
        spec = references.staged_spec() | remote_settings(job, service.spec)
    if follows:
        spec["follow"] = True
    listed = [
        InputFile(name=name, bytes=path.stat().st_size, path=str(path.resolve()) if job.shared_disk else None)
        for name, path in {name: path for group in found.values() for name, path in group.items()}.items()
    ]
    uses_hub = any(reference.is_hub for reference in references.all)
    return Inputs(spec=spec, files=listed, streamed=streamed, uses_hub=uses_hub)


@router.get(f"{_ATTEMPT}/inputs/{{mount}}/{{path:path}}", response_class=FileResponse, responses=FILE_RESPONSES)
def read_input(mount: str, path: str, job: _Held, service: Service) -> Response:
    references = _references(service, job)
    if not (folder := references.mounts.get(mount)) or not is_file_name(path):
        raise RefusalError(404, f"Job {job.id} has no such input.")
    for maker in (each.maker for each in references.all if each.maker and each.is_pending):
        if (mount, path) == (f"job:{maker.id}", f"{WORK_FOLDER}/{HEARTBEAT}"):
            return Response(_beat_of(maker).model_dump_json(), media_type="application/json")
    try:
        service.roots.checked(Place(mount, folder, FilePath(path)))
    except InputError as error:
        raise RefusalError(403, error.cause, error.fix) from None
    return send_file(folder, path)


def _beat_of(maker: AnyRow) -> Beat:
    """Return the heartbeat of a job that another follows. The database knows better than a file whether it runs."""
    causes = {"running": None, "queued": "it is queued again", "cancelled": "it was cancelled"}
    return Beat(count=time.time(), ended=causes.get(maker.state, (maker.error or "").rstrip(".")))


@router.get(f"{_ATTEMPT}/files")
def list_outputs(job: _Held, service: Service) -> list[str]:
    return files_under(service.data.of_job(job.id))


@router.get(f"{_ATTEMPT}/files/{{path:path}}", response_class=FileResponse, responses=FILE_RESPONSES)
def read_output(path: str, job: _Held, service: Service) -> FileResponse:
    return send_file(service.data.of_job(job.id), path)


@router.put(f"{_ATTEMPT}/files/{{path:path}}", status_code=204, openapi_extra={"requestBody": {"content": BINARY}})
async def put_output(
    path: str,
    sha256: Annotated[str, Query(max_length=64)],
    request: Request,
    job: _Held,
    caller: AWorker,
    service: Service,
) -> None:
    """Store a file of output. It counts only once it is whole, and only if the attempt still holds the job then."""
    target = service.data.of_job(job.id) / files.require_file_name(path, "path")

    def register(incoming: FilePath) -> None:
        with service.database.write() as connection:
            held = leases.held(connection, job.id, job.attempt, caller)
            more = incoming.stat().st_size - (target.stat().st_size if target.is_file() else 0)
            quotas.require_room(connection, job.owner, service.spec.max_disk, more)
            lifecycle.change(connection, job.id, bytes=max(0, held.bytes + more))
            try:
                service.data.place(incoming, target)
            except (FileExistsError, NotADirectoryError, IsADirectoryError):
                raise RefusalError(422, f"{path} would be both a file and a folder.", field="path") from None

    with service.data.incoming() as incoming:
        if await receive_file(request, incoming) != sha256:
            raise RefusalError(400, f"{path} arrived damaged.", "Send it again.")
        await run_in_threadpool(register, incoming)


@router.delete(f"{_ATTEMPT}/files/{{path:path}}", status_code=204)
def delete_output(job_id: Id, attempt: _Attempt, path: str, caller: AWorker, service: Service) -> None:
    """Delete a file of output, or a folder all at once. A checkpoint that another job is to read stays."""
    with service.data.incoming() as discarded, service.database.write() as connection:
        job = leases.held(connection, job_id, attempt, caller)
        target = service.data.of_job(job.id) / files.require_file_name(path, "path")
        if target.exists() and not lifecycle.is_named_by_a_reader(connection, job.id, path):
            lifecycle.change(connection, job.id, bytes=max(0, job.bytes - files.size_of(target)))
            target.replace(discarded)
