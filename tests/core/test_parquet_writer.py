import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from maskmill.data.examples import Examples
from maskmill.data.shards.parquet.writer import Column, write_parquet
from maskmill.numeric.arrays import offsets_of

COLUMNS = [
    Column("input_ids", 32, True),
    Column("segment_ids", 1, True),
    Column("masked_lm_ids", 16, True),
    Column("next_sentence_labels", 1, False),
]
TOKENS = st.tuples(st.sampled_from([0, 255, 256, 65_534, 65_535, 65_536, 3_999_999]), st.integers(0, 1))
ROWS = st.tuples(st.lists(TOKENS, max_size=20), st.lists(st.integers(0, 65_535), max_size=3), st.integers(0, 1))


def as_tuples(rows):
    return [([a for a, _ in tokens], [b for _, b in tokens], masked, label) for tokens, masked, label in rows]


def write(path, rows, block_rows):
    ids, segments, masked, labels = zip(*as_tuples(rows), strict=True)

    def flat(lists):
        return np.array([value for values in lists for value in values], np.int32)

    examples = Examples(
        token_offsets=offsets_of([len(row) for row in ids]),
        input_ids=flat(ids),
        segment_ids=flat(segments),
        mask_offsets=offsets_of([len(row) for row in masked]),
        masked_lm_positions=flat(masked),
        masked_lm_ids=flat(masked),
        next_sentence_labels=flat([labels]),
    )
    with path.open("wb") as file:
        write_parquet(file, COLUMNS, examples.in_batches(block_rows))


@given(rows=st.lists(ROWS, min_size=1, max_size=20), block_rows=st.integers(1, 8))
@example(rows=[([], [], 0)] * 15, block_rows=1)  # A list of 15 row groups has another header than a shorter one.
@example(rows=[([(n, n % 2) for n in range(8192)], [7], 1)] * 17, block_rows=16)
def test_arrow_and_duckdb_read_what_was_written(tmp_path, rows, block_rows):
    write(path := tmp_path / "a.parquet", rows, block_rows)
    file = pq.ParquetFile(path, page_checksum_verification=True)
    assert [tuple(row.values()) for row in file.read().to_pylist()] == as_tuples(rows)
    assert (file.metadata.num_rows, file.num_row_groups) == (len(rows), -(-len(rows) // block_rows))
    assert duckdb.read_parquet(str(path)).fetchall() == as_tuples(rows)


@pytest.mark.parametrize("distinct", [1, 2, 3, 256, 257, 5000, 65_535, 65_536])
def test_an_index_of_any_width_is_read_back(tmp_path, distinct):
    values = np.random.default_rng(0).permutation(distinct).tolist()
    rows = [([(value, 0) for value in [*values, distinct]], values + values[:5], 0)]
    write(tmp_path / "a", rows, 1)
    assert [tuple(row.values()) for row in pq.read_table(tmp_path / "a").to_pylist()] == as_tuples(rows)


def test_shards_use_only_encodings_that_every_reader_has(dataset):
    group = pq.read_metadata(dataset.folder.path / dataset.split("train").shards[0].path).row_group(0)
    used = {encoding for column in range(group.num_columns) for encoding in group.column(column).encodings}
    assert used == {"PLAIN", "RLE", "RLE_DICTIONARY"}


def test_the_schema_is_the_one_that_arrow_writes(tmp_path):
    write(tmp_path / "ours", [([(1, 0)], [2], 1)], 1)
    kinds = [pa.list_(pa.field("element", kind, False)) for kind in (pa.uint32(), pa.uint8(), pa.uint16())]
    fields = [pa.field(column.name, kind, False) for column, kind in zip(COLUMNS, [*kinds, pa.uint8()], strict=True)]
    pq.write_table(pa.schema(fields).empty_table(), tmp_path / "theirs")
    assert pq.ParquetFile(tmp_path / "ours").schema.equals(pq.ParquetFile(tmp_path / "theirs").schema)


def test_a_file_without_rows_opens(tmp_path):
    with (tmp_path / "a").open("wb") as file:
        write_parquet(file, COLUMNS, [])
    assert pq.read_table(tmp_path / "a").shape == (0, 4)


@pytest.mark.parametrize("row", [([(1, 2)], [], 0), ([(1, 0)], [65_536], 0), ([(1, 0)], [-1], 0)])
def test_a_value_is_never_cut_to_fit(tmp_path, row):
    with pytest.raises(ValueError, match="does not fit"):
        write(tmp_path / "a", [row], 1)
