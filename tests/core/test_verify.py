import json
import shutil

import pytest

from maskmill.data.dataset import Dataset
from maskmill.data.inspection.verify import broken_rules, verify
from tests.refusals import refused
from tests.samples import MASK, PAD, SEP, layout_of, pair_examples

FIRST, SECOND = (f"train/part-0000{index}-of-00003" for index in (0, 1))


@pytest.fixture(params=["parquet", "tfrecord"])
def copy(request, datasets, tmp_path):
    folder = shutil.copytree(datasets[request.param].folder.path, tmp_path / "moved")
    return folder, folder / f"{FIRST}.{request.param}", folder / f"{SECOND}.{request.param}"


def findings(folder):
    return [(problem.path.split(".")[0], problem.kind) for problem in verify(Dataset(str(folder), checked=False))]


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_moved_dataset_is_whole(copy):
    assert findings(copy[0]) == []


def test_damaged_and_missing_shards_are_all_named(copy):
    folder, first, second = copy
    data = bytearray(first.read_bytes())
    data[500] ^= 1
    first.write_bytes(data)
    second.unlink()
    assert findings(folder) == [(FIRST, "damaged"), (SECOND, "missing")]


def test_a_shard_copied_over_another_or_beside_it_is_named(copy):
    folder, first, second = copy
    shutil.copy(first, second)
    shutil.copy(first, folder / "train/spare")
    assert findings(folder) == [(SECOND, "duplicated"), ("train/spare", "duplicated")]


def test_a_shard_listed_twice_is_named(copy):
    edit_manifest(copy[0], lambda manifest: (shards := manifest["splits"]["train"]["shards"]).append(shards[0]))
    assert findings(copy[0]) == [("manifest", "invalid"), (FIRST, "duplicated")]


def test_a_wrong_count_is_named(copy):
    def change(manifest):
        manifest["splits"]["train"]["shards"][1]["tokens"] -= 1

    edit_manifest(copy[0], change)
    assert findings(copy[0]) == [(SECOND, "invalid")]


def test_another_tokenizer_is_noticed(copy):
    path = copy[0] / "tokenizer/tokenizer.json"
    path.write_text(path.read_text().replace('"cat"', '"cow"'))
    assert findings(copy[0]) == [("tokenizer", "damaged")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format_version=99), "has format 99"),
        (lambda manifest: manifest.pop("splits"), "splits: Field required"),
        (lambda manifest: manifest["splits"]["train"]["shards"][0].update(path="../x"), "inside the dataset"),
    ],
)
def test_a_manifest_that_we_cannot_follow_is_refused(copy, change, message):
    edit_manifest(copy[0], change)
    with refused(message):
        Dataset(str(copy[0]))


@pytest.mark.parametrize(
    ("column", "index", "value", "rule"),
    [
        ("input_ids", -2, 99_999, "an id is outside"),
        ("input_ids", -2, PAD, "padding"),
        ("input_ids", -2, MASK, "a mask without a label"),
        ("input_ids", -1, 9, "not laid out"),
        ("input_ids", -3, SEP, "not laid out"),
        ("segment_ids", -1, 0, "segment ids"),
        ("masked_lm_positions", -1, 40, "position is outside"),
        ("masked_lm_positions", -1, 1, "do not ascend"),
        ("masked_lm_ids", -1, SEP, "special token is a target"),
        ("next_sentence_labels", -1, 2, "sentence label"),
    ],
)
def test_each_invariant_catches_its_fault_in_the_right_row(tokenizer, column, index, value, rule):
    examples = pair_examples([([MASK, MASK, 9, 9, 9], [9] * 5)] * 2, [{1: 10, 2: 11}] * 2)

    def first_broken():
        rules = broken_rules(examples, layout_of(48, 8), tokenizer.info)
        return next(((text, rows[0]) for text, rows in rules if len(rows)), None)

    assert first_broken() is None
    getattr(examples, column)[index] = value
    assert rule in first_broken()[0]
    assert first_broken()[1] == 1
