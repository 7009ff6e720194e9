"""What an output folder already holds: whether it may be written over, and whether its dataset is intact."""

from concurrent.futures import ThreadPoolExecutor

from maskmill.data.dataset import Dataset
from maskmill.data.manifest import INDEX_FOLDER, MANIFEST, TOKENIZER_FOLDER, WORK_FOLDER, Manifest, Shard, Split
from maskmill.data.shards import FORMATS
from maskmill.errors import InputError
from maskmill.events import Listener, Progress
from maskmill.phrases import Phrase, Setting, joined
from maskmill.specs.data import ExampleSettings
from maskmill.storage.folder import Folder
from maskmill.tokenizer.info import TokenizerInfo
from maskmill_pipeline.stages.plan import content_settings


def protected_fingerprint(out: Folder, spec: ExampleSettings, tokenizer: TokenizerInfo) -> str | None:
    """Refuse a folder that holds something else. Return the fingerprint of a dataset that may be the same one."""
    if out.exists(MANIFEST):
        try:
            existing = Manifest.read(out)
        except InputError:
            out.require_empty(overwrite=False)
        changes = [
            Phrase("no {}", Setting(name)) if existing.spec.get(name) is None else Setting(name, existing.spec[name])
            for name, value in content_settings(spec).items()
            if existing.spec.get(name) != value
        ]
        if changes or existing.tokenizer != tokenizer:
            raise InputError(
                Phrase("{} holds a dataset made with {}.", out, joined(", ", changes) or "another tokenizer"),
                Phrase("Choose another {out}, or pass {overwrite}.", overwrite=True),
            )
        return existing.fingerprint
    ours = {WORK_FOLDER, TOKENIZER_FOLDER, INDEX_FOLDER, "train", "eval"}
    unfinished = out.exists(WORK_FOLDER) and all(name in ours or name.endswith(".partial") for name in out.names())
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
        for path in (shard.path, *FORMATS[split.format].side_files(shard.path)):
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
