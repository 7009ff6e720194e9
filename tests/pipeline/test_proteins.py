"""Proteins, and DNA with a BPE vocabulary."""

import gzip
import random

import pytest
import tokenizers
import transformers

from maskmill import VocabSpec
from maskmill.tokenizer import kinds
from maskmill_pipeline import train_vocab
from tests.refusals import refused
from tests.samples import random_dna, random_proteins, whole_split

PROTEINS = random_proteins(60)
CLUSTERS = {name: f"P{number // 3 * 3}" for number, name in enumerate(PROTEINS)}


def fasta(path, records=PROTEINS, spell=str, end="\n"):
    lines = (
        line
        for name, residues in records.items()
        for line in (
            f">sp|{name}|X_Y A protein",
            *(spell(residues[at : at + 30]) for at in range(0, len(residues), 30)),
        )
    )
    path.write_bytes(end.join(lines).encode())
    return path


def sequences(dataset, split="train"):
    rows = whole_split(dataset, split).in_batches(1)
    return sorted(dataset.tokenizer.backend.decode(row.original_ids.tolist()) for row in rows)


@pytest.mark.parametrize(
    "style", [{}, {"spell": str.lower, "end": "\r\n"}, {"spell": lambda line: f"{line[:10]} {line[10:]}-*"}]
)
def test_a_record_is_a_document_and_a_residue_a_token(make, tmp_path, style):
    dataset = make(fasta(tmp_path / "a.faa", **style), tokenizer="protein", eval_fraction=0)
    assert sequences(dataset) == sorted(PROTEINS.values())
    assert (dataset.manifest.spec["recipe"], dataset.manifest.sources[0].documents) == ("protein", 60)


def test_a_long_protein_is_cut_and_a_table_may_hold_proteins(make, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n1,MKLVFEQPLIAGTRS\n2,MNNW\n")
    dataset = make(tmp_path / "a.csv", tokenizer="protein", max_seq_length=12)
    assert sequences(dataset) == ["AGTRS", "MKLVFEQPLI", "MNNW"]


def test_the_tokenizer_takes_raw_sequences_and_has_esms_ids(make, tmp_path):
    folder = make(fasta(tmp_path / "a.faa"), tokenizer="protein").folder.path / "tokenizer"
    ours, theirs = (
        transformers.AutoTokenizer.from_pretrained(folder),
        transformers.EsmTokenizer.from_pretrained(folder),
    )
    expected = [0, 20, 15, 32, 4, 3, 24, 2]
    assert (
        ours("MK<mask>LJX").input_ids
        == theirs("MK<mask>LJX").input_ids
        == ours("m k<mask>l\njx*").input_ids
        == expected
    )
    again = make(tmp_path / "a.faa", tokenizer=folder / "vocab.txt")  # All that ESM-2 comes with.
    assert again.manifest.tokenizer == kinds.residues().info


def _cd_hit():
    for number, (name, cluster) in enumerate(CLUSTERS.items()):
        yield from [f">Cluster {cluster[1:]}"] * (number % 3 == 0)
        yield f"{number % 3}\t99aa, >sp|{name}|X_Y... at 90%"


TABLES = {
    "mmseqs.tsv": "".join(f"{cluster}\t{name}\n" for name, cluster in CLUSTERS.items()).encode(),
    "excel.csv": "\r\n".join(["Clusters", "id;family", *(f'"{a}";{b}' for a, b in CLUSTERS.items()), ";"]).encode(
        "utf-16"
    ),
    "cd-hit.clstr.gz": gzip.compress("\n".join(_cd_hit()).encode()),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_cluster_is_held_out_whole(make, tmp_path, name):
    (tmp_path / name).write_bytes(TABLES[name])
    dataset = make(fasta(tmp_path / "a.faa"), tokenizer="protein", clusters=tmp_path / name, eval_fraction=0.25)
    cluster_of = {PROTEINS[name]: cluster for name, cluster in CLUSTERS.items()}
    trained, held_out = ({cluster_of[each] for each in sequences(dataset, split)} for split in ("train", "eval"))
    assert (len(trained), len(held_out), trained & held_out) == (15, 5, set())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Q1\tQ2\n", "lacks 60 of the first 60 records"),
        ("P1\tP2\nP1\tP3\nP4\tP2\n", "several clusters"),
        ("P1\tP2\nP1\tP3\t0.9\n", "line 2: it has 3"),
        ("P1\tP2\t0.9\n", "not a table of clusters"),
    ],
)
def test_a_table_that_cannot_be_the_clusters_is_refused(make, tmp_path, table, message):
    (tmp_path / "t.tsv").write_text(table)
    with refused(message):
        make(fasta(tmp_path / "a.faa"), tokenizer="protein", clusters=tmp_path / "t.tsv")


