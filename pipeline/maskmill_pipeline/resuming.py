"""Going on from what an unfinished attempt left in the work folder.

Scan's and Tokenize's files count if the settings and the input files are as they were. A shard counts on its own
evidence: a receipt with this plan's fingerprint, and its checksum.
"""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
from pydantic import BaseModel

from maskmill.events import Listener, Notice
from maskmill.listing import files_under
from maskmill.specs import flag_of
from maskmill.specs.data import CorpusSettings
from maskmill.storage import Folder
from maskmill_pipeline.corpus.files import Input
from maskmill_pipeline.job import ALGORITHM_VERSION, ATTEMPT, PLAN, RECEIPTS, Job
from maskmill_pipeline.output import content_settings


class Attempt(BaseModel):
    algorithm: int
    boot: str  # Scratch files are not synced to the disk, so none is trusted after the machine has restarted.
    settings: dict[str, Any]
    tokenizer: str
    files: list[tuple[int, str, int, int]]  # Source, path, size and time of change.
    split_size: int


def begin(job: Job, inputs: Sequence[Input], listener: Listener) -> Job:
    """The job as it goes on. Work that no longer applies is cleared, and the reason is named."""
    reading = job.spec.model_dump(include={*CorpusSettings.model_fields, "exchange"} - {"inputs"})
    attempt = Attempt(
        algorithm=ALGORITHM_VERSION,
        boot=_boot(),
        settings={**content_settings(job.spec), **reading, "held_out_inputs": len(job.spec.eval_input)},
        tokenizer=job.tokenizer.sha256,
        files=[
            (source, path, size, Path(path).stat().st_ctime_ns)
            for source, item in enumerate(inputs)
            for path, size in item.files.items()
        ],
        split_size=job.split_size,
    )
    if earlier := _earlier(job.work):
        if not (change := _change(earlier, attempt)):
            listener(Notice(f"Going on with the unfinished attempt in {job.out}."))
            return job.model_copy(update={"split_size": earlier.split_size})
        listener(Notice(f"Since the unfinished attempt in {job.out}, {change}. Reading the text again.", warning=True))
    clear(job.work, besides=(PLAN, RECEIPTS))
    job.work.put(ATTEMPT, attempt.model_dump_json().encode())
    return job


def clear(work: Folder, besides: Sequence[str] = ()) -> None:
    work.remove(ATTEMPT)  # First, so that what a kill leaves of the rest does not count.
    for name in work.names():
        if name not in besides:
            work.remove(name)


def _earlier(work: Folder) -> Attempt | None:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return Attempt.model_validate_json(work.read(ATTEMPT))
    return None


def _change(before: Attempt, now: Attempt) -> str | None:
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
    if (before.algorithm, before.files) != (now.algorithm, now.files):
        return "maskmill or the order of the inputs has changed"
    return "the machine has restarted" if before.boot != now.boot else None


def _boot() -> str:
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return str(psutil.boot_time())


def bytes_in(folder: Folder) -> int:
    return sum((folder.path / name).lstat().st_size for name in files_under(folder.path))
