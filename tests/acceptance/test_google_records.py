"""Our TFRecords, read by TensorFlow, against the statistics of what Google's BERT and ALBERT scripts wrote."""

import json

import numpy as np
import pytest

from tests.peers import parse_with_tensorflow

pytestmark = pytest.mark.acceptance
PASSES = 200
# The stored figures are one draw of 20 passes over 62 documents, which at length 512 is more than 3% from the same
# script's own mean. So there the lengths are those of that script over 100 seeds of 20 passes.
LONG_RUN = {
    "examples_per_pass": 273.1,
    "length_mean": 355.2,
    "len_a_mean": 161.6,
    "length_deciles": [76, 139, 227, 333, 442, 512, 512, 512, 512],
}


def our_records(make, data, flags, **settings):
    length, predictions = flags["max_seq_length"], flags["max_predictions_per_seq"]
    options = {"max_seq_length": length, "max_predictions": predictions, "whole_word": flags["do_whole_word_mask"]}
    options |= {"dupe_factor": PASSES, "format": "tfrecord", "eval_fraction": 0}
    dataset = make(data / "text/small.txt", **options, **settings)
    paths = sorted(dataset.folder.path.glob("train/*"))
    records = parse_with_tensorflow(paths, length, predictions, albert=settings.get("recipe") == "albert")
    return records, dataset.manifest.tokenizer.special_ids.mask


def assert_statistics(records, mask_id, expected):
    lengths, real = records["input_mask"].sum(1), records["masked_lm_weights"] == 1
    shown = np.take_along_axis(records["input_ids"], records["masked_lm_positions"], 1)[real]
    kept = shown == records["masked_lm_ids"][real]
    shares = {
        "label_1_share": records["next_sentence_labels"].mean(),
        "predictions_per_real_token": real.sum() / lengths.sum(),
        "mask_share": (shown == mask_id).mean(),
        "kept_share": kept.mean(),
        "random_share": (~kept & (shown != mask_id)).mean(),
    }
    means = {
        "examples_per_pass": len(lengths) / PASSES,
        "length_mean": lengths.mean(),
        "len_a_mean": (lengths - records["segment_ids"].sum(1) - 2).mean(),
    }
    print({name: (round(float(value), 4), expected[name]) for name, value in (shares | means).items()})
    assert shares == pytest.approx({name: expected[name] for name in shares}, abs=0.02)
    assert means == pytest.approx({name: expected[name] for name in means}, rel=0.03)
    for tenth, decile in enumerate(expected["length_deciles"], 1):
        assert (lengths < decile).mean() - 0.03 <= tenth / 10 <= (lengths <= decile).mean() + 0.03


@pytest.mark.parametrize("setting", ["128", "512-wwm"])
def test_statistics_agree_with_berts_script(make, data, setting):
    expected = json.loads((data / "google-bert/stats.json").read_text())[setting]
    records, mask_id = our_records(make, data, expected["flags"], tokenizer=data / "google-bert/vocab.txt")
    assert_statistics(records, mask_id, expected | LONG_RUN if setting == "512-wwm" else expected)


def test_statistics_and_spans_agree_with_alberts_script(make, data):
    expected = json.loads((data / "albert/stats.json").read_text())["128"]
    records, mask_id = our_records(
        make, data, expected["flags"], recipe="albert", tokenizer=data / "albert/spiece.model"
    )
    assert_statistics(records, mask_id, expected)

    predicted = np.zeros(records["input_ids"].shape, bool)
    np.put_along_axis(predicted, records["masked_lm_positions"], records["masked_lm_weights"] == 1, 1)
    predicted, boundaries = predicted.ravel(), records["token_boundary"].ravel()
    starts_span = predicted & ~np.roll(predicted, 1)
    words = np.bincount(np.cumsum(starts_span)[predicted], (starts_span | (boundaries == 1))[predicted])[1:]
    shares = {count: (words == int(count)).mean() for count in expected["span_words_shares"]}
    print(shares)
    assert shares == pytest.approx(expected["span_words_shares"], abs=0.02)
