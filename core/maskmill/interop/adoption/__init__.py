"""`adopt`: make a dataset of records that another program wrote, with links to them and no copy."""

import functools
import hashlib
import json
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from maskmill.data.manifest import INDEX_FOLDER, MANIFEST, TOKENIZER_FOLDER, Adoption, Layout, Manifest, Shard, Split
from maskmill.data.shards.tfrecord import index_path
from maskmill.errors import InputError
from maskmill.events import Listener, Notice, Progress
from maskmill.interop.adoption.agreement import layout_of, require_one_vocabulary, require_same_kind
from maskmill.interop.adoption.inventory import Inventory, RecordFile, take_inventory
from maskmill.phrases import Phrase
from maskmill.specs.data import AdoptSpec
from maskmill.storage.listing import expand
from maskmill.storage.local_folder import LocalFolder
from maskmill.system.machine import usable_cores
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.loading import load_tokenizer

_NOT_RECORDS = re.compile(r"(?i)(readme|licen[cs]e)|.*\.(txt|json|md|model|log)")
_OUR_LINK = re.compile(r"part-\d+-of-\d+\.(tfrecord|tfrecord\.gz|hdf5)")


def adopt(spec: AdoptSpec, listener: Listener, replace_other: bool = False) -> Manifest:
    """Check the records, link to them from `spec.out`, and return the manifest.

    `replace_other` replaces what the folder holds, as `overwrite` does, unless that is these same records.
    """
    out = LocalFolder.at(spec.out)
    tokenizer = load_tokenizer(spec.tokenizer, spec.lowercase, spec.strip_accents) if spec.tokenizer else None
    files = _find(spec, out)
    with out.claim():
        if not spec.overwrite and (existing := _unchanged(out, files, tokenizer)):
            listener(Notice(f"{out} already holds these records, and was left as it is."))
            return existing
        out.require_empty(spec.overwrite or replace_other)
        layouts = {split: layout_of(own, tokenizer) for split, own in files.items()}
        require_same_kind(files, layouts)
        inventories = _read_all(files, layouts, tokenizer, listener)
        require_one_vocabulary([each for own in inventories.values() for each in own], tokenizer)
        return _write(out, layouts, inventories, tokenizer)


def _find(spec: AdoptSpec, out: LocalFolder) -> dict[str, list[RecordFile]]:
    """Return the files of each split."""

    def sift(found: list[Path]) -> list[Path]:
        return [path for path in found if not _NOT_RECORDS.fullmatch(path.name)]

    def paths(names: Sequence[str]) -> list[Path]:
        found = (Path(path).resolve() for name in names for path in expand(name, out.path.resolve(), sift))
        return list(dict.fromkeys(found))

    held_out = paths(spec.eval_input)
    splits = {"train": [path for path in paths(spec.inputs) if path not in held_out], "eval": held_out}
    if not splits["train"]:
        cause = Phrase("{}: every file is also an {eval_input}.", ", ".join(spec.inputs))
        raise InputError(cause, "Leave some for training.")
    if inside := next((path for own in splits.values() for path in own if out.path.resolve() in path.parents), None):
        cause = Phrase("{} is inside {out}.", inside, out=str(out))
        raise InputError(cause, "Choose a folder of its own for the dataset.")
    # A script that was given more outputs than it had examples leaves empty ones.
    found = {
        split: [RecordFile.at(path) for path in own if path.stat().st_size] for split, own in splits.items() if own
    }
    if empty := next((split for split, own in found.items() if not own), None):
        raise InputError(f"{splits[empty][0]} is empty.", "Name files that hold records.")
    return found


def _unchanged(out: LocalFolder, files: dict[str, list[RecordFile]], tokenizer: Tokenizer | None) -> Manifest | None:
    """Return the folder's manifest if it is of these files as they are, which saves reading them again."""
    existing = Manifest.read(out) if out.exists(MANIFEST) else None
    if not (existing and existing.adopted and existing.tokenizer == (tokenizer and tokenizer.info)):
        return None
    linked = {name: [(out.path / s.path).resolve() for s in split.shards] for name, split in existing.splits.items()}
    if linked != {name: [file.path for file in own] for name, own in files.items()}:
        return None
    made = (out.path / MANIFEST).stat().st_mtime_ns
    return existing if all(path.stat().st_ctime_ns < made for own in linked.values() for path in own) else None


