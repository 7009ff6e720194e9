"""Models and tokenizers in a bucket are read as they are on a disk."""

import json

import transformers

from maskmill.events import ignore
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_trainer.checkpoint.weight_files import read_weights
from tests.refusals import refused
from tests.runs import SHAPE, flip_a_byte, trained
from tests.samples import VOCABULARY, files_of
from tests.sentence_models import SENTENCE_FILES, write_sentence_transformer
from tests.stores import upload


def test_shards_and_added_tokens_are_fetched(gs, tmp_path):
    model = transformers.BertModel(transformers.BertConfig(vocab_size=len(VOCABULARY) + 1, **SHAPE))
    model.save_pretrained(tmp_path, max_shard_size="100kB")
    (tmp_path / "vocab.txt").write_text("\n".join(VOCABULARY))
    (tmp_path / "added_tokens.json").write_text(json.dumps({"zorvatinib": len(VOCABULARY)}))
    upload(files_of(tmp_path), gs)
    for name in (gs, f"{gs}/model.safetensors.index.json"):
        checkpoint = Checkpoint(name)
        assert read_weights(checkpoint.weights, checkpoint.architecture).keys() == model.state_dict().keys()
        assert checkpoint.tokenizer.tokens[-1] == "zorvatinib"
    assert load_tokenizer(f"{gs}/vocab.txt").tokens[-1] == "zorvatinib"


def test_a_sentence_transformers_modules_are_fetched(gs, tmp_path):
    upload(files_of(write_sentence_transformer(tmp_path)), f"{gs}/model")
    for name in (gs, f"{gs}/model", f"{gs}/model/model.safetensors"):
        assert Checkpoint(name).sentence_files.keys() > SENTENCE_FILES.keys()


def test_damaged_weights_are_refused_and_an_old_model_is_passed_over(gs, dynamic, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SHAPE))
    stable, run = {"model": tmp_path / "config.json", "schedule": "wsd", "decay_steps": 0}, tmp_path / "run"
    trained(dynamic, run, **stable)
    last = "checkpoints/step-00000003"
    for name in ("model", last):
        flip_a_byte(run / name / "model.safetensors", -4)
    upload(files_of(run), gs)
    for name in ("", "/model/", "/model/model.safetensors", f"/{last}", f"/{last}/model.safetensors"):
        with refused(f"{gs}.* is damaged"):
            Checkpoint(gs + name).verify(ignore)

    flip_a_byte(run / last / "model.safetensors", -4)
    trained(dynamic, run, **stable, steps=6, max_time=1e-6)
    upload(files_of(run / "checkpoints"), f"{gs}/checkpoints")
    (checkpoint := Checkpoint(gs)).verify(ignore)
    assert checkpoint.weights.read_bytes() == (run / "checkpoints/step-00000004/model.safetensors").read_bytes()
