"""What the fields of a spec refer to: uploads, other jobs' outputs, paths in the roots, or built-in names."""

import contextlib
import fnmatch
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from maskmill.data.manifest import MANIFEST
from maskmill.errors import InputError, MaskmillError
from maskmill.model_files.architecture import is_named_size
from maskmill.model_files.checkpoint import FINDERS
from maskmill.specs.data import DNA_TOKENIZER
from maskmill.storage.locations import is_hub_name
from maskmill.storage.object_store import plain_url
from maskmill_api import limits
from maskmill_api.errors import ApiError, with_field_names
from maskmill_api.schemas import ROLES, is_file_name
from maskmill_api.service.context import Context
from maskmill_api.service.roots import Place
from maskmill_api.store import lifecycle
from maskmill_api.store.pages import AnyRow, find
from maskmill_api.store.tables import jobs, uploads
from maskmill_api.store.tokens import Caller

# The kinds of job that make each role's files.
_MAKERS = {
    "corpus": (),
    "tokenizer": ("vocab", "prepare", "train"),
    "dataset": ("prepare",),
    "config": ("train",),
    "branch": ("train",),
    "checkpoint": ("train",),
}
_STORED = re.compile(r"(upload|job):([^/]*)(?:/(.*))?", re.DOTALL)
# Stands for the owner of a job whose inputs were checked at submission.
ADMITTED = Caller("", "admin")


@dataclass(frozen=True)
class Reference:
    field: str
    text: str
    place: Place | None = None  # None for a built-in name or a hub name.
    maker: AnyRow | None = None  # The job whose output it is.
    is_hub: bool = False
    url: str | None = None  # In place of `place`.

    @property
    def role(self) -> str:
        return ROLES[self.field]

    @property
    def is_pending(self) -> bool:
        return self.maker is not None and self.maker.state != "succeeded"

    @property
    def location(self) -> str:
        """Where the service itself opens it."""
        return str(self.place.path) if self.place else self.url or self.text


