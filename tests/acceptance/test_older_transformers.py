"""Exports in older releases of `transformers`, each installed into a folder of its own and run in a process."""

import dataclasses
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from maskmill.storage.local_folder import LocalFolder
from maskmill.tokenizer import kinds
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_trainer.checkpoint.saving import save_model
from tests.peers import transformers_inputs
from tests.runs import EXAMPLES, random_model
from tests.slow_tokenizers import CLASSES, TEXT, folder_with_added_tokens, make_slow_folders

pytestmark = pytest.mark.acceptance
# The oldest that we support, two that tie the output bias anew, the first with ModernBERT, and the last of 4.
VERSIONS = ["4.40.0", "4.44.2", "4.48.0", "4.49.0", "4.57.1"]
SINGLE = dataclasses.replace(EXAMPLES, segment_ids=None, next_sentence_labels=None)
LINES = [TEXT, "Café  naïve 北京, 1,000.5!", "acgtACGTNacgt"]
READER = """
import json, sys, torch, transformers

job = json.load(sys.stdin)
found = {"version": transformers.__version__, "logits": {}, "ids": {}}
for name, (folder, inputs) in job["models"].items():
    kind = transformers.AutoModelForPreTraining if "token_type_ids" in inputs else transformers.AutoModelForMaskedLM
    outputs = kind.from_pretrained(folder)(**{key: torch.tensor(rows) for key, rows in inputs.items()})
    found["logits"][name] = [logits.tolist() for logits in outputs.to_tuple()]
for name, folder in job["tokenizers"].items():
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, use_fast=not name.startswith("slow"))
    found["ids"][name] = tokenizer(job["lines"])["input_ids"]
json.dump(found, open(sys.argv[1], "w"))
"""


@pytest.fixture(scope="module", params=VERSIONS)
def older(request, tmp_path_factory):
    """The version, and a function that has it read folders."""
    folder = tmp_path_factory.mktemp("transformers")
    requirements = [f"transformers=={request.param}", f"numpy=={np.__version__}"]
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", folder, *requirements]
    subprocess.run(install, check=True)

    def read(models=(), tokenizers=()):
        job = json.dumps({"models": dict(models), "tokenizers": dict(tokenizers), "lines": LINES}, default=str)
        environment = {**os.environ, "PYTHONPATH": str(folder), "USE_TF": "0"}
        command = [sys.executable, "-c", READER, folder / "found.json"]
        subprocess.run(command, input=job, text=True, env=environment, check=True)
        found = json.loads((folder / "found.json").read_text())
        assert found["version"] == request.param
        return found

    return request.param, read


def test_exports_give_our_logits(older, tokenizer, tmp_path):
    version, read = older
    albert, roberta = {"model_type": "albert", "embedding_size": 16}, {"pad_token_id": 0, "type_vocab_size": 1}
    models = {
        "bert": random_model(),
        "bert without pairs": random_model(False),
        "albert": random_model(**albert),
        "albert without pairs": random_model(False, **albert),
        "roberta": random_model(False, model_type="roberta", **roberta),
        "xlm-roberta": random_model(False, model_type="xlm-roberta", **roberta),
        "camembert": random_model(False, "camembert", **roberta),
        "distilbert": random_model(False, "distilbert"),
        "mpnet": random_model(False, "mpnet"),
        "esm": random_model(False, "esm", position_embedding_type="rotary"),
    }
    if version >= "4.48":
        models["modernbert"] = random_model(False, "modernbert", num_hidden_layers=4, local_attention=4)
    jobs = {}
    for name, model in models.items():
        save_model(model, tokenizer, LocalFolder(tmp_path / name))
        inputs = transformers_inputs(EXAMPLES if "next_sentence" in model.heads else SINGLE)
        jobs[name] = tmp_path / name, {key: rows.tolist() for key, rows in inputs.items() if "label" not in key}
    masked, found = transformers_inputs(EXAMPLES)["labels"] != -100, read(models=jobs)["logits"]
    ours, theirs = {}, {}
    for name, model in models.items():
        ours[name] = list(model(model.batch_of(EXAMPLES if "next_sentence" in model.heads else SINGLE)).values())
        words, *pairs = map(torch.tensor, found[name])
        theirs[name] = [words[masked], *pairs]
    torch.testing.assert_close(theirs, ours, atol=1e-4, rtol=0)


def test_tokenizers_give_our_ids(older, tokenizer_paths, corpus, tmp_path):
    """Those that we save, and also the folders with added tokens that we read them from."""
    names = {**tokenizer_paths, "roberta": "FacebookAI/roberta-base", "modernbert": "answerdotai/ModernBERT-base"}
    slow_folders, folders = make_slow_folders(tmp_path, tokenizer_paths, corpus), {}
    for kind in CLASSES:
        folder_with_added_tokens(slow_folders, kind, "own file", folder := tmp_path / f"added to {kind}")
        folders[f"slow {kind}"] = names[f"slow {kind}"] = names[f"saved {kind}"] = folder
    ours = {name: load_tokenizer(str(path)) for name, path in names.items()}
    ours["dna"] = kinds.of_kmers((dna := load_tokenizer("dna3")).vocabulary, dna.special_tokens, raw=True)
    ours["protein"] = kinds.residues()
    for name in ours.keys() - folders.keys():
        folders[name] = tmp_path / "saved" / name
        ours[name].save(LocalFolder(folders[name]))
    expected = {name: [each.backend.encode(line).ids for line in LINES] for name, each in ours.items()}
    assert older[1](tokenizers=folders)["ids"] == expected
