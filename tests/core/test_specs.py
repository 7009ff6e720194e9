import pytest

from maskmill import PrepareSpec, TrainSpec
from tests.refusals import refused


def spec(**values):
    return PrepareSpec.parse({"inputs": ["a"], "tokenizer": "b", "out": "c", **values})


@pytest.mark.parametrize(
    ("values", "length", "cap"),
    [
        ({}, 128, 20),
        ({"max_seq_length": 512}, 512, 77),
        ({"max_seq_length": 100}, 100, 15),
        ({"recipe": "mlperf"}, 512, 76),
        ({"recipe": "MLPerf", "max_seq_length": "512"}, 512, 76),
        ({"recipe": "mlperf", "max_seq_length": 128}, 128, 20),
        ({"recipe": "mlperf", "mask_prob": 0.25}, 512, 128),
        ({"recipe": "mlperf", "max_predictions": 70}, 512, 70),
    ],
)
def test_the_cap_follows_length_and_rate_unless_given(values, length, cap):
    assert (spec(**values).max_seq_length, spec(**values).prediction_cap) == (length, cap)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"max_seq_length": 4}, "--max-seq-length 4: input should be greater than or equal to 5"),
        ({"max_predictions": 200}, "--max-predictions 200 is more than --max-seq-length 128"),
        ({"mask_prob": "nan"}, "--mask-prob nan"),
        ({"encoding": "zip"}, "not a text encoding"),
        ({"eval_input": "d", "eval_fraction": 0.1}, "Give one of them"),
    ],
)
def test_faults_are_named_by_their_flag(values, message):
    with refused(message):
        spec(**values)


def test_the_trainer_has_no_setting_that_could_disagree_with_the_data():
    assert not {"max_seq_length", "max_predictions", "tokenizer", "lowercase"} & set(TrainSpec.model_fields)
