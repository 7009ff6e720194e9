"""The card as the hub's own library reads it, through phases and exports."""

import json
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from maskmill.model_files import checkpoint
from maskmill.runs.run_folder import step_in_card
from maskmill.storage import folder_at
from tests.runs import edit_json, trained


def card_of(folder):
    return ModelCard.load(Path(folder, "README.md"))


def terms_of(folder):
    data = card_of(folder).data
    return data.base_model, data.license, data.language


def phases_of(folder):
    return [(phase["steps"], phase.get("max_seq_length")) for phase in card_of(folder).data.maskmill_lineage["phases"]]


@pytest.fixture(scope="module")
def first(dataset, small, tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    edit_json(config := shutil.copy(small, out.with_suffix(".json")), max_position_embeddings=512)
    trained(dataset, out, model=config, license="mit", language=["no", "de"], eval_every=1, keep_checkpoints=3)
    return out


def test_terms_and_lineage_pass_through_runs_exports_and_checkpoints(cli, first, dataset, packed, tmp_path):
    assert (terms_of(first / "model"), phases_of(first / "model")) == ((None, "mit", ["no", "de"]), [(3, 48)])
    assert "up to 48 tokens. It accepts 512" in card_of(first / "model").text
    assert cli("export", first, "--out", tmp_path / "export", "--base-model", "us/first").status == 0
    trained(packed, tmp_path / "second", init_checkpoint=tmp_path / "export", steps=2, language="en")
    third = trained(dataset, tmp_path / "third", branch_from=tmp_path / "second", steps=1, learning_rate=1e-3).model
    assert (terms_of(third), phases_of(third)) == (("us/first", "mit", ["en"]), [(3, 48), (2, 128), (1, 48)])
    assert "It started from random weights" in card_of(third).text
    assert "an earlier phase had up to 128" in card_of(third).text
    assert step_in_card(folder_at(third)) == 1
    assert str(tmp_path.parent) not in card_of(third).content


def test_a_hub_model_is_the_base_and_hands_on_its_terms(cli, first, dataset, tmp_path, monkeypatch):
    hub = shutil.copytree(first / "model", tmp_path / "hub")
    (hub / "README.md").write_bytes(b"\xef\xbb\xbf---\r\nlanguage: en\r\nlicense: apache-2.0\r\n---\r\nTheir words.")
    monkeypatch.setattr(checkpoint, "locate", lambda name, wanted, real=checkpoint.locate: real(str(hub), wanted))
    monkeypatch.setattr(checkpoint, "load_tokenizer", lambda _, real=checkpoint.load_tokenizer: real(str(hub)))
    model = trained(dataset, tmp_path / "run", init_checkpoint="them/bert", steps=1).model
    assert terms_of(model) == ("them/bert", "apache-2.0", ["en"])
    assert "It started from `them/bert`" in card_of(model).text
    assert cli("export", hub, "--out", tmp_path / "export").status == 0
    assert terms_of(tmp_path / "export") == (None, "apache-2.0", ["en"])
    assert "Their words" not in card_of(tmp_path / "export").text


def test_an_export_keeps_the_card_with_its_owners_edits(cli, first, tmp_path):
    card = shutil.copytree(first, tmp_path / "run") / "model/README.md"
    card.write_text(card.read_text().replace("license: mit", "license: gpl-3.0") + "\nMy own words.\n")
    assert cli("export", tmp_path / "run", "--out", tmp_path / "export").status == 0
    assert (tmp_path / "export/README.md").read_text() == card.read_text()


def test_the_best_checkpoint_is_exported_with_a_card_of_its_own(cli, first, tmp_path):
    run = shutil.copytree(first, tmp_path / "run")
    second = run / "checkpoints/step-00000002"
    edit_json(
        run / "checkpoints/step-00000003/state.json", best=json.loads((second / "state.json").read_text())["best"]
    )
    assert cli("export", run, "--best", "--out", tmp_path / "best").status == 0
    assert (tmp_path / "best/model.safetensors").read_bytes() == (second / "model.safetensors").read_bytes()
    assert phases_of(tmp_path / "best") == [(2, 48)]
    assert "up to its checkpoint of step 2," in card_of(tmp_path / "best").text
    assert "is not a run" in cli("export", tmp_path / "best", "--best", "--out", tmp_path / "again").err


def test_every_dataset_has_its_scores_and_forgetting_is_named(first, dataset, dynamic, tmp_path):
    other = shutil.copytree(dynamic.folder.path, tmp_path / "old | `text`")
    result = trained(dataset, tmp_path / "run", init_checkpoint=first, eval_datasets=[other], learning_rate=1.0)
    text = card_of(result.model).text
    for own in result.datasets.values():
        assert all(f"| {each.masked_lm_loss:.4f} |" in text for each in (own.before, own.after))
    assert r"The loss on `old \| 'text'` rose by" in text


def test_a_checkpoint_of_an_earlier_release_gets_a_card(cli, tmp_path):
    assert cli("export", Path(__file__).parents[1] / "stored/1/run", "--out", tmp_path).status == 0
    assert phases_of(tmp_path) == [(5, None)]
    assert "The length that it was trained on was not recorded" in card_of(tmp_path).text