class References:
    """Of one spec, as its owner may use them."""

    def __init__(self, service: Context, connection: Connection, spec: Mapping[str, Any], caller: Caller) -> None:
        self._service, self._connection, self._caller, self._spec = service, connection, caller, spec
        self.all: list[Reference] = []
        for field in filter(spec.get, ROLES):
            with self.blaming(field):
                texts = spec[field] if isinstance(spec[field], list) else [spec[field]]
                if len(texts) > limits.INPUTS_IN_A_JOB:
                    raise InputError(f"The limit is {limits.INPUTS_IN_A_JOB:,} entries. Name a folder or a pattern.")
                self.all += [self._resolve(field, text) for text in texts]

    def for_another(self, spec: Mapping[str, Any]) -> "References":
        return References(self._service, self._connection, spec, self._caller)

    def each_of(self, field: str) -> list[Reference]:
        return [reference for reference in self.all if reference.field == field]

    def of(self, field: str) -> Reference | None:
        return next(iter(self.each_of(field)), None)

    @property
    def mounts(self) -> dict[str, Path]:
        return {reference.place.mount: reference.place.folder for reference in self.all if reference.place}

    @property
    def stored(self) -> set[str]:
        """The uploads and the jobs among them."""
        makers = {f"job:{reference.maker.id}" for reference in self.all if reference.maker}
        return makers | (self.mounts.keys() - self._service.roots.mounts.keys())

    def staged_spec(self) -> dict[str, Any]:
        spec = dict(self._spec)
        for field, group in itertools.groupby(self.all, lambda reference: reference.field):
            names = [reference.place.name if reference.place else reference.location for reference in group]
            spec[field] = names if isinstance(spec[field], list) else names[0]
        return spec

    @contextlib.contextmanager
    def blaming(self, field: str) -> Iterator[None]:
        """Turn a fault into a 422 that names this field, and no path of the service's."""
        try:
            yield
        except (MaskmillError, OSError) as error:
            message = f"It cannot be read: {error.strerror}." if isinstance(error, OSError) else str(error)
            for mount, folder in sorted(self.mounts.items(), key=lambda item: -len(str(item[1]))):
                message = message.replace(str(folder), mount)
            raise ApiError(422, with_field_names(message), f"spec.{field}") from None

    def _resolve(self, field: str, text: str) -> Reference:
        role = ROLES[field]
        if (role == "tokenizer" and DNA_TOKENIZER.fullmatch(text)) or (role == "config" and is_named_size(text)):
            return Reference(field, text)
        if stored := _STORED.fullmatch(text):
            return self._resolve_stored(field, text, stored[1], stored[2], (stored[3] or "").rstrip("/"))
        if "://" in text:
            return self._resolve_url(field, text)
        place = self._service.roots.place_of(text)
        if role in ("tokenizer", "checkpoint") and is_hub_name(text) and not self._exists(place):
            if not any(fnmatch.fnmatchcase(text, pattern) for pattern in self._service.spec.allow_hub):
                raise InputError(
                    f"{text} is not in the data folder. If it is a hub name, upload the model, or have the service "
                    f"started with --allow-hub {text}."
                )
            return Reference(field, text, is_hub=True)
        return Reference(field, text, _as_folder(place) if role == "dataset" else place)

    def _resolve_url(self, field: str, text: str) -> Reference:
        with contextlib.suppress(InputError):
            url = plain_url(text)
            if ".." not in url.split("/") and any(f"{url}/".startswith(f"{root}/") for root in self._service.buckets):
                return Reference(field, text, is_hub=url.startswith("hf://"), url=url)
        raise InputError(
            f"{text} is a URL, and a job may not name a host, or a bucket that the service has not been given with "
            "--allow-url. Upload the file."
        )

    def _exists(self, place: Place) -> bool:
        return any(os.path.lexists(f"{place.path}{suffix}") for suffix in ("", ".index"))

    def _resolve_stored(self, field: str, text: str, source: str, row_id: str, inside: str) -> Reference:
        role, data = ROLES[field], self._service.data
        row = find(self._connection, jobs if source == "job" else uploads, row_id, self._caller)
        if inside and not is_file_name(inside):
            raise InputError(f"{text} is not a path inside {source}:{row_id}. Correct it.")
        if source == "upload":
            inside = inside or (row.name if row.files == 1 else "")
            place = Place(f"upload:{row_id}", data.of_upload(row_id), Path(inside))
            return Reference(field, text, _as_folder(place) if role == "dataset" else place)
        if row.kind not in _MAKERS[role]:
            fix = f"Name a {' or '.join(_MAKERS[role])} job." if _MAKERS[role] else "Name an upload or a path."
            raise InputError(f"job:{row_id} is a {row.kind} job, which makes no {role}. {fix}")
        if row.state in ("failed", "cancelled") and self._caller is not ADMITTED:
            raise InputError(f"{lifecycle.describe_loss_of(row)} Retry that job first.")
        if row.location:
            return Reference(field, text, maker=row, url=f"{row.location}/{inside}".rstrip("/"))
        place = Place(f"job:{row_id}", data.of_job(row_id), Path(inside))
        return Reference(field, text, _as_folder(place) if role == "dataset" else place, row)

    def files(self) -> dict[str, dict[str, Path]]:
        """For each role, the files that the job reads by their staged names, all checked to lie inside the roots."""
        found: dict[str, dict[str, Path]] = {}
        for reference in self.all:
            if reference.place and not reference.is_pending:
                with self.blaming(reference.field):
                    places = self._files_of(reference.role, reference.place)
                    own = {place.name: place.path for place in itertools.islice(places, limits.FILES_IN_A_JOB + 1)}
                    if not own:
                        raise InputError(f"{reference.text} holds no {reference.role}, or is not there. Check it.")
                    if odd := next((name for name in own if not is_file_name(name.partition("/")[2])), None):
                        raise InputError(f"{odd!a} has a name that a worker cannot be sent. Give it a plain one.")
                    found.setdefault(reference.role, {}).update(own)
                    if sum(map(len, found.values())) > limits.FILES_IN_A_JOB:
                        raise InputError(f"A job reads at most {limits.FILES_IN_A_JOB:,} files. Join some.")
        return found

    def _files_of(self, role: str, place: Place) -> Iterator[Place]:
        roots = self._service.roots
        if role == "corpus" or (role == "dataset" and place.path.is_dir()):
            yield from roots.files(place)
        elif role != "dataset":
            finder = FINDERS.get(role, lambda path: [path])
            # A root may be a run's model/ itself, whose checkpoints are then not ours to send.
            inside = (path for path in finder(place.path) if path.is_relative_to(place.folder))
            yield from (roots.checked(place.at(path)) for path in inside if path.is_file())


def _as_folder(dataset: Place) -> Place:
    return dataset.at(dataset.path.parent) if dataset.relative.name == MANIFEST else dataset
