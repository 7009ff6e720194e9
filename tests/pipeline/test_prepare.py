"""The whole pipeline, on Beam."""

import gzip
import itertools
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from maskmill import PrepareSpec
from maskmill.data.dataset import Dataset
from maskmill.data.inspection.verify import verify
from maskmill.data.shards import read_block
from maskmill_pipeline import prepare
from tests.samples import (
    FIRST_DOCUMENT,
    IDS,
    VOCABULARY,
    as_text,
    checksums,
    documents_in,
    files_of,
    numbered_documents,
    segments_of,
    whole_split,
    write_corpus,
)

SETTINGS = {"max_seq_length": 64, "dupe_factor": 2, "shard_size": "100kB", "eval_fraction": 0.05}
# One document is long enough to be many pieces, and to span splits and chunks.
DOCUMENTS = [
    *numbered_documents(700),
    [f"d1999 s{n % 40} cats run north ." for n in range(50_000)],
    *numbered_documents(700, 700),
]


@pytest.fixture(scope="module")
def reference(tmp_path_factory, vocab):
    folder = tmp_path_factory.mktemp("reference")
    corpus = write_corpus(folder / "corpus.txt", DOCUMENTS)
    prepare(PrepareSpec(inputs=[corpus], tokenizer=vocab, out=folder / "out", workers=1, **SETTINGS))
    return corpus, Dataset(str(folder / "out"))


@pytest.mark.parametrize(
    ("workers", "split_size", "exchange"),
    [
        pytest.param(2, "1KiB", "spill", marks=pytest.mark.beam),
        (3, "37kB", "spill"),
        (1, "37kB", "shuffle"),
        pytest.param(2, "500kB", "shuffle", marks=pytest.mark.beam),
        (3, "1KiB", "shuffle"),
    ],
)
def test_bytes_do_not_depend_on_workers_splits_or_carrier(make, reference, workers, split_size, exchange):
    corpus, expected = reference
    made = make(corpus, workers=workers, split_size=split_size, exchange=exchange, **SETTINGS)
    assert len(made.split("train").shards) > 10
    assert files_of(made.folder.path) == files_of(expected.folder.path)


def test_bytes_do_not_depend_on_files_encoding_or_compression(make, reference, tmp_path):
    (tmp_path / "1.gz").write_bytes(gzip.compress(as_text(DOCUMENTS[:900]).replace("\n", "\r\n").encode()))
    (tmp_path / "2.txt").write_bytes(as_text(DOCUMENTS[900:]).rstrip().encode("utf-16"))
    made, expected = (
        make(tmp_path / "1.gz", tmp_path / "2.txt", split_size="50kB", **SETTINGS).manifest,
        reference[1].manifest,
    )
    assert (checksums(made), made.fingerprint) == (checksums(expected), expected.fingerprint)


def test_another_seed_changes_every_shard_but_not_what_is_held_out(make, reference):
    corpus, first = reference
    second = make(corpus, seed=1, **SETTINGS)
    assert not set(checksums(first.manifest).values()) & set(checksums(second.manifest).values())
    assert first.manifest.fingerprint != second.manifest.fingerprint
    assert documents_in(whole_split(first, "eval").original_ids) == documents_in(
        whole_split(second, "eval").original_ids
    )


def test_counts_are_exact_and_the_dataset_verifies(reference, tokenizer):
    dataset = reference[1]
    splits = dataset.manifest.splits.values()
    assert sum(split.text.documents for split in splits) == len(DOCUMENTS)
    assert sum(split.text.tokens for split in splits) == len(
        tokenizer.backend.encode(as_text(DOCUMENTS), add_special_tokens=False)
    )
    assert dataset.split("eval").text.documents == 70
    assert verify(dataset) == []
    assert dataset.folder.names() == ["eval", "manifest.json", "tokenizer", "train"]


