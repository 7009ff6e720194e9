"""What may be written over in an output folder. We only ever delete files with names of our own."""

import re
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from maskmill.data.dataset import Dataset
from maskmill.data.manifest import INDEX_FOLDER, MANIFEST, TOKENIZER_FOLDER, WORK_FOLDER, Manifest, Shard, Split
from maskmill.data.shards.tfrecord import index_path
from maskmill.errors import InputError
from maskmill.events import Listener, Progress
from maskmill.phrases import flag_of
from maskmill.specs.data import ExampleSettings, PrepareSpec
from maskmill.storage.folder import Folder
from maskmill.tokenizer.info import TokenizerInfo

_SPLITS = ("train", "eval")
_SHARD_NAME = re.compile(r"part-\d+-of-\d+\.(parquet|tfrecord|tfrecord\.gz|hdf5)")


def content_settings(spec: ExampleSettings) -> dict[str, Any]:
    """The resolved settings that decide a dataset's content."""
    settings = spec.model_dump(mode="json", include=set(ExampleSettings.model_fields))
    # Left out while unused, so that datasets that are older than these keep their fingerprints.
    for name in ("eval_mask_prob", "reverse_complement", "repeat_weight", "eval_records"):
        if settings[name] == ExampleSettings.model_fields[name].default and spec.recipe != "dna":
            del settings[name]
    return {**settings, "max_predictions": spec.prediction_cap}


def protected_fingerprint(out: Folder, spec: PrepareSpec, tokenizer: TokenizerInfo) -> str | None:
    """Refuse a folder that holds something else. Returns the fingerprint of a dataset that may be the same one."""
    if spec.overwrite:
        return None
    if out.exists(MANIFEST):
        try:
            existing = Manifest.read(out)
        except InputError:
            out.require_empty(overwrite=False)
        changes = [
            f"{flag_of(name)} {existing.spec.get(name)}"
            for name, value in content_settings(spec).items()
            if existing.spec.get(name) != value
        ]
        if changes or existing.tokenizer != tokenizer:
            raise InputError(
                f"{out} holds a dataset made with {', '.join(changes) or 'another tokenizer'}. Choose another --out, "
                "or pass --overwrite."
            )
        return existing.fingerprint
    unfinished = out.exists(WORK_FOLDER) and {name for name in out.names() if not name.endswith(".partial")} <= {
        WORK_FOLDER,
        TOKENIZER_FOLDER,
        INDEX_FOLDER,
        *_SPLITS,
    }
    out.require_empty(overwrite=unfinished)
    return None


def first_damage(out: Folder, listener: Listener, by_checksum: bool) -> str | None:
    """Say what is wrong with the finished dataset's first file that is missing or changed, if there is one."""
    dataset = Dataset(str(out))
    try:
        _ = dataset.tokenizer
    except InputError:
        return f"{TOKENIZER_FOLDER}/ is missing or damaged"
    shards = [(split, shard) for split in dataset.manifest.splits.values() for shard in split.shards]

    def damage(split: Split, shard: Shard) -> str | None:
        for path in (shard.path, index_path(shard.path)) if split.format == "tfrecord" else (shard.path,):
            if not out.exists(path):
                return f"{path} is missing"
        is_changed = out.size(shard.path) != shard.bytes or (by_checksum and out.sha256(shard.path) != shard.sha256)
        return f"{shard.path} is damaged" if is_changed else None

    pool = ThreadPoolExecutor(8)
    try:
        for done, found in enumerate(pool.map(damage, *zip(*shards, strict=True)), 1):
            if found:
                return found
            if by_checksum:
                listener(Progress("Checking", done, len(shards), "shards"))
    finally:
        pool.shutdown(cancel_futures=True)
    return None


def remove_shards(out: Folder, keep: Container[str]) -> None:
    """Remove the shards and indexes of an earlier dataset or attempt."""
    for split in _SPLITS:
        for folder in (out / split, out / INDEX_FOLDER / split):
            folder.remove_partials()
            for name in folder.names():
                shard = name.removesuffix(".offsets")
                if _SHARD_NAME.fullmatch(shard) and f"{split}/{shard}" not in keep:
                    folder.remove(name)
