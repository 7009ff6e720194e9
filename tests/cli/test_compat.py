"""The old tools' five failures, on files that we make. tests/acceptance has them on the tools' own."""

import json
import math
import random
import shlex

import pytest

from maskmill.data.dataset import Dataset
from tests.old_files import old_matrices, released_model, write_tf1, write_tfrecords
from tests.peers import parse_with_tensorflow
from tests.runs import SHAPE, metrics_of
from tests.samples import numbered_documents, random_dna, write_corpus

MLPERF = (
    "--do_eval --nodo_train --eval_batch_size=8 --iterations_per_loop=10 --learning_rate=0.0001 --max_eval_steps=100 "
    "--max_predictions_per_seq=25 --max_seq_length=512 --num_gpus=1 --num_train_steps=10 --num_warmup_steps=10 "
    "--optimizer=lamb --save_checkpoints_steps=5 --start_warmup_step=0 --train_batch_size=8 --nouse_tpu"
)
DNABERT = (
    "--model_type dna --tokenizer_name dna6 --config_name config.json --train_data_file train.txt --output_dir out "
    "--do_train --do_eval --mlm --line_by_line --block_size 512 --mlm_probability 0.025 "
    "--gradient_accumulation_steps 25 --per_gpu_train_batch_size 8 --learning_rate 4e-4 --beta1 0.9 --beta2 0.98 "
    "--adam_epsilon 1e-6 --weight_decay 0.01 --warmup_steps 2 --save_steps 2 --save_total_limit 20 "
    "--evaluate_during_training --n_process 16 --logging_steps 2"
)


