"""Damaged files of the kinds that fuzzing found. Each is read rightly, or refused in a sentence."""

import gzip
import io
import struct

import numpy as np
import pytest

from maskmill.data.shards.tfrecord.framing import masked_crc
from maskmill.data.shards.tfrecord.gzip_ranges import read_range
from maskmill.model_files.tf_checkpoint import TensorBundle
from maskmill.tokenizer.sentencepiece_model import UnigramModel
from tests.refusals import refused


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def checksum(data):
    return int(masked_crc(np.frombuffer(data, np.uint8), 0, len(data)))


@pytest.mark.parametrize("zeros", [1, 40_000])
def test_zeros_between_gzip_members_hide_nothing(zeros):
    packed = gzip.compress(b"first ") + bytes(zeros) + gzip.compress(b"second") + bytes(zeros)
    assert read_range(io.BytesIO(packed), object(), 0, 100) == gzip.decompress(packed) == b"first second"


def write_checkpoint(folder, shape, extra=b""):
    """It has one tensor, `weight`, of two floats."""

    def block(*entries):
        rows = b"".join(b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in entries)
        content = rows + struct.pack("<IIB", 0, 1, 0)
        return content + struct.pack("<I", checksum(content))

    (folder / "a.data-00000-of-00001").write_bytes(data := struct.pack("<2f", 1, 2))
    entry = field(1, 1) + field(2, shape) + field(5, len(data)) + field(6, checksum(data)) + extra
    tensors = block((b"", field(1, 1)), (b"weight", entry))
    index = block((b"x", varint(0) + varint(len(tensors) - 5)))
    footer = (bytes(2) + varint(len(tensors)) + varint(len(index) - 5)).ljust(40, b"\0")
    (folder / "a.index").write_bytes(tensors + index + footer + bytes.fromhex("57fb808b247547db"))
    return folder / "a.index"


def test_a_changed_name_in_a_checkpoints_index_is_noticed(tmp_path):
    index = write_checkpoint(tmp_path, field(2, field(1, 2)))
    assert TensorBundle(index).tensor("weight").tolist() == [1, 2]
    index.write_bytes(index.read_bytes().replace(b"weight", b"weighu"))
    with refused(r"a\.index is damaged"):
        TensorBundle(index)


@pytest.mark.parametrize(
    ("shape", "extra"),
    [
        (b"\xff", b""),
        (field(2, 2), b""),
        (field(2, field(1, b"two")), b""),
        (field(2, field(1, 2)) + field(2, field(1, 1)) * 70, b""),
        (field(2, field(1, 2)), field(4, b"offset")),
    ],
    ids=["no message", "a number for a message", "text for a size", "71 dimensions", "text for an offset"],
)
def test_a_malformed_entry_of_a_checkpoint_is_refused(tmp_path, shape, extra):
    with refused("is damaged"):
        TensorBundle(write_checkpoint(tmp_path, shape, extra)).tensor("weight")


def character_map(*units):
    return field(
        2, struct.pack("<I", 1024) + struct.pack(f"<{len(units)}I", *units).ljust(1024, b"\0") + "é\0".encode()
    )


@pytest.mark.parametrize(
    ("piece", "normalizer"),
    [
        (field(1, b"b") + field(2, float("nan")), b""),
        (field(1, b""), b""),
        (field(1, b"b"), field(2, 7)),
        (field(1, b"b"), field(2, b"no trie")),
        (field(1, b"b"), character_map(5000 << 10)),
        (field(1, b"b"), character_map(1 << 10 | 1 << 8, 1 << 31 | 99)),
        (field(1, b"b"), character_map(1 << 10 | 1 << 8, 1 << 31 | 1)),
    ],
    ids=["no score", "no text", "a number for a map", "no map", "far child", "far leaf", "leaf inside a character"],
)
def test_a_malformed_sentencepiece_model_is_refused(tmp_path, piece, normalizer):
    sound, path = field(1, field(1, b"a") + field(2, -1.5)), tmp_path / "spiece.model"
    path.write_bytes(sound + field(3, character_map(1 << 10 | 1 << 8, 1 << 31)))
    assert UnigramModel.read(path).pieces == [("a", -1.5)]
    path.write_bytes(sound + field(1, piece) + field(3, normalizer))
    with refused("not a SentencePiece model"):
        UnigramModel.read(path)
