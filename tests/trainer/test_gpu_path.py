"""The model's GPU path, run on the CPU with only FlashAttention's kernel swapped."""

import dataclasses
from functools import partial

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch.utils._python_dispatch import TorchDispatchMode

from maskmill.model_files.architecture import ARCHITECTURES
from maskmill.numeric.arrays import offsets_of
from maskmill_trainer.data.loader import Loader
from maskmill_trainer.models.attention import MOST_PADDED, Grouping
from maskmill_trainer.models.compiling import compiled, uncompiled
from maskmill_trainer.models.kernel_choice import attention_kernel
from maskmill_trainer.objectives import fused_loss
from tests.flash_on_cpu import flash_on_cpu
from tests.runs import CPU, EXAMPLES, gradients, random_model, stepper_of
from tests.trainer.test_model import ALBERT, SINGLE
from tests.trainer.test_modernbert import BIASES, documents, modern_model

FLASH = dataclasses.replace(CPU, attention="flash")
PACKED = documents(37, 11, 11, 10, 3)
MODELS = {
    "bert": lambda: (random_model(), EXAMPLES),
    "albert": lambda: (random_model(**ALBERT), EXAMPLES),
    "roberta": lambda: (random_model(False, "roberta", pad_token_id=0, type_vocab_size=1), SINGLE),
    "modernbert": lambda: (modern_model(), PACKED),
    "modernbert, local last": lambda: (modern_model(num_hidden_layers=3, decoder_bias=False, **BIASES), PACKED),
}
CARDS = {"V100": (7, 0), "T4": (7, 5), "A100": (8, 0), "L4": (8, 9), "H100": (9, 0), "RTX 5090": (12, 0)}


@pytest.fixture(autouse=True)
def flash_calls():
    with flash_on_cpu() as calls:
        yield calls


@pytest.mark.parametrize("card", CARDS)
def test_every_named_model_gets_flash_attention_in_16_bits_from_ampere_on(card):
    for kind in set(ARCHITECTURES.values()):
        for name, values in kind.named_sizes.items():
            config = kind.model_validate({**values, "vocab_size": 100})
            half, single = (attention_kernel(config, precision, CARDS[card]) for precision in ("fp16", "fp32"))
            assert (half.method, single.method) == ("padded" if card in ("V100", "T4") else "flash", "padded")
            has_local_layers = "modernbert" in name and name != "modernbert-micro"
            assert ("window" in half.name) == (half.method == "flash" and has_local_layers)
            assert attention_kernel(config, "bf16", None).method == "grouped"


def test_a_model_without_flash_attention_is_told_why_and_still_runs(flash_calls):
    model = random_model(num_attention_heads=8)
    assert "multiple of 8 up to 192, and not 4" in str(attention_kernel(model.config, "bf16", (9, 0)))
    assert "this GPU has 7.5" in str(attention_kernel(None, "fp16", (7, 5)))
    assert "this build" in str(attention_kernel(None, "bf16", (9, 0), has_flash=False))
    torch.testing.assert_close(gradients(model, EXAMPLES, 4, FLASH)[0], gradients(model, EXAMPLES, 4)[0])
    assert not flash_calls


@pytest.mark.parametrize("method", ["flash", "padded"])
@pytest.mark.parametrize("name", MODELS)
def test_losses_and_gradients_are_those_of_the_cpus_path(name, method):
    model, examples = MODELS[name]()
    expected, expected_scores = gradients(model, examples, 5)
    model.heads.masked_lm.train()  # It has no dropout, and pads its logits only in training.
    found, scores = gradients(model, examples, 3, dataclasses.replace(CPU, attention=method))
    torch.testing.assert_close(found, expected)
    assert dataclasses.asdict(scores) == pytest.approx(dataclasses.asdict(expected_scores))


def test_dropout_and_windows_reach_the_kernel(flash_calls):
    gradients(random_model().train(), EXAMPLES, 4, FLASH)
    assert flash_calls == [(0.1, None)] * 2
    flash_calls.clear()
    gradients(modern_model(attention_dropout=0.2).train(), PACKED, 5, FLASH)
    assert flash_calls == [(0.2, None), (0.2, 4), (0.2, 4), (0.2, None)]


