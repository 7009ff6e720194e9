import dataclasses

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from maskmill.data.examples import Examples
from maskmill.model_files.architecture import read_architecture
from maskmill.numeric.arrays import offsets_of, positions_of
from maskmill.storage.local_folder import LocalFolder
from maskmill_trainer.checkpoint.saving import save_model
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.models import exported_name
from maskmill_trainer.objectives import make_model
from maskmill_trainer.setup.micro_batch import activation_bytes
from tests.peers import transformers_model, transformers_pass
from tests.runs import CPU, gradients, random_model
from tests.samples import layout_of


def modern_model(**config):
    return random_model(False, "modernbert", **{"num_hidden_layers": 4, "local_attention": 8, **config})


def documents(*lengths):
    offsets, draw = offsets_of(np.array(lengths)), np.random.default_rng(0)
    masked = np.flatnonzero(positions_of(offsets) % 3 == 1)
    columns = {"input_ids": draw.integers(7, 60, offsets[-1]), "masked_lm_ids": draw.integers(7, 60, len(masked))}
    return Examples.of_columns(
        offsets, np.searchsorted(masked, offsets), {**columns, "masked_lm_positions": positions_of(offsets)[masked]}
    )


BIASES = dict.fromkeys(("norm_bias", "attention_bias", "mlp_bias", "classifier_bias"), True)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"num_hidden_layers": 3, "local_attention": 7, "local_rope_theta": 50.0},
        {**BIASES, "decoder_bias": False, "hidden_activation": "silu"},
    ],
)
def test_logits_loss_and_gradients_of_a_packed_row_equal_transformers_on_each_document_alone(
    tmp_path, tokenizer, config
):
    ours, alone = modern_model(**config), documents(37, 11, 11, 3)
    packed = dataclasses.replace(
        alone.with_rows(np.array([0, 48, 62])), position_ids=positions_of(alone.token_offsets)
    )
    save_model(ours, tokenizer, LocalFolder(tmp_path))
    theirs, loading = transformers_model(tmp_path, False, output_loading_info=True)
    assert not any(loading.values())
    loss, ((logits, _),) = transformers_pass(theirs, alone)
    loss.backward()
    for method in ("grouped", "padded"):
        torch.testing.assert_close(ours(ours.batch_of(packed, method))["masked_lm"], logits)
    found, scores = gradients(ours, packed, 1)
    assert (scores.masked_lm_loss, scores.num_examples) == (pytest.approx(loss.item(), abs=1e-5), 2)
    torch.testing.assert_close(
        found, {name: theirs.get_parameter(exported_name(ours.config, name)).grad for name in found}
    )

    theirs.save_pretrained(tmp_path / "again")
    again = make_model(read_architecture(tmp_path / "again/config.json"), pairs=False).eval()
    assert not any(vars(load_weights(again, tmp_path / "again/model.safetensors")).values())
    torch.testing.assert_close(again(again.batch_of(packed))["masked_lm"], logits)


def test_local_layers_cost_arithmetic_and_memory_in_proportion_to_length():
    model = modern_model(layer_types=["sliding_attention"] * 4, attention_dropout=0.1).train()

    def cost(length):
        with FlopCounterMode(display=False) as counter:  # With dropout, attention is plain products that it can count.
            model(batch := model.batch_of(documents(length)))["masked_lm"].sum().backward()
        assert counter.get_total_flops() == pytest.approx(model.training_flops(batch), rel=0.03)
        return counter.get_total_flops(), activation_bytes(model, layout_of(length, 1), CPU)

    assert np.divide(cost(2048), cost(256)) == pytest.approx([8, 8], rel=0.02)


def test_bf16_and_recomputing_give_about_the_same_gradients():
    model, examples = modern_model().train(), documents(37, 11)
    expected = gradients(model, examples, 2)
    model.encoder.recompute_layers = True
    torch.testing.assert_close(gradients(model, examples, 2)[0], expected[0])
    rough = gradients(model, examples, 2, dataclasses.replace(CPU, precision="bf16"))[1]
    assert rough.masked_lm_loss == pytest.approx(expected[1].masked_lm_loss, rel=0.01)
