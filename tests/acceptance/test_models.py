import dataclasses

import numpy as np
import pytest
import torch
import transformers

from benchmarks.memory import run_maskmill
from maskmill.data.dataset import Dataset
from maskmill_trainer.distributed.hardware import CPU_KERNEL_LIMITS
from tests.flash_on_cpu import flash_on_cpu
from tests.peers import transformers_inputs, transformers_scores
from tests.runs import CPU, assert_same_weights, gradients, random_model, trained
from tests.samples import whole_split
from tests.trainer.test_modernbert import documents

pytestmark = pytest.mark.acceptance
BERT = "google-bert/bert-base-uncased"


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        (BERT, "bert"),
        ("albert/albert-base-v2", "albert"),
        ("FacebookAI/roberta-base", "roberta"),
        ("FacebookAI/xlm-roberta-base", "roberta"),
    ],
)
def test_eval_of_released_weights_equals_transformers(cli, make, data, name, recipe):
    options = {"max_seq_length": 128, "dupe_factor": 1, "eval_fraction": 0.05, "eval_examples": 80}
    dataset = make(data / "text/wikitext2-valid.txt", tokenizer=name, recipe=recipe, **options)
    ours = cli("eval", dataset.folder, "--checkpoint", name, "--json").json
    theirs = transformers_scores(name, whole_split(dataset, "eval"))
    print(ours, theirs)
    if recipe == "albert":  # Its released file has no sentence-order head.
        theirs |= {"next_sentence_loss": None, "next_sentence_accuracy": None}
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-4)
    assert ours["num_masked"] > 1000
    assert ours["masked_lm_accuracy"] > 0.35
    assert recipe != "bert" or ours["next_sentence_accuracy"] > 0.6  # Swapped labels would give less than half.


@pytest.mark.parametrize(
    ("name", "recipe"), [("albert/albert-base-v2", "albert"), ("FacebookAI/roberta-base", "roberta")]
)
def test_a_model_trained_from_released_weights_is_exported_as_it_was_scored(cli, data, tmp_path, name, recipe):
    options = ["--steps", 2, "--batch-size", 2, "--max-seq-length", 64, "--dupe-factor", 1, "--precision", "fp32"]
    command = ["run", data / "text/small.txt", "--init-checkpoint", name, "--recipe", recipe, "--out", tmp_path]
    after = cli(*command, *options, "--json").json["training"]["after"]
    held_out = whole_split(Dataset(str(tmp_path / "dataset")), "eval")
    theirs = transformers_scores(tmp_path / "model", held_out)
    assert {key: after[key] for key in theirs} == pytest.approx(theirs, abs=1e-4)


def test_a_genome_becomes_a_trained_model_in_two_commands(cli, data, tmp_path):
    prepared = cli(
        "prepare", data / "dna/NC_008253.fna.gz", "--tokenizer", "dna6", "--out", tmp_path / "data", "--json"
    )
    assert sum(split["text_tokens"] for split in prepared.json["splits"].values()) == 4_938_920 - 5
    options = ["--steps", 150, "--batch-size", 4, "--json"]
    result = cli("train", tmp_path / "data", "--out", tmp_path / "run", *options).json
    print(result)
    assert result["after"]["masked_lm_loss"] < np.log(4096) - 0.1


def test_compiled_layers_train_as_plain_ones_do(dynamic, tmp_path):
    for compiled in (False, True):
        trained(dynamic, tmp_path / str(compiled), compile=compiled, dropout=0, steps=5)
    assert_same_weights(tmp_path / "False", tmp_path / "True", tolerance=1e-5)


def test_memory_does_not_grow_with_the_shapes_that_a_run_has_seen(make, data, tmp_path, monkeypatch):
    for name in CPU_KERNEL_LIMITS:  # An earlier test may have set them.
        monkeypatch.delenv(name, raising=False)
    dataset = make(data / "text/small.txt", tokenizer=data / "google-bert/vocab.txt", max_seq_length=128)
    command = ["train", dataset.folder, "--model", "tiny", "--batch-size", 32, "--device", "cpu"]
    short, long = (run_maskmill([*command, "--steps", steps, "--out", tmp_path / str(steps)])[1] for steps in (8, 120))
    print(f"{short / 2**30:.2f} and {long / 2**30:.2f} GiB")
    # What malloc keeps back varies this from 1.05 to 1.2. Kernel caches of their usual size make it 1.5 or more.
    assert long < 1.35 * short


def test_run_continues_from_a_hub_model(cli, data, tmp_path):
    options = ["--steps", 2, "--batch-size", 2, "--max-seq-length", 64, "--dupe-factor", 1, "--json"]
    result = cli("run", data / "text/small.txt", "--init-checkpoint", BERT, "--out", tmp_path, *options).json
    assert result["dataset"]["tokenizer"]["vocab_size"] == 30_522
    assert result["training"]["after"]["masked_lm_loss"] < 4


def test_a_tiny_model_beats_word_frequencies_on_real_english(cli, data, tmp_path):
    options = ["--vocab-size", 4000, "--max-seq-length", 64, "--dupe-factor", 1, "--steps", 1500, "--dropout", 0]
    assert cli("run", data / "text/english.txt.xz", "--out", tmp_path, *options).status == 0
    dataset = Dataset(str(tmp_path / "dataset"))
    counts = 1 + sum(np.bincount(block.original_ids, minlength=4000) for block in dataset.blocks("train"))
    special = dataset.manifest.tokenizer.special_ids
    counts[[special.cls, special.sep]] = 0  # Never targets, so they would only weaken the baseline.

    held_out = whole_split(dataset, "eval")
    model = transformers.BertForMaskedLM.from_pretrained(tmp_path / "model").eval()
    losses, labels = [], []
    for part in held_out.in_batches(64):
        inputs = transformers_inputs(part)
        hidden = inputs["input_ids"] == special.mask
        with torch.no_grad():
            logits = model(inputs["input_ids"], inputs["attention_mask"], inputs["token_type_ids"]).logits[hidden]
        losses += torch.nn.functional.cross_entropy(logits, inputs["labels"][hidden], reduction="none").tolist()
        labels += inputs["labels"][hidden].tolist()
    unigram = -np.log(counts[labels] / counts.sum()).mean()
    print(f"model {np.mean(losses):.3f}, unigram {unigram:.3f}, {len(labels)} positions")
    assert np.mean(losses) < unigram - 0.2
    assert len(transformers.pipeline("fill-mask", model=str(tmp_path / "model"))("This is [MASK] example.")) == 5


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_the_gpu_path_under_inductor_has_the_plain_gradients_and_is_compiled_once(family):
    model = random_model(
        False, family, hidden_dropout_prob=0, attention_probs_dropout_prob=0, local_attention=8
    ).train()
    first, second, flash = documents(37, 11, 5), documents(50, 20, 11, 10), dataclasses.replace(CPU, attention="flash")
    expected, _ = gradients(model, second, 4)
    model.compile_with()
    with flash_on_cpu():
        gradients(model, first, 4, flash)
        with torch.compiler.set_stance("fail_on_recompile"):
            torch.testing.assert_close(gradients(model, second, 4, flash)[0], expected)
