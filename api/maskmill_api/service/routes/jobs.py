"""Submitting jobs, following them, and getting their outputs."""

import hashlib
from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Query, Response
from fastapi.responses import FileResponse, StreamingResponse
from sqlalchemy import Connection

from maskmill_api.errors import RefusalError
from maskmill_api.kinds import KINDS, KindName
from maskmill_api.limits import USUAL_PAGE
from maskmill_api.schemas import AnySubmission, FilePage, Job, JobPage, LogLine, LogTail, MetricLine, MetricTail, Retry
from maskmill_api.service.admission import admit
from maskmill_api.service.admission.addresses import require_allowed_webhook
from maskmill_api.service.admission.changes import changed_spec
from maskmill_api.service.admission.texts import admit_texts
from maskmill_api.service.context import Service
from maskmill_api.service.references import References
from maskmill_api.service.routes import Cursor, Id, Limit, Owner
from maskmill_api.service.runners import remote_columns, settle_at_once
from maskmill_api.service.web.access import AUser
from maskmill_api.service.web.transfers import FILE_RESPONSES, page_of_files, send_archive, send_file
from maskmill_api.service.web.views import shown_job
from maskmill_api.settings import ServeSpec, State
from maskmill_api.store import files, lifecycle, quotas, records
from maskmill_api.store.pages import find, page
from maskmill_api.store.tables import jobs, logs, metrics

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_EXAMPLES: Any = {name: {"value": {"kind": name, "spec": kind.example}} for name, kind in KINDS.items()}
_Key = Annotated[str | None, Header(pattern=r"^[ -~]{1,200}$", description="The same key gives the same job again.")]
_Reads = Annotated[
    str | None, Query(pattern=r"^(job|upload):\w{1,64}$", description="Only those that have this as an input.")
]


def _require_quotas(connection: Connection, owner: str, kind: str, offered: ServeSpec) -> None:
    quotas.require_place(connection, owner, offered.max_queued)
    quotas.require_room(connection, owner, offered.max_disk, 1 if KINDS[kind].delivery else 0)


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
            if request.webhook is not None:
                require_allowed_webhook(request.webhook, service.spec)
    if not job:
        admit_texts(request.spec, references, service)
        with service.database.write(across_jobs=True) as connection:
            job = lifecycle.submitted_with(connection, caller.name, idempotency_key, digest)
            if not job:
                _require_quotas(connection, caller.name, request.kind, service.spec)
                job = lifecycle.submit(connection, request, caller.name, references.stored, idempotency_key, digest)
                if columns := remote_columns(job.id, job.spec, service.spec):
                    job = lifecycle.change(connection, job.id, **columns)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return shown_job(job, service.data)


@router.get("")
def list_jobs(
    caller: AUser,
    service: Service,
    state: State | None = None,
    kind: KindName | None = None,
    owner: Owner = None,
    reads: _Reads = None,
    cursor: Cursor = None,
    limit: Limit = USUAL_PAGE,
) -> JobPage:
    """List jobs, newest first. A user sees their own, and an admin all."""
    conditions = [lifecycle.reads(reads)] if reads else []
    with service.database.read() as connection:
        rows, cursor = page(connection, jobs, caller, cursor, limit, *conditions, state=state, kind=kind, owner=owner)
    return JobPage(items=[shown_job(row, service.data) for row in rows], next_cursor=cursor)


@router.get("/{job_id}")
def show_job(job_id: Id, caller: AUser, service: Service) -> Job:
    with service.database.read() as connection:
        return shown_job(find(connection, jobs, job_id, caller), service.data)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: Id, caller: AUser, service: Service) -> Job:
    """Cancel a job. A training run is saved first. Jobs that wait for it fail, and say why."""
    with service.database.write(across_jobs=True) as connection:
        job = lifecycle.cancel(connection, find(connection, jobs, job_id, caller, lock=True))
    return shown_job(job, service.data)


@router.post("/{job_id}/retry")
def retry_job(job_id: Id, caller: AUser, service: Service, request: Retry | None = None) -> Job:
    """Queue a failed or cancelled job again, with any changes. Training goes on from its last checkpoint."""
    changed: list[str] = []
    with service.database.read() as connection:
        lifecycle.require_stopped(seen := find(connection, jobs, job_id, caller))
        if request and request.spec:
            has_checkpoints = lifecycle.is_saving(seen) or bool(service.data.checkpoints_of(seen.id))
            spec, changed = changed_spec(seen, request.spec, has_checkpoints)
            references = References(service, connection, KINDS[seen.kind], spec.model_dump(), caller)
            admit(spec, references, service.spec)
    if changed:
        admit_texts(spec, references, service)
    with service.database.write(across_jobs=True) as connection:
        lifecycle.require_stopped(job := find(connection, jobs, job_id, caller, lock=True))
        if job.finished_at != seen.finished_at:
            raise RefusalError(409, f"Job {job.id} has just been retried.", "Look at it again.")
        _require_quotas(connection, job.owner, job.kind, service.spec)
        if changed:
            values = spec.model_dump(mode="json", exclude_unset=True)
            remote = {"location": None, "dataflow": None} | remote_columns(job.id, values, service.spec)
            job = lifecycle.respecify(connection, job, values, references.stored, **remote)
        changes = f", with changes to {', '.join(changed)}" if changed else ""
        job = lifecycle.retry(connection, job, f"Queued again on request{changes}.")
    if job.location != seen.location:
        settle_at_once(service, seen)
    return shown_job(job, service.data)


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: Id, caller: AUser, service: Service) -> None:
    """Delete a job with its log, its metrics and its files."""
    with service.database.write(across_jobs=True) as connection:
        job = find(connection, jobs, job_id, caller, lock=True)
        lifecycle.remove_job(connection, job)
    files.remove(service.data.of_job(job_id))
    settle_at_once(service, job)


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
