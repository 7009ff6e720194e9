import json
import random
import shutil
import time

import numpy as np
import psutil
import pytest
import torch

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.model_files.checkpoint import Checkpoint
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.models import exported_name
from maskmill_trainer.objectives import make_model
from tests.peers import transformers_model, transformers_pass
from tests.runs import assert_same_weights, command_of, gradients, metrics_of, started, wait_for_step
from tests.samples import numbered_documents, write_corpus

pytestmark = pytest.mark.acceptance
RELEASED = "answerdotai/ModernBERT-base"


def test_on_released_weights_a_packed_row_has_transformers_logits_loss_and_gradients(make, data):
    dataset = make(data / "text/wikitext2-valid.txt", tokenizer=RELEASED, recipe="modernbert", max_seq_length=512)
    rows = next(dataset.masked_blocks("train")).in_batches(1)
    row = next(row for row in rows if len(row.documents()) > 1 and row.documents().lengths.max() > 300)
    alone = row.documents().take(np.argsort(-row.documents().lengths, kind="stable"))
    checkpoint, theirs = Checkpoint(RELEASED), transformers_model(RELEASED, False)
    ours = make_model(checkpoint.architecture, False).eval()
    assert not any(vars(load_weights(ours, checkpoint.weights)).values())
    loss, ((logits, _),) = transformers_pass(theirs, alone)
    loss.backward()
    with torch.no_grad():
        difference = (ours(ours.batch_of(row))["masked_lm"] - logits).abs().max().item()
    found, scores = gradients(ours, row, 1)
    expected = {name: theirs.get_parameter(exported_name(ours.config, name)).grad for name in found}
    worst = max(((found[name] - expected[name]).norm() / expected[name].norm()).item() for name in found)
    print(alone.lengths, difference, scores.masked_lm_loss - loss.item(), worst)
    assert (difference < 2e-3, worst < 5e-3) == (True, True)
    assert scores.masked_lm_loss == pytest.approx(loss.item(), abs=1e-4)


def test_one_run_on_json_lines_lowers_the_held_out_loss_of_released_modernbert(cli, data, tmp_path):
    import transformers

    texts = (data / "text/wikitext2-valid.txt").read_text().split(" \n \n")
    (tmp_path / "notes.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    flags = [
        "--init-checkpoint",
        RELEASED,
        "--max-seq-length",
        256,
        "--steps",
        8,
        "--batch-size",
        2,
        "--eval-fraction",
        0.03,
    ]
    outcome = cli("run", tmp_path / "notes.jsonl", *flags, "--out", tmp_path / "run")
    assert (outcome.status, "before" in outcome.out, "modernbert recipe" in outcome.err) == (0, True, True), (
        outcome.err
    )
    before, *_, after = (line["masked_lm_loss"] for line in metrics_of(tmp_path / "run", "eval"))
    print(outcome.out)
    assert after < before - 0.02
    fill_mask = transformers.pipeline("fill-mask", model=str(tmp_path / "run/model"))
    assert fill_mask("The capital of France is [MASK].")[0]["token_str"].strip() == "Paris"
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("length", [1024, 8192])
def test_packing_fills_the_rows_and_loses_no_token(make, data, length):
    source, vocab = data / "text/english.txt.xz", data / "google-bert/vocab.txt"
    dataset = make(source, tokenizer=vocab, recipe="modernbert", max_seq_length=length, eval_fraction=0)
    packed = Examples.join(list(dataset.blocks("train")))
    print(length, len(packed), packed.lengths.mean() / length, (packed.lengths >= 0.99 * length).mean())
    assert packed.lengths.mean() >= 0.99 * length
    assert (packed.lengths >= 0.99 * length).mean() >= 0.99  # A shard's last few rows have nothing left to fill them.

    def counts(made):
        ids = np.concatenate([block.input_ids for block in made.blocks("train")])
        return np.delete(np.bincount(ids, minlength=30_522), [101, 102]).tolist()

    assert counts(dataset) == counts(make(source, tokenizer=vocab, recipe="roberta", eval_fraction=0))


def test_a_mixed_run_that_is_killed_ends_with_an_unbroken_runs_weights(packed, make, tmp_path):
    other = make(
        write_corpus(tmp_path / "other.txt", numbered_documents(60, 400)), recipe="roberta", max_seq_length=32
    )

    def command(name):
        words = command_of(packed, tmp_path / name, steps=60, save_every=3, eval_every=20, log_every=1, processes=2)
        return [*words[:4], other.folder, *words[4:], "--weights", 1, 2]

    draw = random.Random(0)
    for step in (8, 25, 41):
        with started(*command("killed")) as process:
            wait_for_step(process, tmp_path / "killed", step)
            time.sleep(draw.uniform(0, 0.08))
            draw.choice([psutil.Process(process.pid), *psutil.Process(process.pid).children()]).kill()
            process.communicate(timeout=60)
    for name in ("killed", "unbroken"):
        with started(*command(name)) as process:
            assert process.wait() == 0, process.stderr.read()
    assert_same_weights(tmp_path / "killed", tmp_path / "unbroken")


def test_modernbert_phases_mixes_dna_and_old_files_all_go_over_rest(cluster, cli, data, corpus, vocab, tmp_path):
    cluster.serve("--no-worker", "--root", data), cluster.worker("worker")
    client = cluster.client

    def job(kind, **spec):
        return f"job:{client.submit(kind, spec).id}"

    def result(ref):
        return cluster.succeeded(ref).result

    text = {"tokenizer": client.upload(vocab).ref, "recipe": "modernbert", "eval_fraction": 0.1}
    short, long = (job("prepare", inputs=[client.upload(corpus).ref], max_seq_length=n, **text) for n in (64, 256))
    quick = {"steps": 6, "schedule": "wsd", "decay_steps": 2}
    stable = job("train", dataset=short, eval_datasets=[long], optimizer="stableadamw", batch_size=4, **quick)
    branch = {"branch_from": f"{stable}/checkpoints/step-00000004", "mask_prob": 0.15, "mask_shares": "100/0/0"}
    mixed = job("train", dataset=[short, long], weights=[1, 3], tokens="10k", schedule="cosine", **branch)
    dna = job(
        "prepare", inputs=[str(data / "dna/lambda_virus.fa.gz")], tokenizer="dna1", recipe="dna", repeat_weight=0.1
    )
    genomic = job("train", dataset=dna, model="modernbert-tiny", steps=2, batch_size=2)
    cli("adopt", data / "tf1-checkpoint/eval.tfrecord", "--out", cluster.data / "records")
    old = job("eval", dataset="records", checkpoint=str(data / "tf1-checkpoint/model.ckpt-900"))

    assert result(stable)["datasets"][long]["before"]["num_masked"]
    assert result(mixed)["datasets"][long]["tokens"] == pytest.approx(7500, rel=0.1)
    assert "Branching from" in cluster.job_log(mixed)
    assert {line.split for line in client.metrics(mixed)} == {"train", "eval", f"eval/{short}", f"eval/{long}"}
    assert result(genomic)["model"]
    assert result(old)["masked_lm_loss"] == pytest.approx(6.030871, abs=1e-4)
    assert Dataset(str(client.download(dna, tmp_path / "dna"))).tokenizer.takes_raw_dna
