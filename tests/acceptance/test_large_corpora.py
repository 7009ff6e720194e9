"""A gigabyte of English."""

import gzip
import lzma
import shutil

import pytest

from benchmarks.corpora import write_corpus
from benchmarks.memory import run_maskmill
from maskmill.data.dataset import Dataset

pytestmark = pytest.mark.acceptance
USUAL_MEMORY = 2.5 * 2**30  # For two workers and the driver.


@pytest.fixture
def scratch(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture
def options(data, scratch):
    flags = ["--max-seq-length", 512, "--dupe-factor", 1, "--workers", 2]
    return ["--tokenizer", data / "google-bert/vocab.txt", "--out", scratch / "out", *flags]


def test_the_dry_run_is_within_15_percent_and_warns_of_nothing(cli, data, scratch, options):
    write_corpus(data / "text/english.txt.xz", 10**9, plain := scratch / "english.txt")
    with plain.open("rb") as source, gzip.open(packed := scratch / "english.txt.gz", "wb", compresslevel=1) as target:
        shutil.copyfileobj(source, target)
    forecasts = [cli("prepare", path, *options, "--dry-run", "--json").json for path in (plain, packed)]
    splits = cli("prepare", plain, *options, "--json").json["splits"].values()
    made = [sum(split[name] for split in splits) for name in ("examples", "bytes")]
    print(forecasts, made)
    for forecast in forecasts:
        assert [forecast["examples"], forecast["dataset_bytes"]] == pytest.approx(made, rel=0.15)
        assert forecast["warnings"] == []


@pytest.mark.parametrize("flags", [["--recipe", "roberta"], ["--documents", "piece", "--dedup"]], ids=" ".join)
@pytest.mark.parametrize("line_end", [b"\n", b" "], ids=["no blank line", "no newline"])
def test_one_huge_document_takes_the_usual_memory(data, scratch, options, line_end, flags):
    lines = lzma.decompress((data / "text/english.txt.xz").read_bytes()).split(b"\n")
    with (scratch / "a.txt").open("wb") as file:
        for _ in range(14):
            file.write(line_end.join(filter(bytes.strip, lines)) + line_end)
    _, peak = run_maskmill(["prepare", scratch / "a.txt", *options, *flags])
    train = Dataset(str(scratch / "out")).split("train")
    print(f"{peak / 2**30:.2f} GiB, {train.text}")
    assert peak < USUAL_MEMORY
    assert train.rows > 30_000
