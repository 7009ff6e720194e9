"""The datasets that jobs made. A dataset's URL is one that `maskmill train` takes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse

from maskmill.data.manifest import MANIFEST, Manifest
from maskmill.errors import MaskmillError
from maskmill.storage import folder_at
from maskmill.storage.folder import is_url
from maskmill_api import limits
from maskmill_api.errors import RefusalError, without_paths
from maskmill_api.kinds import KINDS, kinds_that_make
from maskmill_api.schemas import DatasetPage, DatasetSummary, Example, Histogram
from maskmill_api.service.context import Context, Service
from maskmill_api.service.routes import Cursor, Id, Limit, Owner
from maskmill_api.service.web.access import AUser
from maskmill_api.service.web.transfers import FILE_RESPONSES, send_file, send_object
from maskmill_api.store.pages import AnyRow, find, page
from maskmill_api.store.tables import jobs
from maskmill_api.store.tokens import Caller

if TYPE_CHECKING:
    from maskmill.data.dataset import Dataset

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

_Split = Literal["train", "eval"]
_HISTOGRAM_ROWS, _HISTOGRAM_BINS = 100_000, 32


def _shown(job: AnyRow) -> DatasetSummary:
    summary = job.result.get("dataset", {}) if KINDS[job.kind].trains else job.result
    return DatasetSummary(
        id=job.id, ref=f"job:{job.id}", name=job.name, owner=job.owner, created_at=job.finished_at, summary=summary
    )


def _location(service: Context, dataset_id: str, caller: Caller) -> str:
    job = _maker(service, dataset_id, caller)
    return str(job.location or service.data.of_job(job.id) / (KINDS[job.kind].dataset_folder or ""))


def _maker(service: Context, dataset_id: str, caller: Caller) -> AnyRow:
    """Return the job that made a dataset, and that has the same id."""
    with service.database.read() as connection:
        job = find(connection, jobs, dataset_id, caller)
    if "dataset" not in KINDS[job.kind].makes or job.state != "succeeded":
        fix = f"Name a {' or '.join(kinds_that_make('dataset'))} job that succeeded."
        raise RefusalError(404, f"Job {job.id} ({job.kind}, {job.state}) is no dataset.", fix)
    return job


@contextlib.contextmanager
def _opened(service: Context, dataset_id: str, caller: Caller) -> Iterator["Dataset"]:
    from maskmill.data.dataset import Dataset

    folder = _location(service, dataset_id, caller)
    try:
        yield Dataset(folder)
    except MaskmillError as error:
        raise RefusalError(409, without_paths(error.message, {folder: f"job:{dataset_id}"})) from None


@router.get("")
def list_datasets(
    caller: AUser, service: Service, owner: Owner = None, cursor: Cursor = None, limit: Limit = limits.USUAL_PAGE
) -> DatasetPage:
    is_maker = jobs.c.kind.in_(kinds_that_make("dataset"))
    with service.database.read() as connection:
        rows, cursor = page(connection, jobs, caller, cursor, limit, is_maker, state="succeeded", owner=owner)
    return DatasetPage(items=list(map(_shown, rows)), next_cursor=cursor)


@router.get("/{dataset_id}")
def show_dataset(dataset_id: Id, caller: AUser, service: Service) -> DatasetSummary:
    return _shown(_maker(service, dataset_id, caller))


@router.get(f"/{{dataset_id}}/{MANIFEST}", response_model=Manifest)
def dataset_manifest(dataset_id: Id, caller: AUser, service: Service) -> Any:
    response = dataset_file(dataset_id, MANIFEST, caller, service)
    response.headers["Content-Type"] = "application/json"
    del response.headers["Content-Disposition"]
    return response


@router.get("/{dataset_id}/examples")
def dataset_examples(
    dataset_id: Id,
    caller: AUser,
    service: Service,
    split: _Split = "train",
    count: Annotated[int, Query(ge=1, le=limits.EXAMPLES)] = 5,
) -> list[Example]:
    """Show the first examples, as tokens and as text. Where masks are dynamic, they have one draw of them."""
    from maskmill.data.inspection.decoding import decode_examples

    with _opened(service, dataset_id, caller) as dataset:
        return [Example(**example) for example in decode_examples(dataset, split, count)]


@router.get("/{dataset_id}/lengths")
def dataset_lengths(dataset_id: Id, caller: AUser, service: Service, split: _Split = "train") -> Histogram:
    """Count the lengths of the first 100,000 examples, which are a fair sample as they are stored shuffled."""
    from maskmill.data.inspection.decoding import length_histogram

    with _opened(service, dataset_id, caller) as dataset:
        width, counts = length_histogram(dataset, split, _HISTOGRAM_ROWS, _HISTOGRAM_BINS)
        return Histogram(bin_width=width, counts=counts, examples=dataset.split(split).rows)


@router.get("/{dataset_id}/{path:path}", response_class=FileResponse, responses=FILE_RESPONSES)
def dataset_file(dataset_id: Id, path: str, caller: AUser, service: Service) -> Response:
    """Fetch a shard or a tokenizer file by its path in the manifest. `Range` works, unless it is in a bucket."""
    location = _location(service, dataset_id, caller)
    return send_object(folder_at(location), path) if is_url(location) else send_file(Path(location), path)
