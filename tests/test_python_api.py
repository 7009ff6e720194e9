"""The Python API, as a program and a notebook use it."""

import inspect
import json
import pickle
import warnings

import datasets as hugging_face
import pydantic
import pytest

import maskmill
import maskmill_cli
import maskmill_pipeline
import maskmill_trainer
from maskmill import EvalSpec, ExportSpec, InputError, MaskmillWarning, PrepareSpec, RunSpec, as_corpus, history
from maskmill_cli import run
from maskmill_pipeline import forecast, prepare
from maskmill_trainer import evaluate, export
from tests.runs import metrics_of
from tests.samples import numbered_documents, plain, whole_split, write_corpus

DOCUMENTS = numbered_documents(40)
TEXTS = ["\n".join(lines) for lines in DOCUMENTS]


def test_texts_from_memory_give_the_dataset_of_the_same_file(make, tmp_path):
    wanted = plain(whole_split(make(write_corpus(tmp_path / "a.txt", DOCUMENTS), dupe_factor=1)))
    table = hugging_face.Dataset.from_dict({"title": ["x"] * 41, "body": ["dropped", *TEXTS]}).select(range(1, 41))
    for given, settings in [
        (as_corpus(TEXTS), {}),
        (as_corpus(iter(TEXTS)), {}),
        (table, {"text_field": "body"}),
        (table.to_pandas(), {"text_field": "body"}),
    ]:
        assert plain(whole_split(make(inputs=given, dupe_factor=1, **settings))) == wanted


def test_the_same_texts_get_the_same_file_which_stays_untouched():
    first = as_corpus(TEXTS)
    written = first.stat().st_mtime_ns
    assert (as_corpus(TEXTS), first.stat().st_mtime_ns) == (first, written)
    assert as_corpus(TEXTS[1:]) != first


@pytest.mark.parametrize(
    ("texts", "cause"),
    [("one text", "A str is not a list"), (["a", None], "Item 1 of the texts is a NoneType"), ({"train": []}, "dict")],
)
def test_what_is_not_texts_is_refused(texts, cause):
    with pytest.raises(InputError, match=cause):
        as_corpus(texts)


@pytest.mark.parametrize("text", ["The cat sat.", "The cat sat. " * 100, "See https://a.test for more."])
def test_texts_given_as_paths_get_the_fix(make, text):
    with pytest.raises(InputError, match=r"inputs=maskmill\.as_corpus\(texts\)"):
        make(text, text)


def test_a_file_with_a_space_in_its_name_keeps_its_own_error(make, tmp_path):
    (tmp_path / "my notes.jsonl").write_text('{"text": "a"}\n{broken\n')
    with pytest.raises(InputError, match="on_error='skip'") as raised:
        make(tmp_path / "my notes.jsonl")
    assert (raised.value.field, "line 2" in raised.value.cause) == ("on_error", True)
    assert "--on-error skip" in raised.value.fix


def test_warnings_are_raised_at_the_callers_line_and_name_arguments(vocab, tmp_path, capfd):
    texts = [f"{text} zzq qqz" for document in DOCUMENTS for text in document]
    spec = PrepareSpec(inputs=as_corpus(texts), tokenizer=vocab, out=tmp_path, recipe="roberta", short_seq_prob=0.5)
    with pytest.warns(MaskmillWarning) as caught:
        prepare(spec, progress=False)
    said = " ".join(str(warning.message) for warning in caught)
    assert ("unknown" in said, "`short_seq_prob` has no effect" in said) == (True, True)
    assert {warning.filename for warning in caught} == {__file__}
    assert capfd.readouterr() == ("", "")
    with warnings.catch_warnings(action="error", category=MaskmillWarning), pytest.raises(MaskmillWarning):
        forecast(spec)


def test_a_wrong_key_gets_a_suggestion_beside_the_other_faults():
    with pytest.raises(pydantic.ValidationError, match=r"Did you mean max_seq_length\?") as raised:
        PrepareSpec(inputs="a", tokenizer="b", out="c", max_seq_len=5, shard_size="3 {msg}")
    assert [fault["loc"] for fault in raised.value.errors()] == [("shard_size",), ("max_seq_len",)]
    with pytest.raises(InputError, match=r"^stesp is not a setting\. Did you mean steps\?$"):
        RunSpec.parse({"inputs": "a", "out": "b", "stesp": 1})


def test_from_texts_to_an_exported_model_with_results_that_print_readably(tmp_path, capfd, cli):
    from transformers import AutoModelForMaskedLM

    settings = {"steps": 3, "batch_size": 4, "log_every": 1, "dupe_factor": 1, "eval_fraction": 0.2}
    result = run(RunSpec(inputs=as_corpus(TEXTS), out=tmp_path / "run", **settings))
    assert "Training: 3/3 steps" in capfd.readouterr().err
    assert repr(result.training) in repr(result)
    assert f"it was {result.filled_masks[0]['answer']}" in repr(result)
    assert f"{result.training.after.masked_lm_loss:.4f}" in repr(result.training)
    assert repr(result.dataset).partition(":")[2] in cli("inspect", tmp_path / "run/dataset").out

    table = history(tmp_path / "run")
    training = [row for row in table.to_pylist() if row["split"] == "train"]
    assert [row["masked_lm_loss"] for row in training] == [
        line["masked_lm_loss"] for line in metrics_of(tmp_path / "run")
    ]
    assert (table["step"].to_pylist(), table["learning_rate"].null_count) == ([0, 1, 1, 2, 2, 3, 3], 4)

    exported = export(ExportSpec(source=tmp_path / "run", out=tmp_path / "model"))
    assert AutoModelForMaskedLM.from_pretrained(exported.model).config.vocab_size == result.dataset.vocab_size
    scores = evaluate(EvalSpec(dataset=tmp_path / "run/dataset", checkpoint=exported.model))
    assert scores.masked_lm_loss == pytest.approx(result.training.after.masked_lm_loss, abs=0.02)
    assert "Masked-LM accuracy" in repr(scores)
    with pytest.raises(InputError, match=r"has no metrics\.jsonl"):
        history(tmp_path / "model")


@pytest.mark.parametrize("package", [maskmill, maskmill_pipeline, maskmill_trainer, maskmill_cli])
def test_every_public_name_has_help_of_its_own_and_can_be_pickled(package):
    for name in set(package.__all__) - {"__version__"}:
        value = getattr(package, name)
        assert len((value.__doc__ or "").split()) > 5, name
        assert not value.__doc__.startswith((f"{name}(", "None")), name
        assert pickle.loads(pickle.dumps(value)) is value
    assert "progress" in inspect.signature(prepare).parameters


def test_a_notebook_gets_bars_that_are_updated_in_place(tmp_path, monkeypatch):
    from jupyter_client.manager import run_kernel

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cell = """
from maskmill.events import Notice, Progress
from maskmill.interop.python_calls import for_python

def work(spec, listener):
    listener(Notice("Reading."))
    for done in range(1, 4):
        listener(Progress("<b>Training", done, 3, "steps"))

for_python(work, "cell")(None)
"""
    shown = []
    with run_kernel() as client:
        reply = client.execute_interactive(cell, output_hook=shown.append, timeout=60)
    assert reply["content"]["status"] == "ok", json.dumps(reply["content"])
    by_kind = {message["msg_type"]: message["content"] for message in shown}
    first, last = by_kind["display_data"], by_kind["update_display_data"]
    assert (first["transient"], by_kind["stream"]["name"]) == (last["transient"], "stdout")
    assert last["data"]["text/html"].startswith('<progress value="3" max="3"></progress> &lt;b&gt;Training: 3/3 steps')
