import json
import shutil
from pathlib import Path

import pytest

from maskmill.data.dataset import Dataset
from maskmill.runs.mix import Mix
from maskmill.specs.training import TrainSettings
from tests.refusals import refused

STORED = Path(__file__).parents[1] / "stored"


def edited(tmp_path, name, key, value):
    folder = shutil.copytree(STORED / name, tmp_path / "data")
    part = manifest = json.loads((folder / "manifest.json").read_text())
    *outer, last = key.split(".")
    for step in outer:
        part = part[int(step) if step.isdigit() else step]
    part[last] = value
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("2/packed", "tokenizer.special_ids.mask", 70, "special_ids.mask is 70, and the stored tokenizer has 4"),
        ("2/packed", "tokenizer.special_ids.unk", 0, "special_ids.unk is 0, and the stored tokenizer has 1"),
        ("2/packed", "tokenizer.vocab_size", 9999, "vocab_size is 9999"),
        ("1/parquet", "tokenizer.lowercase", False, "lowercase is False"),
        ("1/parquet", "tokenizer.kmer_size", 6, "kmer_size is 6"),
        ("1/parquet", "spec.recipe", "roberta", "features has next_sentence_labels, segment_ids"),
        ("1/parquet", "spec.recipe", [], "is not a recipe"),
        ("1/parquet", "spec.max_seq_length", 512, "max_seq_length is 24, and spec.max_seq_length is 512"),
        ("1/parquet", "splits.train.masking.probability", 0.5, "probability is 0.5, and spec.mask_prob is 0.15"),
        ("1/parquet", "splits.train.masking.whole_word", True, "spec.whole_word is False"),
        ("1/parquet", "splits.train.masking.span", 3, "span is 3"),
        ("1/parquet", "splits.eval.masking.dynamic", True, "features has masked_lm_ids"),
        ("1/parquet", "splits.train.shards.0.path", "eval/part-00000-of-00001.parquet", "where train/part-00000"),
        ("1/parquet", "splits.train.shards.0.path", "train/part-00000-of-00002.parquet", "lists 1, and train/"),
        ("1/parquet", "splits.train.shards.0.tokens", 1, "tokens is 1, and"),
        ("1/parquet", "splits.train.text.unknown_tokens", 10**9, "unknown tokens among"),
        ("1/parquet", "splits.eval.text", None, "text must be null for adopted records"),
        ("1/parquet", "splits.eval.text.sentences", 10**400, "not a count"),
        ("2/adopted", "splits.train.masking.probability", float("nan"), "probability is nan"),
        ("1/parquet", "adopted", {"largest_id": 5}, "also has sources"),
        ("1/tfrecord", "splits.train.block_rows", 10**9, "far too many"),
        ("2/packed", "splits.train.features", ["input_ids"], "lacks position_ids"),
        ("2/dna", "splits.train.masking.reverse_complement", False, "spec.reverse_complement is True"),
        ("2/adopted", "splits.train.masking.probability", 7, "not from 0 to 1"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_verify_names_a_contradiction_and_training_refuses_it(cli, tmp_path, name, key, value, message):
    folder = edited(tmp_path, name, key, value)
    outcome = cli("verify", folder, "--json")
    first = json.loads(outcome.out)["problems"][0]
    assert (outcome.status, first["path"], first["kind"]) == (1, "manifest.json", "invalid")
    assert message in first["detail"]
    with refused(f"manifest.json: .*{message}.*with --overwrite"):
        Mix(TrainSettings(dataset=str(folder)))


def test_batches_are_never_padded_with_a_wrong_id(tmp_path):
    from maskmill_trainer import Batches

    with refused(r"special_ids\.pad is 9"):
        Batches(edited(tmp_path, "1/tfrecord", "tokenizer.special_ids.pad", 9), batch_size=2)


@pytest.mark.parametrize("manifest", sorted(STORED.glob("*/*/manifest.json")), ids=lambda path: path.parent.name)
def test_no_stored_dataset_is_refused(manifest):
    assert list(Dataset(str(manifest)).tokenizer_contradictions()) == []
