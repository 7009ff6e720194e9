"""Going on from what an unfinished attempt left in the work folder.

Scan's and Tokenize's files count if the settings and the input files are as they were. A shard counts on its own
evidence: a receipt with this plan's fingerprint, and its checksum.
"""

import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from maskmill.data.manifest import ALGORITHM_VERSION, MANIFEST, Manifest
from maskmill.data.unfinished import HEARTBEAT, PLAN, RECEIPTS, Outline
from maskmill.events import Listener, Notice
from maskmill.phrases import flag_of
from maskmill.specs.data import CorpusSettings
from maskmill.storage.folder import Folder
from maskmill.storage.local_folder import LocalFolder
from maskmill.system.machine import boot_id
from maskmill_pipeline.corpus.files import Input
from maskmill_pipeline.stages.output import content_settings
from maskmill_pipeline.stages.preparation import ATTEMPT, DATAFLOW, Destination, Preparation

_SCRATCH_LAYOUT = 2  # Raise it with any change to the files that Scan and Tokenize leave.
_LATER_SETTINGS = ("separator", "header", "quoting")


class Origin(BaseModel):
    algorithm: int
    layout: int
    boot: str  # Scratch files are not synced to the disk, so none is trusted after the machine has restarted.
    settings: dict[str, Any]
    tokenizer: str
    files: list[tuple[int, str, int, str]]  # Source, path, size and stamp.
    split_size: int


def origin_of(job: Preparation, inputs: Sequence[Input]) -> Origin:
    reading = job.spec.model_dump(include={*CorpusSettings.model_fields} - {"inputs", "max_skipped"})
    # Left out while unused, so that an attempt that is older than these settings is still known as the same.
    reading = {name: value for name, value in reading.items() if value is not None or name not in _LATER_SETTINGS}
    own = {"exchange": "spill" if job.spec.spills else "shuffle", "held_out_inputs": len(job.spec.eval_input)}
    return Origin(
        algorithm=job.algorithm_version,
        layout=_SCRATCH_LAYOUT,
        boot=boot_id() if isinstance(job.scratch, LocalFolder) else "",
        settings={**content_settings(job.spec), **reading, **own},
        tokenizer=job.tokenizer.sha256,
        files=[
            (source, path, size, item.stamps[path])
            for source, item in enumerate(inputs)
            for path, size in item.files.items()
        ],
        split_size=job.split_size,
    )


def is_unchanged(job: Preparation, attempt: Origin) -> bool:
    return (earlier := _earlier(job.scratch)) is not None and not _change(earlier, attempt)


def stored_algorithm_version(job: Destination) -> int:
    """Return that of the dataset in the folder, finished or not."""
    if job.out.exists(MANIFEST):
        return Manifest.read(job.out).algorithm_version
    with contextlib.suppress(FileNotFoundError, ValueError):
        return Outline.model_validate_json(job.work.read(PLAN)).algorithm_version
    return earlier.algorithm if (earlier := _earlier(job.scratch)) else ALGORITHM_VERSION


def begin(job: Preparation, attempt: Origin, listener: Listener) -> Preparation:
    """The job as it goes on. Work that no longer applies is cleared, and the reason is named."""
    if earlier := _earlier(job.scratch):
        if not (change := _change(earlier, attempt)):
            listener(Notice(f"Going on with the unfinished attempt in {job.out}."))
            return job.model_copy(update={"split_size": earlier.split_size})
        listener(Notice(f"Since the unfinished attempt in {job.out}, {change}. Reading the text again.", warning=True))
    clear(job)
    job.scratch.put(ATTEMPT, attempt.model_dump_json().encode())
    return job


def clear(job: Preparation) -> None:
    """All but the receipts, which speak for themselves, and what others look for."""
    job.scratch.remove(ATTEMPT)  # First, so that what a kill leaves of the rest does not count.
    for folder in {job.scratch, job.work}:
        for name in folder.names():
            if name not in (RECEIPTS, HEARTBEAT, DATAFLOW) and not name.startswith(f".{HEARTBEAT}"):
                folder.remove(name)


def is_finished(job: Preparation, attempt: Origin) -> bool:
    """Whether the dataset in the folder is known, without reading any text, to be that of these files."""
    if not job.existing_fingerprint:
        return False
    with contextlib.suppress(OSError):
        if _memory(job).read_text() == _summary(attempt, job.existing_fingerprint):
            return True
    with contextlib.suppress(FileNotFoundError):  # It was finished while no command was there to clean up.
        planned = Outline.model_validate_json(job.work.read(PLAN)).fingerprint
        return planned == job.existing_fingerprint and is_unchanged(job, attempt)
    return False


def remember(job: Preparation, attempt: Origin, fingerprint: str) -> None:
    """In this machine's cache, as a dataset holds no paths or times. Without it, the text is read and compared."""
    with contextlib.suppress(OSError):
        LocalFolder(_memory(job).parent).put(_memory(job).name, _summary(attempt, fingerprint).encode())


def _memory(job: Preparation) -> Path:
    return job.own_cache.path.with_suffix(".done")


def _summary(attempt: Origin, fingerprint: str) -> str:
    content = attempt.model_dump_json(exclude={"boot": True, "split_size": True, "settings": {"exchange"}})
    return f"{fingerprint} {hashlib.sha256(content.encode()).hexdigest()}"


def _earlier(work: Folder) -> Origin | None:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return Origin.model_validate_json(work.read(ATTEMPT))
    return None


def _change(before: Origin, now: Origin) -> str | None:
    for name in {**before.settings, **now.settings}:
        if (old := before.settings.get(name)) != (new := now.settings.get(name)):
            return (
                "--eval-input has changed"
                if name == "held_out_inputs"
                else f"{flag_of(name)} went from {old} to {new}"
            )
    if before.tokenizer != now.tokenizer:
        return "the tokenizer has changed"
    old_files, new_files = ({file[1]: file for file in attempt.files} for attempt in (before, now))
    for path in {**old_files, **new_files}:
        if old_files.get(path) != new_files.get(path):
            return f"{path} {'is new' if path not in old_files else 'has changed' if path in new_files else 'is gone'}"
    if (before.algorithm, before.layout, before.files) != (now.algorithm, now.layout, now.files):
        return "maskmill or the order of the inputs has changed"
    return "the machine has restarted" if before.boot != now.boot else None
