import dataclasses
import json
import math
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from maskmill import EvalSpec, InputError, MaskmillError, TrainSpec
from maskmill.shards import write_shard
from maskmill.storage import Folder
from maskmill_trainer import evaluate, train
from maskmill_trainer.optimizer import learning_rate
from tests.peers import transformers_scores
from tests.samples import VOCABULARY, files_of, whole_split

QUICK = {"steps": 3, "batch_size": 4}


@pytest.fixture(scope="module")
def run(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return out, train(
        TrainSpec(
            dataset=str(dataset.folder),
            out=out,
            steps=60,
            batch_size=16,
            eval_every=40,
            device="cpu",
            precision="fp32",
        )
    )


@pytest.fixture
def model(run, tmp_path):
    return shutil.copytree(run[0] / "model", tmp_path / "copy")


def scored(dataset, checkpoint, **settings):
    return evaluate(EvalSpec(dataset=str(dataset.folder), checkpoint=checkpoint, **settings))


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def test_training_lowers_the_held_out_loss_and_logs_it(run):
    out, result = run
    assert result.before.masked_lm_loss == pytest.approx(math.log(len(VOCABULARY)), abs=0.5)
    assert result.after.masked_lm_loss < result.before.masked_lm_loss - 2
    lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    assert [line["step"] for line in lines if line["split"] == "eval"] == [0, 40, 60]
    assert [line["step"] for line in lines if line["split"] == "train"] == [1, 10, 20, 30, 40, 50, 60]
    assert json.loads((out / "run.json").read_text())["spec"]["warmup_steps"] == 6


def test_eval_equals_transformers_for_any_format_and_batch_size(run, datasets):
    out, result = run
    expected = transformers_scores(out / "model", whole_split(datasets["parquet"], "eval"))
    assert dataclasses.asdict(result.after) == pytest.approx(expected, abs=1e-4)
    for dataset, batch_size in zip(datasets.values(), (1, 7), strict=True):
        assert dataclasses.asdict(scored(dataset, out, batch_size=batch_size)) == pytest.approx(expected, abs=1e-4)


def test_the_fill_mask_pipeline_loads_the_model(run):
    (best, *_) = transformers.pipeline("fill-mask", model=str(run[0] / "model"))("d1 s2 cat [MASK] .")
    assert best["token_str"] in VOCABULARY[7:22]


def test_the_same_seed_gives_the_same_weights_from_either_format(datasets, tmp_path):
    runs = [(datasets["parquet"], 1), (datasets["tfrecord"], 1), (datasets["parquet"], 2)]
    weights = []
    for index, (dataset, seed) in enumerate(runs):
        train(TrainSpec(dataset=str(dataset.folder), out=tmp_path / str(index), seed=seed, device="cpu", **QUICK))
        weights.append((tmp_path / f"{index}/model/model.safetensors").read_bytes())
    assert weights[0] == weights[1] != weights[2]


def test_training_goes_on_from_a_run(run, dataset, tmp_path):
    result = train(
        TrainSpec(dataset=str(dataset.folder), out=tmp_path, init_checkpoint=run[0], precision="bf16", **QUICK)
    )
    assert result.before.masked_lm_loss == pytest.approx(run[1].after.masked_lm_loss, abs=0.02)


def test_a_dataset_with_nothing_masked_trains_and_evaluates(datasets, tmp_path):
    for name, dataset in datasets.items():
        folder = Folder(shutil.copytree(dataset.folder.path, tmp_path / name))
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
        folder.put(
            "manifest.json", dataset.manifest.model_copy(update={"splits": {"train": split, "eval": split}}).to_json()
        )

        result = train(TrainSpec(dataset=str(folder), out=tmp_path / f"{name}-run", **QUICK))
        assert (result.after.num_masked, result.after.masked_lm_loss) == (0, None)
        assert math.isfinite(result.after.next_sentence_loss)
        assert all(
            tensor.isfinite().all()
            for tensor in safetensors.torch.load_file(f"{result.model}/model.safetensors").values()
        )


@pytest.mark.parametrize(("step", "rate"), [(0, 0), (5, 0.5), (9, 0.9), (10, 0.9), (50, 0.5), (99, 0.01)])
def test_the_schedule_is_berts(step, rate):
    assert learning_rate(step, 1.0, warmup_steps=10, steps=100) == pytest.approx(rate)


def test_divergence_is_an_error_and_the_folder_can_be_used_again(dataset, tmp_path):
    with pytest.raises(MaskmillError, match="not finite at step 3"):
        train(TrainSpec(dataset=str(dataset.folder), out=tmp_path, learning_rate=1e30, **QUICK))
    assert not (tmp_path / "model").exists()
    assert train(TrainSpec(dataset=str(dataset.folder), out=tmp_path, **QUICK)).steps == 3


def test_a_finished_run_is_not_overwritten(run, dataset):
    before = files_of(run[0])
    with pytest.raises(InputError, match="already holds files"):
        train(TrainSpec(dataset=str(dataset.folder), out=run[0], **QUICK))
    assert files_of(run[0]) == before


def test_a_missing_shard_is_refused_before_the_first_step(dataset, tmp_path):
    copy = shutil.copytree(dataset.folder.path, tmp_path / "data")
    (copy / "train/part-00002-of-00003.parquet").unlink()
    with pytest.raises(InputError, match=r"part-00002-of-00003\.parquet is missing"):
        train(TrainSpec(dataset=copy, out=tmp_path / "run", **QUICK))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vocab_size": 100}, "100 tokens and the data has 2,062"),
        ({"max_position_embeddings": 32}, "32 positions and the data has length 48"),
        ({"type_vocab_size": 1}, "1 segment type"),
        ({"model_type": "gpt2"}, "model_type"),
        ({"num_hidden_layers": 1}, "more than the 1 layers"),
        ({"num_hidden_layers": 3}, "has no bert.encoder.layer.2"),
        ({"intermediate_size": 8}, r"has shape \[512, 128\], and config.json gives \[8, 128\]"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_both_values(model, dataset, changes, message):
    edit_json(model / "config.json", **changes)
    with pytest.raises(InputError, match=message):
        scored(dataset, model)


def test_another_vocabulary_of_the_same_size_is_refused(model, dataset):
    (model / "tokenizer.json").write_text((model / "tokenizer.json").read_text().replace('"cat"', '"cow"'))
    with pytest.raises(InputError, match="id 10 is 'cow' there and 'cat' in the data"):
        scored(dataset, model)


def test_damaged_weights_are_named(model, dataset):
    (model / "model.safetensors").write_bytes((model / "model.safetensors").read_bytes()[:9999])
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        scored(dataset, model)


def test_folders_that_transformers_saved_for_other_tasks(run, model, dataset, tmp_path):
    transformers.BertForMaskedLM.from_pretrained(model).save_pretrained(tmp_path / "words")
    scores = scored(dataset, tmp_path / "words/model.safetensors")
    assert (scores.masked_lm_loss, scores.next_sentence_loss) == (
        pytest.approx(run[1].after.masked_lm_loss, abs=1e-4),
        None,
    )

    encoder = transformers.BertModel.from_pretrained(model)
    encoder.config.save_pretrained(tmp_path / "encoder")
    torch.save(encoder.state_dict(), tmp_path / "encoder/pytorch_model.bin")
    with pytest.raises(InputError, match="has no masked-LM head"):
        scored(dataset, tmp_path / "encoder")
    events = []
    train(
        TrainSpec(dataset=str(dataset.folder), out=tmp_path / "run", init_checkpoint=tmp_path / "encoder", **QUICK),
        events.append,
    )
    assert any("no masked-LM head" in getattr(event, "message", "") for event in events)


@pytest.mark.gpu
def test_training_on_cuda(dataset, tmp_path):
    result = train(TrainSpec(dataset=str(dataset.folder), out=tmp_path, steps=60, batch_size=16, device="cuda"))
    assert result.after.masked_lm_loss < result.before.masked_lm_loss - 2
    assert scored(dataset, tmp_path, device="cpu").masked_lm_loss == pytest.approx(
        result.after.masked_lm_loss, abs=0.05
    )
