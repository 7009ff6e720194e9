"""Going on from what an unfinished attempt left in the work folder.

Scan's and Tokenize's files count if the settings and the input files are as they were. A shard counts on its own
evidence: a receipt with this plan's fingerprint, and its checksum.
"""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from maskmill.data.manifest import ALGORITHM_VERSION, MANIFEST, WORK_FOLDER, Manifest
from maskmill.data.unfinished import HEARTBEAT, PLAN, RECEIPTS, Outline
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase, Setting
from maskmill.storage.folder import Folder
from maskmill.storage.local_folder import LocalFolder
from maskmill.system.machine import boot_id
from maskmill_pipeline.corpus.files import UNIT_LIST, Input, WorkUnit
from maskmill_pipeline.stages.folders import DATAFLOW, ORIGIN, SCANNED, SPILL, TEXT, UNITS, WRITING, Folders
from maskmill_pipeline.stages.plan import content_settings
from maskmill_pipeline.stages.preparation import Preparation

_SCRATCH_LAYOUT = 2  # Raise it with any change to the files that Scan and Tokenize leave.
# With their values when they are unused.
_LATER_SETTINGS: dict[str, Any] = {
    "separator": None,
    "header": None,
    "quoting": None,
    "exclude": [],
    "strip_markup": False,
    "join_lines": False,
}


class Origin(BaseModel):
    """What the scratch files were made from. It is stored beside them, to tell whether they still apply."""

    algorithm: int
    layout: int
    boot: str  # Scratch files are not synced to the disk, so none is trusted after the machine has restarted.
    settings: dict[str, Any]
    tokenizer: str
    files: list[tuple[int, str, int, str]]  # Source, path, size and stamp.
    split_size: int


def boot_of(folders: Folders) -> str:
    return boot_id() if isinstance(folders.scratch, LocalFolder) else ""


def files_of(inputs: Sequence[Input]) -> list[tuple[int, str, int, str]]:
    return [
        (source, path, size, item.stamps[path])
        for source, item in enumerate(inputs)
        for path, size in item.files.items()
    ]


def origin_of(preparation: Preparation, inputs: Sequence[Input]) -> Origin:
    reading = preparation.scan.corpus.model_dump(exclude={"inputs", "max_skipped"})
    # Left out while unused, so that scratch files that are older than these settings are still known as the same.
    reading = {name: value for name, value in reading.items() if (name, value) not in _LATER_SETTINGS.items()}
    own = {
        "exchange": "spill" if preparation.spills else "shuffle",
        "held_out_inputs": len(preparation.held_out_inputs),
    }
    if clusters := preparation.scan.purpose.dna.clusters:
        own["clusters"] = clusters.sha256[:12]
    return Origin(
        algorithm=preparation.plan.algorithm_version,
        layout=_SCRATCH_LAYOUT,
        boot=boot_of(preparation.folders),
        settings={**content_settings(preparation.examples), **reading, **own},
        tokenizer=preparation.plan.tokenizer.sha256,
        files=files_of(inputs),
        split_size=preparation.unit_size,
    )


def is_unchanged(folders: Folders, origin: Origin) -> bool:
    return (earlier := _earlier(folders.scratch)) is not None and not _change(earlier, origin)


def stored_algorithm_version(folders: Folders) -> int:
    """Return the version of the algorithm that made the folder's dataset, finished or not."""
    if folders.out.exists(MANIFEST):
        return Manifest.read(folders.out).algorithm_version
    with contextlib.suppress(FileNotFoundError, ValueError):
        return Outline.model_validate_json(folders.work.read(PLAN)).algorithm_version
    return earlier.algorithm if (earlier := _earlier(folders.scratch)) else ALGORITHM_VERSION


def begin(folders: Folders, origin: Origin, listener: Listener) -> int:
    """Keep the scratch files that still apply, or clear them and say why. Return the size of their units."""
    if earlier := _earlier(folders.scratch):
        if not (change := _change(earlier, origin)):
            listener(Notice(f"Going on with the unfinished attempt in {folders.out}."))
            return earlier.split_size
        message = Phrase("Since the unfinished attempt in {}, {}. Reading the text again.", folders.out, change)
        listener(Notice(message, warning=True))
    clear(folders)
    folders.scratch.put(ORIGIN, origin.model_dump_json().encode())
    return origin.split_size


