"""`maskmill jobs …`: the service from the shell."""

import itertools
import json
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from maskmill.errors import MaskmillError
from maskmill.events import Listener, Notice, Progress
from maskmill.storage.folder import local_path
from maskmill_api import Client, Job
from maskmill_api.schemas import SETTINGS
from maskmill_api.settings import ServerSetting
from maskmill_cli.reports import Report, listing
from maskmill_cli.service import job_specs
from maskmill_cli.service.uploading import upload_files, upload_inputs


def _listed(items: Iterable[BaseModel], columns: list[str], limit: int | None = None) -> Report:
    return listing([item.model_dump(mode="json") for item in itertools.islice(items, limit)], columns)


def _report(job: Job, spec: ServerSetting, has_waited: bool = False) -> Report:
    lines = [f"Job {job.id} ({job.kind}{f', {job.name}' if job.name else ''}): {job.state}"]
    lines += [f"It waits for {', '.join(job.waiting_for)}."] * (job.state == "queued" and bool(job.waiting_for))
    if job.state == "running" and (progress := job.progress):
        lines.append(f"{progress.stage}: {progress.done:,}/{progress.total:,} {progress.unit}, on {job.worker}")
    if remote := job.runner_job:
        lines.append(f"Dataflow's job {remote.id}: {remote.state}. {remote.url}")
    lines += (
        [job.error] if job.error else [json.dumps(job.result, indent=1)] if job.kind == "eval" and job.result else []
    )
    following = {
        "train": ["download", job.id, "--out", f"model-{job.id}"],
        "prepare": ["submit", "train", f"job:{job.id}"],
    }
    step = following.get(job.kind) if job.state == "succeeded" else None if job.finished_at else ["wait", job.id]
    command = ["jobs", *step, *(["--server", spec.server] if spec.server else [])] if step else None
    return Report(job.model_dump(mode="json"), "\n".join(lines), command, has_waited and job.state != "succeeded")


def submit(spec: job_specs.SubmitSettings, listener: Listener) -> Report:
    kind: Any = next(kind for kind, settings in SETTINGS.items() if isinstance(spec, settings))
    values = spec.given(SETTINGS[kind])
    with Client(spec.server) as client:
        if spec.upload:
            values |= upload_inputs(client, values, listener)
        job = client.submit(kind, values, name=spec.name, priority=spec.priority, idempotency_key=spec.idempotency_key)
    if not spec.wait:
        return _report(job, spec)
    listener(Notice(f"Job {job.id} is queued. Ctrl-C leaves it running."))
    return wait(job_specs.Wait(server=spec.server, job=job.id), listener)


def wait(spec: job_specs.Wait, listener: Listener) -> Report:
    def show_progress(job: Job) -> None:
        if job.state == "running" and job.progress:
            listener(Progress(**job.progress.model_dump(exclude={"seconds_left"})))

    with Client(spec.server) as client:
        try:
            return _report(client.wait(spec.job, spec.timeout, show_progress), spec, has_waited=True)
        except TimeoutError as error:
            raise MaskmillError(f"{error}. It goes on; wait again.") from None
        except KeyboardInterrupt:
            raise MaskmillError(f"The job goes on. To end it: maskmill jobs cancel {spec.job}") from None


def list_jobs(spec: job_specs.JobListing, listener: Listener) -> Report:
    with Client(spec.server) as client:
        found = client.jobs(state=spec.state, kind=spec.kind, owner=spec.owner)
        return _listed(found, ["id", "kind", "state", "owner", "created_at", "name"], spec.limit)


def show(spec: job_specs.OneJob, listener: Listener) -> Report:
    with Client(spec.server) as client:
        return _report(client.job(spec.job), spec)


def cancel(spec: job_specs.OneJob, listener: Listener) -> Report:
    with Client(spec.server) as client:
        return _report(client.cancel(spec.job), spec)


def retry(spec: job_specs.OneJob, listener: Listener) -> Report:
    with Client(spec.server) as client:
        return _report(client.retry(spec.job), spec)


def delete(spec: job_specs.OneJob, listener: Listener) -> Report:
    with Client(spec.server) as client:
        (client.delete_upload if spec.job.startswith("upload:") else client.delete)(spec.job)
    return Report({"deleted": spec.job}, f"{spec.job} is deleted, with its files.")


def _tail(lines: Iterable[tuple[BaseModel, str]], follow: bool, listener: Listener) -> Report:
    """What is followed is shown as it comes, on standard error, so that --json still prints one value."""
    data, texts = [], []
    for line, text in lines:
        data.append(line.model_dump(mode="json"))
        listener(Notice(text)) if follow else texts.append(text)
    return Report(data, "The job has ended." if follow else "\n".join(texts))


def logs(spec: job_specs.Tail, listener: Listener) -> Report:
    with Client(spec.server) as client:
        lines = client.logs(spec.job, follow=spec.follow)
        shown = ((line, f"{line.time.astimezone():%F %T}  {line.level:7}  {line.message}") for line in lines)
        return _tail(shown, spec.follow, listener)


def metrics(spec: job_specs.Tail, listener: Listener) -> Report:
    def figures(values: dict[str, Any]) -> str:
        return "  ".join(f"{name} {value:.5g}" for name, value in values.items() if value is not None)

    with Client(spec.server) as client:
        lines = client.metrics(spec.job, follow=spec.follow)
        shown = ((line, f"step {line.step}  {line.split:5}  {figures(line.figures)}") for line in lines)
        return _tail(shown, spec.follow, listener)


def files(spec: job_specs.OneJob, listener: Listener) -> Report:
    with Client(spec.server) as client:
        return _listed(client.files(spec.job), ["path", "bytes"])


def download(spec: job_specs.Download, listener: Listener) -> Report:
    with Client(spec.server) as client:
        folder = client.download(spec.job, spec.out, folder=spec.folder, overwrite=spec.overwrite)
    return Report({"out": str(folder)}, f"Downloaded to {folder}.")


def upload(spec: job_specs.Upload, listener: Listener) -> Report:
    with Client(spec.server) as client:
        done = upload_files(client, list(map(local_path, spec.inputs)), listener)
    return Report(done.model_dump(mode="json"), done.ref)


def uploads(spec: job_specs.Listing, listener: Listener) -> Report:
    with Client(spec.server) as client:
        return _listed(client.uploads(), ["ref", "files", "bytes", "owner", "created_at", "name"], spec.limit)


def datasets(spec: job_specs.Listing, listener: Listener) -> Report:
    with Client(spec.server) as client:
        return _listed(client.datasets(), ["ref", "owner", "created_at", "name"], spec.limit)


def examples(spec: job_specs.Examples, listener: Listener) -> Report:
    from maskmill_cli.data.decoded import LEGEND, show_example

    with Client(spec.server) as client:
        found = [example.model_dump() for example in client.examples(spec.job, spec.split, spec.examples)]
        recipe = client.manifest(spec.job).spec["recipe"]
    return Report(found, "\n\n".join([LEGEND, *(show_example(*numbered, recipe) for numbered in enumerate(found))]))


def workers(spec: ServerSetting, listener: Listener) -> Report:
    with Client(spec.server) as client:
        return _listed(client.workers(), ["name", "state", "job", "can", "cores", "gpus"])
