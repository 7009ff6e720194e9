"""BERT's, ALBERT's and MLPerf's run_pretraining.py."""

import hashlib
from collections.abc import Mapping
from typing import Any

from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.interop.adoption import adopt
from maskmill.model_files import tf_checkpoint
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.runs.run_folder import DATASET_FOLDER, RunFolder
from maskmill.specs.data import AdoptSpec
from maskmill.specs.training import EvalSpec, TrainSpec
from maskmill.storage.folder import local_path
from maskmill_cli.compat import OldCommandLine
from maskmill_cli.compat.old_flags import Script, announce, comma_list, note_unused, write_results
from maskmill_cli.models import commands as model_commands
from maskmill_cli.reports import Report

_OF_TRAINING = {
    "train_batch_size": 32,
    "optimizer": "adamw",
    "learning_rate": 5e-5,
    "num_train_steps": 100_000,
    "num_warmup_steps": 10_000,
    "start_warmup_step": 0,
    "poly_power": 1.0,
    "save_checkpoints_steps": 1000,
    "keep_checkpoint_max": 5,
    "steps_per_update": 1,
    "lamb_weight_decay_rate": 0.01,
    "lamb_beta_1": 0.9,
    "lamb_beta_2": 0.999,
    "log_epsilon": -6.0,
}
_SCRIPT = Script(
    honoured={
        **dict.fromkeys(("input_file", "output_dir", "bert_config_file", "albert_config_file", "init_checkpoint"), ""),
        "vocab_file": "",
        "max_seq_length": 128,
        "max_predictions_per_seq": 20,
        "do_train": False,
        "do_eval": False,
        "eval_batch_size": 8,
        "max_eval_steps": 100,
        **_OF_TRAINING,
    },
    required=("input_file", "output_dir"),
    meaningless={
        **dict.fromkeys(("tpu_name", "tpu_zone", "gcp_project", "master"), ""),
        **dict.fromkeys(("iterations_per_loop", "num_tpu_cores", "num_gpus"), 0),
        "clip_by_global_norm_after_gradient_allreduce": False,
    },
    refused={
        "use_tpu": (False, "maskmill trains on GPUs and CPUs. Pass --nouse_tpu, and it uses this machine's."),
        "masked_lm_budget": (0.0, "Leave it out, and make the records with a lower --masked_lm_prob."),
        "init_from_group0": (False, "Leave it out, and use the checkpoint's own num_hidden_groups."),
    },
)
_ALBERT_DEFAULTS = {
    "optimizer": "lamb",
    "learning_rate": 0.00176,
    "train_batch_size": 4096,
    "eval_batch_size": 64,
    "num_train_steps": 125_000,
    "num_warmup_steps": 3125,
    "save_checkpoints_steps": 5000,
}
_OLD_SCORES = ("masked_lm_loss", "masked_lm_accuracy", "num_masked", "next_sentence_loss", "next_sentence_accuracy")


