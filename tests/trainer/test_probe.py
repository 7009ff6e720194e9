"""`probe`, against `transformers`, scikit-learn and seqeval."""

import itertools
import json
import random
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from scipy.stats import spearmanr
from seqeval.metrics.sequence_labeling import get_entities
from sklearn.metrics import f1_score

from maskmill import InputError, ProbeSpec
from maskmill.events import ignore
from maskmill.specs.tasks import TaskSettings
from maskmill.storage import folder_at
from maskmill.tasks.reading import read_task
from maskmill.tokenizer import kinds as tokenizer_kinds
from maskmill_cli import probe
from maskmill_trainer.checkpoint.saving import save_model
from maskmill_trainer.judging.intervals import paired_bootstrap
from maskmill_trainer.judging.probe import metrics, scoring
from maskmill_trainer.judging.probe.heads import HEAD_NAMES
from maskmill_trainer.judging.probe.kinds import KINDS
from maskmill_trainer.judging.probe.pseudo_likelihood import pseudo_likelihoods
from maskmill_trainer.judging.probe.ranking import Ranking
from maskmill_trainer.judging.probe.subject import Subject
from maskmill_trainer.judging.probe.tuning import Recipe
from maskmill_trainer.models import FAMILIES
from tests.runs import CPU, config_of, random_model
from tests.tasks import write_task


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    monkeypatch.setattr(scoring, "paired_bootstrap", partial(paired_bootstrap, resamples=100))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory, tokenizer):
    model, folder = random_model(initializer_range=0.1), tmp_path_factory.mktemp("model")
    model.encoder.initialise(model)
    save_model(model, tokenizer, folder_at(folder))
    return folder


def subject_of(tokenizer, family="bert", length=128, listener=ignore, **config):
    model = random_model(False, family, **config_of(family), **config)
    return Subject(family, model, tokenizer, length, CPU, listener)


def task_of(folder, kind, finetune=False):
    path, records = write_task(folder, kind)
    return read_task(str(path), None, TaskSettings(), 0, ignore, finetune), records


def test_every_family_has_its_heads():
    assert HEAD_NAMES.keys() == FAMILIES.keys()


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_pseudo_likelihoods_and_mean_states_are_those_of_transformers(tokenizer, tmp_path, family):
    subject, texts = subject_of(tokenizer, family), ["red cats run .", "blue", "", "north dog jumping south"]
    save_model(subject.model, tokenizer, folder_at(tmp_path))
    theirs, mask = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path), tokenizer.special_ids.mask
    documents = subject.read([(text,) for text in texts])
    ours = pseudo_likelihoods(subject.model, documents, mask, CPU, subject.report), subject.states(documents, True)
    for text, likelihood, mean in zip(texts, *ours, strict=True):
        ids = torch.tensor([tokenizer.backend.encode(text).ids])
        with torch.no_grad():
            expected = sum(
                theirs(ids.index_fill(1, torch.tensor(at), mask)).logits[0, at].log_softmax(0)[ids[0, at]].item()
                for at in range(1, ids.shape[1] - 1)
            )
            np.testing.assert_allclose(mean, theirs.base_model(ids)[0][0].mean(0), atol=1e-4)
        assert likelihood == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        *itertools.product(FAMILIES, ["classification"]),
        *itertools.product(["bert", "albert", "roberta", "xlm-roberta", "modernbert"], ["regression", "tagging"]),
        ("distilbert", "tagging"),
        ("mpnet", "regression"),
    ],
)
def test_a_saved_model_gives_the_same_predictions_in_its_pipeline(tokenizer, tmp_path, family, kind):
    (task, records), rows = task_of(tmp_path, kind), np.arange(12)
    learner = KINDS[kind].learner(subject_of(tokenizer, family), task)()
    learner.fit(rows, Recipe(1, 6, 1e-2), np.uint64(0), "")
    learner.save(folder_at(out := tmp_path / "out"))
    ours, (name,) = learner.predict(rows), json.loads((out / "config.json").read_text())["architectures"]
    model, loading = getattr(transformers, name).from_pretrained(out, output_loading_info=True)
    assert not [name for names in loading.values() for name in names if "contact_head" not in name]  # ESM's.
    pipeline = partial(transformers.pipeline, model=model, tokenizer=str(out), device="cpu")
    if kind == "regression":
        inputs = [{"text": own["sentence1"], "text_pair": own["sentence2"]} for own in records[:12]]
        assert [found["score"] for found in pipeline("text-classification")(inputs)] == pytest.approx(ours, abs=0.01)
        return
    with torch.no_grad():
        shares = learner._logits(rows).softmax(1).max(1).values.tolist()
    if kind == "classification":
        found = pipeline("text-classification")([own["text"] for own in records[:12]])
    else:
        tagged = pipeline("token-classification", ignore_labels=[])([" ".join(own["tokens"]) for own in records[:12]])
        found = [{**own, "label": own["entity"]} for own in itertools.chain(*tagged) if own["word"][0] != "#"]
    assert [own["label"] for own in found] == [task.classes[number] for number in ours]
    assert [own["score"] for own in found] == pytest.approx(shares, abs=1e-4)


