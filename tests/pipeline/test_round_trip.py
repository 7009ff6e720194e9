"""Whole documents, read back from finished shards: every recipe, kind of tokenizer and input format."""

import csv
import functools
import gzip
import io
import itertools
import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

from maskmill import MaskmillError
from maskmill.tokenizer.line_ends import LineEnds
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.tokenizing.documents import LinePolicy
from tests.samples import ragged, random_dna, whole_split
from tests.stages import prepared

WORDS = "the old miller ferry storm harbour мельник старый café naïve 42 quiet bakers plank it rains".split()  # noqa: SIM905
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
LOSSLESS = ("byte-level", "prefix-space", "byte-fallback")
KINDS = ("wordpiece", "unigram", *LOSSLESS, "no-line-end", "folds-spaces")
RECIPES = ("bert", "mlperf", "albert", "roberta", "modernbert")


def random_documents(seed, count=12, layout=False):
    """Each sentence has a word that no other has, and lines end both between sentences and inside them."""
    draw, numbers = random.Random(seed), itertools.count()

    def sentence():
        own = "".join("bcdfghjklm"[int(digit)] for digit in f"{next(numbers):03}")
        return ["The", own, *draw.choices(WORDS, k=draw.randint(1, 6)), "end."]

    gaps = [" "] * 6 + ["\n"] + ["\n\n", "\n    ", " \n\t", "\n \n"] * layout
    words = ([word for _ in range(draw.randint(3, 7)) for word in sentence()] for _ in range(count))
    return ["".join(word + draw.choice(gaps) for word in own).rstrip() for own in words]


def _trained(model, trainer, splitter, decoder, normalizer=None, texts=None):
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer, backend.decoder = splitter, decoder
    if normalizer:
        backend.normalizer = normalizer
    backend.train_from_iterator(texts or random_documents(0, 200, layout=True), trainer)
    return backend


@functools.cache
def backend_of(kind):
    """Trained by `tokenizers` alone."""
    options = {"special_tokens": SPECIAL, "show_progress": False}
    spaced = [" ".join(document.split()) for document in random_documents(0, 200)]
    bytes_ = trainers.BpeTrainer(vocab_size=330, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **options)
    if kind == "wordpiece":
        normalizer = normalizers.BertNormalizer(lowercase=False, strip_accents=False)
        trainer, splitter = trainers.WordPieceTrainer(vocab_size=150, **options), pre_tokenizers.BertPreTokenizer()
        return _trained(models.WordPiece(unk_token="<unk>"), trainer, splitter, decoders.WordPiece(), normalizer)
    if kind == "unigram":
        splitter = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
        trainer = trainers.UnigramTrainer(vocab_size=90, unk_token="<unk>", **options)
        return _trained(models.Unigram(), trainer, splitter, decoders.Metaspace())
    if kind in ("byte-fallback", "no-line-end"):  # As Gemma's and mmBERT's, and one that has never seen a line end.
        steps = pre_tokenizers.Metaspace(prepend_scheme="never"), decoders.Metaspace(prepend_scheme="never")
        texts = spaced if kind == "no-line-end" else None
        return _trained(
            models.BPE(unk_token="<unk>"), trainers.BpeTrainer(vocab_size=90, **options), *steps, None, texts
        )
    normalizer = normalizers.Replace(tokenizers.Regex(r"\s+"), " ") if kind == "folds-spaces" else None
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=kind == "prefix-space")
    return _trained(models.BPE(), bytes_, splitter, decoders.ByteLevel(), normalizer)


def tokenizer_file(folder, kind):
    backend_of(kind).save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"


def _table(documents, **options):
    out = io.StringIO()
    csv.writer(out, **options).writerows([("id", "text"), *enumerate(documents)])
    return out.getvalue().encode()


def _parquet(documents):
    pq.write_table(pa.table({"text": documents}), out := io.BytesIO(), row_group_size=5)
    return out.getvalue()


WRITERS = {
    "a.jsonl": lambda documents: "".join(json.dumps({"text": text}) + "\n" for text in documents).encode(),
    "a.json": lambda documents: json.dumps({"data": [{"text": text} for text in documents]}, indent=1).encode(),
    "a.csv": _table,
    "a.tsv": lambda documents: _table(documents, delimiter="\t"),
    "a.parquet": _parquet,
    "a.txt": lambda documents: "\n\n".join(documents).encode(),
    "windows.txt.gz": lambda documents: gzip.compress("\n\n".join(documents).replace("\n", "\r\n").encode("utf-16")),
}


def saved(folder, name, documents):
    (folder / name).write_bytes(WRITERS[name](documents))
    return folder / name


def segments_in(dataset):
    """The ids between the special tokens of all splits, with the masks undone."""
    special = dataset.manifest.tokenizer.special_ids
    for split in dataset.manifest.splits:
        examples = whole_split(dataset, split)
        for row in ragged(examples.original_ids, examples.token_offsets):
            runs = itertools.groupby(row, lambda index: index in (special.cls, special.sep))
            yield from (list(run) for is_special, run in runs if not is_special)


def is_run_of(segment, document):
    return f",{','.join(map(str, segment))}," in f",{','.join(map(str, document))},"


CASES = [
    (recipe, kind, name)
    for (recipe, kind), name in zip(itertools.product(RECIPES, KINDS), itertools.cycle([*WRITERS, "a.txt"]))
]


