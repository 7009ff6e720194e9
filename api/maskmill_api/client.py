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
from maskmill.runs.run_folder import MODEL_FOLDER
from maskmill.storage.http import connect, copy_rest, patiently, require_present
from maskmill.storage.local_folder import LocalFolder
from maskmill.storage.text_files import parse_json
from maskmill.system import environment
from maskmill_api import schemas
from maskmill_api.errors import ApiError
from maskmill_api.schemas import UNFINISHED, Job
from maskmill_api.sending import Form
from maskmill_api.settings import Kind, State, server_address

_Model = TypeVar("_Model", bound=BaseModel)
_PathLike = str | os.PathLike[str]


def checked(response: httpx2.Response) -> httpx2.Response:
    if response.is_success:
        return response
    try:
        problem = schemas.Problem.model_validate_json(response.content)
    except ValueError:
        message = f"{response.url} answers {response.status_code} {response.reason_phrase}. Is maskmill there?"
        raise ApiError(response.status_code, message) from None
    raise ApiError(response.status_code, problem.detail, problem.errors[0].field if problem.errors else None)


class Client:
    """`server` and `token` default to $MASKMILL_SERVER and $MASKMILL_TOKEN.

    A refusal raises ApiError. Once the service has answered, calls wait up to five minutes for it to come back.
    Listings are iterators, which fetch a page at a time.
    """

    def __init__(self, server: str | None = None, token: str | None = None) -> None:
        self._server, self._has_answered = server_address(server), False
        self._http = connect(self._server, token or os.environ.get(environment.TOKEN))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def upload(self, *paths: _PathLike, on_bytes: Callable[[int], object] = lambda _: None) -> schemas.Upload:
        """Files and folders, as one upload. A folder's hidden files stay behind."""
        form = Form(paths, on_bytes)
        self._request("GET", "uploads", params={"limit": 1})  # So that a refusal comes before the bytes go.
        response = self._send(
            lambda: self._http.post("v1/uploads", content=form.chunks(), headers=form.headers, timeout=600)
        )
        return schemas.Upload.model_validate_json(response.content)

    def uploads(self) -> Iterator[schemas.Upload]:
        return self._items(schemas.Upload, "uploads")

    def delete_upload(self, upload_id: str) -> None:
        self._request("DELETE", f"uploads/{_id(upload_id)}")

    def submit(
        self,
        kind: Kind,
        spec: Mapping[str, Any],
        *,
        name: str | None = None,
        priority: int = 0,
        idempotency_key: str | None = None,
    ) -> Job:
        body = {"kind": kind, "spec": dict(spec), "name": name, "priority": priority}
        headers = {"Idempotency-Key": (idempotency_key or uuid.uuid4().hex).encode()}
        return Job.model_validate(self._request("POST", "jobs", json=body, headers=headers))

    def jobs(self, *, state: State | None = None, kind: Kind | None = None, owner: str | None = None) -> Iterator[Job]:
        return self._items(Job, "jobs", state=state, kind=kind, owner=owner)

    def job(self, job_id: str) -> Job:
        return Job.model_validate(self._request("GET", f"jobs/{_id(job_id)}"))

    def wait(self, job_id: str, timeout: float | None = None, on_update: Callable[[Job], object] | None = None) -> Job:
        """Returns the job once it has ended, in whatever state. Raises TimeoutError after `timeout` seconds."""
        started = time.monotonic()
        while True:
            job = self.job(job_id)
            if on_update:
                on_update(job)
            if job.state not in UNFINISHED:
                return job
            if timeout is not None and time.monotonic() - started >= timeout:
                raise TimeoutError(f"Job {job.id} is still {job.state} after {timeout:g} seconds")
            time.sleep(min(1, 0.05 + (time.monotonic() - started) / 20))

    def cancel(self, job_id: str) -> Job:
        return Job.model_validate(self._request("POST", f"jobs/{_id(job_id)}/cancel"))

    def retry(self, job_id: str) -> Job:
        return Job.model_validate(self._request("POST", f"jobs/{_id(job_id)}/retry"))

    def delete(self, job_id: str) -> None:
        self._request("DELETE", f"jobs/{_id(job_id)}")

    def logs(self, job_id: str, *, follow: bool = False) -> Iterator[schemas.LogLine]:
        """With `follow`, until the job ends."""
        return self._tail(schemas.LogLine, job_id, "logs", follow)

    def metrics(self, job_id: str, *, follow: bool = False) -> Iterator[schemas.MetricLine]:
        return self._tail(schemas.MetricLine, job_id, "metrics", follow)

    def files(self, job_id: str) -> Iterator[schemas.StoredFile]:
        return self._items(schemas.StoredFile, f"jobs/{_id(job_id)}/files")

    def download(self, job_id: str, out: _PathLike, *, folder: str | None = None, overwrite: bool = False) -> Path:
        """A train job's model, or another job's whole output. `folder` picks a part, and "" all."""
        job, target = self.job(job_id), LocalFolder.at(os.fspath(out))
        if folder is None and job.state != "succeeded":
            raise ApiError(
                409, f"Job {job.id} has not succeeded (its state is {job.state}). Wait for it, or retry it."
            )
        inside = Path((MODEL_FOLDER if job.kind == "train" else "") if folder is None else folder)
        paths = [Path(file.path) for file in self.files(job.id) if Path(file.path).is_relative_to(inside)]
        if not paths or any(path.is_absolute() or ".." in path.parts or path == inside for path in paths):
            raise ApiError(404, f"Job {job.id} has no files in the folder {inside}. `maskmill jobs files` lists them.")
        with target.claim():
            target.require_empty(overwrite)
            for path in sorted(paths, key=lambda path: path.name in ("manifest.json", "config.json", "state.json")):
                self._copy(f"v1/jobs/{job.id}/files/{quote(str(path))}", target, str(path.relative_to(inside)))
        return target.path

    def datasets(self) -> Iterator[schemas.DatasetSummary]:
        return self._items(schemas.DatasetSummary, "datasets")

    def manifest(self, dataset_id: str) -> Manifest:
        return Manifest.model_validate(self._request("GET", f"datasets/{_id(dataset_id)}/manifest.json"))

    def examples(self, dataset_id: str, split: str = "train", count: int = 5) -> list[schemas.Example]:
        found = self._request("GET", f"datasets/{_id(dataset_id)}/examples", params={"split": split, "count": count})
        return list(map(schemas.Example.model_validate, found))

    def lengths(self, dataset_id: str, split: str = "train") -> schemas.Histogram:
        found = self._request("GET", f"datasets/{_id(dataset_id)}/lengths", params={"split": split})
        return schemas.Histogram.model_validate(found)

    def workers(self) -> list[schemas.Worker]:
        return list(map(schemas.Worker.model_validate, self._request("GET", "workers")))

    def _send(self, request: Callable[[], httpx2.Response]) -> httpx2.Response:
        seconds = environment.retry_seconds(self._has_answered)
        response = patiently(lambda: require_present(request()), self._server, seconds)
        self._has_answered = True
        return checked(response)

    def _request(self, method: str, path: str, **options: Any) -> Any:
        response = self._send(lambda: self._http.request(method, f"v1/{path}", **options))
        try:
            return parse_json(response.content) if response.content else None
        except ValueError:
            raise InputError(f"{self._server} does not answer as maskmill does. Check the address.") from None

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
            more_may_come = follow and self.job(job_id).state in UNFINISHED
            tail = self._request("GET", f"jobs/{_id(job_id)}/{name}", params={"cursor": cursor})
            yield from map(model.model_validate, tail["items"])
            cursor = tail["next_cursor"]
            if not tail["items"]:
                if not more_may_come:
                    return
                time.sleep(0.5)


def _id(text: str) -> str:
    """`job:ID` and `upload:ID` do as well as the id."""
    bare = text.rpartition(":")[2]
    if not (bare.isascii() and bare.isalnum()):
        raise InputError(f"{text} is not an id. One looks like 3f9a1c07b2e4.")
    return bare
