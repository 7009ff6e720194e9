"""`compare`, against plain computations with `transformers` and against models whose answer is known."""

import gzip
import json
import math
import random
import shutil

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from maskmill import CompareSpec
from maskmill.storage import folder_at
from maskmill.tokenizer import kinds
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_cli import compare
from maskmill_trainer.checkpoint.saving import save_model
from maskmill_trainer.judging.compare.hiding import Hider
from tests.refusals import refused
from tests.runs import SHAPE, random_model, trained
from tests.samples import numbered_documents, random_dna, write_corpus


def saved(folder, tokenizer, uniform=False, **config):
    model = random_model(False, vocab_size=tokenizer.vocab_size, **config)
    for parameter in model.parameters() if uniform else ():
        torch.nn.init.zeros_(parameter)
    save_model(model, tokenizer, folder_at(folder))
    return folder


def wordpiece(*tokens, lowercase=False):
    vocabulary = {token: index for index, token in enumerate([*kinds.BERT_SPECIAL_TOKENS.values(), *tokens])}
    return kinds.wordpiece(vocabulary, kinds.BERT_SPECIAL_TOKENS, lowercase, False)


def compared(*checkpoints, text, **settings):
    return compare(CompareSpec(checkpoints=checkpoints, text=text, device="cpu", **settings), progress=False)


def hidden_words(tokenizers, *documents):
    questions = Hider(tokenizers, 126, 0).questions(documents, 1000)
    return sorted(question.passage.text[start:end] for question in questions for start, end in question.words)


@pytest.fixture(scope="module")
def models(tmp_path_factory, tokenizer_paths):
    folder = tmp_path_factory.mktemp("models")
    return [saved(folder / kind, load_tokenizer(str(path))) for kind, path in tokenizer_paths.items()]


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("text") / "text.txt", numbered_documents(12, seed=5))


def plain_bits(folder, sentence):
    """Hide each word in turn, and guess its pieces from left to right."""
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForMaskedLM.from_pretrained(folder)
    encoding, nats = tokenizer(sentence), 0.0
    ids, words = encoding.input_ids, encoding.word_ids()
    for place in range(1, len(ids) - 1):
        shown = [
            tokenizer.mask_token_id if at >= place and words[at] == words[place] else ids[at] for at in range(len(ids))
        ]
        nats -= model(torch.tensor([shown])).logits[0, place].log_softmax(0)[ids[place]].item()
    return nats / math.log(2)


def test_the_score_is_that_of_a_plain_computation_for_each_kind_of_tokenizer(models, tmp_path):
    sentences = ["red cats jumping north", "blue fishers swiming", "dogs runinger south"]  # Each word is hidden alone.
    (tmp_path / "text").write_text("\n\n".join(sentences))
    result = compared(*models, text=tmp_path / "text", batch_size=5)
    size = len("".join(sentences).replace(" ", ""))
    assert vars(result.texts[str(tmp_path / "text")]) == {"words": 10, "bytes": size, "documents": 3}
    for folder, own in zip(models, result.results, strict=True):
        assert own.score == pytest.approx(sum(plain_bits(folder, each) for each in sentences) / size, rel=1e-5)
    assert "too few to tell" in str(result)


def test_a_model_does_not_differ_from_itself_and_the_order_changes_nothing(cli, models, text):
    first, other, again = cli("compare", *models[:2], models[0], "--text", text, "--json").json["results"]
    assert first["low"] < first["score"] == again["score"] < first["high"]
    assert again["difference"] == {"score": 0, "low": 0, "high": 0, "beyond_noise": False}
    swapped = compared(models[1], models[0], text=text, batch_size=7).results
    assert swapped[0].score == pytest.approx(other["score"])
    assert swapped[1].difference.high == pytest.approx(-other["difference"]["low"])


def test_each_text_has_a_column_and_is_read_as_prepare_reads_it(cli, models, text, tmp_path):
    records = "".join(json.dumps({"body": part}) + "\r\n" for part in text.read_text().split("\n\n"))
    (packed := tmp_path / "same.jsonl.gz").write_bytes(gzip.compress(records.encode("utf-8-sig")))
    result = compared(models[0], text=[text, packed], words=100)
    plain, same = result.results[0].texts.values()
    assert plain == same
    assert [hidden.words for hidden in result.texts.values()] == [100, 100]
    assert str(result).splitlines()[1].split() == ["text.txt", "same.jsonl.gz"]


def test_a_model_that_knows_no_word_does_not_look_good(models, text, tmp_path):
    ignorant = saved(tmp_path, wordpiece("x"), uniform=True)  # Its loss for a token is the lowest by far.
    result = compared(models[0], ignorant, text=text, words=200).results[1]
    assert (result.unknown_share, result.score > 8) == (1, True)
    assert result.difference.low > 0


