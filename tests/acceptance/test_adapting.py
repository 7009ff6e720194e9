"""Released models, moved to another language, a domain or other proteins, as docs/adapting.md reports them."""

import gzip
import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import transformers

from maskmill.data.dataset import Dataset
from tests.peers import transformers_scores
from tests.runs import assert_same_weights, trained
from tests.samples import random_proteins, whole_split
from tests.sentence_models import SENTENCE_FILES, assert_is_the_same_sentence_transformer, write_sentence_transformer

pytestmark = pytest.mark.acceptance
TINY, ESM = "google/bert_uncased_L-2_H-128_A-2", "facebook/esm2_t6_8M_UR50D"
MINILM, MPNET = "sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"
SHORT = ["--recipe", "roberta", "--max-seq-length", 64]
PLAIN = ["--batch-size", 16, "--device", "cpu", "--precision", "fp32", "--eval-every", 10_000, "--json"]
EMBEDDER = """
import json, sys
from sentence_transformers import SentenceTransformer

found = []
for name in sys.argv[2:]:
    model = SentenceTransformer(name, device="cpu")
    modules = [type(module).__name__ for module in model]
    vector = model.encode("A sentence about kernels.").tolist()
    found.append([modules, model[1].get_config_dict(), model.max_seq_length, vector])
json.dump(found, open(sys.argv[1], "w"))
"""


@pytest.mark.parametrize("language", ["ru-RU", "ja-JP"])
def test_the_english_model_in_another_language_beats_a_new_one_by_a_nat(cli, data, tmp_path, language):
    text, dataset = data / f"text/handbook-{language}.txt", tmp_path / "moved/dataset"
    options = [*SHORT, "--vocab-size", 4000, "--eval-fraction", 0.15, "--eval-examples", 400, "--steps", 200, *PLAIN]
    moved = cli("run", text, "--init-checkpoint", TINY, "--transplant-vocab", "--out", dataset.parent, *options)
    moved = moved.json["training"]
    # The models have one shape, so equal steps are equal work.
    new = cli("train", dataset, "--model", "tiny", "--steps", 200, "--out", tmp_path / "new", *PLAIN).json
    for name, result in (("moved", moved), ("new", new)):
        print(f"{language}, {name}: {result['after']['masked_lm_loss']:.3f} after {result['seconds']:.1f} s")
    assert moved["tokens"] == new["tokens"]
    assert moved["after"]["masked_lm_loss"] < new["after"]["masked_lm_loss"] - 1


def test_an_extended_vocabulary_saves_tokens_and_loses_nothing(cli, data, tmp_path):
    def abstracts(split):
        """The words of NCBI disease, ten sentences to a document."""
        conll = gzip.decompress((data / f"tasks/ncbi_disease/{split}.conll.gz").read_bytes()).decode()
        lines = [" ".join(row.split()[0] for row in part.splitlines()) for part in conll.strip().split("\n\n")]
        documents = ("\n".join(lines[start : start + 10]) for start in range(0, len(lines), 10))
        (path := tmp_path / f"{split}.txt").write_text("\n\n".join(documents))
        return path

    train, test = abstracts("train"), abstracts("test")
    options = [train, "--init-checkpoint", TINY, *SHORT, "--steps", 300, "--learning-rate", 1e-3, *PLAIN]
    assert cli("run", *options, "--out", tmp_path / "kept").status == 0
    assert cli("run", *options, "--extend-vocab", 500, "--out", tmp_path / "grown").status == 0
    old, new = (transformers.AutoTokenizer.from_pretrained(name) for name in (TINY, tmp_path / "grown/model"))
    before, after = (len(each.tokenize(test.read_text())) for each in (old, new))
    english = sorted(set((data / "text/wikitext2-valid.txt").read_text().split()))
    lengths = [np.array(list(map(len, each(english).input_ids))) for each in (old, new)]
    longer = [word for word, is_longer in zip(english, lengths[1] > lengths[0], strict=True) if is_longer]
    assert old.vocab.items() < new.vocab.items()
    assert after < 0.93 * before
    assert all(len(old.tokenize(word)) > 2 for word in longer)

    models = [tmp_path / "kept", tmp_path / "grown", TINY]
    kept, grown, base = cli("compare", *models, "--text", test, "--device", "cpu", "--json").json["results"]
    print(f"{before:,} tokens, then {after:,}; of {len(english):,} other words, these got longer: {longer}")
    print(kept, grown, base, sep="\n")
    assert grown["bits_per_byte"] <= kept["bits_per_byte"] < base["bits_per_byte"]


