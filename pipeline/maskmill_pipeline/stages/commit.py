"""Commit: the two moments at which the output folder changes as a whole. We delete only files with our own names."""

import contextlib
import re
from collections.abc import Iterable

from maskmill.data.manifest import ALGORITHM_VERSION, INDEX_FOLDER, MANIFEST, TOKENIZER_FOLDER, Manifest
from maskmill.data.unfinished import PLAN, Receipt
from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.storage.folder import Folder
from maskmill_pipeline.stages.folders import Folders
from maskmill_pipeline.stages.plan import DatasetPlan
from maskmill_pipeline.stages.reporting import AlreadyPreparedError

_SHARD_NAME = re.compile(r"part-\d+-of-\d+\.(parquet|tfrecord|tfrecord\.gz|hdf5)")


def store_plan(folders: Folders, plan: DatasetPlan, existing_fingerprint: str | None, repairs: bool) -> None:
    """Store the tokenizer and the plan. An earlier dataset is given up only here, once Scan has accepted the text."""
    if existing_fingerprint == plan.fingerprint and not repairs:
        raise AlreadyPreparedError
    if existing_fingerprint not in (None, plan.fingerprint):
        is_older = Manifest.read(folders.out).algorithm_version < ALGORITHM_VERSION
        cause = "other text, or by an earlier maskmill that read it otherwise" if is_older else "other text"
        raise InputError(
            f"{folders.out} holds a dataset made from {cause}.",
            Phrase("Choose another {out}, or pass {overwrite}.", overwrite=True),
        )
    with contextlib.suppress(FileNotFoundError):
        if folders.work.read(PLAN) == plan.to_json():  # A late second run of this step must not undo the manifest.
            return
    folders.out.remove(MANIFEST)
    for name in (folders.scratch / TOKENIZER_FOLDER).names():
        (folders.out / TOKENIZER_FOLDER).put(name, (folders.scratch / TOKENIZER_FOLDER).read(name))
    folders.work.put(PLAN, plan.to_json())  # Last: a follower starts on it.


def commit(folders: Folders, plan: DatasetPlan, receipts: Iterable[Receipt]) -> None:
    """Write the manifest. It is made from the receipts that Build passed on, never from a listing of the folder."""
    by_path = {receipt.shard.path: receipt for receipt in receipts}
    ordered = {name: [by_path[path] for path in planned.shards] for name, planned in plan.splits.items()}
    for split, folder in _shard_folders(folders.out):  # An earlier dataset may have had other shards.
        for name in folder.names():
            shard = name.removesuffix(".offsets")
            if _SHARD_NAME.fullmatch(shard) and f"{split}/{shard}" not in by_path:
                folder.remove(name)
    folders.out.put(MANIFEST, plan.as_manifest(ordered).to_json())


def remove_partials(out: Folder) -> None:
    """Remove what killed writers left half done. Commit cannot, as a second copy of a step may still be writing."""
    for folder in (out, out / TOKENIZER_FOLDER, *(folder for _, folder in _shard_folders(out))):
        folder.remove_partials()


def _shard_folders(out: Folder) -> list[tuple[str, Folder]]:
    return [(split, parent / split) for split in ("train", "eval") for parent in (out, out / INDEX_FOLDER)]
