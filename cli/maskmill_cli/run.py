"""`maskmill run`: vocabulary, dataset and training in one folder."""

import tempfile

from maskmill.errors import InputError, require_extra
from maskmill.events import Listener, Notice
from maskmill.run_folder import DATASET_FOLDER, RunFolder
from maskmill.specs.data import PrepareSpec, VocabSpec
from maskmill.specs.training import RunSpec, TrainSpec
from maskmill_cli import data_commands, model_commands
from maskmill_cli.reports import Report


def run(spec: RunSpec, listener: Listener) -> Report:
    from maskmill.dataset import Dataset
    from maskmill_cli.decoded import fill_masks

    folder = RunFolder(spec.out)
    folder.require_free(spec.overwrite)
    if spec.is_dna and not (spec.tokenizer or spec.init_checkpoint):
        spec = spec.model_copy(update={"tokenizer": "dna6"})
    _check_training(spec, listener)
    dataset = str(folder.folder / DATASET_FOLDER)
    # The dataset keeps its own copy of a new vocabulary.
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer = spec.tokenizer or spec.init_checkpoint
        if not tokenizer:
            tokenizer = scratch
            data_commands.vocab(
                VocabSpec.parse({**spec.given(VocabSpec), "size": spec.vocab_size, "out": scratch}), listener
            )
        prepared = data_commands.prepare(
            PrepareSpec.parse({**spec.given(PrepareSpec), "tokenizer": tokenizer, "out": dataset}), listener
        )
    listener(Notice(prepared.text))
    trained = model_commands.train(TrainSpec.parse({**spec.given(TrainSpec), "dataset": dataset}), listener)

    filled = fill_masks(Dataset(dataset), spec.out, count=5)
    lines = [f"  {item['text']}\n    guessed {', '.join(item['guesses'])}; it was {item['answer']}" for item in filled]
    return Report(
        {"dataset": prepared.data, "training": trained.data, "filled_masks": filled},
        "\n".join(["Filled masks:", *lines, "", trained.text] if lines else [trained.text]),
        trained.next_command,
    )


def _check_training(spec: RunSpec, listener: Listener) -> None:
    """Refuse now what the trainer would refuse after the data is made."""
    from maskmill.architecture import Architecture
    from maskmill.checkpoint import Checkpoint
    from maskmill.tokenizer_files import load_tokenizer

    require_extra("all", "apache_beam", "torch")
    tokenizer = load_tokenizer(spec.tokenizer, spec.lowercase, spec.strip_accents) if spec.tokenizer else None
    if spec.init_checkpoint:
        checkpoint = Checkpoint(spec.init_checkpoint)
        if not (tokenizer := tokenizer or checkpoint.tokenizer):
            raise InputError(f"{spec.init_checkpoint} has no tokenizer. Name the model's own with --tokenizer.")
        checkpoint.require_fit(tokenizer, spec.max_seq_length, spec.has_pairs, listener)
        _ = checkpoint.weights
    else:
        Architecture.named(
            spec.model, tokenizer.vocab_size if tokenizer else spec.vocab_size, spec.max_seq_length, spec.has_pairs
        )
    if spec.device == "cuda":
        from maskmill_trainer.hardware import Hardware

        Hardware.choose(spec.device, spec.precision)
