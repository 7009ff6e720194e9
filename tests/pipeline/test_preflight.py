"""What a user is told before waiting."""

import gzip
import json
import re
from unittest import mock

import pytest

from maskmill import PrepareSpec
from maskmill.data.shards import write_shard
from maskmill.events import ignore
from maskmill_pipeline import forecast
from maskmill_pipeline.driver import Driver
from maskmill_pipeline.preflight import compiling, sampling
from tests.refusals import refused
from tests.samples import VOCABULARY, as_text, files_of, numbered_documents, write_corpus

SENTENCES = [line for lines in numbered_documents(1500) for line in lines]


@pytest.fixture
def small_windows(monkeypatch):
    """So that a small corpus is sampled as a large one is."""
    monkeypatch.setattr(sampling, "WINDOW_BYTES", 2048)


@pytest.fixture
def expect(tmp_path, vocab):
    def run(content, **settings):
        (tmp_path / "a.txt").write_text(content)
        return forecast(
            PrepareSpec(**{"inputs": [tmp_path / "a.txt"], "tokenizer": vocab, "out": tmp_path / "out", **settings})
        )

    return run


def test_a_dry_run_writes_nothing_and_foretells_the_job(cli, corpus, vocab, tmp_path):
    command = ["prepare", corpus, "--tokenizer", vocab, "--out", tmp_path / "a/b", "--eval-fraction", 0]
    assert all(label in cli(*command, "--dry-run").out for label in ("Tokens", "Examples", "Disk", "Time"))
    expected = cli(*command, "--dry-run", "--json").json
    assert (list(tmp_path.iterdir()), expected["warnings"]) == ([], [])
    made = cli(*command, "--json").json["splits"]["train"]
    assert expected["tokens"] == made["text_tokens"]
    assert (expected["examples"], expected["dataset_bytes"]) == pytest.approx(
        (made["examples"], made["bytes"]), rel=0.1
    )


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize("form", ["text", "gzip", "jsonl", "files", "one-line"])
def test_a_sample_comes_from_all_over_the_corpus(tmp_path, vocab, tokenizer, form):
    documents = numbered_documents(2000) + [["north south . " * 20] * 2] * 1000  # The end is unlike the start.
    text, folder = as_text(documents), tmp_path / "in"
    folder.mkdir()
    if form == "files":
        for number in range(0, len(documents), 2):
            write_corpus(folder / f"{number:04}.txt", documents[number : number + 2])
    else:
        jsonl = "".join(json.dumps({"padding": "x" * 99, "text": lines}) + "\n" for lines in documents)
        content = {"jsonl": jsonl, "one-line": " ".join(text.split())}.get(form, text).encode()
        (folder / "a").write_bytes(gzip.compress(content) if form == "gzip" else content)
    expected = forecast(PrepareSpec(inputs=[folder], tokenizer=vocab, out=tmp_path / "out", recipe="roberta"))
    assert expected.tokens == pytest.approx(len(tokenizer.backend.encode(text)), rel=0.05)


def test_a_job_that_will_not_fit_on_the_disk_is_refused(cli, corpus, vocab, tmp_path, monkeypatch):
    monkeypatch.setattr("maskmill.storage.local_folder.LocalFolder.free_bytes", lambda _: 100_000)
    command = ["prepare", corpus, "--tokenizer", vocab, "--out", tmp_path / "out"]
    result = cli(*command)
    assert (result.status, files_of(tmp_path)) == (2, {})
    assert "100.0 kB is free. Use another disk or a lower --dupe-factor" in result.err
    assert cli(*command, "--no-check-disk", "--dry-run").status == 0


SHAPES = {
    "no blank line": ("\n".join(SENTENCES), "is one document.*--documents piece.*--recipe roberta"),
    "no newline": (" ".join(SENTENCES), "is one document.*--documents piece.*--recipe roberta"),
    "one document and a crumb": ("\n".join(SENTENCES) + "\n\ncat .\ndog .", "is one document"),
    "one sentence each": ("\n\n".join(SENTENCES), "documents are one sentence.*--recipe roberta"),
}


@pytest.mark.parametrize("recipe", ["bert", "albert"])
@pytest.mark.parametrize("shape", SHAPES)
def test_meaningless_pair_labels_are_refused_and_the_named_fix_is_accepted(expect, shape, recipe):
    text, message = SHAPES[shape]
    with refused(message):
        expect(text, recipe=recipe)
    assert expect(text, recipe="roberta").examples > 0
    if shape != "one sentence each":
        assert expect(text, recipe=recipe, documents="piece").examples > 0


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize("shape", ["no newline", "one sentence each"])
def test_in_a_large_corpus_the_sample_warns_and_scan_refuses(expect, make, tmp_path, shape):
    text, message = SHAPES[shape]
    assert "it will be refused" in expect(text).warnings[0]
    with refused(message):
        make(tmp_path / "a.txt", split_size="20kB")
    assert not (tmp_path / "out0").exists()