def test_a_batch_with_nothing_masked_has_finite_gradients():
    found, _ = gradients(random_model().train(), EXAMPLES.take(np.array([2, 2])), 2, FLASH)
    assert all(gradient.isfinite().all() for gradient in found.values())


@pytest.mark.parametrize("order", [np.sort, lambda lengths: -np.sort(-lengths), lambda lengths: lengths])
def test_the_fallback_pads_little_beside_one_long_document(order):
    offsets = offsets_of(order(np.append(np.random.default_rng(0).integers(3, 600, 400), 8192)))
    groups = Grouping.of(offsets, offsets, "padded")
    assert len(groups.padded_keys) <= MOST_PADDED * offsets[-1]
    assert len(groups.shapes) < 15 or (np.diff(offsets, 2) > 0).any()  # Longest first, the groups are few.


class Outputs(TorchDispatchMode):
    """Notes the operator, type and shape of every tensor that is made."""

    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, operator, _, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        if isinstance(result, torch.Tensor):
            self.made.append((operator, result.dtype, tuple(result.shape)))
        return result


def test_qkv_is_one_product_and_the_logits_are_aligned_and_never_whole_in_float32(monkeypatch):
    monkeypatch.setattr(fused_loss, "_LOGITS_AT_ONCE", 2 * 1024)
    model = random_model(vocab_size=1000, hidden_dropout_prob=0, attention_probs_dropout_prob=0).train()
    expected, _ = gradients(model, EXAMPLES, 4)
    with Outputs() as outputs:
        found, _ = gradients(model, EXAMPLES, 4, dataclasses.replace(FLASH, precision="bf16"))
    products = [shape for operator, _, shape in outputs.made if operator == torch.ops.aten.addmm.default]
    assert products[0] == (len(EXAMPLES.input_ids), 3 * 32)
    assert (6, 1024) in products
    assert {dtype for _, dtype, shape in outputs.made if shape in ((6, 1024), (6, 1000))} == {torch.bfloat16}
    for name in ("heads.masked_lm.bias", "encoder.words.weight"):
        assert (found[name] - expected[name]).norm() < 0.05 * expected[name].norm()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_fused_loss_equals_pytorchs_in_float32(monkeypatch, dtype):
    monkeypatch.setattr(fused_loss, "_LOGITS_AT_ONCE", 3 * 50)
    torch.manual_seed(0)
    logits, labels, scales = (9 * torch.randn(10, 50)).to(dtype).requires_grad_(), torch.arange(10), torch.rand(10)
    labels[:4] = logits[:4].argmax(1)
    expected = torch.nn.functional.cross_entropy(logits.float(), labels, reduction="none")
    found, right = fused_loss.FusedLoss(uncompiled)(logits.clone(), labels)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(losses @ scales, logits) for losses in (found, expected)))
    assert right == (logits.argmax(1) == labels).sum() >= 4


# BERT has two kinds of layer, as the last computes fewer rows. ModernBERT's first has no norm, and two are local.
@pytest.mark.parametrize(("family", "kinds_of_layer"), [("bert", 2), ("modernbert", 3)])
def test_whole_layers_and_the_loss_compile_once_for_50_batches(dynamic, family, kinds_of_layer):
    torch.compiler.reset()
    counters.clear()
    size = dynamic.manifest.tokenizer.vocab_size
    model = random_model(False, family, vocab_size=size, num_hidden_layers=4, local_attention=8).train()
    backend = CompileCounterWithBackend("eager")
    model.compile_with(partial(compiled, backend=backend))
    stepper, loader = stepper_of(model, dataclasses.replace(FLASH, precision="bf16")), Loader.of(dynamic, 5, seed=1)
    sizes = set()
    for step in range(50):
        batch = model.batch_of(loader.batch(step).take(np.arange(2 + step % 3)), "flash")
        sizes.add(len(batch.tokens.ids))
        stepper.accumulate_gradients([batch])
        assert backend.frame_count == kinds_of_layer + 2
    assert len(sizes) > 15
    assert not counters["graph_break"]
    with_attention = [graph for graph in backend.graphs if "_flash_attention_forward" in graph.code]
    assert [graph.code.count("nn.linear(") >= 4 for graph in with_attention] == [True] * kinds_of_layer
