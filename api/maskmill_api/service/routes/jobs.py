"""Submitting jobs, following them, and getting their outputs."""

import hashlib
from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Response
from fastapi.responses import FileResponse, StreamingResponse

from maskmill_api.errors import RefusalError
from maskmill_api.kinds import KINDS, KindName
from maskmill_api.limits import USUAL_PAGE
from maskmill_api.schemas import AnySubmission, FilePage, Job, JobPage, LogLine, LogTail, MetricLine, MetricTail
from maskmill_api.service.admission import admit
from maskmill_api.service.context import Service
from maskmill_api.service.references import References
from maskmill_api.service.routes import Cursor, Id, Limit, Owner
from maskmill_api.service.runners import remote_columns, settle_deleted
from maskmill_api.service.web.access import AUser
from maskmill_api.service.web.transfers import FILE_RESPONSES, page_of_files, send_archive, send_file
from maskmill_api.settings import State
from maskmill_api.store import files, lifecycle, records
from maskmill_api.store.pages import AnyRow, find, page
from maskmill_api.store.tables import jobs, logs, metrics

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_EXAMPLES: Any = {name: {"value": {"kind": name, "spec": kind.example}} for name, kind in KINDS.items()}
_Key = Annotated[str | None, Header(pattern=r"^[ -~]{1,200}$", description="The same key gives the same job again.")]


def _shown(job: AnyRow) -> Job:
    return Job.model_validate(job, from_attributes=True)


@router.post("", status_code=201)
def submit_job(
    request: Annotated[AnySubmission, Body(openapi_examples=_EXAMPLES)],
    caller: AUser,
    service: Service,
    response: Response,
    idempotency_key: _Key = None,
) -> Job:
    """Queue a job. An input is `upload:ID`, `job:ID`, which it waits for, or a path in one of the service's roots."""
    digest = hashlib.sha256(request.model_dump_json(exclude_unset=True).encode()).hexdigest()
    with service.database.read() as connection:
        job = lifecycle.submitted_with(connection, caller.name, idempotency_key, digest)
        if not job:
            references = References(service, connection, KINDS[request.kind], request.spec.model_dump(), caller)
            admit(request.spec, references, service.spec)
    if not job:
        with service.database.write(across_jobs=True) as connection:
            job = lifecycle.submitted_with(connection, caller.name, idempotency_key, digest)
            if not job:
                job = lifecycle.submit(connection, request, caller.name, references.stored, idempotency_key, digest)
                if columns := remote_columns(job.id, job.spec, service.spec):
                    job = lifecycle.change(connection, job.id, **columns)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return _shown(job)


@router.get("")
def list_jobs(
    caller: AUser,
    service: Service,
    state: State | None = None,
    kind: KindName | None = None,
    owner: Owner = None,
    cursor: Cursor = None,
    limit: Limit = USUAL_PAGE,
) -> JobPage:
    """List jobs, newest first. A user sees their own, and an admin all."""
    with service.database.read() as connection:
        rows, cursor = page(connection, jobs, caller, cursor, limit, state=state, kind=kind, owner=owner)
    return JobPage(items=list(map(_shown, rows)), next_cursor=cursor)


@router.get("/{job_id}")
def show_job(job_id: Id, caller: AUser, service: Service) -> Job:
    with service.database.read() as connection:
        return _shown(find(connection, jobs, job_id, caller))


@router.post("/{job_id}/cancel")
def cancel_job(job_id: Id, caller: AUser, service: Service) -> Job:
    """Cancel a job. Jobs that wait for it fail, and say why."""
    with service.database.write(across_jobs=True) as connection:
        return _shown(lifecycle.cancel(connection, find(connection, jobs, job_id, caller, lock=True)))


@router.post("/{job_id}/retry")
def retry_job(job_id: Id, caller: AUser, service: Service) -> Job:
    """Queue a failed or cancelled job again. Training goes on from its last checkpoint."""
    with service.database.write(across_jobs=True) as connection:
        return _shown(lifecycle.retry(connection, find(connection, jobs, job_id, caller, lock=True)))


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: Id, caller: AUser, service: Service) -> None:
    """Delete a job with its log, its metrics and its files."""
    with service.database.write(across_jobs=True) as connection:
        job = find(connection, jobs, job_id, caller, lock=True)
        lifecycle.remove_job(connection, job)
    files.remove(service.data.of_job(job_id))
    settle_deleted(service, job)


@router.get("/{job_id}/logs")
def job_logs(job_id: Id, caller: AUser, service: Service, cursor: Cursor = None, limit: Limit = 1000) -> LogTail:
    with service.database.read() as connection:
        rows, cursor = records.tail(connection, logs, find(connection, jobs, job_id, caller).id, cursor, limit)
    return LogTail(items=[LogLine.model_validate(row, from_attributes=True) for row in rows], next_cursor=cursor)


@router.get("/{job_id}/metrics")
def job_metrics(job_id: Id, caller: AUser, service: Service, cursor: Cursor = None, limit: Limit = 1000) -> MetricTail:
    """List a job's metrics. A line replaces the earlier ones of its split from its step on, as after a resume."""
    with service.database.read() as connection:
        rows, cursor = records.tail(connection, metrics, find(connection, jobs, job_id, caller).id, cursor, limit)
    return MetricTail(items=[MetricLine.model_validate(row, from_attributes=True) for row in rows], next_cursor=cursor)


@router.get("/{job_id}/files")
def job_files(job_id: Id, caller: AUser, service: Service, cursor: Cursor = None, limit: Limit = 1000) -> FilePage:
    return page_of_files(service.data.of_job(show_job(job_id, caller, service).id), cursor, limit)


@router.get("/{job_id}/files/{path:path}", response_class=FileResponse, responses=FILE_RESPONSES)
def job_file(job_id: Id, path: str, caller: AUser, service: Service) -> FileResponse:
    return send_file(service.data.of_job(show_job(job_id, caller, service).id), path)


@router.get(
    "/{job_id}/model",
    response_class=StreamingResponse,
    responses={200: {"description": "A tar of the folder `model`.", "content": {"application/x-tar": {}}}},
)
def job_model(job_id: Id, caller: AUser, service: Service) -> StreamingResponse:
    """Fetch the finished model, which `transformers` loads."""
    job = show_job(job_id, caller, service)
    if not (folder := KINDS[job.kind].model_folder) or job.state != "succeeded":
        makers = " or ".join(name for name, kind in KINDS.items() if kind.model_folder)
        cause = f"Job {job.id} ({job.kind}, {job.state}) has no model."
        raise RefusalError(409, cause, f"Name a {makers} job that succeeded.")
    return send_archive(service.data.of_job(job.id) / folder, "model", f"model-{job.id}.tar")
