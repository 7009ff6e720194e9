import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill.data.examples import Examples
from maskmill.data.shards import block_count, read_block, write_shard
from maskmill.data.shards.tfrecord.example_proto import Feature, decode, encode
from maskmill.data.shards.tfrecord.framing import frame
from maskmill.storage.local_folder import LocalFolder
from tests.peers import padded, parse_with_tensorflow
from tests.refusals import refused
from tests.samples import layout_of, pair_examples, plain, ragged, whole_split

FORMATS = ["parquet", "tfrecord"]
EDGES = [5, 127, 128, 16_383, 16_384, 65_535, 65_536, 2**21 - 1, 2**21, 2**28, 2**31 - 1]


@st.composite
def any_examples(draw, vocab_size):
    ids = st.sampled_from([edge for edge in EDGES if edge < vocab_size])
    side = st.lists(ids, min_size=1, max_size=60)
    pairs = draw(st.lists(st.tuples(side, side), min_size=1, max_size=10))
    masks = [draw(st.dictionaries(st.integers(1, len(a)), ids, max_size=6)) for a, _ in pairs]
    return pair_examples(pairs, masks, [draw(st.integers(0, 1)) for _ in pairs])


@pytest.mark.parametrize(
    ("shard_format", "vocab_size"), [("parquet", 65_536), ("parquet", 4_000_000), ("tfrecord", 2**31)]
)
@given(data=st.data())
def test_examples_come_back_as_written(tmp_path, shard_format, vocab_size, data):
    examples, layout = data.draw(any_examples(vocab_size)), layout_of(123, 6, shard_format)
    shard = write_shard(LocalFolder(tmp_path), "train/a", layout, vocab_size, examples.in_batches(layout.block_rows))
    blocks = [read_block(LocalFolder(tmp_path), shard, layout, block) for block in range(block_count(shard, layout))]
    assert plain(Examples.join(blocks)) == plain(examples)
    assert (shard.rows, shard.tokens) == (len(examples), len(examples.input_ids))


def test_both_formats_hold_the_same_examples(datasets):
    for split in ("train", "eval"):
        assert plain(whole_split(datasets["parquet"], split)) == plain(whole_split(datasets["tfrecord"], split))


def test_tensorflow_reads_googles_seven_features(datasets):
    examples = whole_split(datasets["parquet"])
    parsed = parse_with_tensorflow(sorted(datasets["tfrecord"].folder.path.glob("train/*")), 48, 8)
    tokens, masks = examples.token_offsets, examples.mask_offsets
    expected = {
        "input_ids": padded(examples.input_ids, tokens, 48),
        "input_mask": padded(1, tokens, 48),
        "segment_ids": padded(examples.segment_ids, tokens, 48),
        "masked_lm_positions": padded(examples.masked_lm_positions, masks, 8),
        "masked_lm_ids": padded(examples.masked_lm_ids, masks, 8),
        "masked_lm_weights": padded(1, masks, 8),
        "next_sentence_labels": examples.next_sentence_labels[:, None],
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(parsed[name], values, err_msg=name)


def test_every_varint_size_agrees_with_tensorflow_both_ways(tmp_path):
    import tensorflow as tf

    ours = encode([Feature("ids", len(EDGES), np.array([0, len(EDGES)]), np.array(EDGES, np.int32))])
    (tmp_path / "ours").write_bytes(ours.tobytes())
    example = tf.train.Example.FromString(next(iter(tf.data.TFRecordDataset(str(tmp_path / "ours")))).numpy())
    assert list(example.features.feature["ids"].int64_list.value) == EDGES

    example.features.feature["other"].bytes_list.value.append(b"not asked for")
    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        writer.write(example.SerializeToString())
    assert decode((tmp_path / "theirs").read_bytes(), {"ids": len(EDGES)}, 1)["ids"].tolist() == [EDGES]


@given(st.data())
def test_a_malformed_record_with_a_good_checksum_is_refused_or_read_whole(data):
    record = encode([Feature("ids", 4, np.array([0, 3]), np.array([7, 300, 70_000], np.int32))]).copy()
    record[data.draw(st.integers(12, len(record) - 5))] = data.draw(st.integers(0, 255))
    frame(record, 12, len(record) - 4)
    try:
        ids = decode(record.tobytes(), {"ids": 4}, 1)["ids"]
    except ValueError:
        return
    assert ids.shape == (1, 4)
    assert (ids[0] != [7, 300, 70_000, 0]).sum() <= 1


def test_parquet_is_plain_unpadded_lists(dataset):
    table, examples = pq.read_table(dataset.folder.path / "train"), whole_split(dataset)
    assert table["input_ids"].to_pylist() == ragged(examples.input_ids, examples.token_offsets)
    assert str(table.schema.field("input_ids").type.value_type) == "uint16"


@pytest.mark.parametrize("shard_format", FORMATS)
@pytest.mark.parametrize("damage", ["flip", "cut", "empty"])
def test_a_damaged_block_is_named(tmp_path, dataset, shard_format, damage):
    layout = layout_of(48, 8, shard_format, block_rows=10_000)
    shard = write_shard(LocalFolder(tmp_path), "a", layout, 3000, [whole_split(dataset)])
    data = bytearray((tmp_path / "a").read_bytes())
    data[1000] ^= 1
    (tmp_path / "a").write_bytes({"flip": data, "cut": data[:900], "empty": b""}[damage])
    with refused("/a is damaged in block 0"):
        read_block(LocalFolder(tmp_path), shard, layout, 0)
