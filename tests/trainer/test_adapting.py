"""Trained weights with another vocabulary, without their head, or as a sentence-transformer."""

import json
import shutil

import pytest
import torch
import transformers

from maskmill import ExportSpec
from maskmill.model_files.checkpoint import model_files_of
from maskmill.storage.local_folder import LocalFolder
from maskmill.tokenizer import kinds
from maskmill.tokenizer.loading import load_tokenizer
from maskmill.tokenizer.matching import pieces_of, shared_ids
from maskmill_trainer import export
from maskmill_trainer.checkpoint.saving import save_model
from tests.refusals import refused
from tests.runs import assert_same_weights, notices, random_model, scored, stop_at, trained, weights_of
from tests.samples import VOCABULARY
from tests.sentence_models import SENTENCE_FILES, assert_is_the_same_sentence_transformer, write_sentence_transformer

STILL = {"steps": 1, "warmup_steps": 1}  # The first update has a rate of zero.
WORDS = "bert.embeddings.word_embeddings.weight"


def wordpiece(*tokens, lowercase=False):
    names = [*kinds.BERT_SPECIAL_TOKENS.values(), *tokens]
    return kinds.wordpiece(
        {token: index for index, token in enumerate(names)}, kinds.BERT_SPECIAL_TOKENS, lowercase, False
    )


def spelled(old, new, token):
    index = new.vocabulary[token]
    if (shared := shared_ids(old, new).get(index)) is not None:
        return old.tokens[shared]
    return [old.tokens[piece] for piece in pieces_of(old, new, [index])[0]]


def test_a_token_is_shared_or_spelled_by_its_text_and_its_place_in_a_word(tokenizer_paths):
    old = wordpiece("do", "##g", "##s", "s", "g", ",", "##,", "日", lowercase=True)
    new = wordpiece("s", "##s", "Dogs", "##gжs", "ж", ",", "日")
    assert [spelled(old, new, token) for token in new.tokens[4:]] == [
        *("[MASK]", "s", "##s", ["do", "##g", "##s"], ["##g", "##s"], [], ",", "日")
    ]
    bpe, unigram = (load_tokenizer(str(tokenizer_paths[kind])) for kind in ("bpe", "sentencepiece"))
    assert [spelled(old, bpe, token) for token in ("<s>", "s", ",", "Ġ", "æ")] == ["[CLS]", "##s", ",", [], []]
    assert [spelled(bpe, new, token) for token in ("##s", ",", "日")] == ["s", ",", ["æ", "Ĺ", "¥"]]
    assert "".join(spelled(bpe, new, "Dogs")) == "ĠDogs"
    assert "".join(spelled(unigram, wordpiece("##tac", "tac"), "##tac")) == "tac"
    assert "".join(spelled(unigram, wordpiece("##tac", "tac"), "tac")) == "▁tac"
    assert spelled(kinds.kmers(3), kinds.kmers(4), "ACGT") == ["ACG", "CGT"]


def test_a_transplant_copies_shared_rows_composes_the_others_and_counts_both(make, corpus, model, run, tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join([*reversed(VOCABULARY), "cats", "жук", "кот"]))
    dataset = make(corpus, tokenizer=tmp_path / "vocab.txt", max_seq_length=48, dupe_factor=1)
    with refused("another vocabulary.*--transplant-vocab"):
        trained(dataset, tmp_path / "run", init_checkpoint=model)
    result = trained(dataset, tmp_path / "run", init_checkpoint=model, transplant_vocab=True, **STILL)
    old, new = weights_of(run[0]), weights_of(tmp_path / "run")
    for name in (WORDS, "cls.predictions.bias"):
        assert new.pop(name)[:-3].flip(0).equal(old[name])
    rows = weights_of(tmp_path / "run")[WORDS]
    torch.testing.assert_close(rows[-3], old[WORDS][[VOCABULARY.index("cat"), VOCABULARY.index("##s")]].mean(0))
    assert torch.cosine_similarity(rows[-1], rows[-2], 0) < 0.9  # Neither has any old piece.
    assert all(tensor.equal(old[name]) for name, tensor in new.items() if "decoder" not in name)
    assert (result.vocabulary.copied, result.vocabulary.composed) == (len(VOCABULARY), 3)
    assert "2,062 were copied, and 3 composed" in str(result)
    assert transformers.AutoTokenizer.from_pretrained(result.model).tokenize("кот") == ["кот"]