def forget_other_division(scratch: Folder, units: Sequence[WorkUnit]) -> None:
    """Remove what was read in other units than these, as with other workers for a compressed file."""

    def ranges(some: Sequence[WorkUnit]) -> list[list[tuple[str, int, int, float]]]:
        return [
            [(span.path, span.start, span.end, span.division.growth if span.division else 0) for span in unit.spans]
            for unit in some
        ]

    if scratch.exists(UNITS) and ranges(UNIT_LIST.validate_json(scratch.read(UNITS))) != ranges(units):
        for name in (SCANNED, TEXT, SPILL):
            scratch.remove(name)


def clear(folders: Folders) -> None:
    """Remove the scratch files, but not the receipts, which can be checked, nor what other commands look for."""
    folders.scratch.remove(ORIGIN)  # First, so that what a kill leaves of the rest does not count.
    for folder in {folders.scratch, folders.work}:
        for name in folder.names():
            if name not in (RECEIPTS, HEARTBEAT, DATAFLOW, WRITING) and not name.startswith(f".{HEARTBEAT}"):
                folder.remove(name)


def remove_work(folders: Folders) -> None:
    clear(folders)
    folders.out.remove(WORK_FOLDER)
    with contextlib.suppress(OSError):  # An output on a disk needs no cache, and there may be no home to hold one.
        folders.own_cache.remove("")


@contextlib.contextmanager
def cleaning_up_after_failure(folders: Folders, last_file: str) -> Iterator[None]:
    """After a refusal or an interruption, remove the scratch files that no later command could use."""
    was_begun = len(folders.out.names()) > 1 and folders.out.exists(WORK_FOLDER) and not folders.out.exists(last_file)
    try:
        yield
    except InputError:
        if folders.work.exists(DATAFLOW):  # The fault may be our credentials, and the job there still need its files.
            raise
        # Trying again unchanged cannot help. But the work folder is what marks half-made shards as ours.
        if was_begun or folders.work.exists(PLAN) or folders.work.exists(WRITING):
            clear(folders)
        else:
            remove_work(folders)
        raise
    except KeyboardInterrupt:
        if not (was_begun or folders.scratch.exists(SCANNED) or folders.work.exists(DATAFLOW)):
            remove_work(folders)
        raise


def is_finished(folders: Folders, origin: Origin, fingerprint: str) -> bool:
    """Return whether the dataset with this fingerprint is known, without reading, to be that of these files."""
    with contextlib.suppress(OSError):
        if _memory(folders).read_text() == _summary(origin, fingerprint):
            return True
    with contextlib.suppress(FileNotFoundError):  # It was finished while no command was there to clean up.
        planned = Outline.model_validate_json(folders.work.read(PLAN)).fingerprint
        return planned == fingerprint and is_unchanged(folders, origin)
    return False


def remember(folders: Folders, origin: Origin, fingerprint: str) -> None:
    """Note in the machine's cache what the dataset was made from, as it holds no paths or times itself.

    Without the note, the same command would read the text again to find out.
    """
    with contextlib.suppress(OSError):
        LocalFolder(_memory(folders).parent).put(_memory(folders).name, _summary(origin, fingerprint).encode())


def _memory(folders: Folders) -> Path:
    return folders.own_cache.path.with_suffix(".done")


def _summary(origin: Origin, fingerprint: str) -> str:
    content = origin.model_dump_json(exclude={"boot": True, "split_size": True, "settings": {"exchange"}})
    return f"{fingerprint} {hashlib.sha256(content.encode()).hexdigest()}"


def _earlier(work: Folder) -> Origin | None:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return Origin.model_validate_json(work.read(ORIGIN))
    return None


def _change(before: Origin, now: Origin) -> str | None:
    """Describe the first difference, if there is one."""
    for name in {**before.settings, **now.settings}:
        if (old := before.settings.get(name)) != (new := now.settings.get(name)):
            if name == "held_out_inputs":
                return Phrase("{eval_input} has changed")
            return Phrase("{} went from {} to {}", Setting(name), old, new)
    if before.tokenizer != now.tokenizer:
        return "the tokenizer has changed"
    old_files, new_files = ({file[1]: file for file in origin.files} for origin in (before, now))
    for path in {**old_files, **new_files}:
        if old_files.get(path) != new_files.get(path):
            return f"{path} {'is new' if path not in old_files else 'has changed' if path in new_files else 'is gone'}"
    if (before.algorithm, before.layout, before.files) != (now.algorithm, now.layout, now.files):
        return "maskmill or the order of the inputs has changed"
    return "the machine has restarted" if before.boot != now.boot else None