@pytest.mark.parametrize(("recipe", "kind", "name"), CASES)
def test_examples_hold_each_documents_words_in_order(tmp_path, recipe, kind, name):
    documents, backend = random_documents(f"{recipe} {kind}"), backend_of(kind)
    settings = {"recipe": recipe, "max_seq_length": 96, "dupe_factor": 1, "eval_fraction": 0, "masking": "static"}
    dataset = prepared(
        tmp_path / "out", saved(tmp_path, name, documents), tokenizer=tokenizer_file(tmp_path, kind), **settings
    )
    texts = documents if kind in LOSSLESS else [" ".join(document.split()) for document in documents]
    expected = [backend.encode(text).ids for text in texts]
    for document, ids in zip(documents, expected, strict=True):
        assert backend.decode(ids).replace(" .", ".").split() == document.split()

    segments = list(segments_in(dataset))
    for segment in segments:
        assert any(is_run_of(segment, ids) for ids in expected), backend.decode(segment)
    found, wanted = Counter(itertools.chain(*segments)), Counter(itertools.chain(*expected))
    if recipe in ("roberta", "modernbert"):
        assert found == wanted
    else:  # A pair may be trimmed, and has a random segment besides.
        assert (wanted - found).total() <= dataset.split("train").text.truncated_tokens


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kind", LOSSLESS)
def test_modernbert_keeps_blank_lines_and_indentation(tmp_path, kind, name):
    documents = [f"  {text}" for text in random_documents(name, layout=True)]
    if ".txt" in name:  # A blank line ends a document there.
        documents = [text.replace("\n\n", "\n").replace("\n \n", "\n") for text in documents]
    settings = {"tokenizer": tokenizer_file(tmp_path, kind), "recipe": "modernbert", "eval_fraction": 0}
    dataset = prepared(tmp_path / "out", saved(tmp_path, name, documents), **settings)
    assert sorted(segments_in(dataset)) == sorted(backend_of(kind).encode(text).ids for text in documents)


def test_no_pair_gives_its_label_away_by_a_line_end(tmp_path):
    settings = {"tokenizer": tokenizer_file(tmp_path, "byte-level"), "max_seq_length": 512, "eval_fraction": 0}
    dataset = prepared(tmp_path / "out", saved(tmp_path, "a.txt", random_documents(1)), **settings)
    texts = [backend_of("byte-level").decode(segment) for segment in segments_in(dataset)]
    assert (any(text[0] == "\n" for text in texts), any(text[-1].isspace() for text in texts)) == (True, False)


@pytest.mark.parametrize(("recipe", "stride"), [("dnabert", 1), ("dna", 3)])
@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl", "a.parquet", "a.fa"])
def test_examples_hold_each_kmer_of_dna_once(tmp_path, recipe, stride, name):
    runs = [random_dna(random.Random(number), 60 + 3 * number**2) for number in range(9)]
    if name == "a.fa":
        (tmp_path / name).write_text("".join(f">r\n{run[:50]}\n{run[50:].lower()}\n" for run in runs))
    path = tmp_path / name if name == "a.fa" else saved(tmp_path, name, runs)
    dataset = prepared(tmp_path / "out", path, tokenizer="dna3", recipe=recipe, max_seq_length=32, eval_fraction=0)
    segments = [[dataset.tokenizer.tokens[index] for index in segment] for segment in segments_in(dataset)]
    kmers = [[run[at : at + 3] for at in range(0, len(run) - 2, stride)] for run in runs]
    assert all(any(is_run_of(segment, own) for own in kmers) for segment in segments)
    assert Counter(itertools.chain(*segments)) == Counter(itertools.chain(*kmers))


@pytest.mark.parametrize("kind", KINDS)
def test_what_a_tokenizer_makes_of_a_line_end_is_found(tmp_path, kind):
    found = LineEnds.of(load_tokenizer(str(tokenizer_file(tmp_path, kind))))
    assert (found.are_tokens, found.are_understood) == (kind in LOSSLESS, kind != "no-line-end")
    assert found.need_whole_documents == (kind not in ("wordpiece", "unigram"))


def test_the_check_before_a_job_catches_glued_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(LinePolicy, "of", lambda *_: LinePolicy())
    path, tokenizer = saved(tmp_path, "a.txt", ["The old\nmiller"]), tokenizer_file(tmp_path, "byte-level")
    with pytest.raises(MaskmillError, match="would be trained on as 'The oldmiller'"):
        prepared(tmp_path / "out", path, tokenizer=tokenizer, recipe="roberta")
    assert not (tmp_path / "out/manifest.json").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda table: table[1:], "and their examples"), (lambda table: table + np.int32([1, 0]), "and their examples")],
)
def test_the_check_before_a_job_catches_lost_tokens(tmp_path, monkeypatch, spoil, message):
    monkeypatch.setattr("maskmill_pipeline.recipes.Packer.draw", lambda self, key: (spoil(self._table), 0))
    path, tokenizer = saved(tmp_path, "a.txt", random_documents(0)), tokenizer_file(tmp_path, "wordpiece")
    with pytest.raises(MaskmillError, match=message):
        prepared(tmp_path / "out", path, tokenizer=tokenizer, recipe="roberta", max_seq_length=64)


def test_the_check_before_a_job_catches_a_segment_from_two_documents(tmp_path, monkeypatch):
    monkeypatch.setattr("maskmill_pipeline.recipes.Pairer.draw", lambda *_: (np.int32([[0, 9, 9, 400, 0]]), 0))
    path, tokenizer = saved(tmp_path, "a.txt", random_documents(0)), tokenizer_file(tmp_path, "wordpiece")
    with pytest.raises(MaskmillError, match="is in an example, and in no document"):
        prepared(tmp_path / "out", path, tokenizer=tokenizer, max_seq_length=512)
