import dataclasses
import json
import math
import shutil

import numpy as np
import pytest
import transformers
from huggingface_hub import ModelCard
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from maskmill.data.dataset import Dataset
from maskmill.data.shards import write_shard
from maskmill.runs.scores import plain_figures
from maskmill.storage.local_folder import LocalFolder
from tests.peers import transformers_scores
from tests.refusals import refused
from tests.runs import (
    assert_same_weights,
    metrics_of,
    notices,
    saved_steps,
    scored,
    stop_at,
    trained,
    weights_of,
)
from tests.samples import VOCABULARY, whole_split


def test_training_lowers_the_held_out_loss_and_logs_it(run):
    out, result = run
    assert result.before.masked_lm_loss == pytest.approx(math.log(len(VOCABULARY)), abs=0.5)
    assert result.after.masked_lm_loss < result.before.masked_lm_loss - 2
    assert [line["step"] for line in metrics_of(out, "eval")] == [0, 40, 60]
    assert [line["step"] for line in metrics_of(out)] == [1, 10, 20, 30, 40, 50, 60]
    assert json.loads((out / "run.json").read_text())["spec"]["warmup_steps"] == 6
    last = metrics_of(out)[-1]
    assert (last["tokens"], last["learning_rate"]) == (result.tokens, pytest.approx(1e-3 / 60))
    for name in ("masked_lm_accuracy", "gradient_norm", "tokens_per_second", "data_wait_seconds"):
        assert last[name] > 0
    assert last["model_flops_utilisation"] > 0


def test_tensorboard_shows_what_the_log_has_also_after_going_back_to_a_checkpoint(dataset, tmp_path):
    settings = {"steps": 8, "log_every": 1, "save_every": 2}
    stop_at(5, dataset, tmp_path, **settings)
    shutil.rmtree(tmp_path / "checkpoints/step-00000005")
    trained(dataset, tmp_path, **settings)
    shown = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for split, steps in (("train", list(range(1, 9))), ("eval", list(range(9)))):
        events, lines = shown.Scalars(f"{split}/masked_lm_loss"), metrics_of(tmp_path, split)
        assert [event.step for event in events] == [line["step"] for line in lines] == steps
        assert [event.value for event in events] == pytest.approx([line["masked_lm_loss"] for line in lines])


def test_the_model_card_has_data_settings_and_scores_and_no_local_path(run, dataset, tmp_path_factory):
    card = ModelCard.load(run[0] / "model/README.md")
    assert (card.data.pipeline_tag, card.data["mask_token"]) == ("fill-mask", "[MASK]")
    for fact in (dataset.manifest.fingerprint, "corpus.txt", '"batch_size": 16', f"{run[1].after.masked_lm_loss:.4f}"):
        assert fact in card.text
    assert str(tmp_path_factory.getbasetemp()) not in card.content


def test_eval_equals_transformers_for_any_format_and_batch_size(run, datasets):
    out, result = run
    expected = transformers_scores(out / "model", whole_split(datasets["parquet"], "eval"))
    assert plain_figures(result.after) == pytest.approx(expected, abs=1e-4)
    for dataset, batch_size in zip(datasets.values(), (1, 7), strict=True):
        assert plain_figures(scored(dataset, out, batch_size=batch_size)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("size", "recipe", "kind"),
    [("tiny", "bert", "wordpiece"), ("albert-tiny", "albert", "sentencepiece"), ("roberta-tiny", "roberta", "bpe")],
)
def test_each_family_trains_from_scratch_and_transformers_uses_it(
    make, corpus, tokenizer_paths, tmp_path, size, recipe, kind
):
    options = {"max_seq_length": 32, "dupe_factor": 1, "eval_fraction": 0.05}
    dataset = make(corpus, recipe=recipe, tokenizer=tokenizer_paths[kind], **options)
    result = trained(dataset, tmp_path / "run", model=size, steps=20)
    assert result.after.masked_lm_loss < result.before.masked_lm_loss - 0.2
    expected = transformers_scores(result.model, whole_split(dataset, "eval"))
    assert plain_figures(result.after) == pytest.approx(expected, abs=1e-4)
    fill_mask = transformers.pipeline("fill-mask", model=result.model)
    assert fill_mask.model.config.model_type == recipe
    assert len(fill_mask(f"d1 s2 cat {fill_mask.tokenizer.mask_token} .")) == 5


