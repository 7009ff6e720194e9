import numpy as np
import pytest
import torch
import transformers

from maskmill.dataset import Dataset
from tests.peers import transformers_inputs, transformers_scores
from tests.samples import whole_split

pytestmark = pytest.mark.acceptance
BERT = "google-bert/bert-base-uncased"


def test_eval_of_released_bert_equals_transformers(cli, data, tmp_path):
    cli(
        "prepare",
        data / "text/wikitext2-valid.txt",
        "--tokenizer",
        BERT,
        "--out",
        tmp_path,
        "--eval-fraction",
        0.05,
        "--dupe-factor",
        1,
    )
    ours = cli("eval", tmp_path, "--checkpoint", BERT, "--json").json
    theirs = transformers_scores(BERT, whole_split(Dataset(str(tmp_path)), "eval"))
    print(ours, theirs)
    assert ours == pytest.approx(theirs, abs=1e-4)
    assert ours["num_masked"] > 1000
    assert ours["masked_lm_accuracy"] > 0.5
    assert ours["next_sentence_accuracy"] > 0.6  # Swapped labels would give less than half.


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
