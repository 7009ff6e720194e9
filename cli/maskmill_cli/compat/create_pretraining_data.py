"""BERT's and ALBERT's create_pretraining_data.py."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from maskmill.data.dataset import Dataset
from maskmill.data.shards import block_count, tfrecord
from maskmill.data.shards.tfrecord import framing
from maskmill.errors import InputError
from maskmill.events import Listener
from maskmill.specs.data import PrepareSpec
from maskmill.storage.folder import local_path
from maskmill.storage.listing import expand
from maskmill.storage.local_folder import LocalFolder
from maskmill_cli.compat import OldCommandLine
from maskmill_cli.compat.old_flags import Script, announce, comma_list
from maskmill_cli.data import commands as data_commands
from maskmill_cli.reports import Report

_SCRIPT = Script(
    honoured={
        **dict.fromkeys(("input_file", "output_file", "vocab_file", "spm_model_file"), ""),
        "do_lower_case": True,
        "do_whole_word_mask": False,
        "max_seq_length": 128,
        "max_predictions_per_seq": 20,
        "random_seed": 12345,
        "dupe_factor": 10,
        "masked_lm_prob": 0.15,
        "short_seq_prob": 0.1,
        "ngram": 1,
        "random_next_sentence": False,
    },
    required=("input_file", "output_file"),
    meaningless={"input_file_mode": "r"},
    refused={
        "codes_file": (
            "",
            "Make a BPE tokenizer.json (`maskmill vocab --algorithm bpe`), and give it as --vocab_file.",
        ),
        "do_permutation": (False, "ALBERT's released models were trained without it. Leave it out."),
        "favor_shorter_ngram": (True, "A run of n words always has the weight 1/n. Leave it out, or change --ngram."),
        "bert_model": ("", "Give that model's name as --vocab_file."),
    },
)
_ALBERT_FLAGS = (
    "spm_model_file",
    "ngram",
    "random_next_sentence",
    "favor_shorter_ngram",
    "do_permutation",
    "input_file_mode",
)
_ALBERT_DEFAULTS = {"max_seq_length": 512, "dupe_factor": 40, "do_whole_word_mask": True, "ngram": 3}


def run(line: OldCommandLine, listener: Listener) -> Report:
    given = _SCRIPT.parse(line.words, listener)
    named = {word.lstrip("-").partition("=")[0] for word in line.words if word.startswith("-")}
    is_albert = any({flag, f"no{flag}"} & named for flag in _ALBERT_FLAGS)
    old = {**_SCRIPT.honoured, **(_ALBERT_DEFAULTS if is_albert else {}), **given}
    if not (tokenizer := old["spm_model_file"] or old["vocab_file"]):
        raise InputError("--vocab_file is required.")
    inputs, outputs = comma_list(old["input_file"]), [local_path(name) for name in comma_list(old["output_file"])]
    _require_usable(outputs, [*inputs, tokenizer] if local_path(tokenizer).is_file() else inputs)
    # A tokenizer.json has its own normalizer, and ALBERT strips accents from cased text too.
    casing = None if tokenizer.endswith(".json") and "do_lower_case" not in given else old["do_lower_case"]
    values = {
        "inputs": inputs,
        "tokenizer": tokenizer,
        "out": f"{outputs[0]}-data",
        "recipe": "albert" if is_albert and not old["random_next_sentence"] else "bert",
        "format": "tfrecord",
        "input_format": "text",
        "lowercase": casing,
        "strip_accents": bool(old["spm_model_file"]) or casing,
        "whole_word": old["do_whole_word_mask"],
        "ngram": old["ngram"] if is_albert else None,
        "max_predictions": min(old["max_predictions_per_seq"], old["max_seq_length"]),
        "mask_prob": old["masked_lm_prob"],
        **{name: old[name] for name in ("max_seq_length", "dupe_factor", "short_seq_prob")},
        "seed": old["random_seed"],
        "split_sentences": False,
        "eval_fraction": 0,
        "on_error": "skip",
    }
    scratch = LocalFolder(outputs[0].with_name(f".{outputs[0].name}.maskmill"))
    spec = PrepareSpec.parse({**announce("prepare", values, listener), "out": str(scratch), "overwrite": True})
    prepared = data_commands.prepare(spec, listener)
    with scratch.claim():
        total = _deal(Dataset(str(scratch)), outputs)
        for name in scratch.names():
            scratch.remove(name)
    scratch.path.rmdir()
    data = {**prepared.data, "dataset": None, "output_files": list(map(str, outputs))}
    return Report(
        data, "\n".join([*prepared.text.splitlines()[1:], f"Wrote {total} total instances to {old['output_file']}"])
    )


def _require_usable(outputs: Sequence[Path], inputs: Sequence[str]) -> None:
    targets = {path.resolve() for path in outputs}
    if not outputs or len(targets) < len(outputs) or any(map(Path.is_dir, outputs)):
        raise InputError("--output_file names a folder, or a file twice.", "Give each file's own name.")
    for path in (path for name in inputs for path in expand(name, outputs[0].resolve(), lambda found: found)):
        if Path(path).resolve() in targets:
            raise InputError(f"{path} is both read and written.", "Choose another --output_file.")
    if other := next((path for path in outputs if path.suffix.lower() in (".hdf5", ".h5")), None):
        raise InputError(
            f"{other}: we read HDF5, and write TFRecords.", "Name it .tfrecord, or use `maskmill prepare`."
        )


def _records(dataset: Dataset) -> Iterator[memoryview]:
    """Yield the framed records, and delete each shard once it is read, so the disk need not hold them twice."""
    split = dataset.split("train")
    for shard in split.shards:
        for block in range(block_count(shard, split)):
            data = tfrecord.block_bytes(dataset.folder, shard.path, block)
            starts = np.zeros(split.block_rows + 1, np.int64)
            count, _ = framing.find_records(np.frombuffer(data, np.uint8), starts)
            yield from (memoryview(data)[start:end] for start, end in itertools.pairwise(starts[: count + 1].tolist()))
        dataset.folder.remove(shard.path)


def _deal(dataset: Dataset, outputs: Sequence[Path]) -> int:
    """Share the records evenly among the output files, and return how many there are."""
    total, records = dataset.split("train").rows, _records(dataset)
    for number, path in enumerate(outputs):
        with LocalFolder(path.parent).writer(path.name) as file:
            file.writelines(itertools.islice(records, len(range(number, total, len(outputs)))))
    return total