@pytest.mark.parametrize(
    ("word", "tokens", "settings", "warning"),
    [
        ("zebra", [], {}, "of the sample's tokens are unknown. Use a tokenizer made for"),
        ("CAT", [], {"lowercase": False}, "The vocabulary has no capitals: pass --lowercase"),
        ("cat", [], {"lowercase": False}, "keeps its case, but the vocabulary has no capitals"),
        ("cat", ["Cat", "Dog"], {"lowercase": True}, "is lower-cased, but the vocabulary has capitals"),
        ("cat" + "ing" * 30, [], {}, "tokens on average"),
        ("réd", [], {}, "of the words (réd becomes red)"),
        ("cat", ["red"], {}, "1 line(s) of the vocabulary are blank or stand again further down (8)"),
        ("cat", [], {"max_seq_length": 512, "max_predictions": 20}, "--max-predictions 20 masks only 3.9%"),
    ],
)
def test_a_silent_fault_is_warned_of(expect, tmp_path, word, tokens, settings, warning):
    (tmp_path / "vocab.txt").write_text("\n".join(VOCABULARY + tokens))
    text = as_text(numbered_documents(50)).replace(" .", f" {word} .")
    assert warning in "\n".join(expect(text, tokenizer=tmp_path / "vocab.txt", **settings).warnings)


def test_heavy_duplication_is_warned_of(expect, cli, vocab, tmp_path):
    text = as_text([*numbered_documents(50), ["cats run north ."] * 10_000])
    assert "such as 'cats run north .'" in expect(text, recipe="roberta").warnings[0]
    corpus = write_corpus(tmp_path / "b.txt", numbered_documents(50) * 4)
    result = cli("prepare", corpus, "--tokenizer", vocab, "--out", tmp_path / "d", "--dupe-factor", 1)
    assert "Warning: About 75% of the documents are copies of another. --dedup drops them." in result.err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "dnabert"}, "needs k-mers.*--tokenizer dna6"),
        ({"tokenizer": "dna6", "recipe": "bert"}, "Use --recipe dnabert"),
    ],
)
def test_a_tokenizer_that_the_recipe_cannot_use_is_refused(expect, settings, message):
    with refused(message):
        expect("ACGTACGT", **settings)


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        (["zebra", "quokka", "emu"], "train one with `maskmill vocab`"),
        (["ACGTTGCAAC" * 3], "The text is DNA: pass --tokenizer dna6"),
        (["dog" * 50], "maskmill vocab --algorithm bpe"),
    ],
)
def test_a_corpus_of_mostly_unknown_tokens_is_refused(expect, words, fix):
    text = as_text([[" ".join(words)] * 2] * 20)
    with refused(f"100% of the sample's tokens are unknown.*{fix}.*--max-unknown"):
        expect(text, recipe="roberta")
    assert expect(text, recipe="roberta", max_unknown=1).examples > 0


@pytest.mark.parametrize(
    ("markup", "kind"),
    [('<doc id="12" title="Red">', "HTML or XML tags"), ("<br /><br />", "HTML"), ("[[red|blue]]", "wiki markup")],
)
def test_markup_is_warned_of(expect, markup, kind):
    text = as_text([[markup, *lines] for lines in numbered_documents(50)])
    assert f"of the sample is {kind}" in "\n".join(expect(text).warnings)


def test_pairs_that_mostly_have_one_label_are_warned_of(cli, vocab, tmp_path):
    documents = [part for lines in numbered_documents(60) for part in (lines[:1], lines[:4])]
    result = cli("prepare", write_corpus(tmp_path / "a.txt", documents), "--tokenizer", vocab, "--out", tmp_path / "d")
    share = re.search(r"Pairs labelled 1 +([\d.]+)%", result.out)[1]
    assert f"Warning: {float(share):.0f}% of the pairs have label 1" in result.err
    assert "--recipe roberta" in result.err


@pytest.mark.parametrize("recipe", ["bert", "roberta"])
def test_the_second_process_of_a_first_use_builds_its_examples(corpus, vocab, tokenizer, tmp_path, recipe):
    spec = PrepareSpec(inputs=[corpus], tokenizer=vocab, out=tmp_path / "out", recipe=recipe)
    with mock.patch.object(compiling, "write_shard", lambda *arguments: shards.append(write_shard(*arguments))):
        shards = []
        compiling._build_made_up_examples(Driver(spec, [], ignore).preparation.plan, tokenizer, None)
    assert shards[0].predictions > 0