def test_the_same_seed_gives_the_same_weights_from_either_format(datasets, tmp_path):
    runs = [(datasets["parquet"], 1), (datasets["tfrecord"], 1), (datasets["parquet"], 2)]
    weights = []
    for index, (dataset, seed) in enumerate(runs):
        trained(dataset, tmp_path / str(index), seed=seed)
        weights.append((tmp_path / f"{index}/model/model.safetensors").read_bytes())
    assert weights[0] == weights[1] != weights[2]


def test_the_micro_batch_size_changes_only_rounding(dynamic, tmp_path):
    for size in (1, 4):
        trained(dynamic, tmp_path / str(size), batch_size=8, micro_batch_size=size, dropout=0, steps=5)
    assert_same_weights(tmp_path / "1", tmp_path / "4", tolerance=1e-5)


@pytest.mark.parametrize(
    "settings",
    [{"precision": "bf16"}, {"precision": "fp16"}, {"optimizer": "lamb", "learning_rate": 0.05}],
    ids=["bf16", "fp16", "lamb"],
)
def test_other_precisions_and_optimizers_learn(dynamic, tmp_path, small, settings):
    result = trained(dynamic, tmp_path, **{"model": small, "steps": 20, "learning_rate": 0.01, **settings})
    assert result.after.masked_lm_loss < result.before.masked_lm_loss - 0.5
    assert ("loss_scale" in metrics_of(tmp_path)[-1]) == (settings == {"precision": "fp16"})


def test_the_plan_is_printed_and_epochs_see_each_token_as_often(dynamic, tmp_path):
    split = dynamic.split("train")
    plan = notices(dynamic, tmp_path, steps=None, epochs=2, batch_size=split.rows)
    extent = "2.00 epochs (2.00 passes over the text)"
    assert f"for 2 steps of {split.rows} examples: {extent}, about {2 * split.tokens:,} tokens" in plan
    assert metrics_of(tmp_path)[-1]["tokens"] == 2 * split.tokens


def test_a_run_stops_at_the_first_evaluation_that_reaches_the_target(dataset, tmp_path):
    result = trained(dataset, tmp_path, steps=500, warmup_steps=20, eval_every=2, target_accuracy=0.08)
    *earlier, last = (line["masked_lm_accuracy"] for line in metrics_of(tmp_path, "eval"))
    assert max(earlier) < 0.08 <= last
    assert (result.ended_by, result.steps) == ("target_accuracy", saved_steps(tmp_path)[-1])
    assert scored(dataset, result.model).masked_lm_accuracy == last


def test_a_dataset_with_nothing_masked_trains_and_evaluates(datasets, tmp_path):
    for name, dataset in datasets.items():
        folder = LocalFolder(shutil.copytree(dataset.folder.path, tmp_path / name))
        examples, nothing = whole_split(dataset, "eval"), np.empty(0, np.int32)
        bare = dataclasses.replace(
            examples,
            input_ids=examples.original_ids,
            mask_offsets=0 * examples.mask_offsets,
            masked_lm_positions=nothing,
            masked_lm_ids=nothing,
        )
        split = dataset.split("eval")
        split = split.model_copy(update={"shards": [write_shard(folder, "bare", split, len(VOCABULARY), [bare])]})
        manifest = dataset.manifest.model_copy(update={"splits": {"train": split, "eval": split}})
        folder.put("manifest.json", manifest.to_json())

        result = trained(Dataset(str(folder)), tmp_path / f"{name}-run")
        assert (result.after.num_masked, result.after.masked_lm_loss) == (0, None)
        assert math.isfinite(result.after.next_sentence_loss)
        assert all(tensor.isfinite().all() for tensor in weights_of(tmp_path / f"{name}-run").values())


def test_a_missing_shard_is_refused_before_the_first_step(dataset, tmp_path):
    copy = shutil.copytree(dataset.folder.path, tmp_path / "data")
    (copy / "train/part-00002-of-00003.parquet").unlink()
    with refused(r"part-00002-of-00003\.parquet is missing"):
        trained(Dataset(str(copy)), tmp_path / "run")
    assert not (tmp_path / "run").exists()
