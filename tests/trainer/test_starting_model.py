"""Whether a model fits a dataset, and starting from weights."""

import json
import shutil

import pytest
import torch
import transformers

from tests.refusals import refused
from tests.runs import SHAPE, edit_json, notices, scored, trained, weights_of
from tests.samples import VOCABULARY, files_of

STILL = {"steps": 1, "warmup_steps": 1}  # The first update has a rate of zero.


def test_training_goes_on_from_a_run_in_any_spelling(run, dataset, tmp_path):
    out, result = run
    for number, name in enumerate([out, out / "model/config.json", result.checkpoint]):
        assert trained(dataset, tmp_path / str(number), init_checkpoint=name).before.masked_lm_loss == pytest.approx(
            result.after.masked_lm_loss
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vocab_size": 100}, "100 tokens and the data has 2,062"),
        ({"max_position_embeddings": 32}, "32 positions and the data has length 48"),
        ({"type_vocab_size": 1}, "1 segment type"),
        ({"model_type": "gpt2"}, "model_type"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_both_values(model, dataset, tmp_path, changes, message):
    edit_json(model / "config.json", **changes)
    with refused(message):
        scored(dataset, model)
    for settings in ({"init_checkpoint": model}, {"model": model / "config.json"}):
        with refused(message):
            trained(dataset, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 1}, "more than the 1 layers"),
        ({"num_hidden_layers": 3}, "has no bert.encoder.layer.2"),
        ({"intermediate_size": 8}, r"has shape \[512, 128\], and its config gives \[8, 128\]"),
    ],
)
def test_a_config_that_is_not_the_weights_own_is_refused(model, dataset, changes, message):
    edit_json(model / "config.json", **changes)
    with refused(message):
        scored(dataset, model)


@pytest.mark.parametrize("grow", [False, True])
def test_another_vocabulary_of_the_same_size_is_refused(model, dataset, tmp_path, grow):
    (model / "tokenizer.json").write_text((model / "tokenizer.json").read_text().replace('"cat"', '"cow"'))
    with refused("id 10 is 'cow' there and 'cat' in the data"):
        trained(dataset, tmp_path / "run", init_checkpoint=model, grow_vocab=grow)


def test_googles_config_is_honoured_and_may_have_a_padded_table(dataset, tmp_path):
    config = {**SHAPE, "vocab_size": 2112, "type_vocab_size": 16, "hidden_act": "relu", "directionality": "bidi"}
    (tmp_path / "bert_config.json").write_text(json.dumps(config), encoding="utf-16")
    result = trained(dataset, tmp_path / "run", model=tmp_path / "bert_config.json")
    loaded = transformers.AutoConfig.from_pretrained(result.model)
    assert (loaded.vocab_size, loaded.type_vocab_size, loaded.hidden_act) == (2112, 16, "relu")
    assert trained(dataset, tmp_path / "next", init_checkpoint=result.model).before.masked_lm_loss == pytest.approx(
        result.after.masked_lm_loss
    )


def test_added_tokens_are_refused_until_growing_is_asked_for(make, model, run, corpus, tmp_path):
    (tmp_path / "vocab.txt").write_text(
        "\n".join([*VOCABULARY, *(f"new{number}" for number in range(8)), "cats", "doging"])
    )
    dataset = make(corpus, tokenizer=tmp_path / "vocab.txt", max_seq_length=48, dupe_factor=1)
    with refused(r"it has 2,062 tokens and the data has 2,072.*--grow-vocab"):
        trained(dataset, tmp_path / "run", init_checkpoint=model)
    result = trained(dataset, tmp_path / "run", init_checkpoint=model, grow_vocab=True, **STILL)
    old, new = weights_of(run[0]), weights_of(tmp_path / "run")
    for name in ("bert.embeddings.word_embeddings.weight", "cls.predictions.bias"):
        assert torch.equal(new[name][:-10], old[name])
        for row, pieces in ((-2, ("cat", "##s")), (-1, ("dog", "##ing"))):
            torch.testing.assert_close(new[name][row], old[name][list(map(VOCABULARY.index, pieces))].mean(0))
    assert transformers.BertForPreTraining.from_pretrained(result.model).cls.predictions.decoder.out_features == 2072