def test_words_whose_case_one_model_drops_are_not_hidden(tmp_path):
    cased, uncased = wordpiece("The", "cat", "the"), wordpiece("cat", "the", lowercase=True)
    assert hidden_words([cased, uncased], "The cat , the CAT") == ["cat", "the"]
    assert hidden_words([uncased, uncased], "The cat") == ["The", "cat"]
    (tmp_path / "text").write_text("The cat the cat")
    report = str(compared(saved(tmp_path / "a", cased), saved(tmp_path / "b", uncased), text=tmp_path / "text"))
    assert "25.0% of the words are never hidden" in report
    assert f"dropped by {tmp_path / 'b'}," in report


def test_words_are_whole_in_every_script_and_no_token_reaches_over_one(tokenizer_paths):
    by_bytes = load_tokenizer(str(tokenizer_paths["bpe"]))
    assert hidden_words([by_bytes], "हिन्दी مَكْتَبَة naïve, 東京大学のサーバ。") == sorted(
        ["हिन्दी", "مَكْتَبَة", "naïve", "東京", "大学", "の", "サーバ"]
    )
    assert hidden_words([by_bytes, wordpiece("東", "京", "あります")], "東京あります") == ["あります", "東京"]


def test_long_lines_are_cut_to_fit_every_model(models):
    tokenizers = [load_tokenizer(str(folder)) for folder in models]
    questions = Hider(tokenizers, 20, 0).questions(["語" * 200, "red dogs " * 100], 10_000)
    assert 15 < max(len(each.ids) for question in questions for each in question.passage.spellings) <= 20
    assert sum(end - start for question in questions for start, end in question.words) == 200 + 700


def test_models_of_dna_are_asked_for_the_same_bases(cli, text, models, tmp_path):
    overlapping = kinds.kmers(3)
    tiled = [kinds.of_kmers(kinds.kmers(k).vocabulary, kinds.BERT_SPECIAL_TOKENS, raw=True) for k in (3, 4)]
    folders = [saved(tmp_path / str(number), each, uniform=True) for number, each in enumerate([*tiled, overlapping])]
    (genome := tmp_path / "genome.fa").write_text(f">chr1\n{random_dna(random.Random(0), 2000)}nnacgtacgtacgtac\n")
    three, four, sliding = (each.score for each in compared(*folders, text=genome, words=60).results)
    assert (three, four) == pytest.approx((math.log2(69) / 3, math.log2(261) / 4))
    assert sliding == pytest.approx(math.log2(69), rel=0.03)  # A guess for each base, but for a passage's first.
    assert cli("compare", folders[0], "--text", text).status == 2
    with refused("is FASTA.* Compare models of DNA"):
        compared(models[0], text=genome)


def test_runs_show_their_differing_settings_and_their_curves(cli, dataset, text, tmp_path):
    (config := tmp_path / "config.json").write_text(json.dumps(SHAPE))
    for name, rate in (("slow", 1e-5), ("fast", 2e-2)):
        trained(dataset, tmp_path / name, model=config, steps=10, learning_rate=rate, log_every=len(name) + 1)
    runs, plot = [tmp_path / "slow", tmp_path / "fast"], tmp_path / "new/curves.svg"
    result = compared(*runs, text=text, plot=plot)
    assert (result.settings, result.max_seq_length) == ({"learning_rate": [1e-5, 2e-2]}, 48)
    assert "better: -" in str(result)
    assert all(label in plot.read_text() for label in ("Seconds of training", "Tokens", "fast, held out"))
    with refused("none of these models is in one"):
        compared(shutil.copytree(runs[0] / "model", tmp_path / "copy"), text=text, plot=plot)
    with refused(r"\.png, \.svg or \.pdf"):
        compared(*runs, text=text, plot="curves.txt")


def test_what_cannot_be_scored_is_refused(models, text, tmp_path):
    model = random_model(False)
    save_model(model, None, folder_at(tmp_path / "mute"))
    with refused("mute has no tokenizer"):
        compared(tmp_path / "mute", text=text)
    del model.heads["masked_lm"]
    save_model(model, load_tokenizer(str(models[0])), folder_at(tmp_path / "bare"))
    with refused("bare has no masked-LM head.*maskmill probe"):
        compared(models[0], tmp_path / "bare", text=text)
    for content in ("", "... !"):
        (tmp_path / "signs.txt").write_text(content)
        with refused("signs.txt has no word"):
            compared(models[0], text=tmp_path / "signs.txt")
    with refused("has 512 positions. Lower --max-seq-length"):
        compared(models[0], text=text, max_seq_length=600)
