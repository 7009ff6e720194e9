"""Fuzz a parser of core with atheris: `python -m tests.fuzz.core_parsers TARGET CORPUS_FOLDER [libFuzzer's flags]`.

A parser must give a result or its own kind of error, in bounded time and memory. Kernels run as plain Python, which
checks their bounds and shows the fuzzer their branches. Put a real file or two in the corpus folder to start from.
"""

import contextlib
import gzip
import io
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

os.environ["NUMBA_DISABLE_JIT"] = "1"

import atheris
import numpy as np

with atheris.instrument_imports(include=["maskmill"]):
    from maskmill import InputError
    from maskmill.data.dataset import Dataset
    from maskmill.data.inspection.decoding import decode_examples
    from maskmill.data.inspection.verify import verify
    from maskmill.data.shards.tfrecord import framing, gzip_ranges
    from maskmill.interop.adoption.agreement import layout_of
    from maskmill.interop.adoption.inventory import RecordFile, take_inventory
    from maskmill.model_files import tf_checkpoint
    from maskmill.storage.local_folder import LocalFolder
    from maskmill.system.scratch import scratch_folder
    from maskmill.tokenizer.loading import load_tokenizer

framing.load_uint64 = lambda data, at: data[at : at + 8].view("<u8")[0]  # An intrinsic has no Python form.


def records(data, folder):
    """A file of TFRecords, plain or gzip."""
    (folder / "records").write_bytes(data)
    file = RecordFile.at(folder / "records")
    take_inventory(file, layout_of([file], None), None, lambda _: None)


def payloads(data, folder):
    """`tf.train.Example`s between the separators, which get good frames."""
    framing.masked_crc = lambda *_: 0  # It would take most of the time.
    framed = []
    for payload in data.split(b"\xfe\xfe\xfe")[:4]:
        framed.append(record := np.frombuffer(bytearray(12) + payload + bytes(4), np.uint8))
        framing.frame(record, 12, len(record) - 4)
    records(b"".join(framed), folder)


def gzip_range(data, folder):
    """Two bytes that choose a range, then a gzip file. What Python's own reader accepts must give the same bytes."""
    start, end = sorted(7 * byte for byte in data[:2].ljust(2))
    expected = None
    with contextlib.suppress(Exception):
        expected = gzip.decompress(data[2:])[start:end]
    try:
        ours = gzip_ranges.read_range(io.BytesIO(data[2:]), object(), start, end)
    except ValueError as error:
        ours = expected if "header" in str(error) else None  # zlib checks a header more strictly than Python does.
    assert not expected or ours == expected


def checkpoint(data, folder):
    """An index, a separator, and the file of tensors."""
    index, _, tensors = data.partition(b"\xfe\xfe\xfe")
    (folder / "a.index").write_bytes(index)
    (folder / "a.data-00000-of-00001").write_bytes(tensors)
    tf_checkpoint._checksum = lambda _: mock.ANY  # Or nearly every change would end there.
    bundle = tf_checkpoint.TensorBundle(folder / "a.index")
    for key in bundle.variable_names():
        with contextlib.suppress(InputError):
            bundle.tensor(key)


def sentencepiece(data, folder):
    (folder / "spiece.model").write_bytes(data)
    tokenizer = load_tokenizer(str(folder / "spiece.model"))
    tokenizer.backend.encode("".join(map(chr, range(1, 0x180))))
    tokenizer.save(LocalFolder(folder / "saved"))


def manifest(data, folder):
    """A manifest for the shards of tests/stored/1/tfrecord, or of tests/stored/1/parquet."""
    name = "tfrecord" if b"tfrecord" in data else "parquet"
    if not (folder / name).exists():
        shutil.copytree(Path(__file__).parents[1] / "stored/1" / name, folder / name)
    (folder / name / "manifest.json").write_bytes(data)
    verify(Dataset(str(folder / name), checked=False))
    decode_examples(Dataset(str(folder / name)), "eval", 2)


TARGETS = {each.__name__: each for each in (records, payloads, gzip_range, checkpoint, sentencepiece, manifest)}


def main():
    target = TARGETS[sys.argv[1]]
    with scratch_folder() as folder:

        def run(data):
            with contextlib.suppress(InputError):
                target(data, folder)

        atheris.Setup(sys.argv[:1] + sys.argv[2:], run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
