"""DNABERT's run_pretrain.py."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from maskmill.data.dataset import Dataset
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.runs.run_folder import DATASET_FOLDER, RunFolder
from maskmill.specs.data import PrepareSpec
from maskmill.specs.training import EvalSpec, TrainSpec
from maskmill.storage.folder import local_path
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_cli.compat import OldCommandLine
from maskmill_cli.compat.old_flags import Script, announce, write_results
from maskmill_cli.data import commands as data_commands
from maskmill_cli.models import commands as model_commands
from maskmill_cli.reports import Report

_SWITCHES = (
    "mlm line_by_line do_train do_eval evaluate_during_training should_continue overwrite_output_dir fp16 no_cuda"
)
_SCRIPT = Script(
    honoured={
        **dict.fromkeys(("train_data_file", "eval_data_file", "output_dir"), ""),
        **dict.fromkeys(("model_name_or_path", "config_name", "tokenizer_name"), ""),
        **dict.fromkeys(_SWITCHES.split(), False),
        "model_type": "dna",
        "mlm_probability": 0.15,
        "block_size": -1,
        "per_gpu_train_batch_size": 4,
        "per_gpu_eval_batch_size": 4,
        "gradient_accumulation_steps": 1,
        "learning_rate": 5e-5,
        "weight_decay": 0.0,
        "adam_epsilon": 1e-8,
        "beta1": 0.9,
        "beta2": 0.999,
        "max_grad_norm": 1.0,
        "num_train_epochs": 1.0,
        "max_steps": -1,
        "warmup_steps": 0,
        "logging_steps": 500,
        "save_steps": 500,
        "save_total_limit": 0,
        "seed": 42,
    },
    required=("output_dir",),
    meaningless={
        "n_process": 1,
        "overwrite_cache": False,
        **dict.fromkeys(("cache_dir", "fp16_opt_level", "server_ip", "server_port"), ""),
    },
    refused={
        "local_rank": (-1, "Start one command, without a launcher: it starts a process for each GPU."),
        "eval_all_checkpoints": (False, "Pass --evaluate_during_training, and read metrics.jsonl."),
    },
)
_USUAL_LENGTH = 512


def run(line: OldCommandLine, listener: Listener) -> Report:
    old = {**_SCRIPT.honoured, **_SCRIPT.parse(line.words, listener)}
    folder = RunFolder(str(local_path(old["output_dir"])))
    _require_usable(old, folder)
    dataset, reports = _prepared(old, folder, listener), {}
    device = {"device": "cpu" if old["no_cuda"] else None, "precision": "fp16" if old["fp16"] else "fp32"}
    if old["do_train"]:
        values = announce("train", {**_training(old, dataset), **device}, listener)
        reports["training"] = model_commands.train(TrainSpec.parse(values), listener)
        for name in folder.model.names():  # Where from_pretrained(output_dir) looks.
            if name != "README.md":
                folder.folder.put(name, folder.model.read(name))
    lines = [report.text for report in reports.values()]
    if old["do_eval"]:
        model = {
            "checkpoint": old["output_dir"] if old["do_train"] else old["model_name_or_path"] or old["output_dir"]
        }
        amount = {"split": "eval" if old["do_train"] else "train", "batch_size": old["per_gpu_eval_batch_size"]}
        values = announce("eval", {"dataset": str(dataset), **model, **amount, **device}, listener)
        report = reports["eval"] = model_commands.evaluate(EvalSpec.parse(values), listener)
        lines += [report.text, write_results(folder.folder, {"perplexity": math.exp(report.data["masked_lm_loss"])})]
    return Report({name: report.data for name, report in reports.items()}, "\n".join(lines))


def _require_usable(old: Mapping[str, Any], folder: RunFolder) -> None:
    evaluates = old["do_eval"] or old["evaluate_during_training"]
    if old["model_type"] not in ("dna", "bert"):
        fix = "Use dna, or `maskmill run --recipe dna --model modernbert-base`."
        raise InputError(f"--model_type {old['model_type']} cannot be honoured.", fix)
    if not old["mlm"]:
        raise InputError("Without --mlm it would predict the next token, which an encoder does not.", "Add --mlm.")
    if not old["line_by_line"]:
        raise InputError("Without --line_by_line, unrelated sequences would be joined.", "Add it; long lines are cut.")
    if not (old["do_train"] or old["do_eval"]):
        raise InputError("There is nothing to do.", "Pass --do_train, --do_eval or both.")
    if old["do_train"] and not old["train_data_file"]:
        raise InputError("--do_train needs --train_data_file.")
    if evaluates and not old["eval_data_file"]:
        raise InputError("Evaluation needs --eval_data_file.")
    if old["do_train"] and not (old["config_name"] or old["model_name_or_path"]):
        raise InputError("There is no model.", "Give --config_name or --model_name_or_path.")
    if not (old["tokenizer_name"] or old["model_name_or_path"]):
        raise InputError("There is no vocabulary.", "Give --tokenizer_name dna6, or another k.")
    is_used = set(folder.folder.names()) - {DATASET_FOLDER}
    if old["do_train"] and is_used and not (old["should_continue"] or old["overwrite_output_dir"]):
        fix = "Pass --should_continue to resume, or --overwrite_output_dir."
        raise InputError(f"{folder.folder} is not empty.", fix)
    theirs = sorted(local_path(old["output_dir"]).glob("checkpoint-*"))
    if old["should_continue"] and theirs and not folder.checkpoints.steps():
        raise InputError(f"{theirs[-1]} is DNABERT's own.", "Give it as --model_name_or_path, and a new --output_dir.")


def _prepared(old: Mapping[str, Any], folder: RunFolder, listener: Listener) -> Dataset:
    tokenizer = old["tokenizer_name"] or old["model_name_or_path"]
    # Its rate is that of the spans' centres, and ours that of the tokens that end up masked.
    rate = round(1 - (1 - old["mlm_probability"]) ** (load_tokenizer(tokenizer).kmer_size or 1), 12)
    if rate > 0.4:
        listener(
            Notice(f"--mlm_probability {old['mlm_probability']} masks {rate:.0%}. DNABERT had 0.025.", warning=True)
        )
    out = folder.folder / DATASET_FOLDER / ("train" if old["do_train"] else "eval")
    held_out = (
        old["eval_data_file"] if old["do_train"] and (old["do_eval"] or old["evaluate_during_training"]) else None
    )
    if held_out and local_path(held_out).resolve() == local_path(old["train_data_file"]).resolve():
        listener(Notice("--eval_data_file is the training file, so its scores are not held-out ones.", warning=True))
        link = Path(str(out)).with_name(f"again-{local_path(held_out).name}")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(local_path(held_out).resolve())  # Under its own name, `prepare` would not train on it.
        held_out = str(link)
    values = {
        "inputs": [old["train_data_file"] if old["do_train"] else old["eval_data_file"]],
        "out": str(out),
        "tokenizer": tokenizer,
        "recipe": "dnabert",
        "max_seq_length": old["block_size"] if old["block_size"] > 0 else _USUAL_LENGTH,
        "mask_prob": rate,
        **({"eval_input": [held_out]} if held_out else {"eval_fraction": 0}),
        "seed": old["seed"],
        "overwrite": not (old["do_train"] and old["should_continue"]),
    }
    data_commands.prepare(PrepareSpec.parse(announce("prepare", values, listener)), listener)
    return Dataset(str(out))


def _training(old: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
    from maskmill_trainer.distributed.hardware import gpu_count

    micro_batch, gpus = old["per_gpu_train_batch_size"], gpu_count("cpu" if old["no_cuda"] else "auto")
    batch = max(1, micro_batch * old["gradient_accumulation_steps"] * max(1, gpus))
    steps = (
        old["max_steps"]
        if old["max_steps"] > 0
        else math.ceil(old["num_train_epochs"] * dataset.split("train").rows / batch)
    )
    warmup = min(old["warmup_steps"], steps)
    return {
        "dataset": str(dataset),
        "out": old["output_dir"],
        "model": old["config_name"],
        "init_checkpoint": old["model_name_or_path"],
        "steps": steps,
        "batch_size": batch,
        "micro_batch_size": micro_batch,
        # `transformers`' linear schedule decays from the warm-up's end.
        "schedule": "wsd",
        "learning_rate": old["learning_rate"] * min(1, steps / max(1, old["warmup_steps"])),
        "warmup_steps": warmup,
        "decay_steps": steps - warmup,
        "epsilon": old["adam_epsilon"],
        **{name: old[name] for name in ("beta1", "beta2", "weight_decay", "max_grad_norm", "seed")},
        "eval_every": old["logging_steps"] if old["evaluate_during_training"] and old["logging_steps"] > 0 else steps,
        "save_every": old["save_steps"] if old["save_steps"] > 0 else steps,
        "keep_checkpoints": old["save_total_limit"] if old["save_total_limit"] > 0 else steps,
        **({"allow_changes": True} if old["should_continue"] else {"overwrite": old["overwrite_output_dir"]}),
    }
