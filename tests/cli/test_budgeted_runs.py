"""What `run --budget` chooses for the data."""

import json
import random

import pytest

from maskmill import RunSpec
from maskmill.events import ignore
from maskmill_cli.end_to_end import data_budget
from maskmill_trainer.budget import rules
from tests.refusals import refused
from tests.runs import SHAPE, trained
from tests.samples import random_dna, write_corpus


def chosen(inputs, out, **settings):
    spec = RunSpec.parse({"inputs": inputs, "out": out, "budget": "10m", **settings})
    return data_budget.with_data_choices(spec, ignore)[1].chosen


def test_a_run_keeps_its_choices_on_another_machine(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(rules, "most_tokens", lambda spec, text_tokens: 1000)
    command = ("run", corpus, "--out", tmp_path / "run", "--budget", "5m", "--json")
    first = cli(*command)
    assert "--recipe roberta --max-seq-length 128" in first.err
    assert first.json["training"]["chosen"]["model"] == "modernbert-micro"
    monkeypatch.setattr(data_budget, "usable_cores", lambda: 10**6)
    assert chosen(corpus, tmp_path / "other")["max_seq_length"] == 512
    assert cli(*command).json["training"] == first.json["training"]


def test_given_settings_stay_and_dna_gets_its_recipe(corpus, tmp_path):
    own = chosen(corpus, tmp_path / "run", recipe="bert", vocab_size=500, max_seq_length=64)
    assert own.keys() == {"masking", "dupe_factor", "eval_fraction"}
    (tmp_path / "a.fa").write_text(f">one\n{random_dna(random.Random(0), 3000)}\n")
    own = chosen(tmp_path / "a.fa", tmp_path / "run")
    assert (own["recipe"], "vocab_size" in own) == ("dna", False)


@pytest.mark.parametrize(("words", "change"), [("red blue", set()), ("привет мир снова здесь", {"transplant_vocab"})])
def test_a_vocabulary_is_replaced_only_if_it_fits_badly(dataset, tmp_path, words, change):
    (tmp_path / "config.json").write_text(json.dumps(SHAPE))
    base = trained(dataset, tmp_path / "base", model=tmp_path / "config.json", steps=1).model
    text = write_corpus(tmp_path / "other.txt", [[words] * 20] * 30)
    assert chosen(text, tmp_path / "run", init_checkpoint=base).keys() & {"transplant_vocab", "extend_vocab"} == change


def test_a_corpus_that_would_use_up_the_budget_is_refused(corpus, tmp_path):
    with refused("over half of --budget"):
        chosen(corpus, tmp_path / "run", budget=1e-4)
