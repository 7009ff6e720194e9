"""The settings that a budget relies on: a start from counts, Muon, growing examples and a sampled vocabulary."""

import dataclasses

import numpy as np
import pytest
import torch
import transformers

from maskmill import TrainSpec
from maskmill.data.examples import Examples
from maskmill.model_files.architecture import named_architecture
from maskmill.numeric.arrays import offsets_of
from maskmill_trainer.data.candidates import CandidateSampler
from maskmill_trainer.data.ramps import Ramps, cropped
from maskmill_trainer.models.encoder import Tokens
from maskmill_trainer.objectives import make_model
from maskmill_trainer.optim.muon import Muon
from maskmill_trainer.setup.from_counts import initialise_from_counts, word_vectors
from tests.refusals import refused
from tests.runs import CPU, EXAMPLES, assert_same_weights, random_model, stepper_of, stop_at, trained
from tests.samples import VOCABULARY


def test_tokens_that_keep_the_same_company_get_like_vectors():
    generator = np.random.default_rng(0)
    kinds = generator.integers(0, 4, 5000)  # Each kind has ten words, which follow a marker of its own.
    ids = np.stack([40 + kinds, 10 * kinds + generator.integers(0, 10, len(kinds))], axis=1).ravel()
    torch.manual_seed(0)
    vectors = word_vectors(ids, 50, 16)
    torch.testing.assert_close(vectors.square().mean(1), torch.ones(50))
    cosines, kind = vectors[:40] @ vectors[:40].T / 16, torch.arange(40) // 10
    is_same = kind[:, None] == kind
    assert cosines[is_same].min() > cosines[~is_same].max() + 0.3


@pytest.mark.parametrize("name", ["tiny", "albert-mini", "roberta-tiny", "modernbert-micro", "esm-tiny"])
def test_from_counts_a_state_depends_on_the_neighbours_and_the_bias_is_the_frequencies(name):
    torch.manual_seed(0)
    ids, shares = np.random.default_rng(0).integers(5, 300, 3000), np.arange(1, 301) / np.arange(1, 301).sum()
    model = make_model(named_architecture(name, 300, 64, False), False).eval()
    initialise_from_counts(model, ids, shares)
    torch.testing.assert_close(model.heads["masked_lm"].bias.softmax(0).double(), torch.from_numpy(shares))

    tokens = Tokens.of(ids[:64], np.array([0, 64]))
    words = model.encoder.words(tokens.ids).detach().requires_grad_()
    (model.encoder.encode(words, tokens, None)[30] @ torch.randn(model.config.hidden_size)).backward()
    influence = words.grad.norm(dim=1)
    assert influence[[29, 31]].min() > 5 * torch.cat([influence[:20], influence[40:]]).mean()


def test_muon_moves_matrices_as_pytorchs_does_and_the_rest_as_adamw():
    torch.manual_seed(0)
    names = ("encoder.layers.0.wide.weight", "encoder.layers.0.tall.weight", "encoder.words.weight")
    ours = {
        name: torch.randn(shape).requires_grad_()
        for name, shape in zip(names, [(8, 24), (24, 8), (24, 8)], strict=True)
    }
    theirs = [weight.detach().clone().requires_grad_() for weight in ours.values()]
    first = [weight.detach().clone() for weight in theirs]
    optimizers = [
        Muon(ours, TrainSpec(dataset="data", out="run", weight_decay=0.1)),
        torch.optim.Muon(theirs[:2], weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[2:], weight_decay=0.1, eps=1e-6),
    ]
    for _ in range(3):
        for own, other in zip(ours.values(), theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = 0.01
            optimizer.step()
    for own, other, start in zip(ours.values(), theirs, first, strict=True):
        assert (own - other).norm() < 0.05 * (other - start).norm()  # PyTorch's iterates in bf16.


def test_examples_grow_until_halfway_and_keep_their_ends():
    assert [Ramps(100, 32).length(step, 128) for step in (0, 25, 50, 99)] == [32, 80, 128, 128]
    offsets = offsets_of(np.array([20, 4, 20]))
    examples = Examples.of_columns(offsets, None, {"input_ids": np.arange(44, dtype=np.int32)})
    starts = set()
    for key in range(200):
        long, short, _ = (
            row.input_ids.tolist() for row in cropped(examples, 6, np.full(3, key, np.uint64)).in_batches(1)
        )
        assert (long, short) == ([0, *range(long[1], long[1] + 4), 19], [20, 21, 22, 23])
        starts.add(long[1])
    assert starts == set(range(1, 16))


def test_each_document_of_a_packed_row_is_cut_alone(packed):
    rows = next(packed.blocks("train"))
    cut = cropped(rows, 8, np.arange(len(rows), dtype=np.uint64))
    assert len(cut) == len(rows)
    assert cut.documents().lengths.tolist() == np.minimum(rows.documents().lengths, 8).tolist()


def test_a_sample_of_the_whole_vocabulary_changes_nothing():
    model, size = random_model(), len(VOCABULARY)
    batch, found = model.batch_of(EXAMPLES), []
    candidates = CandidateSampler(np.full(size, 1 / size), size, 0).draw(batch.masked_lm_ids.numpy(), 0)
    for own in (batch, dataclasses.replace(batch, candidates=candidates)):
        model.zero_grad()
        loss = stepper_of(model, CPU).accumulate_gradients([own]).scores().masked_lm_loss
        found.append((loss, [weight.grad.clone() for weight in model.parameters()]))
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-5)


def test_learning_among_candidates_finds_the_true_odds():
    shares = 1 / np.arange(1, 201)
    shares /= shares.sum()
    sampler, generator = CandidateSampler(shares, 30, 0), np.random.default_rng(0)
    logits = torch.zeros(200, requires_grad=True)
    optimizer = torch.optim.Adam([logits])
    for step in range(600):
        drawn = sampler.draw(generator.choice(200, 32, p=shares), step)
        optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 600)
        optimizer.zero_grad()
        (-(logits[drawn.ids] - drawn.log_chances).log_softmax(0)[drawn.answers].mean()).backward()
        optimizer.step()
    learned = logits.detach().softmax(0).numpy()
    assert np.add.reduceat(learned, [0, 10, 50]) == pytest.approx(np.add.reduceat(shares, [0, 10, 50]), rel=0.1)


def test_all_together_resume_exactly_and_load_in_transformers(packed, tmp_path):
    settings = {"model": "modernbert-micro", "initialisation": "counts", "optimizer": "muon", "steps": 6}
    settings |= {"start_length": 8, "vocab_sample": 16, "max_eval_examples": 2}
    result = trained(packed, tmp_path / "whole", **settings)
    assert result.after.num_examples == 2
    stop_at(2, packed, tmp_path / "cut", **settings)
    trained(packed, tmp_path / "cut", **settings)
    assert_same_weights(tmp_path / "whole", tmp_path / "cut")
    _, loading = transformers.AutoModelForMaskedLM.from_pretrained(result.model, output_loading_info=True)
    assert not any(loading.values())


def test_examples_that_cannot_be_cut_are_refused(dataset, dynamic, tmp_path):
    with refused("has stored masks, which --start-length cannot change"):
        trained(dataset, tmp_path / "run", start_length=8)
    with refused("holds sentence pairs, which --start-length cannot cut"):
        trained(dynamic, tmp_path / "run", start_length=8)
