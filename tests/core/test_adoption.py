import functools
import gzip
import io
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskmill import tf_dataset
from maskmill.data.dataset import Dataset
from maskmill.data.inspection.verify import verify
from maskmill.data.shards.padding import with_padding
from maskmill.data.shards.tfrecord.gzip_ranges import read_range
from tests.old_files import old_matrices, write_hdf5, write_tfrecords
from tests.peers import parse_with_tensorflow
from tests.runs import flip_a_byte
from tests.samples import MASK, whole_split

WRITERS = {"plain": write_tfrecords, "gzip": lambda *both: write_tfrecords(*both, "GZIP"), "hdf5": write_hdf5}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("maskmill.interop.adoption.agreement.BLOCK_TOKENS", 24 * 7)


@pytest.mark.parametrize("kind", WRITERS)
def test_records_of_any_name_are_adopted_without_a_copy_and_read_back_exactly(cli, tmp_path, kind):
    matrices = old_matrices(unmasked=[3])
    path = WRITERS[kind](tmp_path / "part-00010-of-00500", matrices)
    report = cli("adopt", tmp_path / "part-*", "--out", tmp_path / "data", "--json").json
    assert report["spec"] | {"format": 0} == {
        "recipe": "bert",
        "max_seq_length": 24,
        "max_predictions": 5,
        "format": 0,
    }
    dataset = Dataset(str(tmp_path / "data"))
    split = dataset.split("train")
    assert (dataset.folder.path / split.shards[0].path).samefile(path)
    np.testing.assert_equal(with_padding(whole_split(dataset), split), matrices)
    np.testing.assert_equal(
        with_padding(dataset.read_block(split.shards[0], split, 4), split)["input_ids"], matrices["input_ids"][28:35]
    )
    assert (verify(dataset), dataset.manifest.vocab_size) == ([], 60)
    assert f"⟦{MASK}→" in cli("inspect", tmp_path / "data").out
    assert "left as it is" in cli("adopt", path, "--out", tmp_path / "data").err


def test_the_recipe_comes_from_the_records(cli, tmp_path, vocab):
    matrices = old_matrices()
    kinds = {
        "albert": {**matrices, "token_boundary": matrices["input_mask"]},
        "mlperf": old_matrices(3, 512, 76),
        "roberta": {name: matrices[name] for name in ("input_ids", "input_mask")},
    }
    for recipe, own in kinds.items():
        flags = ["--tokenizer", vocab, "--out", tmp_path / f"{recipe}-data", "--json"]
        assert cli("adopt", write_tfrecords(tmp_path / recipe, own), *flags).json["spec"]["recipe"] == recipe
    assert "Give --tokenizer" in cli("adopt", tmp_path / "roberta", "--out", tmp_path / "other").err


def test_files_that_disagree_are_named_with_both_values(cli, tmp_path, vocab):
    first, usual = write_tfrecords(tmp_path / "a", old_matrices()), old_matrices()
    other_start = {**usual, "input_ids": usual["input_ids"] + (np.arange(24) == 0) * 99}
    cases = [
        (old_matrices(predictions=9), [], f"b has 9 masked_lm_ids in a record, and {first} has 5"),
        (old_matrices(length=32), [], f"b has 32 input_ids in a record, and {first} has 24"),
        (other_start, [], f"b start with id 101, and those of {first} with 2"),
        (other_start, ["--tokenizer", vocab], "b start with id 101, and the tokenizer's [CLS] is 2"),
        (
            {**usual, "masked_lm_ids": usual["masked_lm_ids"] * 0 + 30_000},
            ["--tokenizer", vocab],
            "id 30,000, and the tokenizer has 2,062",
        ),
        ({**usual, "segment_ids": usual["segment_ids"] * 2}, [], "b: record 0 at byte 0 is wrong: a segment id"),
        ({**usual, "input_mask": usual["input_mask"][:, ::-1]}, [], "has padding before its end"),
        ({"tokens": usual["input_ids"]}, [], "has no input_ids, input_mask of a fixed length; it has tokens"),
    ]
    for matrices, flags, words in cases:
        outcome = cli("adopt", first, write_tfrecords(tmp_path / "b", matrices), "--out", tmp_path / "data", *flags)
        assert (outcome.status, words in outcome.err) == (2, True), outcome.err
        assert not (tmp_path / "data").exists()


def test_a_damaged_record_is_named_with_its_file_and_offset(cli, tmp_path):
    whole = write_tfrecords(path := tmp_path / "records", old_matrices()).read_bytes()
    size = len(whole) // 40

    def error():
        return cli("adopt", path, "--out", tmp_path / "data").err

    for inside in (2, 30, size - 1):
        path.write_bytes(whole), flip_a_byte(path, 17 * size + inside)
        assert f"{path}: record 17 at byte {17 * size:,} is damaged" in error()
    path.write_bytes(whole[:-5])
    assert f"record 39 at byte {39 * size:,} is cut off" in error()
    path.write_bytes(whole + write_tfrecords(tmp_path / "other", old_matrices(predictions=9)).read_bytes())
    assert f"record 40 at byte {len(whole):,} has 9 masked_lm_positions, and the first record has 5" in error()
    path.write_bytes(gzip.compress(whole)[:-30])
    assert "gzip stream is cut off" in error()
    path.write_text("Some text.")
    assert "For text, use `maskmill prepare`" in error()


@settings(max_examples=30)
@functools.cache
def compressible_bytes():
    return bytes(random.Random(0).choices(b"\0\0\0abc", k=150_000)) + bytes(50_000)


@given(
    st.lists(st.tuples(st.integers(0, 200_000), st.integers(0, 50_000)), min_size=1, max_size=6),
    st.integers(0, 200_000),
)
def test_any_ranges_of_joined_gzip_streams_are_those_of_their_content(ranges, cut):
    content = compressible_bytes()
    packed, identity = io.BytesIO(gzip.compress(content[:cut], 1) + gzip.compress(content[cut:], 1)), object()
    for start, size in ranges:
        assert read_range(packed, identity, start, start + size) == content[start : start + size]


def test_tf_data_gives_what_tensorflow_parses_from_the_records_in_either_format(datasets, dynamic):
    split = datasets["tfrecord"].split("train")
    expected = parse_with_tensorflow([datasets["tfrecord"].folder.path / shard.path for shard in split.shards], 48, 8)
    for dataset in datasets.values():
        (batch,) = tf_dataset(dataset.folder.path, 10**6).as_numpy_iterator()
        np.testing.assert_equal(batch, expected)
    assert len(tf_dataset(dataset.folder.path, split="eval")) == dataset.split("eval").rows
    first, second = tf_dataset(dynamic.folder.path, 10**6).repeat(2).as_numpy_iterator()
    np.testing.assert_equal(first["input_mask"], second["input_mask"])
    assert (first["masked_lm_positions"] != second["masked_lm_positions"]).any()
