import dataclasses

import numpy as np
import pytest
import torch
from transformers import BertForPreTraining

from maskmill.architecture import Architecture
from maskmill.storage import Folder
from maskmill_trainer.batch import Batch
from maskmill_trainer.hardware import Hardware
from maskmill_trainer.model import Bert
from maskmill_trainer.objective import Totals
from maskmill_trainer.training import accumulate_gradients
from maskmill_trainer.weights import export, exported_name
from tests.peers import transformers_inputs
from tests.samples import MASK, VOCABULARY, pair_examples

CPU = Hardware(torch.device("cpu"), bf16=False)
# Longest first, as a batch orders them. Two have one length, and one has nothing masked.
EXAMPLES = pair_examples(
    [
        ([MASK, 9, 30, MASK, 11], [12, MASK, 13]),
        ([9, 9, MASK], [14, 15, 16, 17, 18]),
        ([20, 21], [22, 23]),
        ([MASK], [7]),
    ],
    [{1: 40, 4: 41, 8: 42}, {3: 43}, {}, {1: 44, 3: 7}],
    [0, 1, 1, 0],
)


def random_model(**settings):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
    model = Bert(Architecture(vocab_size=len(VOCABULARY), **{**shape, **settings})).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model


def gradients(model, examples, micro_batch_size, hardware=CPU):
    model.zero_grad()
    totals = Totals(hardware.device)
    accumulate_gradients(model, examples, micro_batch_size, hardware, totals)
    return {name: parameter.grad.cpu().clone() for name, parameter in model.named_parameters()}, totals.scores()


@pytest.mark.parametrize(
    "settings",
    [{}, {"hidden_act": "gelu_new", "layer_norm_eps": 0.01}, {"hidden_act": "relu", "num_hidden_layers": 1}],
)
def test_logits_loss_and_gradients_equal_transformers(tmp_path, tokenizer, settings):
    ours = random_model(**settings)
    export(ours, tokenizer, Folder(tmp_path))
    theirs, loading = BertForPreTraining.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(loading.values())
    inputs = transformers_inputs(EXAMPLES)
    output = theirs.eval()(**inputs)
    output.loss.backward()

    for pad in (False, True):
        words, sentences = ours(Batch.of(EXAMPLES, CPU.device, pad))
        torch.testing.assert_close(words, output.prediction_logits[inputs["labels"] != -100])
        torch.testing.assert_close(sentences, output.seq_relationship_logits)
    found, scores = gradients(ours, EXAMPLES, 4)
    assert scores.masked_lm_loss + scores.next_sentence_loss == pytest.approx(output.loss.item(), abs=1e-5)
    torch.testing.assert_close(found, {name: theirs.get_parameter(exported_name(name)).grad for name in found})


@pytest.mark.parametrize("micro_batch_size", [1, 3])
def test_accumulation_gives_the_whole_batchs_gradient(micro_batch_size):
    model = random_model()
    torch.testing.assert_close(gradients(model, EXAMPLES, micro_batch_size)[0], gradients(model, EXAMPLES, 4)[0])


@pytest.mark.parametrize("bf16", [False, True])
def test_a_batch_with_nothing_masked_has_finite_gradients(bf16):
    found, scores = gradients(
        random_model().train(), EXAMPLES.take(np.array([2, 2])), 2, dataclasses.replace(CPU, bf16=bf16)
    )
    assert all(gradient.isfinite().all() for gradient in found.values())
    assert found["pooler.weight"].any()
    assert not found["word_bias"].any()
    assert (scores.masked_lm_loss, scores.num_masked) == (None, 0)


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.05)])
def test_cuda_agrees_with_the_cpu(precision, tolerance):
    expected, _ = gradients(random_model(), EXAMPLES, 4)
    found, _ = gradients(random_model().cuda(), EXAMPLES, 3, Hardware.choose("cuda", precision))
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)