def run(line: OldCommandLine, listener: Listener) -> Report:
    given = _SCRIPT.parse(line.words, listener)
    old = {**_SCRIPT.honoured, **(_ALBERT_DEFAULTS if "albert_config_file" in given else {}), **given}
    if not (old["do_train"] or old["do_eval"]):
        raise InputError("There is nothing to do.", "Pass --do_train, --do_eval or both.")
    if not old["do_train"]:
        note_unused((name for name in given if name in _OF_TRAINING), "when not training", listener)
    out = local_path(old["output_dir"])
    folder, config = RunFolder(str(out)), old["albert_config_file"] or old["bert_config_file"] or None
    # As in the old scripts, a checkpoint in the output folder wins over --init_checkpoint.
    is_ours, theirs = bool(folder.checkpoints.steps()), tf_checkpoint.newest_index(out)
    first_weights = str(theirs or old["init_checkpoint"])
    if old["do_train"] and theirs and not is_ours:
        raise InputError(
            f"{folder.folder} holds TensorFlow's run.", "Give it as --init_checkpoint, and a new --output_dir."
        )
    if not (is_ours or first_weights or (old["do_train"] and config)):
        fix = "Give --init_checkpoint or --bert_config_file." if old["do_train"] else "Give --init_checkpoint."
        raise InputError("There is no model.", fix)
    if first_weights and not is_ours:
        _ = Checkpoint(first_weights, config).weights  # Before the records, which take longer.

    dataset, reports = _adopted(old, given, folder, listener), {}
    if old["do_train"]:
        # The old scripts took a folder with anything in it. We clear only files with names of our own.
        start = {
            "dataset": dataset,
            "out": old["output_dir"],
            "model": config,
            "init_checkpoint": old["init_checkpoint"],
        }
        start |= {"allow_changes": True} if is_ours else {"overwrite": not folder.model.names()}
        spec = TrainSpec.parse(announce("train", start | _training(old), listener))
        reports["training"] = model_commands.train(spec, listener)
    lines = [report.text for report in reports.values()]
    if old["do_eval"]:
        steps = folder.checkpoints.steps()
        model = (
            {"checkpoint": str(folder.checkpoints.at(steps[-1]))}
            if steps
            else {"checkpoint": first_weights, "model": config}
        )
        amount = {"batch_size": old["eval_batch_size"], "max_examples": old["max_eval_steps"] * old["eval_batch_size"]}
        values = announce("eval", {"dataset": dataset, **model, "split": "train", **amount}, listener)
        report = reports["eval"] = model_commands.evaluate(EvalSpec.parse(values), listener)
        scores = {name: report.data[name] for name in _OLD_SCORES if report.data[name] is not None}
        loss = scores.get("masked_lm_loss", 0) + scores.get("next_sentence_loss", 0)
        lines += [
            report.text,
            write_results(folder.folder, {**scores, "loss": loss, "global_step": steps[-1] if steps else 0}),
        ]
    return Report({name: report.data for name, report in reports.items()}, "\n".join(lines))


def _adopted(old: Mapping[str, Any], given: Mapping[str, Any], folder: RunFolder, listener: Listener) -> str:
    """Adopt the records, and return their dataset. Each list gets its own, as several may share one folder."""
    name = hashlib.sha256(f"{old['input_file']}\n{old['vocab_file']}".encode(errors="replace")).hexdigest()[:8]
    out = str(folder.folder / DATASET_FOLDER / name)
    values = announce(
        "adopt", {"inputs": comma_list(old["input_file"]), "tokenizer": old["vocab_file"], "out": out}, listener
    )
    manifest = adopt(AdoptSpec.parse(values), listener, replace_other=True)  # A pattern may find other files now.
    split = manifest.splits["train"]
    held = {"max_seq_length": split.max_seq_length, "max_predictions_per_seq": split.max_predictions}
    others = " and ".join(f"--{flag}={given[flag]}" for flag, value in held.items() if given.get(flag, value) != value)
    found = " and ".join(f"--{flag}={value}" for flag, value in held.items())
    made_with = f"{found}, not {others}" if others else found
    listener(Notice(f"The {split.rows:,} records were made with {made_with}. Going by the records.", bool(others)))
    return out


def _training(old: Mapping[str, Any]) -> dict[str, Any]:
    """Return our settings for training. MLPerf's steps count micro-batches, and only its LAMB corrects bias."""
    parts, is_lamb = max(1, old["steps_per_update"]), old["optimizer"].lower() == "lamb"
    steps, warmup = max(1, old["num_train_steps"] // parts), old["num_warmup_steps"] // parts
    values = {
        "steps": steps,
        "batch_size": old["train_batch_size"] * parts,
        "micro_batch_size": old["train_batch_size"] if parts > 1 else None,
        "optimizer": old["optimizer"],
        "bias_correction": is_lamb and not old["albert_config_file"],
        # A warm-up that outlasts the run is a shorter one to a lower peak.
        "learning_rate": old["learning_rate"] * min(1, steps / max(1, warmup)),
        "warmup_steps": min(warmup, steps),
        "start_warmup_step": int(old["start_warmup_step"] / parts) or None,
        "poly_power": old["poly_power"],
        "save_every": max(1, old["save_checkpoints_steps"] // parts),
        "keep_checkpoints": old["keep_checkpoint_max"] or steps,
    }
    lamb = {"weight_decay": old["lamb_weight_decay_rate"], "beta1": old["lamb_beta_1"], "beta2": old["lamb_beta_2"]}
    return values | ({**lamb, "epsilon": 10 ** min(0, old["log_epsilon"])} if is_lamb else {})