def _read_all(
    files: dict[str, list[RecordFile]], layouts: dict[str, Layout], tokenizer: Tokenizer | None, listener: Listener
) -> dict[str, list[Inventory]]:
    """Take the files' inventories in threads. The first failure stops the others at their next block."""
    done, total = 0, sum(file.path.stat().st_size for own in files.values() for file in own)
    lock, stopped = threading.Lock(), threading.Event()

    def advance(count: int) -> None:
        nonlocal done
        if stopped.is_set():
            raise InterruptedError
        with lock:
            done += count
            listener(Progress("Reading", done, total, "bytes"))

    with ThreadPoolExecutor(min(8, usable_cores())) as pool:
        try:
            read = functools.partial(take_inventory, tokenizer=tokenizer, advance=advance)
            return {split: list(pool.map(read, own, [layouts[split]] * len(own))) for split, own in files.items()}
        finally:
            stopped.set()


def _link(out: LocalFolder, split: str, found: Sequence[Inventory]) -> list[Shard]:
    """Link to a split's files under shards' names, write their indexes, and return their entries."""
    shards = []
    (out.path / split).mkdir(exist_ok=True)
    for number, each in enumerate(found):
        path = f"{split}/part-{number:05}-of-{len(found):05}.{each.file.suffix}"
        out.remove(path)
        (out.path / path).symlink_to(each.file.path)
        if each.index:
            out.put(index_path(path), each.index)
        shards.append(Shard(path=path, bytes=out.size(path), sha256=each.sha256, **each.counts))
    return shards


def _write(
    out: LocalFolder, layouts: dict[str, Layout], inventories: dict[str, list[Inventory]], tokenizer: Tokenizer | None
) -> Manifest:
    """Replace any earlier links with the new ones, and write the manifest last."""
    out.remove(MANIFEST)
    for split in ("train", "eval"):
        for name in (out / split).names():
            if _OUR_LINK.fullmatch(name) and (out.path / split / name).is_symlink():
                out.remove(f"{split}/{name}")
                (out / INDEX_FOLDER / split).remove(f"{name}.offsets")
    if tokenizer:
        tokenizer.save(out / TOKENIZER_FOLDER)
    splits = {}
    for name, layout in layouts.items():
        shards = _link(out, name, inventories[name])
        masking = layout.masking
        if not masking.dynamic:
            rate = sum(shard.predictions for shard in shards) / sum(shard.tokens for shard in shards)
            masking = masking.model_copy(update={"probability": round(rate, 3)})
        splits[name] = Split(**{**dict(layout), "masking": masking}, shards=shards)
    train = splits["train"]
    checksums = {name: [shard.sha256 for shard in split.shards] for name, split in splits.items()}
    content = [tokenizer and tokenizer.info.sha256, checksums]
    manifest = Manifest(
        fingerprint=hashlib.sha256(json.dumps(content).encode()).hexdigest(),
        spec={"recipe": _recipe(train), **train.model_dump(include={"format", "max_seq_length", "max_predictions"})},
        tokenizer=tokenizer.info if tokenizer else None,
        adopted=Adoption(largest_id=max(each.largest_id for own in inventories.values() for each in own)),
        notes=_notes(splits, inventories["train"][0].file),
        splits=splits,
    )
    out.put(MANIFEST, manifest.to_json())
    return manifest


def _recipe(layout: Layout) -> str:
    """Return the recipe that makes records like these."""
    if not layout.has_pairs:
        return "roberta"
    if "token_boundary" in layout.features:
        return "albert"
    return "mlperf" if (layout.max_seq_length, layout.max_predictions) == (512, 76) else "bert"


def _notes(splits: dict[str, Split], first: RecordFile) -> list[str]:
    notes = ["The dataset links to the records, so they must stay where they are."]
    if unread := sorted(first.widths.keys() - set(splits["train"].features)):
        notes.append(f"These features are not read: {', '.join(unread)}.")
    for name, split in splits.items():
        if not split.masking.dynamic and not any(shard.predictions for shard in split.shards):
            notes.append(f"Nothing is masked in the {name} split.")
    return notes