def test_robertas_positions_move_with_the_padding_id(dynamic, make, corpus, tokenizer_paths, tmp_path):
    old = random_model(False, "roberta", vocab_size=320, type_vocab_size=1, max_position_embeddings=50)
    save_model(old, load_tokenizer(str(tokenizer_paths["bpe"])), LocalFolder(tmp_path / "old"))
    dataset = make(corpus, recipe="roberta", max_seq_length=48)
    result = trained(dataset, tmp_path / "run", init_checkpoint=tmp_path / "old", transplant_vocab=True, **STILL)
    theirs = transformers.AutoModel.from_pretrained(result.model)
    assert theirs.config.pad_token_id == 0
    assert theirs.embeddings.position_embeddings.weight[1:].equal(old.encoder.positions.weight[2:])


def test_a_grown_model_is_scored_on_its_bases_datasets(make, corpus, dataset, model, run, tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join([*VOCABULARY, "dogs"]))
    grown = make(corpus, tokenizer=tmp_path / "vocab.txt", max_seq_length=48, dupe_factor=1)
    settings = {"init_checkpoint": model, "grow_vocab": True, "eval_datasets": [str(dataset.folder)], **STILL}
    result = trained(grown, tmp_path / "run", **settings)
    loss = scored(dataset, tmp_path / "run").masked_lm_loss
    assert 0 < loss - run[1].after.masked_lm_loss < 0.1  # The new token takes a little of the probability.
    assert result.datasets["parquet"].after.masked_lm_loss == pytest.approx(loss)
    with refused("another vocabulary"):
        scored(grown, model)


@pytest.fixture(scope="module")
def headless(tmp_path_factory):
    return write_sentence_transformer(tmp_path_factory.mktemp("headless"))


@pytest.mark.parametrize("optimizer", ["adamw", "lamb"])
def test_a_missing_head_is_trained_first_and_alone(headless, dynamic, tmp_path, optimizer):
    settings = {"init_checkpoint": headless, "optimizer": optimizer, "steps": 20, "keep_every": 2, "warmup_steps": 0}
    assert "The first 2 steps train only the new head" in notices(dynamic, tmp_path, **settings)
    first = transformers.BertModel.from_pretrained(headless).state_dict()
    for step, is_frozen in ((2, True), (4, False)):
        model = transformers.BertForPreTraining.from_pretrained(tmp_path / f"checkpoints/step-{step:08}")
        assert {
            tensor.equal(first[name]) for name, tensor in model.bert.state_dict().items() if "key.b" not in name
        } == {is_frozen}
        assert model.cls.predictions.bias.any()


def test_a_run_resumes_exactly_inside_the_heads_steps_and_after_them(headless, dynamic, tmp_path):
    settings = {"init_checkpoint": shutil.copytree(headless, tmp_path / "start"), "steps": 8, "head_steps": 3}
    trained(dynamic, tmp_path / "whole", **settings)
    stop_at(2, dynamic, tmp_path / "cut", **settings)
    shutil.rmtree(tmp_path / "start")
    stop_at(5, dynamic, tmp_path / "cut", **settings)
    trained(dynamic, tmp_path / "cut", **settings)
    assert_same_weights(tmp_path / "whole", tmp_path / "cut")
    assert_is_the_same_sentence_transformer(tmp_path / "cut/model")


def test_a_sentence_transformer_stays_one_and_leaves_nothing_to_the_next_model(headless, dynamic, model, tmp_path):
    assert "does not train sentence embeddings" in notices(dynamic, tmp_path / "run", init_checkpoint=headless)
    assert "does not train sentence embeddings" in (tmp_path / "run/model/README.md").read_text()
    export(ExportSpec(source=tmp_path / "run", out=tmp_path / "out"))
    assert_is_the_same_sentence_transformer(tmp_path / "out")
    assert {tmp_path / "run/model" / name for name in SENTENCE_FILES} <= set(model_files_of(tmp_path / "run"))
    export(ExportSpec(source=model, out=tmp_path / "out", overwrite=True))
    assert not any((tmp_path / "out" / name).exists() for name in SENTENCE_FILES)


@pytest.mark.parametrize(
    ("path", "message"), [("../1_Pooling", "folders lie beside it"), ("4_Pooling", "lacks 4_Pooling/config.json")]
)
def test_modules_that_are_not_in_the_folder_are_refused(headless, dynamic, tmp_path, path, message):
    (shutil.copytree(headless, tmp_path / "start") / "modules.json").write_text(json.dumps([{"path": path}]))
    with refused(message):
        trained(dynamic, tmp_path / "run", init_checkpoint=tmp_path / "start")
