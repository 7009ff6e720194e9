"""`compare` and the held-out intervals, on published models and real text."""

import itertools
import lzma
import math

import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from maskmill import CompareSpec
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_cli import compare
from maskmill_trainer.judging.compare.hiding import Hider
from maskmill_trainer.judging.intervals import ExampleMoments, ratio_interval

pytestmark = pytest.mark.acceptance
TINY, CASED, ROBERTA = "google/bert_uncased_L-2_H-128_A-2", "google-bert/bert-base-cased", "FacebookAI/roberta-base"


@torch.no_grad()
def plain_bits(name, questions):
    """Hide a passage's words together, and guess their first pieces, then their second, and so on."""
    tokenizer, model, nats = AutoTokenizer.from_pretrained(name), AutoModelForMaskedLM.from_pretrained(name), 0.0
    for passage, words in questions:
        encoding = tokenizer(passage.text, return_offsets_mapping=True)
        ids, ends = torch.tensor(encoding.input_ids), [end for _, end in encoding.offset_mapping]
        pieces = [[at for at, last in enumerate(ends) if start < last <= end] for start, end in words]
        shown = ids.index_fill(0, torch.tensor([*itertools.chain(*pieces)]), tokenizer.mask_token_id)
        for at in itertools.chain(*pieces):
            if ids[at] == tokenizer.unk_token_id:
                nats += math.log(256) * len(passage.text[slice(*encoding.offset_mapping[at])].encode())
        for turn in itertools.zip_longest(*pieces):
            places = [at for at in turn if at is not None]
            nats -= model(shown[None]).logits[0, places].log_softmax(1)[range(len(places)), ids[places]].sum().item()
            shown[places] = ids[places]
    return nats / math.log(2)


def test_published_models_score_as_in_a_plain_computation(data):
    names, text = [TINY, CASED, ROBERTA], data / "text/bert-sample.txt"
    result = compare(CompareSpec(checkpoints=names, text=text, words=100, device="cpu"))
    hider = Hider(list(map(load_tokenizer, names)), 126, CompareSpec.model_fields["seed"].default)
    questions = hider.questions([f"{part.strip()}\n" for part in text.read_text().split("\n\n")], 100)
    for name, own in zip(names, result.results, strict=True):
        assert own.score == pytest.approx(plain_bits(name, questions) / result.texts[str(text)].bytes, rel=1e-3)
    assert all(own.difference.high < 0 for own in result.results[1:])


@torch.no_grad()
def test_intervals_cover_the_loss_of_a_real_corpus(data):
    """A real model's losses on 400 documents are the truth, and each trial holds out a few of those."""
    tokenizer, model = AutoTokenizer.from_pretrained(TINY), AutoModelForMaskedLM.from_pretrained(TINY)
    with lzma.open(data / "text/english.txt.xz", "rt") as file:
        texts = file.read(20 << 20).split("\n\n")
    generator, documents = np.random.default_rng(0), []
    for number in generator.permutation(len(texts)):
        ids = tokenizer(texts[number], add_special_tokens=False, truncation=True, max_length=2048).input_ids
        if len(ids) < 64:
            continue
        rows = torch.tensor(ids[: len(ids) // 64 * 64]).view(-1, 64)
        rows = torch.nn.functional.pad(torch.nn.functional.pad(rows, (1, 0), value=101), (0, 1), value=102)
        places = torch.tensor(1 + generator.choice(64, 10, replace=False))
        logits = model.cls(model.bert(rows.index_fill(1, places, 103))[0][:, places])
        documents.append(-logits.log_softmax(2).gather(2, rows[:, places, None])[..., 0].double().numpy())
        if len(documents) == 400:
            break
    truth, coverage = np.concatenate(documents).mean(), {}
    for count in (2, 10, 50):
        covered = []
        for _ in range(1000):
            drawn = [documents[number] for number in generator.integers(len(documents), size=count)]
            losses, moments = np.concatenate(drawn), ExampleMoments()
            moments.add(losses.ravel(), np.arange(losses.size) // 10, np.full(len(losses), 10))
            known = ratio_interval(*np.array([(each.sum(), each.size) for each in drawn]).T)
            both = (moments.interval(len(losses) / count, count), known)
            covered.append([interval.low <= truth <= interval.high for interval in both])
        coverage[count] = np.mean(covered, axis=0).tolist()
    print(len(documents), "documents; covered without and with their ids:", coverage)
    assert all(without > 0.92 and 0.9 < known < 0.98 for without, known in coverage.values())