@pytest.fixture
def compat(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: cli("compat", *shlex.split(line))


def results(path):
    return {name: float(value) for name, value in (line.split(" = ") for line in path.read_text().splitlines())}


def test_create_pretraining_data_writes_the_files_that_its_native_command_would(compat, cli, vocab, tmp_path):
    for number in range(2):
        write_corpus(tmp_path / f"data_{number}.txt", numbered_documents(20, first=50 * number))
    outcome = compat(
        f"create_pretraining_data --input_file 'data_*.txt' --output_file a.tfrecord,b.tfrecord --vocab_file {vocab} "
        "--do_lower_case=True --do_whole_word_mask=True --max_seq_length 512 --max_predictions_per_seq 70 "
        "--masked_lm_prob 0.15 --dupe_factor 3"
    )
    parts = [parse_with_tensorflow([tmp_path / name], 512, 70)["input_ids"] for name in ("a.tfrecord", "b.tfrecord")]
    assert (f"Wrote {sum(map(len, parts))} total" in outcome.out, len(parts[0]) - len(parts[1]) in (0, 1)) == (
        True,
        True,
    )
    assert {path.name for path in tmp_path.iterdir()} == {"data_0.txt", "data_1.txt", "a.tfrecord", "b.tfrecord"}
    native = next(line for line in outcome.err.splitlines() if "natively" in line).partition("maskmill ")[2]
    dataset = Dataset(cli(*shlex.split(native), "--json").json["dataset"])
    shards = b"".join(dataset.folder.read(shard.path) for shard in dataset.split("train").shards)
    assert (tmp_path / "a.tfrecord").read_bytes() + (tmp_path / "b.tfrecord").read_bytes() == shards


@pytest.mark.parametrize(("family", "config"), [("Bert", {}), ("Albert", {"embedding_size": 16})])
def test_run_pretraining_says_what_the_records_hold_and_trains_with_that(compat, tmp_path, family, config):
    released_model(tmp_path / "old", family, **config)
    matrices = old_matrices(predictions=7)
    write_tfrecords("records", matrices | ({"token_boundary": matrices["input_mask"]} if config else {}))
    line = (
        f"run_pretraining --input_file=records --output_dir=out "
        f"--{family.lower()}_config_file=old/{family.lower()}_config.json "
        "--do_train=True --do_eval=True --max_seq_length=128 --max_predictions_per_seq=20 --train_batch_size=4 "
        "--num_warmup_steps=10 --learning_rate=1e-3 --num_train_steps="
    )
    outcome = compat(f"{line}4")
    assert "made with --max_seq_length=24 and --max_predictions_per_seq=7, not --max_seq_length=128" in outcome.err
    assert metrics_of("out")[-1]["learning_rate"] == pytest.approx(1e-3 * 3 / 10)
    assert "Resuming from the checkpoint of step 4" in compat(f"{line}6").err
    assert results(tmp_path / "out/eval_results.txt")["global_step"] == 6


def test_mlperfs_evaluation_takes_a_data_file_and_a_batch_with_nothing_masked_adds_nothing(compat, cli, tmp_path):
    write_tf1(tmp_path / "old/model.ckpt-28252", released_model(tmp_path / "old"))
    matrices = old_matrices(rows=24, unmasked=range(8, 16))
    scores = {}
    for name, rows in {"all": range(24), "masked": [*range(8), *range(16, 24)], "unmasked": range(8, 16)}.items():
        write_tfrecords("part-00010-of-00500", {feature: values[rows] for feature, values in matrices.items()})
        outcome = compat(
            f"run_pretraining --bert_config_file=old/bert_config.json --output_dir=out "
            "--input_file=part-00010-of-00500 "
            f"--init_checkpoint=old/model.ckpt-28252.data-00000-of-00001 {MLPERF}"
        )
        assert "Without effect here: --iterations_per_loop, --num_gpus, --use_tpu" in outcome.err
        scores[name] = {
            key: value for key, value in results(tmp_path / "out/eval_results.txt").items() if "masked" in key
        }
    assert scores["all"] == pytest.approx(scores["masked"], abs=1e-6)
    assert (len(scores["all"]), scores["all"]["num_masked"], scores["unmasked"]) == (3, 32, {"num_masked": 0})
    assert "Nothing is masked in these examples" in outcome.out


def test_dnabert_trains_evaluates_and_continues(compat, tmp_path):
    import transformers

    draw = random.Random(0)
    sequences = [random_dna(draw, 40) for _ in range(30)]
    (tmp_path / "train.txt").write_text("".join(" ".join(s[i : i + 6] for i in range(35)) + "\n" for s in sequences))
    (tmp_path / "config.json").write_text(json.dumps({**SHAPE, "vocab_size": 4101, "split": 10, "rnn": "lstm"}))
    line = f"dnabert {DNABERT} --eval_data_file train.txt"
    first = compat(f"{line} --max_steps 4 --json").json
    assert results(tmp_path / "out/eval_results.txt") == {
        "perplexity": pytest.approx(math.exp(first["eval"]["masked_lm_loss"]))
    }
    last = metrics_of("out")[-1]
    assert (last["learning_rate"], last["num_masked"] / last["num_examples"] / 35) == (
        2e-4,
        pytest.approx(0.17, abs=0.03),
    )
    assert first["training"]["tokens"] == 4 * 200 * 37
    assert "--should_continue" in compat(f"{line} --max_steps 6").err
    assert "Resuming from the checkpoint of step 4" in compat(f"{line} --max_steps 6 --should_continue").err
    assert [line["step"] for line in metrics_of("out", "eval")] == [0, 2, 4, 6]
    assert transformers.AutoModelForMaskedLM.from_pretrained("out").config.vocab_size == 4101


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run_pretraining --use_tpu", "Pass --nouse_tpu"),
        ("run_pretraining --use_tpu=maybe", "Give True or False"),
        ("run_pretraining --input_file=a --output_dir=b --do_eval False", "nothing to do"),
        ("run_pretraining --input_file=a --output_dir=b --do_eval", "Give --init_checkpoint"),
        ("run_pretraining --max_seq_len=5", "Did you mean --max_seq_length?"),
        ("create_pretraining_data --codes_file codes.bpe", "BPE tokenizer.json"),
        ("create_pretraining_data --input_file a.txt b.txt", "in quotes"),
        ("create_pretraining_data --input_file a.txt --output_file a.txt --vocab_file v", "both read and written"),
        ("dnabert --output_dir out --do_train --line_by_line", "Add --mlm"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_what_to_do(compat, tmp_path, line, words):
    (tmp_path / "a.txt").write_text("text")
    outcome = compat(line)
    assert (outcome.status, words in outcome.err) == (2, True), outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]
