"""`export`: a checkpoint of any format as a Hugging Face folder."""

from dataclasses import dataclass
from pathlib import Path

from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.model_files import sharded_weights
from maskmill.model_files.checkpoint import WEIGHT_FILES, Checkpoint
from maskmill.phrases import Phrase
from maskmill.runs.checkpoint_store import CONFIG, OPTIMIZER, STATE
from maskmill.runs.run_folder import MODEL_CARD, RunFolder
from maskmill.specs.training import ExportSpec
from maskmill.storage import folder_at
from maskmill.storage.folder import Folder
from maskmill.tokenizer.loading import TOKENIZER_EXTRAS, TOKENIZER_FILES, load_tokenizer
from maskmill_trainer.checkpoint.model_card import exported_card, is_ours
from maskmill_trainer.checkpoint.saving import save_model
from maskmill_trainer.checkpoint.weights import carried_lines, load_weights
from maskmill_trainer.objectives import make_model


@dataclass(frozen=True)
class ExportResult:
    """What `export` wrote.

    Attributes:
        model: The folder that `transformers` loads.
        missing: The weights of heads that the checkpoint lacks, and the export therefore too.
        unused: The checkpoint's tensors that were left out.
    """

    model: str
    missing: list[str]
    unused: list[str]


def export(spec: ExportSpec, listener: Listener = ignore) -> ExportResult:
    """Write a checkpoint of any format as a Hugging Face folder. A head that it lacks is left out, and not made up."""
    source = _best_of(spec.source, listener) if spec.best else spec.source
    checkpoint, out = Checkpoint(source, spec.model), folder_at(spec.out)
    checkpoint.verify(listener)
    config, name = checkpoint.architecture, spec.tokenizer or (checkpoint.tokenizer and checkpoint.name)
    tokenizer = load_tokenizer(name, spec.lowercase, spec.strip_accents) if name else None
    if tokenizer and tokenizer.vocab_size > config.vocab_size:
        raise InputError(
            f"{name} has {tokenizer.vocab_size:,} tokens, and {checkpoint} has {config.vocab_size:,}.",
            Phrase("Give the model's own as {tokenizer}."),
        )
    with out.claim():
        if str(out) == spec.source.rstrip("/") or _is_in(out, checkpoint.weights.parent):
            raise InputError(Phrase("{out} is the checkpoint's own folder.", out=str(out)), "Choose another.")
        out.require_empty(spec.overwrite)
        model = make_model(config, pairs=True)
        mismatch = load_weights(model, checkpoint.weights)
        model.sentence_files = checkpoint.sentence_files
        for line in (*mismatch.lines(model, checkpoint, "the export has none"), *carried_lines(model, checkpoint)):
            listener(Notice(line))
        if tokenizer:
            listener(Notice(f"Tokenizer: {tokenizer.info}."))
        else:
            listener(Notice(Phrase("It has no tokenizer; {tokenizer} adds one.")))
        _remove_earlier_model(out, keep_tokenizer=bool(spec.tokenizer and _is_in(out, spec.tokenizer)))
        if card := exported_card(checkpoint, model, tokenizer, spec):
            if out.exists(MODEL_CARD):
                listener(Notice(f"{out.shown(MODEL_CARD)} is not ours, so it stays in place of the model's card."))
            else:
                out.put(MODEL_CARD, card.encode())
        save_model(model, tokenizer, out, without=mismatch.missing)
    return ExportResult(spec.out, list(mismatch.missing), mismatch.unused)


def _best_of(name: str, listener: Listener) -> str:
    """Return the checkpoint of a run that has the lowest held-out loss."""
    checkpoints = RunFolder(name).checkpoints
    if not (state := checkpoints.newest_whole(listener)):
        raise InputError(f"{name} is not a run with checkpoints.", Phrase("Name a run, or leave {best} out."))
    if not state.best:
        raise InputError(f"{name} has no held-out score to choose by.", Phrase("Leave {best} out."))
    listener(
        Notice(f"The lowest held-out loss, {state.best.scores.masked_lm_loss:.4f}, is at step {state.best.step:,}.")
    )
    return str(checkpoints.at(state.best.step))


def _is_in(folder: Folder, location: str | Path) -> bool:
    """Return whether `location` is the folder, or a file directly in it."""
    own, path = Path(str(folder)).resolve(), Path(location).expanduser()
    return path.resolve() == own or (not path.is_dir() and path.parent.resolve() == own)


def _remove_earlier_model(out: Folder, keep_tokenizer: bool) -> None:
    """Remove what a reader would take for a part of the new model. Other files, and a user's own card, stay."""
    stale = {STATE, OPTIMIZER, *WEIGHT_FILES}
    if not keep_tokenizer:
        stale |= {*TOKENIZER_FILES, *TOKENIZER_EXTRAS}
    if out.exists(MODEL_CARD) and is_ours(out.read(MODEL_CARD).decode(errors="replace")):
        stale.add(MODEL_CARD)
    out.remove(CONFIG)  # First, so that a half-cleared folder is not taken for a model.
    for name in out.names():
        if name in stale or sharded_weights.index_name_of(name) in WEIGHT_FILES:
            out.remove(name)
