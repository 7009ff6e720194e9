"""The families beyond BERT's own: each against `transformers`, from its files and back to them."""

import dataclasses
import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from maskmill import ExportSpec
from maskmill.data.examples import Examples
from maskmill.model_files.architecture import ARCHITECTURES, read_architecture
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.numeric.arrays import offsets_of
from maskmill_trainer import export
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.models import exported_name
from maskmill_trainer.models.kernel_choice import attention_kernel
from maskmill_trainer.objectives import make_model
from tests.flash_on_cpu import flash_on_cpu
from tests.peers import transformers_model, transformers_pass
from tests.refusals import refused
from tests.runs import CPU, SHAPE, gradients

MASK = 4
_ESM = {"position_embedding_type": "rotary", "pad_token_id": 1, "mask_token_id": MASK, **SHAPE}
# Where Ettin's and mmBERT's configs differ from ModernBERT's, but for their sizes.
_ETTIN = {
    "position_embedding_type": "sans_pos",
    "local_rope_theta": 160_000.0,
    "global_rope_theta": 160_000.0,
    "max_position_embeddings": 7999,
    "causal_mask": False,
    "is_causal": False,
    "layer_norm_eps": 1e-5,
    "classifier_pooling": "mean",
    "deterministic_flash_attn": False,
    **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 1),
}
CONFIGS = {
    "distilbert": ("distilbert", {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48, "activation": "relu"}),
    "camembert": ("camembert", SHAPE),
    "data2vec": ("data2vec-text", SHAPE),
    "mpnet": ("mpnet", SHAPE),
    "esm": ("esm", {**_ESM, "token_dropout": True}),
    "esm without token dropout": ("esm", {**_ESM, "rope_theta": 500.0}),
    "ettin and mmbert": ("modernbert", {**SHAPE, **_ETTIN}),
}


def documents(*lengths):
    """Longest first, with masks at different rates."""
    generator, offsets = np.random.default_rng(0), offsets_of(np.array(lengths))
    ids = generator.integers(5, 60, offsets[-1]).astype(np.int32)
    places = [np.arange(1, length, step) for step, length in enumerate(lengths, 5)]
    indices = np.concatenate([start + own for start, own in zip(offsets, places, strict=False)])
    answers, ids[indices[::2]] = ids[indices], MASK
    counts = offsets_of(np.array(list(map(len, places))))
    return Examples(
        offsets, ids, mask_offsets=counts, masked_lm_positions=np.concatenate(places), masked_lm_ids=answers
    )


def saved_by_transformers(name, folder):
    torch.manual_seed(0)
    model_type, values = CONFIGS[name]
    model = transformers.AutoModelForMaskedLM.from_config(
        transformers.AutoConfig.for_model(model_type, vocab_size=60, **values)
    ).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    for buffer_name, buffer in model.named_buffers():
        if buffer_name == "esm.rotary_emb.inv_freq":  # As in the released models.
            buffer.copy_(buffer.half())
    model.save_pretrained(folder)
    return model


def loaded(folder):
    checkpoint = Checkpoint(str(folder))
    model = make_model(checkpoint.architecture, pairs=False).eval()
    mismatch = load_weights(model, checkpoint.weights)
    assert (mismatch.missing, mismatch.unused) == ({}, [])
    return model


@pytest.mark.parametrize("name", CONFIGS)
def test_loss_and_gradients_equal_transformers_and_the_export_is_the_same_model(tmp_path, name):
    theirs, ours = saved_by_transformers(name, tmp_path / "in"), loaded(tmp_path / "in")
    examples = documents(150, 140, 9, 9, 3)  # MPNet's farthest bucket starts below 128.
    loss, [(logits, _)] = transformers_pass(theirs, examples)
    loss.backward()
    for method in ("grouped", "padded", "flash"):
        with flash_on_cpu():
            found, scores = gradients(ours, examples, 5, dataclasses.replace(CPU, attention=method))
        assert scores.masked_lm_loss == pytest.approx(loss.item(), abs=1e-5)
        expected = {key: theirs.get_parameter(exported_name(ours.config, key)).grad for key in found}
        torch.testing.assert_close(found, expected)

    export(ExportSpec(source=tmp_path / "in", out=tmp_path / "out"))
    again, loading = transformers_model(tmp_path / "out", False, output_loading_info=True)
    assert not any(loading.values())
    assert again.config.architectures == [type(theirs).__name__] == [type(again).__name__]
    assert transformers_pass(again, examples)[1][0][0].equal(logits)


@pytest.mark.parametrize("name", ["distilbert", "mpnet", "esm"])
def test_dropout_can_be_turned_off_and_that_changes_nothing_else(tmp_path, name):
    saved_by_transformers(name, tmp_path)
    plain = loaded(tmp_path)
    model = make_model(plain.config.with_dropout(0.0), pairs=False).train()
    model.load_state_dict(plain.state_dict())
    batch = model.batch_of(documents(20, 7))
    torch.testing.assert_close(model(batch), plain(batch))


def test_distilberts_tied_projection_is_known_under_its_own_name(tmp_path):
    model = saved_by_transformers("distilbert", tmp_path)
    tensors = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
    assert "vocab_projector.weight" in tensors
    assert not loaded(tmp_path).carried


def test_mpnet_says_why_it_has_no_flash_attention():
    config = ARCHITECTURES["mpnet"](model_type="mpnet", vocab_size=9)
    assert "takes no bias" in attention_kernel(config, "bf16", (9, 0)).reason


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "deberta-v2"}, f"'deberta-v2' is not supported.*{', '.join(ARCHITECTURES)}"),
        ({"model_type": "esm", "emb_layer_norm_before": True}, "only ESM-2"),
        ({"model_type": "modernbert", "is_causal": True}, "causal"),
        ({"model_type": "bert", "auto_map": {"AutoModel": "bert_layers.BertModel"}}, "code of its own"),
    ],
)
def test_a_family_that_we_lack_is_refused(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps({"vocab_size": 9, **config}))
    with refused(message):
        read_architecture(tmp_path / "config.json")
