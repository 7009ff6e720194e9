"""A typed client for the service."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel

from maskmill.data.manifest import Manifest
from maskmill.errors import InputError
from maskmill.phrases import phrase_of
from maskmill.storage.http import connect, copy_rest, patiently, require_present
from maskmill.storage.local_folder import LocalFolder
from maskmill.storage.text_files import parse_json
from maskmill.system import environment
from maskmill_api import schemas
from maskmill_api.errors import ApiError
from maskmill_api.kinds import KINDS, KindName
from maskmill_api.schemas import UNFINISHED, Job
from maskmill_api.sending import Form
from maskmill_api.settings import State, server_address

_Model = TypeVar("_Model", bound=BaseModel)
_PathLike = str | os.PathLike[str]


def checked(response: httpx2.Response) -> httpx2.Response:
    """Return a successful response, or raise the ApiError that it describes."""
    if response.is_success:
        return response
    try:
        problem = schemas.Problem.model_validate_json(response.content)
    except ValueError:
        message = f"{response.url} answers {response.status_code} {response.reason_phrase}. Is maskmill there?"
        raise ApiError(response.status_code, message) from None
    field = problem.errors[0].field if problem.errors else None
    error = ApiError(response.status_code, phrase_of(*problem.parts) or problem.detail, field)
    error.args = (problem.detail,)  # Python's users read the service's own wording, as their specs have the same keys.
    raise error


class Client:
    """A connection to the job service. Use it in a `with` block, or call `close`.

    `server` and `token` default to $MASKMILL_SERVER (or else http://127.0.0.1:8000) and $MASKMILL_TOKEN. A refusal
    raises ApiError. Once the service has answered, calls wait up to five minutes for it to come back. Listings are
    iterators, which fetch a page at a time. An id may also be given as `job:ID` or `upload:ID`.
    """

    def __init__(self, server: str | None = None, token: str | None = None) -> None:
        self._server, self._has_answered = server_address(server), False
        self._http = connect(self._server, token or os.environ.get(environment.TOKEN))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. Jobs go on without it."""
        self._http.close()

    def upload(self, *paths: _PathLike, on_bytes: Callable[[int], object] = lambda _: None) -> schemas.Upload:
        """Send local files and folders as one upload, and return it. A spec names it by its `ref`.

        A folder's hidden files stay behind. `on_bytes` is called with the size of each chunk that is sent.
        """
        form = Form(paths, on_bytes)
        self._request("GET", "uploads", params={"limit": 1})  # A wrong token is refused before any bytes are sent.
        response = self._send(
            lambda: self._http.post("v1/uploads", content=form.chunks(), headers=form.headers, timeout=600)
        )
        return schemas.Upload.model_validate_json(response.content)

    def uploads(self) -> Iterator[schemas.Upload]:
        """Yield your uploads, newest first. An admin gets everyone's."""
        return self._items(schemas.Upload, "uploads")

    def delete_upload(self, upload_id: str) -> None:
        """Delete an upload and its files. This is refused while an unfinished job needs them."""
        self._request("DELETE", f"uploads/{_id(upload_id)}")

    def preview(self, spec: Mapping[str, Any]) -> schemas.Preview:
        """Return how a job would read `spec["inputs"]`, with their columns and the start of their text.

        `spec` may have settings for reading too, such as `text_field`. If a job would be refused, `fault` says why.
        """
        return schemas.Preview.model_validate(self._request("POST", "previews", json={"spec": dict(spec)}))

    def submit(
        self,
        kind: KindName,
        spec: Mapping[str, Any],
        *,
        name: str | None = None,
        priority: int = 0,
        idempotency_key: str | None = None,
        webhook: str | None = None,
    ) -> Job:
        """Queue a job and return it at once. `wait` follows it to its end.

        `kind` is the name of a command, such as "prepare" or "train". `spec` has that command's settings, with
        underscores and without `out`. An input is an upload's `ref`, a path on the service, or `job:ID`, which the job
        waits for:

            client.submit("train", {"dataset": f"job:{data.id}", "steps": 5000}, name="first try")

        Of your jobs, one with a higher `priority`, from -1000 to 1000, runs first. The same `idempotency_key` gives
        the same job again, and not a second one. `webhook` is an address to tell when the job ends. A wrong spec
        raises ApiError, whose `field` names the key at fault.
        """
        body = {"kind": kind, "spec": dict(spec), "name": name, "priority": priority}
        body |= {"webhook": webhook} if webhook else {}
        headers = {"Idempotency-Key": (idempotency_key or uuid.uuid4().hex).encode()}
        return Job.model_validate(self._request("POST", "jobs", json=body, headers=headers))

    def jobs(
        self,
        *,
        state: State | None = None,
        kind: KindName | None = None,
        owner: str | None = None,
        reads: str | None = None,
    ) -> Iterator[Job]:
        """Yield your jobs, newest first, or only those of a `state` or a `kind`.

        An admin gets everyone's, or those of one `owner`. `reads`, a `job:ID` or an `upload:ID`, picks the jobs that
        have it as an input.
        """
        return self._items(Job, "jobs", state=state, kind=kind, owner=owner, reads=reads)

    def job(self, job_id: str) -> Job:
        """Return a job as it stands now."""
        return Job.model_validate(self._request("GET", f"jobs/{_id(job_id)}"))

    def wait(self, job_id: str, timeout: float | None = None, on_update: Callable[[Job], object] | None = None) -> Job:
        """Return a job once it has ended. A failure raises nothing, so look at its `state` and its `error`.

        `on_update` is called with the job about once a second; try `print`. After `timeout` seconds this raises
        TimeoutError. Neither that nor an interrupt stops the job.
        """
        started = time.monotonic()
        while True:
            job = self.job(job_id)
            if on_update:
                on_update(job)
            if not _is_active(job):
                return job
            if timeout is not None and time.monotonic() - started >= timeout:
                raise TimeoutError(f"Job {job.id} is still {job.state} after {timeout:g} seconds")
            time.sleep(min(1, 0.05 + (time.monotonic() - started) / 20))

    def cancel(self, job_id: str) -> Job:
        """End a queued or running job, and return it. Jobs that wait for it fail.

        A training run is then still `saving` a last checkpoint, which `wait` waits for.
        """
        return Job.model_validate(self._request("POST", f"jobs/{_id(job_id)}/cancel"))

    def retry(self, job_id: str, spec: Mapping[str, Any] | None = None) -> Job:
        """Queue a failed or cancelled job again, and return it. Training goes on from its last checkpoint.

        The settings in `spec` replace the job's own, and None takes one out.
        """
        body = {"spec": dict(spec)} if spec else None
        return Job.model_validate(self._request("POST", f"jobs/{_id(job_id)}/retry", json=body))

    def delete(self, job_id: str) -> None:
        """Delete a job with its log, metrics and files. This is refused while it runs or another job needs it."""
        self._request("DELETE", f"jobs/{_id(job_id)}")

    def logs(self, job_id: str, *, follow: bool = False) -> Iterator[schemas.LogLine]:
        """Yield a job's log lines, each with a `time`, a `level` and a `message`.

        With `follow`, go on yielding new ones until the job ends.
        """
        return self._tail(schemas.LogLine, job_id, "logs", follow)

    def metrics(self, job_id: str, *, follow: bool = False) -> Iterator[schemas.MetricLine]:
        """Yield a train job's metrics, each with a `step`, a `split`, and `figures` such as "masked_lm_loss".

        With `follow`, go on yielding new ones until the job ends.
        """
        return self._tail(schemas.MetricLine, job_id, "metrics", follow)

    def files(self, job_id: str) -> Iterator[schemas.StoredFile]:
        """Yield the `path` and the size in `bytes` of each file of a job's output so far."""
        return self._items(schemas.StoredFile, f"jobs/{_id(job_id)}/files")

    def download(self, job_id: str, out: _PathLike, *, folder: str | None = None, overwrite: bool = False) -> Path:
        """Copy what a job made into the local folder `out`, and return that folder's path.

        By default this is a train or run job's model, or another job's whole output, and the job must have succeeded.
        `folder` picks a part of any job's output, such as "checkpoints", and "" picks all of it. `out` must be new or
        empty, unless you pass `overwrite=True`.
        """
        job, target = self.job(job_id), LocalFolder.at(os.fspath(out))
        if folder is None and job.state != "succeeded":
            raise ApiError(
                409, f"Job {job.id} has not succeeded (its state is {job.state}). Wait for it, or retry it."
            )
        inside = Path((KINDS[job.kind].model_folder or "") if folder is None else folder)
        paths = [Path(file.path) for file in self.files(job.id) if Path(file.path).is_relative_to(inside)]
        if not paths or any(path.is_absolute() or ".." in path.parts or path == inside for path in paths):
            raise ApiError(404, f"Job {job.id} has no files in the folder {inside}. `maskmill jobs files` lists them.")
        with target.claim():
            target.require_empty(overwrite)
            # The files that mark a folder as whole come last.
            marks = ("manifest.json", "config.json", "state.json", "_cleaning.json")
            for path in sorted(paths, key=lambda path: path.name in marks):
                self._copy(f"v1/jobs/{job.id}/files/{quote(str(path))}", target, str(path.relative_to(inside)))
        return target.path

    def datasets(self) -> Iterator[schemas.DatasetSummary]:
        """Yield the datasets that your jobs made, newest first. A dataset has the id of its job."""
        return self._items(schemas.DatasetSummary, "datasets")

    def manifest(self, dataset_id: str) -> Manifest:
        """Return a dataset's manifest, with its settings, counts and shards."""
        return Manifest.model_validate(self._request("GET", f"datasets/{_id(dataset_id)}/manifest.json"))

    def examples(self, dataset_id: str, split: str = "train", count: int = 5) -> list[schemas.Example]:
        """Return the first `count` examples (at most 100) of the "train" or the "eval" split, decoded and masked."""
        found = self._request("GET", f"datasets/{_id(dataset_id)}/examples", params={"split": split, "count": count})
        return list(map(schemas.Example.model_validate, found))

    def lengths(self, dataset_id: str, split: str = "train") -> schemas.Histogram:
        """Return a histogram of the lengths, in tokens, of a split's first 100,000 examples."""
        found = self._request("GET", f"datasets/{_id(dataset_id)}/lengths", params={"split": split})
        return schemas.Histogram.model_validate(found)

    def workers(self) -> list[schemas.Worker]:
        """Return the service's workers, each with what it can do and whether it is idle, busy or lost."""
        return list(map(schemas.Worker.model_validate, self._request("GET", "workers")))

    def me(self) -> schemas.Account:
        """Return your name and role, and what you use of each quota."""
        return schemas.Account.model_validate(self._request("GET", "me"))

    def expired(self, days: float | None = None) -> schemas.Expired:
        """Return your jobs and uploads that have been unused for `days`, by default those that the service keeps them.

        An admin gets everyone's. This deletes nothing.
        """
        return schemas.Expired.model_validate(
            self._request("GET", "expired", params={} if days is None else {"days": days})
        )

    def _send(self, request: Callable[[], httpx2.Response]) -> httpx2.Response:
        """Make a request, and repeat it while the service is away."""
        seconds = environment.retry_seconds(self._has_answered)
        response = patiently(lambda: require_present(request()), self._server, seconds)
        self._has_answered = True
        return checked(response)

    def _request(self, method: str, path: str, **options: Any) -> Any:
        response = self._send(lambda: self._http.request(method, f"v1/{path}", **options))
        try:
            return parse_json(response.content) if response.content else None
        except ValueError:
            raise InputError(f"{self._server} does not answer as maskmill does.", "Check the address.") from None

    def _copy(self, url: str, folder: LocalFolder, name: str) -> None:
        with folder.writer(name) as file:
            self._send(lambda: copy_rest(self._http, url, file))

    def _items(self, model: type[_Model], path: str, **filters: str | None) -> Iterator[_Model]:
        parameters = {name: value for name, value in filters.items() if value is not None}
        while True:
            page = self._request("GET", path, params=parameters)
            yield from map(model.model_validate, page["items"])
            if not page["next_cursor"]:
                return
            parameters["cursor"] = page["next_cursor"]

    def _tail(self, model: type[_Model], job_id: str, name: str, follow: bool) -> Iterator[_Model]:
        cursor = "0"
        while True:
            more_may_come = follow and _is_active(self.job(job_id))
            tail = self._request("GET", f"jobs/{_id(job_id)}/{name}", params={"cursor": cursor})
            yield from map(model.model_validate, tail["items"])
            cursor = tail["next_cursor"]
            if not tail["items"]:
                if not more_may_come:
                    return
                time.sleep(0.5)


def _is_active(job: Job) -> bool:
    return job.state in UNFINISHED or job.saving


def _id(text: str) -> str:
    """Return the bare id in `ID`, `job:ID` or `upload:ID`."""
    bare = text.rpartition(":")[2]
    if not (bare.isascii() and bare.isalnum()):
        raise InputError(f"{text} is not an id.", "One looks like 3f9a1c07b2e4.")
    return bare
