"""`maskmill run`: vocabulary, dataset and training in one folder."""

import tempfile
import time

from maskmill.errors import InputError, require_extra
from maskmill.events import Listener, Notice, ignore
from maskmill.run_folder import DATASET_FOLDER, RunFolder
from maskmill.specs.data import PrepareSpec, VocabSpec
from maskmill.specs.training import RunSpec, TrainSpec
from maskmill_cli import data_commands, model_commands
from maskmill_cli.reports import Report


def run(spec: RunSpec, listener: Listener) -> Report:
    from maskmill.dataset import Dataset
    from maskmill_cli.decoded import fill_masks

    started, folder = time.monotonic(), RunFolder(spec.out)
    if model_commands.is_one_of_several():
        raise InputError("`run` prepares data, which one process does. Use `prepare`, and `train` under torchrun.")
    folder.require_usable(spec.overwrite)
    if spec.is_dna and not (spec.tokenizer or spec.init_checkpoint):
        spec = spec.model_copy(update={"tokenizer": "dna6"})
    _check_training(spec, listener)
    dataset = str(folder.folder / DATASET_FOLDER)
    training = {**spec.given(TrainSpec), "dataset": dataset}
    folder.require_kept(spec.init_checkpoint, spec.overwrite)
    with folder.claim(ignore):  # Or we might replace the data of a run that is being trained.
        prepared = _prepare(spec, dataset, listener)
    listener(Notice(prepared.text))
    if spec.max_time:
        training["max_time"] = max(1e-3, spec.max_time - (time.monotonic() - started))
    trained = model_commands.train(TrainSpec.parse(training), listener)

    filled = fill_masks(Dataset(dataset), spec.out, count=5) if trained.data["model"] else []
    lines = [f"  {item['text']}\n    guessed {', '.join(item['guesses'])}; it was {item['answer']}" for item in filled]
    return Report(
        {"dataset": prepared.data, "training": trained.data, "filled_masks": filled},
        "\n".join(["Filled masks:", *lines, "", trained.text] if lines else [trained.text]),
        trained.next_command,
    )


def _prepare(spec: RunSpec, out: str, listener: Listener) -> Report:
    """The same text and settings give the same vocabulary and dataset, which is what lets the run resume."""
    with tempfile.TemporaryDirectory() as scratch:  # The dataset keeps its own copy of a new vocabulary.
        tokenizer = spec.tokenizer or spec.init_checkpoint
        if not tokenizer:
            tokenizer = scratch
            try:
                settings = VocabSpec.parse({**spec.given(VocabSpec), "size": spec.vocab_size, "out": scratch})
            except InputError as error:
                raise InputError(str(error).replace("--size", "--vocab-size")) from None
            data_commands.vocab(settings, listener)
        return data_commands.prepare(
            PrepareSpec.parse({**spec.given(PrepareSpec), "tokenizer": tokenizer, "out": out}), listener
        )


def _check_training(spec: RunSpec, listener: Listener) -> None:
    """Refuse now what the trainer would refuse after the data is made."""
    from maskmill.architecture import Architecture
    from maskmill.checkpoint import Checkpoint
    from maskmill.tokenizer_files import load_tokenizer

    require_extra("all", "apache_beam", "torch", "safetensors", "tensorboard")
    tokenizer = load_tokenizer(spec.tokenizer, spec.lowercase, spec.strip_accents) if spec.tokenizer else None
    if spec.init_checkpoint:
        checkpoint = Checkpoint(spec.init_checkpoint)
        if not (tokenizer := tokenizer or checkpoint.tokenizer):
            raise InputError(f"{spec.init_checkpoint} has no tokenizer. Name the model's own with --tokenizer.")
        checkpoint.fitted(
            tokenizer, spec.max_seq_length, spec.has_pairs, listener, spec.grow_vocab, spec.grow_positions
        )
        _ = checkpoint.weights
    else:
        size, pad_id = (tokenizer.vocab_size, tokenizer.special_ids.pad) if tokenizer else (spec.vocab_size, 0)
        Architecture.named(spec.model, size, spec.max_seq_length, spec.has_pairs, pad_id)
    if spec.device == "cuda":
        from maskmill_trainer.hardware import gpu_count

        gpu_count(spec.device)
