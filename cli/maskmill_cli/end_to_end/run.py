"""`maskmill run`: vocabulary, dataset and training in one folder. Training starts with the first shards."""

import contextlib
import functools
import time

from maskmill.errors import InputError, require_extra
from maskmill.events import Event, Listener, Notice, ignore
from maskmill.runs.run_folder import DATASET_FOLDER, RunFolder
from maskmill.specs.data import PrepareSpec
from maskmill.specs.training import RunSpec, TrainSpec
from maskmill_cli import model_commands
from maskmill_cli.end_to_end.background import preparing
from maskmill_cli.end_to_end.run_data import has_begun, prepare_data, stored_tokenizer
from maskmill_cli.reports import Report


def run(spec: RunSpec, listener: Listener) -> Report:
    from maskmill.data.dataset import Dataset
    from maskmill_cli.data.decoded import fill_masks

    started, folder = time.monotonic(), RunFolder(spec.out)
    if model_commands.is_one_of_several():
        raise InputError("`run` prepares data, which one process does. Use `prepare`, and `train` under torchrun.")
    folder.require_usable(spec.overwrite)
    listener = _each_notice_once(listener)
    spec = _checked(spec, listener)
    dataset = str(folder.folder / DATASET_FOLDER)
    training = {**spec.given(TrainSpec), "dataset": dataset, "mask_prob": None}  # The rate is the dataset's.
    folder.require_kept(spec.first_weights, spec.overwrite)
    with contextlib.ExitStack() as stack:
        with folder.claim(ignore):  # Or we might replace the data of a run that is being trained.
            preparation = stack.enter_context(preparing(functools.partial(prepare_data, spec), listener))
        if spec.max_time:
            training["max_time"] = max(1e-3, spec.max_time - (time.monotonic() - started))
        trained = model_commands.train(TrainSpec.parse({**training, "follow": True}), listener)
    prepared = preparation.result()

    filled = fill_masks(Dataset(dataset), spec.out, count=5) if trained.data["model"] else []
    lines = [f"  {item['text']}\n    guessed {', '.join(item['guesses'])}; it was {item['answer']}" for item in filled]
    return Report(
        {"dataset": prepared.data, "training": trained.data, "filled_masks": filled},
        "\n".join(["Filled masks:", *lines, "", trained.text] if lines else [trained.text]),
        trained.next_command,
    )


def _each_notice_once(listener: Listener) -> Listener:
    """The vocabulary, the dataset and the training look at the same files, and would each say what they find."""
    said: set[Notice] = set()

    def listen(event: Event) -> None:
        if isinstance(event, Notice):
            if event in said:
                return
            said.add(event)
        listener(event)

    return listen


def _tokenizer_for_dna(spec: RunSpec, listener: Listener) -> str | None:
    """Return dna6 if the recipe or the corpus is DNA, and None if the run has a vocabulary of its own."""
    from maskmill.tokenizer.loading import load_tokenizer
    from maskmill_pipeline.for_runs import holds_dna

    if spec.is_dna:
        return "dna6"
    if stored := stored_tokenizer(spec):
        return "dna6" if load_tokenizer(stored).kmer_size else None
    if spec.model_fields_set & {"recipe", "algorithm", "vocab_size"} or not holds_dna(spec, spec.out):
        return None
    listener(Notice("The corpus is DNA, so the tokenizer is dna6. --tokenizer names another."))
    return "dna6"


def _checked(spec: RunSpec, listener: Listener) -> RunSpec:
    """With the tokenizer and the recipe that the model calls for. What the trainer would refuse is refused now."""
    from maskmill.data import fit
    from maskmill.data.dataset import Dataset
    from maskmill.model_files.architecture import ModernArchitecture, named_architecture
    from maskmill.model_files.checkpoint import Checkpoint
    from maskmill.runs.checkpoint_store import checkpoint_to_branch
    from maskmill.tokenizer.loading import load_tokenizer

    require_extra("all", "apache_beam", "torch", "safetensors", "tensorboard")
    weights = str(checkpoint_to_branch(spec.branch_from)) if spec.branch_from else spec.init_checkpoint
    checkpoint = Checkpoint(weights, spec.model) if weights else None
    if checkpoint and not (spec.tokenizer or checkpoint.tokenizer):
        raise InputError(f"{checkpoint} has no tokenizer. Name the model's own with --tokenizer.")
    name = spec.tokenizer or (checkpoint.name if checkpoint else _tokenizer_for_dna(spec, listener))
    tokenizer = load_tokenizer(name, spec.lowercase, spec.strip_accents, for_preparing=True) if name else None
    spec = spec.model_copy(update={"tokenizer": name})
    if tokenizer:
        spec = fit.with_recipe_for(spec, tokenizer)
    config = checkpoint.architecture if checkpoint else named_architecture(spec.model or "tiny", 1, 1, False)
    if isinstance(config, ModernArchitecture) and "recipe" not in spec.model_fields_set:
        spec = RunSpec.parse({**spec.given(RunSpec), "recipe": "modernbert"})
    if spec.mask_shares and spec.masking != "dynamic":
        raise InputError("--mask-shares is for masks that are drawn in training. Add --masking dynamic.")
    if tokenizer:
        tokenizer = fit.fitting_tokenizer(PrepareSpec.parse(spec.given(PrepareSpec)), tokenizer)
    scored = {
        str(each): fit.DataShape.of(each.manifest, each.known_tokenizer) for each in map(Dataset, spec.eval_datasets)
    }
    if scored and not tokenizer:
        raise InputError(f"--eval-datasets need the same tokenizer. Give --tokenizer {spec.eval_datasets[0]}.")
    data = fit.common_shape({name or "The corpus": fit.DataShape.expected(spec, tokenizer, spec.vocab_size)}, scored)
    if checkpoint and not has_begun(spec):
        checkpoint.fitted(data, listener, spec.grow_vocab, spec.grow_positions)
        _ = checkpoint.weights
    elif not checkpoint:
        named_architecture(spec.model or data.usual_model, data.vocab_size, data.length, data.pairs, data.pad_id)
    if spec.device == "cuda":
        from maskmill_trainer.hardware import gpu_count

        gpu_count(spec.device)
    return spec