def test_another_table_is_another_dataset(make, tmp_path):
    settings = {"tokenizer": "protein", "clusters": tmp_path / "t.tsv", "out": tmp_path / "out0"}
    (tmp_path / "t.tsv").write_bytes(TABLES["mmseqs.tsv"])
    make(fasta(tmp_path / "a.faa"), **settings)
    (tmp_path / "t.tsv").write_text("P1\tP2\n")
    with refused("--overwrite"):
        make(tmp_path / "a.faa", **settings)


def test_each_alphabet_is_sent_to_its_own_tokenizer(make, corpus, tmp_path):
    proteins, dna = fasta(tmp_path / "a.fa"), fasta(tmp_path / "b.fa", {"c": random_dna(random.Random(0), 300)})
    for path, settings, message in (
        (proteins, {"tokenizer": "dna6"}, "FASTA of proteins.*--tokenizer protein"),
        (proteins, {"recipe": "protein"}, "needs residues.*--tokenizer protein"),
        (proteins, {"tokenizer": "protein", "recipe": "bert"}, "--recipe protein"),
        (dna, {"tokenizer": "protein"}, "--tokenizer dna6"),
        (corpus, {"tokenizer": "protein"}, "line 1.*protein"),
    ):
        with refused(message):
            make(path, **settings)


@pytest.mark.parametrize("source", ["trained", "given"])
def test_dna_in_bpe_has_the_librarys_ids_and_loses_no_base(make, tmp_path, source):
    runs = [random_dna(random.Random(seed), 700).upper() for seed in range(4)]
    genome = fasta(tmp_path / "g.fna", {"a": f"{runs[0]}NN{runs[1].lower()}", "b": runs[2], "c": runs[3]})
    if source == "trained":
        assert train_vocab(VocabSpec(inputs=[genome], algorithm="bpe", out=tmp_path / "v")).vocab_size > 100
    else:  # As DNABERT-2's was made.
        backend = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="[UNK]"))
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        special = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]
        backend.train_from_iterator(runs, tokenizers.trainers.BpeTrainer(vocab_size=99, special_tokens=special))
        transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(tmp_path / "v")
    dataset = make(genome, tokenizer=tmp_path / "v", eval_fraction=0)
    theirs = transformers.AutoTokenizer.from_pretrained(dataset.folder.path / "tokenizer")
    rows = [row.input_ids[1:-1].tolist() for row in whole_split(dataset, "train").in_batches(1)]
    assert sorted(rows) == sorted(theirs(runs, add_special_tokens=False).input_ids)
    assert sorted("".join(theirs.convert_ids_to_tokens(row)) for row in rows) == sorted(runs)
    assert dataset.manifest.spec["recipe"] == "dnabert2"
    assert max(map(len, rows)) < 300
    (tmp_path / "lines.txt").write_text("\n".join(runs))
    as_text = make(tmp_path / "lines.txt", tokenizer=tmp_path / "v", recipe="roberta", eval_fraction=0)
    assert sum(len(text.replace(" ", "")) for text in sequences(as_text)) == 2800
