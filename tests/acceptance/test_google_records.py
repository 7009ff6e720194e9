import json

import numpy as np
import pytest

from tests.peers import parse_with_tensorflow

pytestmark = pytest.mark.acceptance
MASK = 103


@pytest.mark.parametrize("setting", ["128", "512-wwm"])
def test_statistics_agree_with_googles_script(cli, data, tmp_path, setting):
    expected = json.loads((data / "google-bert/stats.json").read_text())[setting]
    flags, passes = expected["flags"], 100  # More passes than theirs, so that the noise is mostly on their side.
    length, predictions = flags["max_seq_length"], flags["max_predictions_per_seq"]
    options = ["--max-seq-length", length, "--max-predictions", predictions, "--dupe-factor", passes]
    options += ["--whole-word"] * flags["do_whole_word_mask"] + ["--format", "tfrecord", "--eval-fraction", 0]
    assert (
        cli(
            "prepare",
            data / "text/small.txt",
            "--tokenizer",
            data / "google-bert/vocab.txt",
            "--out",
            tmp_path,
            *options,
        ).status
        == 0
    )

    records = parse_with_tensorflow(sorted(tmp_path.glob("train/*")), length, predictions)
    lengths, real = records["input_mask"].sum(1), records["masked_lm_weights"] == 1
    shown = np.take_along_axis(records["input_ids"], records["masked_lm_positions"], 1)[real]
    kept = shown == records["masked_lm_ids"][real]
    shares = {
        "label_1_share": records["next_sentence_labels"].mean(),
        "predictions_per_real_token": real.sum() / lengths.sum(),
        "mask_share": (shown == MASK).mean(),
        "kept_share": kept.mean(),
        "random_share": (~kept & (shown != MASK)).mean(),
    }
    means = {
        "examples_per_pass": len(lengths) / passes,
        "length_mean": lengths.mean(),
        "len_a_mean": (lengths - records["segment_ids"].sum(1) - 2).mean(),
    }
    print({name: (round(float(value), 4), expected[name]) for name, value in (shares | means).items()})
    assert shares == pytest.approx({name: expected[name] for name in shares}, abs=0.02)
    assert means == pytest.approx({name: expected[name] for name in means}, rel=0.03)
    for tenth, decile in enumerate(expected["length_deciles"], 1):
        assert (lengths < decile).mean() - 0.03 <= tenth / 10 <= (lengths <= decile).mean() + 0.03
