import gzip
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill.corpus.faults import Faults
from maskmill.numeric.arrays import offsets_of
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.corpus.text.dna import LINE_KMERS, DnaCleaner, DnaOptions
from maskmill_pipeline.tokenizing import make_engine
from tests.corpora import read, read_batches, read_skipping
from tests.refusals import refused
from tests.samples import random_dna

FASTA = ">one, a record\nACGTACGTAAGGCCTTACGATCGA\nacguNNACGTTTGACA\n>two\nGGGTT\n;a comment\nTAAACCC\n>short\nACGTA\n"
RUNS = ["ACGTACGTAAGGCCTTACGATCGAACGT\n", "ACGTTTGACA\n", "GGGTTTAAACCC\n"]


def kmers_of(sequence, size):
    return [sequence[at : at + size] for at in range(len(sequence) - size + 1)]


@given(st.lists(st.text("ACGTacgtuNn-\n ", max_size=40), max_size=5), st.integers(1, 8), st.integers(1, 30))
def test_runs_match_the_plain_twin_for_any_block_size(records, size, block_size):
    data = "".join(f">name ACGT\r\n{record}\n" for record in records).encode()
    sequences = [re.sub(r"\s", "", record).upper().replace("U", "T") for record in records]
    runs = [run for sequence in sequences for run in re.findall("[ACGT]+", sequence)]
    faults = Faults(skip=False)
    cleaner = DnaCleaner(size, "blank-line", faults, False, DnaOptions())
    texts = [cleaner.feed(data[at : at + block_size]) for at in range(0, len(data), block_size)]
    texts.append(cleaner.feed(b"", final=True))
    assert b"".join(text.data.tobytes() for text in texts).decode().split() == [
        run for run in runs if len(run) >= size
    ]
    assert faults.counts["short_runs"] == sum(len(run) < size for run in runs)
    assert faults.counts["ambiguous_bases"] == len(re.findall("[N-]", "".join(sequences)))


SAVED = {
    "a.fa": FASTA.encode(),
    "A.FNA.GZ": gzip.compress(FASTA.replace("\n", "\r\n").encode("utf-8-sig")),
    "notepad.txt": FASTA.replace("\n", " \r\n\r\n").rstrip().encode("utf-16"),
    "mac.fasta": FASTA.replace("\n", "\r").encode(),
    "lines.txt": "".join(RUNS).lower().encode(),
    "6-mers.txt": "".join(" ".join(kmers_of(run.strip(), 6)) + "\n" for run in RUNS).encode(),
    "3-mers.tsv": (
        "sequence\tlabel\n" + "".join(" ".join(kmers_of(run.strip(), 3)) + "\t1\n" for run in RUNS)
    ).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_dna_as_people_save_it(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert read(tmp_path / name, 16, kmer_size=6) == RUNS
    assert read(tmp_path / name, kmer_size=6, documents="file") == ["".join(RUNS)]


@pytest.mark.parametrize("length", [LINE_KMERS + 4, LINE_KMERS + 5, LINE_KMERS + 6, 1_200_000])
def test_a_long_run_keeps_each_kmer_once(tmp_path, length):
    sequence = random_dna(random.Random(0), length)
    (tmp_path / "a.fa").write_text(f">a\n{sequence}")
    batches, counts = read_batches(tmp_path / "a.fa", kmer_size=6)
    lines = b"".join(batch.text.tobytes() for batch in batches).decode().split()
    assert (lines[0][:5] + "".join(line[5:] for line in lines), counts) == (sequence, {})
    assert max(map(len, lines)) <= LINE_KMERS + 5


@pytest.mark.parametrize(
    ("line", "cause"),
    [("EFIL", "'E' is not a base"), ("@read1", "'@' is not a base"), ("ACG GGG", "its words are not overlapping")],
)
def test_what_is_not_dna_is_placed_or_skipped(tmp_path, line, cause):
    (tmp_path / "a.txt").write_text(f"ACGTAC\n{line}\nGGGGGG\n")
    with refused(f"a.txt, line 2: {cause}"):
        read(tmp_path / "a.txt", kmer_size=6)
    documents, counts = read_skipping(tmp_path / "a.txt", kmer_size=6)
    assert (documents, counts["broken_records"]) == (["ACGTAC\n", "GGGGGG\n"], 1)


def test_fasta_is_not_taken_for_text(tmp_path):
    (tmp_path / "genome").write_text(FASTA)
    with refused(r"is FASTA.*--tokenizer dna6"):
        read(tmp_path / "genome")


@pytest.mark.parametrize("size", [1, 3, 4, 5, 6, 8])
def test_an_id_is_five_plus_the_kmer_in_base_four(size):
    tokenizer, runs = load_tokenizer(f"DNA{size}"), [random_dna(random.Random(n), size + 30 * n) for n in range(3)]
    text = np.frombuffer("".join(f"{run}\n" for run in runs).encode(), np.uint8).copy()
    ids, offsets = make_engine(tokenizer).encode(text, offsets_of(np.array([len(run) + 1 for run in runs])))
    digits = str.maketrans("ATCG", "0123")
    expected = [[*(5 + int(kmer.translate(digits), 4) for kmer in kmers_of(run, size)), 4**size + 5] for run in runs]
    assert [part.tolist() for part in np.split(ids, offsets[1:-1])] == expected
