"""`maskmill jobs …`: the service from the shell. Each command is given an open client."""

import itertools
import json
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from maskmill.errors import MaskmillError
from maskmill.events import Listener, Notice, Progress
from maskmill.storage.folder import local_path
from maskmill_api import Client, Job
from maskmill_api.kinds import KINDS
from maskmill_api.settings import ServerSetting
from maskmill_cli.reports import Report, listing
from maskmill_cli.service import job_specs
from maskmill_cli.service.uploading import upload_files, upload_inputs


def _listed(items: Iterable[BaseModel], columns: list[str], limit: int | None = None) -> Report:
    return listing([item.model_dump(mode="json") for item in itertools.islice(items, limit)], columns)


def _report(job: Job, spec: ServerSetting, has_waited: bool = False) -> Report:
    """Report how a job stands. After waiting for it, anything but success is a failure of the command."""
    name = f", {job.name}" if job.name else ""
    lines = [f"Job {job.id} ({job.kind}{name}): {job.state}"]
    if job.state == "queued" and job.waiting_for:
        lines.append(f"It waits for {', '.join(job.waiting_for)}.")
    if job.state == "running" and (progress := job.progress):
        lines.append(f"{progress.stage}: {progress.done:,}/{progress.total:,} {progress.unit}, on {job.worker}")
    if remote := job.runner_job:
        lines.append(f"Dataflow's job {remote.id}: {remote.state}. {remote.url}")
    if job.error:
        lines.append(job.error)
    elif job.result and not KINDS[job.kind].delivery:
        lines.append(json.dumps(job.result, indent=1))
    if (command := _next_command(job)) and spec.server:
        command += ["--server", spec.server]
    return Report(job.model_dump(mode="json"), "\n".join(lines), command, has_waited and job.state != "succeeded")


def _next_command(job: Job) -> list[str] | None:
    if not job.finished_at:
        return ["jobs", "wait", job.id]
    if job.state == "succeeded" and KINDS[job.kind].model_folder:
        return ["jobs", "download", job.id, "--out", f"model-{job.id}"]
    if job.state == "succeeded" and "dataset" in KINDS[job.kind].makes:
        return ["jobs", "submit", "train", f"job:{job.id}"]
    return None


def submit(client: Client, spec: job_specs.SubmitSettings, listener: Listener) -> Report:
    kind = next(name for name, settings in job_specs.SUBMIT_SPECS.items() if isinstance(spec, settings))
    values = spec.given(KINDS[kind].spec)
    if spec.upload:
        values |= upload_inputs(client, KINDS[kind], values, listener)
    job = client.submit(kind, values, name=spec.name, priority=spec.priority, idempotency_key=spec.idempotency_key)
    if not spec.wait:
        return _report(job, spec)
    listener(Notice(f"Job {job.id} is queued. Ctrl-C leaves it running."))
    return wait(client, job_specs.Wait(server=spec.server, job=job.id), listener)


def wait(client: Client, spec: job_specs.Wait, listener: Listener) -> Report:
    def show_progress(job: Job) -> None:
        if job.state == "running" and job.progress:
            listener(Progress(**job.progress.model_dump(exclude={"seconds_left"})))

    try:
        return _report(client.wait(spec.job, spec.timeout, show_progress), spec, has_waited=True)
    except TimeoutError as error:
        raise MaskmillError(f"{error}.", "It goes on; wait again.") from None
    except KeyboardInterrupt:
        raise MaskmillError("The job goes on.", f"To end it: maskmill jobs cancel {spec.job}") from None


def list_jobs(client: Client, spec: job_specs.JobListing, listener: Listener) -> Report:
    found = client.jobs(state=spec.state, kind=spec.kind, owner=spec.owner)
    return _listed(found, ["id", "kind", "state", "owner", "created_at", "name"], spec.limit)


def show(client: Client, spec: job_specs.OneJob, listener: Listener) -> Report:
    return _report(client.job(spec.job), spec)


def cancel(client: Client, spec: job_specs.OneJob, listener: Listener) -> Report:
    return _report(client.cancel(spec.job), spec)


def retry(client: Client, spec: job_specs.OneJob, listener: Listener) -> Report:
    return _report(client.retry(spec.job), spec)


def delete(client: Client, spec: job_specs.OneJob, listener: Listener) -> Report:
    remove = client.delete_upload if spec.job.startswith("upload:") else client.delete
    remove(spec.job)
    return Report({"deleted": spec.job}, f"{spec.job} is deleted, with its files.")


def _tail(lines: Iterable[tuple[BaseModel, str]], follow: bool, listener: Listener) -> Report:
    """Report the lines of a log or of metrics, each given with its text.

    Followed lines are shown as they come, on standard error, so that `--json` still prints one value.
    """
    data, texts = [], []
    for line, text in lines:
        data.append(line.model_dump(mode="json"))
        texts.append(text)
        if follow:
            listener(Notice(text))
    return Report(data, "The job has ended." if follow else "\n".join(texts))


def logs(client: Client, spec: job_specs.Tail, listener: Listener) -> Report:
    lines = client.logs(spec.job, follow=spec.follow)
    shown = ((line, f"{line.time.astimezone():%F %T}  {line.level:7}  {line.message}") for line in lines)
    return _tail(shown, spec.follow, listener)


def metrics(client: Client, spec: job_specs.Tail, listener: Listener) -> Report:
    def figures(values: dict[str, Any]) -> str:
        return "  ".join(f"{name} {value:.5g}" for name, value in values.items() if value is not None)

    lines = client.metrics(spec.job, follow=spec.follow)
    shown = ((line, f"step {line.step}  {line.split:5}  {figures(line.figures)}") for line in lines)
    return _tail(shown, spec.follow, listener)


def files(client: Client, spec: job_specs.OneJob, listener: Listener) -> Report:
    return _listed(client.files(spec.job), ["path", "bytes"])


def download(client: Client, spec: job_specs.Download, listener: Listener) -> Report:
    folder = client.download(spec.job, spec.out, folder=spec.folder, overwrite=spec.overwrite)
    return Report({"out": str(folder)}, f"Downloaded to {folder}.")


def upload(client: Client, spec: job_specs.Upload, listener: Listener) -> Report:
    done = upload_files(client, list(map(local_path, spec.inputs)), listener)
    return Report(done.model_dump(mode="json"), done.ref)


def uploads(client: Client, spec: job_specs.Listing, listener: Listener) -> Report:
    return _listed(client.uploads(), ["ref", "files", "bytes", "owner", "created_at", "name"], spec.limit)


def datasets(client: Client, spec: job_specs.Listing, listener: Listener) -> Report:
    return _listed(client.datasets(), ["ref", "owner", "created_at", "name"], spec.limit)


def examples(client: Client, spec: job_specs.Examples, listener: Listener) -> Report:
    from maskmill_cli.data.decoded import LEGEND, show_example

    found = [example.model_dump() for example in client.examples(spec.job, spec.split, spec.examples)]
    recipe = client.manifest(spec.job).spec["recipe"]
    return Report(found, "\n\n".join([LEGEND, *(show_example(*numbered, recipe) for numbered in enumerate(found))]))


def workers(client: Client, spec: ServerSetting, listener: Listener) -> Report:
    return _listed(client.workers(), ["name", "state", "job", "can", "cores", "gpus"])
