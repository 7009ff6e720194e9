"""`maskmill jobs …`: the service from the shell. Each command is given an open client."""

import itertools
import json
from collections.abc import Callable, Iterable
from typing import Any

from pydantic import BaseModel

from maskmill.errors import InputError, MaskmillError
from maskmill.events import Listener, Notice, Progress
from maskmill.phrases import Phrase
from maskmill.specs.data import CorpusSettings
from maskmill.specs.runners import parse_options
from maskmill.storage.folder import local_path
from maskmill.system.units import byte_size
from maskmill_api import Client, Job
from maskmill_api.kinds import KINDS
from maskmill_api.schemas import Quota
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
    if job.saving:
        lines.append("Its run is being saved.")
    elif job.checkpoints and job.state != "succeeded":
        lines.append(f"Its last checkpoint is {job.checkpoints[-1]}.")
    if remote := job.runner_job:
        lines.append(f"Dataflow's job {remote.id}: {remote.state}. {remote.url}")
    if job.error:
        lines.append(job.error)
    elif job.result and not KINDS[job.kind].makes:
        lines.append(json.dumps(job.result, indent=1))
    if (command := _next_command(job)) and spec.server:
        command += ["--server", spec.server]
    return Report(job.model_dump(mode="json"), "\n".join(lines), command, has_waited and job.state != "succeeded")


def _next_command(job: Job) -> list[str] | None:
    if not job.finished_at or job.saving:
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
    job = client.submit(kind, values, **spec.model_dump(include={"name", "priority", "idempotency_key", "webhook"}))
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
    found = client.jobs(state=spec.state, kind=spec.kind, owner=spec.owner, reads=spec.reads)
    return _listed(found, ["id", "kind", "state", "owner", "created_at", "name"], spec.limit)


def show(client: Client, spec: job_specs.OneJob, listener: Listener) -> Report:
    return _report(client.job(spec.job), spec)


def cancel(client: Client, spec: job_specs.OneJob, listener: Listener) -> Report:
    return _report(client.cancel(spec.job), spec)


def retry(client: Client, spec: job_specs.Retry, listener: Listener) -> Report:
    given: dict[str, list[str]] = {}
    for name, value in parse_options(spec.set):
        if value is None:
            raise InputError(Phrase("{set} has no value for {}.", name), "Write NAME=VALUE.")
        given.setdefault(name, []).append(value)
    changes = {name: values if len(values) > 1 else values[0] or None for name, values in given.items()}
    return _report(client.retry(spec.job, changes), spec)


def delete(client: Client, spec: job_specs.OneJob, listener: Listener) -> Report:
    is_upload = spec.job.startswith("upload:")
    ref = spec.job if is_upload else f"job:{client.job(spec.job).id}"
    stopped = [job.id for job in client.jobs(reads=ref) if job.state in ("failed", "cancelled")]
    (client.delete_upload if is_upload else client.delete)(spec.job)
    if stopped:
        listener(Notice(f"It was an input of {', '.join(stopped)}, which can no longer go on with it.", warning=True))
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
    return _listed(client.workers(), ["name", "state", "job", "can", "cores", "gpus", "seen_at"])


def preview(client: Client, spec: job_specs.Preview, listener: Listener) -> Report:
    found, lines = client.preview(spec.given(CorpusSettings)), []
    for each in found.inputs:
        lines.append(f"{each.ref}: {'; '.join(each.reading)}" if each.reading else each.ref)
        lines += [f"  {column.name!r}: {', '.join(map(repr, column.values))}" for column in each.columns]
        lines += [f"  It starts: {each.text[:200]!r}"] if each.text else []
    lines += [*found.notes, *([found.fault.message] if found.fault else [])]
    return Report(found.model_dump(mode="json"), "\n".join(lines), failed=bool(found.fault))


def me(client: Client, spec: ServerSetting, listener: Listener) -> Report:
    def of_limit(quota: Quota, shown: Callable[[int], str]) -> str:
        return shown(quota.used) if quota.limit is None else f"{shown(quota.used)} of {shown(quota.limit)}"

    account = client.me()
    text = (
        f"{account.name} ({account.role}) uses {of_limit(account.disk, byte_size)}. "
        f"Running jobs: {of_limit(account.running, str)}. Queued jobs: {of_limit(account.queued, str)}."
    )
    return Report(account.model_dump(mode="json"), text)


def expired(client: Client, spec: job_specs.Expired, listener: Listener) -> Report:
    found = client.expired(spec.days)
    table = _listed(found.items, ["ref", "bytes", "owner", "last_used_at", "name"]).text
    total = f"Unused for {found.days:g} days: {found.count:,}, with {byte_size(found.bytes)}. Nothing was deleted."
    return Report(found.model_dump(mode="json"), f"{table}\n{total}")