def test_esm2_scores_as_in_transformers_and_trains_on(cli, data, tmp_path):
    proteins, dataset = data / "protein/uniprot.fasta.gz", tmp_path / "dataset"
    options = ["--max-seq-length", 256, "--eval-fraction", 0.05, "--steps", 30, *PLAIN, "--batch-size", 4]
    result = cli("run", proteins, "--init-checkpoint", ESM, "--out", tmp_path, *options).json
    assert sum(split["text_tokens"] for split in result["dataset"]["splits"].values()) == 245_830
    held_out, result = whole_split(Dataset(str(dataset)), "eval"), result["training"]
    for name, ours in ((ESM, result["before"]), (tmp_path / "model", result["after"])):
        theirs = transformers_scores(name, held_out)
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-5)
        assert ours["masked_lm_loss"] < ours["frequency_loss"] - 0.2
    seen = ["eval", dataset, "--split", "train", "--max-examples", 60, "--device", "cpu", "--json", "--checkpoint"]
    assert cli(*seen, tmp_path).json["masked_lm_loss"] < cli(*seen, ESM).json["masked_lm_loss"]

    sequences = gzip.decompress(proteins.read_bytes()).decode().split("\n")[1::2]
    ours, theirs = (transformers.AutoTokenizer.from_pretrained(name) for name in (tmp_path / "model", ESM))
    assert ours(sequences).input_ids == theirs(sequences).input_ids
    assert len(transformers.pipeline("fill-mask", model=str(tmp_path / "model"))("MKTAYIAKQR<mask>ISFVKSHFSRQ")) == 5
    scores = cli("compare", ESM, tmp_path, "--text", proteins, "--words", 200, "--device", "cpu", "--json").json
    assert all(each["bits_per_byte"] < math.log2(20) for each in scores["results"])
    print(result["before"], result["after"], sep="\n")


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    """What sentence-transformers, installed into a folder of its own, finds in each model."""
    folder = tmp_path_factory.mktemp("sentence-transformers")
    install = ["install", "--quiet", "--no-deps", "--target", folder, "sentence-transformers==6.3.0"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    def read(*names):
        command = [sys.executable, "-c", EMBEDDER, folder / "found.json", *names]
        subprocess.run(command, env={**os.environ, "PYTHONPATH": str(folder), "USE_TF": "0"}, check=True)
        return json.loads((folder / "found.json").read_text())

    return read


@pytest.mark.parametrize("name", [MINILM, MPNET])
def test_an_adapted_sentence_transformer_has_the_modules_that_it_had(cli, data, tmp_path, embedded, name):
    options = [*SHORT, "--steps", 4, "--head-steps", 2, *PLAIN, "--batch-size", 2]
    outcome = cli("run", data / "text/small.txt", "--init-checkpoint", name, "--out", tmp_path, *options)
    assert (outcome.status, "does not train sentence embeddings" in outcome.err) == (0, True)
    (*before, old), (*after, new) = embedded(name, tmp_path / "model")
    assert (after, after[0]) == (before, ["Transformer", "Pooling", "Normalize"])
    assert 0.9 < np.dot(old, new) < 1 - 1e-6
    ours, theirs = (transformers.AutoTokenizer.from_pretrained(each) for each in (tmp_path / "model", name))
    assert dict(ours("Naïve kernels", "A pair")) == dict(theirs("Naïve kernels", "A pair"))


def test_distilbert_scores_as_in_transformers(cli, make, data):
    name, options = "distilbert/distilbert-base-uncased", {"max_seq_length": 64, "eval_examples": 16}
    dataset = make(data / "text/small.txt", tokenizer=name, recipe="roberta", **options)
    ours = cli("eval", dataset.folder, "--checkpoint", name, "--json").json
    theirs = transformers_scores(name, whole_split(dataset, "eval"))
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-4)
    assert ours["masked_lm_accuracy"] > 0.3


def test_two_processes_train_a_new_head_as_one_does(dynamic, tmp_path):
    start = write_sentence_transformer(tmp_path / "start")
    settings = {"init_checkpoint": start, "steps": 6, "head_steps": 3, "batch_size": 7, "dropout": 0}
    for processes in (1, 2):
        trained(dynamic, tmp_path / str(processes), processes=processes, **settings)
    assert_same_weights(tmp_path / "1", tmp_path / "2", tolerance=1e-4)


def test_jobs_extend_transplant_and_hold_out_clusters(cluster, cli, tmp_path, monkeypatch):
    def job(*arguments):
        ended = cli("jobs", "submit", *arguments, "--upload", "--wait", "--json").json
        return ended["id"], ended["result"]

    cluster.serve()
    monkeypatch.setenv("MASKMILL_SERVER", cluster.url)
    start, proteins = write_sentence_transformer(tmp_path / "start"), random_proteins(40)
    (tmp_path / "a.txt").write_text("cats dogs cats dogs")
    assert job("vocab", tmp_path / "a.txt", "--extend", start, "--size", 4)[1]["tokens_after"] == 4
    (tmp_path / "a.faa").write_text("".join(f">{name}\n{text}\n" for name, text in proteins.items()))
    (tmp_path / "a.tsv").write_text("".join(f"c{number // 4}\t{name}\n" for number, name in enumerate(proteins)))
    flags = ["--tokenizer", "protein", "--clusters", tmp_path / "a.tsv", "--max-seq-length", 128]
    dataset, result = job("prepare", tmp_path / "a.faa", *flags)
    assert result["splits"]["eval"]["documents"] == 4
    run, result = job("train", f"job:{dataset}", "--init-checkpoint", start, "--transplant-vocab", "--steps", 10)
    assert sum(result["vocabulary"].values()) == 33
    assert cli("jobs", "download", run, "--out", tmp_path / "model").status == 0
    assert_is_the_same_sentence_transformer(tmp_path / "model")
    files = cli("jobs", "files", run).out
    assert all(f"checkpoints/step-00000010/{name}" in files for name in SENTENCE_FILES)


def test_a_budget_moves_the_model_to_russian_and_shows_before_and_after(cli, data, tmp_path):
    text = data / "text/handbook-ru-RU.txt"
    outcome = cli("run", text, "--init-checkpoint", TINY, "--budget", "1m", "--out", tmp_path / "run", "--json")
    assert "--transplant-vocab" in outcome.err
    _, after = outcome.json["training"]["comparison"]["results"]
    assert after["difference"]["high"] < 0