def test_each_pass_uses_each_sentence_exactly_once(make, tmp_path):
    documents = numbered_documents(600)
    options = {"max_seq_length": 512, "short_seq_prob": 0, "dupe_factor": 3, "eval_fraction": 0}
    made = make(write_corpus(tmp_path / "a.txt", documents), split_size="2KiB", shard_size="30kB", **options)
    examples, seen = whole_split(made), Counter()
    for (a, b), label in zip(segments_of(examples), examples.next_sentence_labels, strict=True):
        own = a if label else a + b
        seen.update(
            f"{VOCABULARY[one]} {VOCABULARY[two]}" for one, two in itertools.pairwise(own) if one >= FIRST_DOCUMENT
        )
    assert seen == {" ".join(line.split()[:2]): 3 for lines in documents for line in lines}


def test_every_shard_has_the_mix_of_the_whole(make, tmp_path):
    first = write_corpus(tmp_path / "a.txt", numbered_documents(600))
    second = write_corpus(tmp_path / "b.txt", numbered_documents(1400, 600, seed=1))
    made = make(first, second, shard_size="60kB", dupe_factor=1, eval_fraction=0, short_seq_prob=0, max_seq_length=512)
    split = made.split("train")
    assert len(split.shards) >= 8
    for shard in split.shards:
        examples = read_block(made.folder, shard, split, 0)
        sources = [min(documents_in(a)) < 600 for a, _ in segments_of(examples)]
        documents = np.array(list(documents_in(examples.original_ids)))
        assert abs((documents < 600).mean() - 0.3) < 4 * np.sqrt(0.3 * 0.7 / len(documents))
        assert np.count_nonzero(np.diff(sources)) > 0.25 * len(sources)  # Mixed inside the shard too.


def test_no_copy_of_a_held_out_document_is_trained_on(make, tmp_path):
    made = make(write_corpus(tmp_path / "a.txt", numbered_documents(100) * 5), eval_fraction=0.1, split_size="9kB")
    held, trained = (documents_in(whole_split(made, split).original_ids) for split in ("eval", "train"))
    assert (len(held), len(trained), held & trained) == (10, 90, set())
    assert (made.split("eval").text.documents, made.split("train").text.documents) == (10, 450)


def test_mlperf_takes_its_held_out_examples_from_the_users_files(make, corpus, tmp_path):
    held_out = write_corpus(tmp_path / "eval.txt", numbered_documents(1000, 1000))
    made = make(corpus, recipe="mlperf", eval_input=[held_out], format="tfrecord", shard_size="100kB")
    split = made.split("eval")
    assert (split.rows, split.max_seq_length, split.max_predictions) == (10_000, 512, 76)
    assert min(documents_in(whole_split(made, "eval").original_ids)) == 1000
    assert documents_in(whole_split(made).original_ids) == set(range(300))
    assert verify(made) == []


def test_ids_past_16_bits_survive(make, corpus, tmp_path, dataset):
    (tmp_path / "wide.txt").write_text("\n".join([*(f"filler{n}" for n in range(70_000)), *VOCABULARY]))
    options = {"max_seq_length": 48, "dupe_factor": 3, "whole_word": True, "eval_fraction": 0.1}
    wide = whole_split(make(corpus, tokenizer=tmp_path / "wide.txt", **options))
    assert (wide.original_ids - 70_000).tolist() == whole_split(dataset).original_ids.tolist()


