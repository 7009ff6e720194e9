"""What the fields of a spec refer to: uploads, other jobs' outputs, paths in the roots, or built-in names."""

import contextlib
import fnmatch
import itertools
import os
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from maskmill.data.manifest import MANIFEST
from maskmill.errors import InputError, MaskmillError
from maskmill.model_files.architecture import is_named_size
from maskmill.model_files.checkpoint import FINDERS
from maskmill.phrases import Phrase
from maskmill.runs.checkpoint_store import CHECKPOINTS, STATE
from maskmill.specs.data import is_built_in
from maskmill.storage.locations import is_hub_name
from maskmill.storage.object_store import plain_url
from maskmill_api import limits
from maskmill_api.errors import RefusalError, without_paths
from maskmill_api.kinds import KINDS, InputRole, JobKind, kinds_that_make, shaped_like
from maskmill_api.schemas import is_file_name
from maskmill_api.service.context import Context
from maskmill_api.service.roots import Place
from maskmill_api.store import lifecycle
from maskmill_api.store.pages import AnyRow, find
from maskmill_api.store.tables import jobs, uploads
from maskmill_api.store.tokens import Caller

_CHECKPOINT = re.compile(rf"{CHECKPOINTS}/step-\d+")
_STORED = re.compile(r"(upload|job):([^/]*)(?:/(.*))?", re.DOTALL)
# Stands for the owner of a job whose inputs were checked at submission.
ADMITTED = Caller("", "admin")


@dataclass(frozen=True)
class Reference:
    """One value of a spec's input field, and what it names."""

    field: str
    role: InputRole
    text: str
    place: Place | None = None  # None for a built-in name or a hub name.
    maker: AnyRow | None = None  # The job whose output it is.
    is_hub: bool = False
    url: str | None = None  # Set instead of `place` for what lies in a bucket.
    is_saved: bool = False  # It lies in a whole checkpoint, which may be read whatever the state of its maker.

    @property
    def is_pending(self) -> bool:
        """Whether it is the output of a job that has not succeeded yet."""
        return self.maker is not None and self.maker.state != "succeeded" and not self.is_saved

    @property
    def is_here(self) -> bool:
        """Whether the service can open it now, without the network."""
        return not (self.is_pending or self.is_hub or self.url)

    @property
    def location(self) -> str:
        """The path, URL or name by which the service itself opens it."""
        return str(self.place.path) if self.place else self.url or self.text

    def at(self, place: Place) -> "Reference":
        """Return the reference with its place. A dataset that is named by its manifest gets that file's folder."""
        is_manifest = self.role == "dataset" and place.relative.name == MANIFEST
        return replace(self, place=place.at(place.path.parent) if is_manifest else place)