@pytest.mark.parametrize("file_is_lost", [False, True])
def test_growing_keeps_the_rows_of_tokens_that_were_added_before(make, corpus, vocab, tmp_path, file_is_lost):
    first, folder = len(VOCABULARY), tmp_path / "model"
    old = transformers.BertForPreTraining(transformers.BertConfig(vocab_size=first + 2, **SHAPE))
    old.save_pretrained(folder)
    shutil.copy(vocab, folder)
    (folder / "added_tokens.json").write_text(json.dumps({"zorvatinib": first, "quelmab": first + 1}))
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    theirs.add_tokens(["newest"])
    theirs.save_pretrained(tmp_path / "tokenizer")
    if file_is_lost:
        (folder / "added_tokens.json").unlink()
    dataset = make(corpus, tokenizer=tmp_path / "tokenizer", max_seq_length=48, dupe_factor=1)
    said = notices(dataset, tmp_path / "run", init_checkpoint=folder, grow_vocab=True, **STILL)
    assert ("has rows for 2 of the new tokens already" in said) == file_is_lost
    rows = weights_of(tmp_path / "run")["bert.embeddings.word_embeddings.weight"]
    assert torch.equal(rows[:-1], old.get_input_embeddings().weight)


def test_length_128_and_then_512_is_two_commands_and_more_needs_growing(cli, make, corpus, tmp_path):
    short, long, longer = (make(corpus, recipe="roberta", max_seq_length=length) for length in (128, 512, 600))
    quick = ["--steps", 1, "--warmup-steps", 1, "--batch-size", 1]
    assert cli("train", short.folder, "--out", tmp_path / "a", "--model", "roberta-tiny", *quick).status == 0
    assert cli("train", long.folder, "--out", tmp_path / "b", "--init-checkpoint", tmp_path / "a", *quick).status == 0
    command = ["train", longer.folder, "--out", tmp_path / "c", "--init-checkpoint", tmp_path / "b", *quick]
    assert "512 positions and the data has length 600" in cli(*command).err
    assert cli(*command, "--grow-positions").status == 0
    old, new = (weights_of(tmp_path / name)["roberta.embeddings.position_embeddings.weight"] for name in "bc")
    assert torch.equal(new, torch.cat([old, old[1:89]]))  # Row 0 is the padding's.


def test_a_named_size_is_refused_beside_trained_weights(model, dataset, tmp_path):
    with refused("--model base is a size, and the checkpoint already fixes the model. Leave --model out"):
        trained(dataset, tmp_path / "run", init_checkpoint=model, model="base")
    assert not (tmp_path / "run").exists()


def test_damaged_weights_are_named(model, dataset):
    (model / "model.safetensors").write_bytes((model / "model.safetensors").read_bytes()[:9999])
    with refused(r"model\.safetensors is damaged"):
        scored(dataset, model)


def test_overwriting_never_removes_the_weights_that_it_starts_from(dataset, tmp_path):
    trained(dataset, tmp_path)
    before = files_of(tmp_path)
    with refused("which the run starts from"):
        trained(dataset, tmp_path, init_checkpoint=tmp_path / "model", overwrite=True)
    assert files_of(tmp_path) == before


def test_folders_that_transformers_saved_for_other_tasks(run, model, dataset, tmp_path):
    transformers.BertForMaskedLM.from_pretrained(model).save_pretrained(tmp_path / "words")
    scores = scored(dataset, tmp_path / "words/model.safetensors")
    assert scores.masked_lm_loss == pytest.approx(run[1].after.masked_lm_loss, abs=1e-4)
    assert scores.next_sentence_loss is None

    encoder = transformers.BertModel.from_pretrained(model)
    encoder.config.save_pretrained(tmp_path / "encoder")
    torch.save(encoder.state_dict(), tmp_path / "encoder/pytorch_model.bin")
    with refused("has no masked-LM head"):
        scored(dataset, tmp_path / "encoder")
    assert "no masked-LM head" in notices(dataset, tmp_path / "run", init_checkpoint=tmp_path / "encoder")