def test_bytes_do_not_depend_on_the_format_of_the_input(make, reference, tmp_path):
    rows = [{"id": number, "text": "\n".join(lines)} for number, lines in enumerate(DOCUMENTS)]
    (tmp_path / "1.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[:500]))
    pq.write_table(pa.Table.from_pylist(rows[500:1000]), tmp_path / "2.parquet", row_group_size=64)
    (tmp_path / "3.csv").write_text("id,text\n" + "".join('{id},"{text}"\n'.format(**row) for row in rows[1000:]))
    made = make(
        tmp_path / "1.jsonl", tmp_path / "2.parquet", tmp_path / "3.csv", split_size="9kB", **SETTINGS
    ).manifest
    assert (checksums(made), made.fingerprint) == (checksums(reference[1].manifest), reference[1].manifest.fingerprint)


def test_a_paragraph_is_cut_where_its_sentences_end(make, tmp_path):
    documents = numbered_documents(300)
    (tmp_path / "a.txt").write_text("".join(" ".join(lines) + "\n" for lines in documents))
    dataset = make(tmp_path / "a.txt", documents="line", max_seq_length=512, dupe_factor=1, eval_fraction=0)
    assert dataset.split("train").text.sentences == sum(map(len, documents))
    segments = [segment for pair in segments_of(whole_split(dataset)) for segment in pair]
    assert all(documents_in(segment[:1]) and segment[-1] == IDS["."] for segment in segments)


def tokens_by_document(dataset, split="train"):
    ids = whole_split(dataset, split).original_ids
    return Counter((ids[ids >= FIRST_DOCUMENT] - FIRST_DOCUMENT).tolist())


@pytest.mark.parametrize("exchange", ["spill", "shuffle"])
def test_dedup_keeps_one_copy_across_files_and_counts_the_rest(cli, vocab, tmp_path, exchange):
    write_corpus(tmp_path / "a.txt", DOCUMENTS + DOCUMENTS[:1] * 3000)
    (tmp_path / "b.gz").write_bytes(gzip.compress(as_text(DOCUMENTS[500:900]).replace("\n", "\r\n").encode()))
    held_out = write_corpus(tmp_path / "c.txt", DOCUMENTS[:10] * 2)
    options = [
        "--recipe",
        "roberta",
        "--dedup",
        "--split-size",
        "30kB",
        "--shard-size",
        "50kB",
        "--exchange",
        exchange,
    ]
    command = ["prepare", tmp_path / "a.txt", tmp_path / "b.gz", "--eval-input", held_out, "--tokenizer", vocab]
    assert cli(*command, "--out", tmp_path / "d", *options, "--json").json["copies_left_out"] == 3000 + 400 + 20
    dataset = Dataset(str(tmp_path / "d"))
    for split, documents in (("eval", DOCUMENTS[:10]), ("train", DOCUMENTS[10:])):
        assert tokens_by_document(dataset, split) == {int(lines[0].split()[0][1:]): len(lines) for lines in documents}


def test_split_by_keeps_a_patient_on_one_side(make, tmp_path):
    rows = [{"meta": {"patient": number % 50}, "text": lines} for number, lines in enumerate(numbered_documents(600))]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    made = make(tmp_path / "a.jsonl", split_by="meta.patient", eval_fraction=0.2, split_size="5kB", dupe_factor=1)
    held, trained = ({number % 50 for number in tokens_by_document(made, split)} for split in ("eval", "train"))
    assert (len(held), len(trained), held & trained) == (10, 40, set())
    assert made.split("eval").text.documents == 120


def test_split_by_file_holds_out_a_whole_site(make, tmp_path):
    sites = [write_corpus(tmp_path / f"{n}.txt", numbered_documents(100, 100 * n)) for n in range(4)]
    made = make(*sites, split_by="file", split_size="5kB", dupe_factor=1)
    held, trained = ({number // 100 for number in tokens_by_document(made, split)} for split in ("eval", "train"))
    assert (len(held), len(trained), held & trained) == (1, 3, set())


def test_what_is_skipped_is_in_the_summary(cli, vocab, tmp_path):
    rows = [json.dumps({"text": lines}).encode() for lines in numbered_documents(50)]
    (tmp_path / "a.jsonl").write_bytes(b"\n".join([*rows[:25], b"{broken", b'{"text": "\xff"}', *rows[25:]]))
    result = cli("prepare", tmp_path / "a.jsonl", "--tokenizer", vocab, "--out", tmp_path / "d", "--on-error", "skip")
    assert "a.jsonl: 1 broken records, 1 empty records, 1 undecodable bytes." in result.out


@pytest.mark.parametrize("kind", ["wordpiece", "bpe", "sentencepiece"])
def test_a_text_that_spells_the_unknown_token_is_not_taken_for_a_fault(make, tokenizer_paths, tmp_path, kind):
    documents = [[*sentences, "red <unk> blue [UNK] red."] for sentences in numbered_documents(12)]
    options = {"tokenizer": tokenizer_paths[kind], "recipe": "roberta", "eval_fraction": 0}
    assert make(write_corpus(tmp_path / "a.txt", documents), **options).split("train").text.documents == 12