class References:
    """All that one spec refers to. Making this refuses what the caller may not use."""

    def __init__(
        self, service: Context, connection: Connection, kind: JobKind, spec: Mapping[str, Any], caller: Caller
    ) -> None:
        self._service, self._connection, self._caller, self._spec = service, connection, caller, spec
        self.all: list[Reference] = []
        for field, role, texts in kind.inputs_of(spec):
            with self.blaming(field):
                if len(texts) > limits.INPUTS_IN_A_JOB:
                    raise InputError(
                        f"The limit is {limits.INPUTS_IN_A_JOB:,} entries.", "Name a folder or a pattern."
                    )
                self.all += [self._resolve(Reference(field, role, text)) for text in texts]

    def for_another(self, kind: JobKind, spec: Mapping[str, Any]) -> "References":
        """Return the references of another job's spec, as the same caller may use them."""
        return References(self._service, self._connection, kind, spec, self._caller)

    def each_of(self, field: str) -> list[Reference]:
        return [reference for reference in self.all if reference.field == field]

    def of(self, field: str) -> Reference | None:
        return next(iter(self.each_of(field)), None)

    @property
    def mounts(self) -> dict[str, Path]:
        """The folders that hold the inputs, by the names under which a worker lays them out."""
        return {reference.place.mount: reference.place.folder for reference in self.all if reference.place}

    @property
    def stored(self) -> set[str]:
        """The uploads and the jobs that the spec refers to, as the table of jobs' inputs names them."""
        made = {f"{lifecycle.SAVED if each.is_saved else 'job'}:{each.maker.id}" for each in self.all if each.maker}
        return made | {mount for mount in self.mounts if mount.startswith("upload:")}

    def staged_spec(self) -> dict[str, Any]:
        """Return the spec with each input under the name that it has in the job's folder."""
        spec = dict(self._spec)
        for field, group in itertools.groupby(self.all, lambda reference: reference.field):
            names = [reference.place.name if reference.place else reference.location for reference in group]
            spec[field] = shaped_like(spec[field], names)
        return spec

    def for_users(self, message: str) -> Phrase:
        """Return a message that names each input as the spec does, and no path of the service's."""
        return without_paths(message, {str(folder): mount for mount, folder in self.mounts.items()})

    @contextlib.contextmanager
    def blaming(self, field: str, or_any_of: Container[str] = ()) -> Iterator[None]:
        """Turn an error in the block into a 422 that names this field, unless the error names one of those others."""
        try:
            yield
        except OSError as error:
            raise RefusalError(422, f"It cannot be read: {error.strerror}.", field=f"spec.{field}") from None
        except MaskmillError as error:
            at_fault = error.field if error.field and error.field in or_any_of else field
            cause, fix = self.for_users(error.cause), self.for_users(error.fix)
            raise RefusalError(422, cause, fix, field=f"spec.{at_fault}") from None

    def _resolve(self, given: Reference) -> Reference:
        """Return a reference with what its text turns out to name filled in."""
        role, text = given.role, given.text
        if (role == "tokenizer" and is_built_in(text)) or (role == "config" and is_named_size(text)):
            return given
        if stored := _STORED.fullmatch(text):
            return self._resolve_stored(given, stored[1], stored[2], (stored[3] or "").rstrip("/"))
        if "://" in text:
            url = self._allowed_url(text)
            return replace(given, is_hub=url.startswith("hf://"), url=url)
        place = self._service.roots.place_of(text)
        if role in ("tokenizer", "checkpoint") and is_hub_name(text) and not _exists(place):
            if not any(fnmatch.fnmatchcase(text, pattern) for pattern in self._service.spec.allow_hub):
                raise InputError(
                    f"{text} is not in the data folder.",
                    f"If it is a hub name, upload the model, or have the service started with --allow-hub {text}.",
                )
            return replace(given, is_hub=True)
        return given.at(place)

    def _allowed_url(self, text: str) -> str:
        with contextlib.suppress(InputError):
            url = plain_url(text)
            if ".." not in url.split("/") and any(f"{url}/".startswith(f"{root}/") for root in self._service.buckets):
                return url
        raise InputError(
            f"{text} is a URL, and a job may not name a host, or a bucket that the service has not been given with "
            "--allow-url.",
            "Upload the file.",
        )

    def _resolve_stored(self, given: Reference, source: str, row_id: str, inside: str) -> Reference:
        data = self._service.data
        row = find(self._connection, jobs if source == "job" else uploads, row_id, self._caller)
        if inside and not is_file_name(inside):
            raise InputError(f"{given.text} is not a path inside {source}:{row_id}.", "Correct it.")
        if source == "upload":
            inside = inside or (row.name if row.files == 1 else "")
            return given.at(Place(f"upload:{row_id}", data.of_upload(row_id), Path(inside)))
        if given.role not in KINDS[row.kind].makes:
            makers = kinds_that_make(given.role)
            fix = f"Name a {' or '.join(makers)} job." if makers else "Name an upload or a path."
            raise InputError(f"job:{row_id} is a {row.kind} job, which makes no {given.role}.", fix)
        folder, checkpoint = data.of_job(row_id), _CHECKPOINT.match(inside)
        if checkpoint and (folder / checkpoint[0] / STATE).exists():
            return replace(given.at(Place(f"job:{row_id}", folder, Path(inside))), maker=row, is_saved=True)
        if row.state in ("failed", "cancelled") and self._caller is not ADMITTED:
            saved = data.checkpoints_of(row_id) if given.role != "dataset" else []
            other = f", or name one of its checkpoints, such as {saved[-1]}" if saved else ""
            raise InputError(lifecycle.describe_loss_of(row), f"Retry that job first{other}.")
        if given.role == "dataset" and not inside and not row.location:
            inside = KINDS[row.kind].dataset_folder or ""
        if row.location:
            return replace(given, maker=row, url=f"{row.location}/{inside}".rstrip("/"))
        return replace(given.at(Place(f"job:{row_id}", folder, Path(inside))), maker=row)

    def files(self) -> dict[str, dict[str, Path]]:
        """Return, for each role, the job's files by their names in its folder. All lie inside the roots."""
        found: dict[str, dict[str, Path]] = {}
        for reference in self.all:
            if reference.place and not reference.is_pending:
                with self.blaming(reference.field):
                    own = self.files_of(reference)
                    if not own:
                        raise InputError(f"{reference.text} holds no {reference.role}, or is not there.", "Check it.")
                    if odd := next((name for name in own if not is_file_name(name.partition("/")[2])), None):
                        raise InputError(f"{odd!a} has a name that a worker cannot be sent.", "Give it a plain one.")
                    found.setdefault(reference.role, {}).update(own)
                    if sum(map(len, found.values())) > limits.FILES_IN_A_JOB:
                        raise InputError(f"A job reads at most {limits.FILES_IN_A_JOB:,} files.", "Join some.")
        return found

    def files_of(self, reference: Reference) -> dict[str, Path]:
        """Return one input's files by their names in the job's folder, or one more than a job may have."""
        places = self._files_of(reference.role, reference.place) if reference.place else iter(())
        return {place.name: place.path for place in itertools.islice(places, limits.FILES_IN_A_JOB + 1)}

    def _files_of(self, role: str, place: Place) -> Iterator[Place]:
        roots = self._service.roots
        if role == "corpus" or (role == "dataset" and place.path.is_dir()):
            yield from roots.files(place)
        elif role != "dataset":
            finder = FINDERS.get(role, lambda path: [path])
            # A root may be a run's model/ itself, whose checkpoints are then not ours to send.
            inside = (path for path in finder(place.path) if path.is_relative_to(place.folder))
            yield from (roots.checked(place.at(path)) for path in inside if path.is_file())


def _exists(place: Place) -> bool:
    """Return whether there is such a path, or a TensorFlow checkpoint that has it as its prefix."""
    return any(os.path.lexists(f"{place.path}{suffix}") for suffix in ("", ".index"))
