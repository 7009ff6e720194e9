"""Other programs read our Parquet shards. Each is installed in a folder of its own, and Spark needs Java."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from maskmill.data.examples import Examples
from maskmill.data.shards import write_shard
from maskmill.numeric.arrays import offsets_of
from maskmill.storage.local_folder import LocalFolder
from tests.samples import layout_of, ragged

pytestmark = pytest.mark.acceptance

PYARROW = """
import pyarrow.parquet

def read(path):
    return pyarrow.parquet.read_table(path).to_pydict()
"""
FASTPARQUET = """
import fastparquet

def read(path):
    return fastparquet.ParquetFile(path).to_pandas().to_dict("list")
"""
SPARK = """
from pyspark.sql import SparkSession

settings = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.parquet.enableNestedColumnVectorizedReader": VECTORIZED,
    "spark.sql.parquet.enableVectorizedReader": VECTORIZED,
}
session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()

def read(path):
    rows = session.read.parquet(path).collect()
    return {name: [row[name] for row in rows] for name in rows[0].asDict()}
"""
READ_ALL = """
import json, sys

with open("columns.json", "w") as file:
    json.dump([read(path) for path in sys.argv[1:]], file, default=int)
"""
READERS = {
    "pyarrow-15": (["pyarrow==15.0.2", "numpy<2"], [PYARROW]),
    "fastparquet": (["fastparquet"], [FASTPARQUET]),
    "spark-3.5": (["pyspark==3.5.*"], [SPARK.replace("VECTORIZED", flag) for flag in ("True", "False")]),
}


def columns_of(examples, names):
    whole = {name: getattr(examples, name) for name in names}
    return {
        name: values.tolist() if name == "next_sentence_labels" else ragged(values, examples.offsets(name))
        for name, values in whole.items()
    }


def random_examples(vocab_size, rows=300, length=512):
    """Its ids pass the sign bit of 16, and a block of a large vocabulary has over 65,536 distinct ones."""
    draw = np.random.default_rng(0)
    masks = offsets_of(np.arange(rows) % 3)  # Some rows have none.
    return Examples(
        token_offsets=np.arange(rows + 1) * length,
        input_ids=draw.integers(vocab_size, size=rows * length, dtype=np.int32),
        segment_ids=draw.integers(2, size=rows * length, dtype=np.int32),
        mask_offsets=masks,
        masked_lm_positions=draw.integers(length, size=masks[-1], dtype=np.int32),
        masked_lm_ids=draw.integers(vocab_size, size=masks[-1], dtype=np.int32),
        next_sentence_labels=draw.integers(2, size=rows, dtype=np.int32),
    )


@pytest.fixture
def shards(tmp_path, dataset, packed):
    """The path of each, and the columns that it holds."""
    found = {}
    for prepared in (dataset, packed):
        split = prepared.split("train")
        examples = Examples.join(list(prepared.blocks("train", split.shards[0].rows)))
        found[prepared.folder.path / split.shards[0].path] = columns_of(examples, split.features)
    layout = layout_of(512, 2, block_rows=256)
    for size in (69, 65_536, 250_002):
        examples = random_examples(size)
        write_shard(LocalFolder(tmp_path), f"{size}.parquet", layout, size, examples.in_batches(256))
        found[tmp_path / f"{size}.parquet"] = columns_of(examples, layout.features)
    return found


@pytest.mark.parametrize("reader", READERS)
def test_another_program_reads_every_value(tmp_path, shards, reader):
    requirements, programs = READERS[reader]
    libraries = tmp_path / "libraries"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", libraries, *requirements], check=True)
    spark = {"SPARK_HOME": str(libraries / "pyspark"), "SPARK_LOCAL_IP": "127.0.0.1"}
    environment = {**os.environ, **spark, "PYTHONPATH": str(libraries)}
    for program in programs:
        # -S hides our own libraries.
        command = [sys.executable, "-S", "-c", program + READ_ALL, *shards]
        subprocess.run(command, check=True, cwd=tmp_path, env=environment)
        assert json.loads((tmp_path / "columns.json").read_text()) == list(shards.values())