def test_fine_tuning_takes_the_steps_that_transformers_takes(tokenizer, tmp_path):
    (task, records), rows = task_of(tmp_path, "classification"), np.arange(16)
    subject = subject_of(tokenizer, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    learner = KINDS["classification"].learner(subject, task)()
    learner.head.dropout.p = 0
    learner.save(folder_at(tmp_path / "start"))
    learner.fit(rows, Recipe(11, 16, 1e-3), np.uint64(0), "")
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "start")
    texts = [own["text"] for own in records[:16]]
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "start")(texts, padding=True, return_tensors="pt")
    optimizer = torch.optim.AdamW(theirs.parameters(), weight_decay=0)
    for share in [0.5, 1, *np.linspace(1, 0, 10)[:-1]]:
        optimizer.param_groups[0]["lr"] = 1e-3 * share
        theirs(**inputs, labels=torch.from_numpy(task.targets[rows])).loss.backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        torch.testing.assert_close(learner._logits(rows), theirs(**inputs).logits, atol=2e-3, rtol=0)


def test_metrics_are_those_of_other_libraries(tmp_path):
    draw, rows = np.random.default_rng(0), np.random.default_rng(1).integers(0, 60, 60)
    task, predictions = task_of(tmp_path, "classification")[0], draw.integers(0, 2, 60)
    expected = f1_score(task.targets[rows], predictions[rows], average="macro")
    assert metrics.macro_f1(task, predictions)(rows) == pytest.approx(expected)
    task = task_of(tmp_path, "regression")[0]
    expected = spearmanr(task.targets[rows], predictions[rows]).statistic
    assert metrics.spearman(task, predictions)(rows) == pytest.approx(expected)
    for seed in range(300):
        tags = random.Random(seed).choices(["O", *(f"{prefix}-{kind}" for prefix in "BIIES" for kind in "XY")], k=8)
        assert [(kind, start, end - 1) for kind, start, end in metrics.entities(tags)] == get_entities(tags)


def test_a_query_ranks_by_its_best_answer_and_chance_is_the_mean_of_all_orders(tmp_path):
    (path := tmp_path / "task.csv").write_text("query,passage\nq,a\nq,b\nr,c\ns,d\n")
    task = read_task(str(path), None, TaskSettings(), 0, ignore)
    angles = {"a": 0.0, "b": 0.5, "c": 1.0, "d": 1.5, "q": 0.8, "r": 1.0, "s": 0.0}
    ranks = Ranking(task).reciprocal_ranks(
        task.tested, lambda texts: np.array([[np.cos(angles[text]), np.sin(angles[text])] for text in texts])
    )
    assert metrics.mean_reciprocal_rank(task, ranks)(task.tested) == pytest.approx((1 / 2 + 1 + 1 / 4) / 3)
    orders = np.array(list(itertools.permutations([1, 2, 3, 4])))
    expected = [np.mean(1 / orders[:, :count].min(1)) for count in (2, 2, 1, 1)]
    assert metrics.random_order(task) == pytest.approx(expected)


def test_each_word_of_a_long_sentence_is_read_at_its_first_token(tokenizer):
    words = ("cats", "\u200b", "jumpings", "red", "dog", "runner", "blue", "fishing", "north")
    documents, owners = subject_of(tokenizer, length=8).read_words([("red",), words])
    firsts = [tokenizer.tokens[index] for index in documents.ids[documents.place_indices]]
    assert firsts == ["red", "cat", "jump", "jump", "red", "dog", "[UNK]", "blue", "fish", "north"]
    assert (documents.lengths.max(), owners.tolist()) == (8, [0, 1, 1])


def test_dna_is_cut_as_each_tokenizer_needs_it_however_the_file_has_it():
    overlapping = tokenizer_kinds.kmers(3)
    plain = tokenizer_kinds.of_kmers(overlapping.vocabulary, overlapping.special_tokens, raw=True)
    for tokenizer, expected in ((overlapping, ["ACG", "CGT", "GTT", "TTA"]), (plain, ["ACG", "TTA"])):
        documents = subject_of(tokenizer).read([("acgTTA",), ("ACG CGT GTT TTA",)])
        assert [tokenizer.tokens[index] for index in documents.ids] == ["[CLS]", *expected, "[SEP]"] * 2


def test_a_protein_is_spaced_for_a_vocabulary_of_residues():
    special = tokenizer_kinds.BERT_SPECIAL_TOKENS
    vocabulary = {token: index for index, token in enumerate([*special.values(), *"ACDEFGHIKLMNPQRSTVWY"])}
    tokenizer = tokenizer_kinds.wordpiece(vocabulary, special, False, False)
    documents = subject_of(tokenizer).read([("MKVAC",), ("M K V A C",)])
    assert [tokenizer.tokens[index] for index in documents.ids] == ["[CLS]", *"MKVAC", "[SEP]"] * 2


