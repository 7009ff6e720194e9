"""What passes from a released model, through training, into an export."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

from maskmill.model_files.checkpoint import Checkpoint, model_files_of
from tests.refusals import refused
from tests.runs import SHAPE, edit_json, stop_at, trained, weights_of
from tests.samples import VOCABULARY, files_of


def released(folder, kind, **config):
    model_class = getattr(transformers, kind)
    model = model_class(model_class.config_class(vocab_size=len(VOCABULARY), pad_token_id=0, **SHAPE, **config))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    model.save_pretrained(folder)
    return model


def untrained_part(model):
    heads = ("pooler", "classifier", "seq_relationship")
    return {name: value for name, value in model.state_dict().items() if any(head in name for head in heads)}


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("BertForPreTraining", {"max_position_embeddings": 64}),
        ("AlbertForPreTraining", {}),
        ("RobertaModel", {}),
        ("BertForSequenceClassification", {"id2label": {0: "good", 1: "bad", 2: "neither"}}),
    ],
)
def test_what_is_not_trained_passes_through_resumes_branches_and_exports(cli, packed, tmp_path, kind, config):
    old = released(tmp_path / "old", kind, **config)
    stable = {"schedule": "wsd", "decay_steps": 0, "steps": 2}
    start = {"init_checkpoint": tmp_path / "old", "grow_positions": True, **stable}
    stop_at(1, packed, tmp_path / "run", **start)
    shutil.rmtree(tmp_path / "old")
    trained(packed, tmp_path / "run", **start)
    trained(packed, tmp_path / "branch", branch_from=tmp_path / "run", **stable)
    assert cli("export", tmp_path / "branch", "--out", tmp_path / "export", "--json").json["unused"] == []
    assert untrained_part(old)
    for name in ("run/model", "export"):
        new = type(old).from_pretrained(tmp_path / name)
        torch.testing.assert_close(untrained_part(new), untrained_part(old), atol=0, rtol=0)
        assert new.config.id2label == old.config.id2label


def test_a_sentence_head_that_was_carried_is_trained_on_pairs_again(packed, dynamic, tmp_path):
    old = released(tmp_path / "old", "BertForPreTraining")
    trained(packed, tmp_path / "single", init_checkpoint=tmp_path / "old", steps=1)
    trained(dynamic, tmp_path / "pairs", init_checkpoint=tmp_path / "single", steps=1)
    moved = (weights_of(tmp_path / "pairs")["bert.pooler.dense.weight"] - old.bert.pooler.dense.weight).abs().max()
    assert 0 < moved < 1e-3


@pytest.mark.parametrize(
    ("kind", "head"),
    [("BertForMaskedLM", "cls.predictions"), ("AlbertForMaskedLM", "predictions"), ("RobertaForMaskedLM", "lm_head")],
)
def test_the_output_bias_is_stored_under_both_of_its_names(cli, tmp_path, kind, head):
    bias = released(tmp_path / "old", kind).get_output_embeddings().bias
    assert cli("export", tmp_path / "old", "--out", tmp_path / "new").status == 0
    stored = safetensors.torch.load_file(tmp_path / "new/model.safetensors")
    assert torch.equal(stored[f"{head}.bias"], bias)
    assert torch.equal(stored[f"{head}.decoder.bias"], bias)


def test_overwriting_leaves_nothing_of_the_earlier_model(cli, run, tmp_path):
    released(tmp_path / "bare", "BertForMaskedLM")
    out = shutil.copytree(run[1].checkpoint, tmp_path / "out")
    shutil.copy(run[0] / "model/README.md", out)
    for name in ("added_tokens.json", "pytorch_model.bin", "model-00001-of-00002.safetensors", "notes.txt"):
        (out / name).write_text("{}")
    assert cli("export", tmp_path / "bare", "--out", out, "--overwrite").status == 0
    assert set(files_of(out)) == {"config.json", "model.safetensors", "notes.txt"}


def test_overwriting_keeps_a_users_card_and_the_tokenizer_that_it_reads(cli, tokenizer_paths, tmp_path):
    released(tmp_path / "bare", "AlbertForMaskedLM")
    (out := tmp_path / "out").mkdir()
    (out / "README.md").write_text("My own words.")
    tokenizer = shutil.copy(tokenizer_paths["sentencepiece"], out)
    assert cli("export", tmp_path / "bare", "--tokenizer", tokenizer, "--out", out, "--overwrite").status == 0
    assert {"README.md", "spiece.model", "tokenizer.json"} <= set(files_of(out))


@pytest.fixture(params=["safetensors", "bin"])
def sharded(request, tmp_path):
    """The model, and the index of its shards. `transformers` 5 no longer writes PyTorch's own format."""
    model = released(tmp_path / "whole", "BertForPreTraining")
    model.save_pretrained(folder := tmp_path / "sharded", max_shard_size="100kB")
    index = folder / "model.safetensors.index.json"
    if request.param == "bin":
        for shard in folder.glob("*.safetensors"):
            torch.save(safetensors.torch.load_file(shard), folder / f"pytorch_{shard.stem}.bin")
            shard.unlink()
        text = index.read_text().replace('"model-', '"pytorch_model-').replace(".safetensors", ".bin")
        index.unlink()
        (index := folder / "pytorch_model.bin.index.json").write_text(text)
    return model, index


def test_sharded_weights_are_read_by_any_of_their_names(cli, sharded, tmp_path):
    model, index = sharded
    for name in (index.parent, index, next(index.parent.glob("*-00002-of-*"))):
        assert cli("export", name, "--out", tmp_path / "out", "--overwrite").status == 0
        torch.testing.assert_close(type(model).from_pretrained(tmp_path / "out").state_dict(), model.state_dict())
        assert {path for path in model_files_of(name) if path.is_file()} == set(index.parent.iterdir())


def test_a_missing_shard_and_one_outside_the_folder_are_refused(sharded):
    _, index = sharded
    (shard := next(index.parent.glob("*-00002-of-*"))).rename(index.parent.parent / shard.name)
    with refused(f"lacks {shard.name}, which {index.name} lists"):
        _ = Checkpoint(str(index.parent)).weights
    edit_json(index, weight_map={"a": f"../{shard.name}"})
    with refused("has no weight_map that names files of weights beside it"):
        _ = Checkpoint(str(index.parent)).weights


def test_shards_and_added_tokens_are_fetched_from_the_hub(cli, sharded, tmp_path, monkeypatch):
    _, index = sharded
    (index.parent / "vocab.txt").write_text("\n".join(VOCABULARY[:-1]))
    (index.parent / "added_tokens.json").write_text(json.dumps({"zorvatinib": len(VOCABULARY) - 1}))
    (cache := tmp_path / "cache").mkdir()

    def download(_, name):
        return Path(shutil.copy(index.with_name(name), cache)) if index.with_name(name).exists() else None

    monkeypatch.setattr("maskmill.storage.locations._download", download)
    assert cli("export", "team/model", "--out", tmp_path / "out", "--json").json["missing"] == []
    assert Checkpoint(str(tmp_path / "out")).tokenizer.tokens[-1] == "zorvatinib"
