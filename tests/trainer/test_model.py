import dataclasses

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from maskmill.numeric.arrays import positions_of
from maskmill.storage.local_folder import LocalFolder
from maskmill_trainer.checkpoint.saving import save_model
from maskmill_trainer.models import exported_name
from maskmill_trainer.models.attention import Grouping, attend
from maskmill_trainer.models.dropout import drop
from maskmill_trainer.setup.micro_batch import activation_bytes, find_micro_batch_size, largest_that_fits
from tests.peers import transformers_model, transformers_pass
from tests.runs import CPU, EXAMPLES, gradients, random_model
from tests.samples import layout_of

SINGLE = dataclasses.replace(EXAMPLES, segment_ids=None, next_sentence_labels=None)
ALBERT = {"model_type": "albert", "embedding_size": 16, "num_hidden_layers": 3}


@pytest.mark.parametrize(
    ("pairs", "config"),
    [
        (True, {}),
        (False, {}),
        (True, {"hidden_act": "gelu_new", "layer_norm_eps": 0.01}),
        (True, {"hidden_act": "relu", "num_hidden_layers": 1}),
        (True, ALBERT),
        (False, {**ALBERT, "num_hidden_groups": 2, "inner_group_num": 2, "hidden_act": "silu"}),
        (False, {"model_type": "roberta", "pad_token_id": 0, "type_vocab_size": 1, "hidden_act": "relu"}),
        (False, {"model_type": "xlm-roberta", "pad_token_id": 0, "type_vocab_size": 1}),
    ],
)
def test_logits_loss_and_gradients_equal_transformers(tmp_path, tokenizer, pairs, config):
    ours, examples = random_model(pairs, **config), EXAMPLES if pairs else SINGLE
    save_model(ours, tokenizer, LocalFolder(tmp_path))
    theirs, loading = transformers_model(tmp_path, pairs, output_loading_info=True)
    assert not any(loading.values())
    loss, heads = transformers_pass(theirs, examples)
    loss.backward()

    for method in ("grouped", "padded"):
        logits = list(ours(ours.batch_of(examples, method)).values())
        torch.testing.assert_close(logits, [values for values, _ in heads])
    found, scores = gradients(ours, examples, 4)
    assert scores.masked_lm_loss + (scores.next_sentence_loss or 0) == pytest.approx(loss.item(), abs=1e-5)
    expected = {name: theirs.get_parameter(exported_name(ours.config, name)).grad for name in found}
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("micro_batch_size", [1, 2, 3])
def test_accumulation_gives_the_whole_batchs_gradient_though_mask_counts_differ(micro_batch_size):
    model = random_model()
    examples = EXAMPLES.take(np.array([0, 1, 2, 2, 3, 0, 3, 1]))  # In twos, the second has nothing masked.
    torch.testing.assert_close(gradients(model, examples, micro_batch_size)[0], gradients(model, examples, 8)[0])


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_batch_with_nothing_masked_has_finite_gradients(precision):
    hardware = dataclasses.replace(CPU, precision=precision)
    found, scores = gradients(random_model().train(), EXAMPLES.take(np.array([2, 2])), 2, hardware)
    assert all(gradient.isfinite().all() for gradient in found.values())
    assert found["heads.next_sentence.pooler.weight"].any()
    assert not found["heads.masked_lm.bias"].any()
    assert (scores.masked_lm_loss, scores.num_masked) == (None, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_has_its_rate_and_scale_is_independent_and_follows_pytorchs_seed(dtype):
    ones = torch.ones(333, 301, dtype=dtype, requires_grad=True)
    torch.manual_seed(1)
    first, second = drop(ones, 0.2), drop(ones, 0.2)
    assert (first.dtype, first.unique().tolist()) == (dtype, [0, 1.25])
    dropped = (first == 0).flatten()
    assert dropped.float().mean() == pytest.approx(0.2, abs=0.005)
    for both in (dropped[:-1] & dropped[1:], dropped & (second == 0).flatten()):
        assert both.float().mean() == pytest.approx(0.04, abs=0.003)
    assert torch.autograd.grad(first.sum(), ones)[0].equal(first)
    torch.manual_seed(1)
    assert drop(ones, 0.2).equal(first)


def test_attention_with_dropout_drops_whole_weights_of_pytorchs_attention():
    torch.manual_seed(0)
    offsets, (queries, keys) = np.array([0, 8, 16, 21]), torch.randn(2, 21, 16)
    values = torch.eye(8)[positions_of(offsets)].repeat(1, 2)  # Each head then gives its weights.
    whole, thinned = (
        attend(queries, keys, values, Grouping.of(offsets, offsets, "grouped"), 2, rate) for rate in (0, 0.5)
    )
    torch.testing.assert_close(thinned, 2 * whole * (thinned > 0))
    assert 0.4 < thinned.count_nonzero() / whole.count_nonzero() < 0.6


def test_activation_checkpointing_keeps_less_and_gives_the_same_gradients_with_dropout():
    found, kept = [], []
    for recompute in (False, True):
        model = random_model(num_hidden_layers=6).train()
        model.encoder.recompute_layers = recompute
        found.append(gradients(model, EXAMPLES, 4)[0])
        kept.append(activation_bytes(model, layout_of(128, 2), CPU))
    torch.testing.assert_close(*found, atol=0, rtol=0)
    assert kept[1] < kept[0] / 4


@pytest.mark.parametrize(
    ("share", "most", "room", "expected"), [(64, 64, 99, 64), (64, 48, 99, 32), (100, 100, 30, 25), (8, 8, 0, 1)]
)
def test_the_micro_batch_fits_and_splits_the_share_evenly(share, most, room, expected):
    assert largest_that_fits(share, most, lambda size: size <= room) == expected


def test_the_micro_batch_shrinks_with_the_memory_and_with_more_neighbours(monkeypatch):
    model, layout = random_model(), layout_of(128, 20)
    monkeypatch.setattr("maskmill_trainer.setup.micro_batch.usable_memory", lambda: 40 << 20)
    alone, of_four = (find_micro_batch_size(model, layout, CPU, 128, neighbours) for neighbours in (1, 4))
    assert 1 < of_four < alone < 128
    assert alone * activation_bytes(model, layout, CPU) < 40 << 20


@pytest.mark.parametrize("config", [{}, ALBERT])
def test_flops_equal_pytorchs_count(config):
    model, examples = random_model(**config), EXAMPLES.take(np.array([0, 0]))  # Nothing is padded.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        gradients(model, examples, 2)
    assert model.training_flops(model.batch_of(examples)) == counter.get_total_flops()


def test_a_batch_moves_to_a_device_with_all_its_tensors():
    padded, flash = (random_model().batch_of(EXAMPLES, each).to(torch.device("meta")) for each in ("padded", "flash"))
    deepest = flash.masked_lm_ids, flash.tokens.ids, padded.rows.grouping.real_queries, flash.rows.grouping.key_offsets
    assert all(tensor.is_meta for tensor in deepest)