def test_cut_texts_and_unknown_tokens_are_told_of(tokenizer):
    notices = []
    subject_of(tokenizer, length=8, listener=notices.append).read([("red " * 9,), ("кошка бежит",)])
    assert [notice.message[:30] for notice in notices] == [
        "1 of 2 texts are cut to --max-",
        "25% of the task's tokens are u",
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_does_not_differ_from_itself_and_beats_a_guess_where_it_can(cli, checkpoint, tmp_path, kind):
    found = cli("probe", checkpoint, checkpoint, "--task", write_task(tmp_path, kind)[0], "--folds", 3, "--json").json
    (first, second), (untrained, guess) = found["results"], found["baselines"]
    assert (found["kind"], found["tested"], untrained["name"]) == (kind, 60, "untrained encoder")
    assert first["low"] <= first["score"] == second["score"] <= first["high"]
    assert (second["difference"], second["beyond_noise"]) == ({"score": 0, "low": 0, "high": 0}, False)
    if kind in ("classification", "regression"):  # A random encoder keeps which words there are.
        assert first["score"] > 0.85
        assert (guess["beyond_noise"], guess["difference"]["high"] < 0) == (True, True)


def test_labels_that_are_noise_are_not_learned(checkpoint, tmp_path):
    draw = random.Random(0)
    rows = [f"d{number} d{number + 100},{draw.choice('ab')}" for number in range(100)] * 2
    (path := tmp_path / "noise.csv").write_text("\n".join(["text,label", *rows]))
    result = probe(ProbeSpec(checkpoints=checkpoint, task=path, untrained=False), progress=False)
    assert result.results[0].low < 0.5
    assert "has not beaten these beyond noise: commonest label" in str(result)


@pytest.mark.parametrize("kind", ["classification", "regression", "tagging", "retrieval"])
def test_fine_tuning_learns_each_kind_and_saves_a_model(checkpoint, tmp_path, kind):
    task, test = write_task(tmp_path, kind, 100)[0], write_task(tmp_path, kind, 30, seed=1)[0]
    settings = {"finetune": True, "seeds": 1, "epochs": 24, "learning_rate": 2e-3, "untrained": False}
    spec = ProbeSpec(checkpoints=checkpoint, task=task, test=test, out=tmp_path / "out", **settings)
    (own,) = probe(spec, progress=False).results
    assert own.score > 0.9
    assert transformers.AutoModel.from_pretrained(own.model).config.hidden_size == 32
    with pytest.raises(InputError, match="already holds files"):
        probe(spec, progress=False)


def test_fine_tuning_in_folds_repeats_itself_and_saves_a_model_for_each_checkpoint(checkpoint, tmp_path):
    task, out = write_task(tmp_path, "regression")[0], tmp_path / "out"
    settings = {"finetune": True, "seeds": 2, "epochs": 1, "folds": 2, "untrained": False}
    first, second = probe(ProbeSpec(checkpoints=[checkpoint] * 2, task=task, out=out, **settings), ignore).results
    assert first.by_seed == second.by_seed != first.by_seed[::-1]
    assert not second.beyond_noise
    assert (out / "1/model.safetensors").read_bytes() == (out / "2/model.safetensors").read_bytes()


def test_seeds_that_disagree_widen_the_interval(tmp_path):
    task = task_of(tmp_path, "classification")[0]
    right_on = [np.where(np.arange(60) < count, task.targets, -1) for count in (30, 10, 50)]
    (steady, _), (erratic, _) = scoring.scores_of(metrics.accuracy, task, [right_on[:1] * 3, right_on], 0)
    assert steady.own.score == pytest.approx(erratic.own.score)
    assert erratic.own.low < 0.1 < 0.3 < steady.own.low


def test_what_cannot_be_done_is_refused_with_its_fix(cli, checkpoint, tokenizer, tmp_path):
    classes, pairs = write_task(tmp_path, "classification")[0], write_task(tmp_path, "minimal-pairs")[0]
    save_model(model := random_model(False), None, folder_at(tmp_path / "mute"))
    model.heads.clear()
    save_model(model, tokenizer, folder_at(tmp_path / "headless"))
    cases = {
        "--out is for --finetune": [checkpoint, "--task", classes, "--out", tmp_path / "out"],
        "own folder": [checkpoint, "--task", classes, "--finetune", "--out", checkpoint, "--overwrite"],
        "Leave --finetune out": [checkpoint, "--task", pairs, "--finetune"],
        "has 512 positions": [checkpoint, "--task", classes, "--max-seq-length", 600],
        "has no tokenizer": [tmp_path / "mute", "--task", classes],
        "no masked-LM head": [tmp_path / "headless", "--task", pairs],
        "No such file": [checkpoint, "--task", tmp_path / "none.csv"],
    }
    for message, arguments in cases.items():
        outcome = cli("probe", *arguments)
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err
