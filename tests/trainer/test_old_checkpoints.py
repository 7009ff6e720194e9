import argparse

import pytest
import torch
import transformers

from maskmill.runs.scores import plain_figures
from tests.old_files import released_model, write_tf1, write_tf2
from tests.peers import transformers_scores
from tests.refusals import refused
from tests.runs import flip_a_byte, notices, scored
from tests.samples import whole_split


def assert_exports_as(cli, source, model, out, *flags):
    report = cli("export", source, "--out", out, "--overwrite", "--json", *flags).json
    exported, loading = type(model).from_pretrained(out, output_loading_info=True)
    assert not loading["missing_keys"]
    torch.testing.assert_close(exported.state_dict(), model.state_dict(), atol=0, rtol=0)
    return report


@pytest.mark.parametrize(("family", "config"), [("Bert", {}), ("Albert", {"embedding_size": 16})])
def test_every_way_to_name_a_tf1_checkpoint_means_the_same(cli, dataset, tmp_path, family, config):
    model = released_model(folder := tmp_path / "old", family, **config)
    (
        write_tf1(folder / "model.ckpt-900", model),
        write_tf1(folder / "model.ckpt-1000", released_model(tmp_path / "x", vocab_size=9)),
    )
    (folder / "checkpoint").write_text('model_checkpoint_path: "/elsewhere/model.ckpt-900"\r\n', "utf-16")
    for name in (
        "",
        "checkpoint",
        *(f"model.ckpt-900{end}" for end in ("", ".index", ".meta", ".data-00000-of-00001")),
    ):
        report = assert_exports_as(cli, folder / name, model, tmp_path / "new")
        assert (report["missing"], report["unused"]) == ([], ["output_weights"])
    model.save_pretrained(tmp_path / "theirs")
    expected = transformers_scores(tmp_path / "theirs", whole_split(dataset, "eval"))
    assert plain_figures(scored(dataset, str(folder))) == pytest.approx(expected, abs=1e-5)


def test_an_encoder_alone_is_trained_from_and_exported_but_not_scored(cli, dataset, tmp_path):
    model = released_model(tmp_path / "old")
    prefix = write_tf2(tmp_path / "old/bert_model.ckpt", model)
    assert "cls.predictions.bias" in assert_exports_as(cli, prefix, model.bert, tmp_path / "new")["missing"]
    assert transformers.AutoConfig.from_pretrained(tmp_path / "new").architectures == ["BertModel"]
    with refused(r"has no masked-LM head.* score its TF1 one"):
        scored(dataset, prefix)
    assert "has no masked-LM head (cls.predictions.bias" in notices(dataset, tmp_path / "run", init_checkpoint=prefix)


def test_a_missing_config_is_asked_for_and_damage_is_named(cli, tmp_path):
    model = released_model(tmp_path / "config")
    (tmp_path / "old").mkdir()
    prefix, out = write_tf1(tmp_path / "old/model.ckpt", model), tmp_path / "new"
    config, data = ["--model", tmp_path / "config/bert_config.json"], tmp_path / "old/model.ckpt.data-00000-of-00001"
    assert "bert_config.json beside it. Give it as --model" in cli("export", prefix, "--out", out).err
    assert_exports_as(cli, prefix, model, out, *config)
    flip_a_byte(data, 1000)
    assert "is damaged or cut off" in cli("export", prefix, "--out", tmp_path / "a", *config).err
    (index := tmp_path / "old/model.ckpt.index").write_bytes(b"not an sstable")
    assert (
        "is damaged, or is no TensorFlow checkpoint's index"
        in cli("export", data, "--out", tmp_path / "a", *config).err
    )
    index.unlink()
    assert "model.ckpt.index is missing" in cli("export", data, "--out", tmp_path / "a", *config).err


def test_a_pytorch_state_file_is_read_for_its_weights_and_no_object_in_it_is_loaded(cli, tmp_path):
    model = released_model(tmp_path / "old")
    nvidias = {
        f"module.{name}".replace("intermediate.dense.", "intermediate.dense_act."): value
        for name, value in model.state_dict().items()
    }
    torch.save(
        {"model": nvidias, "optimizer": {"state": {0: torch.zeros(3)}}, "epoch": 2},
        path := tmp_path / "old/ckpt_8601.pt",
    )
    for source in (path, path.parent):
        assert assert_exports_as(cli, source, model, tmp_path / "new")["unused"] == []
    torch.save({"model": nvidias, "args": argparse.Namespace()}, path)
    assert "holds a Python object (argparse.Namespace)" in cli("export", path, "--out", tmp_path / "a").err
