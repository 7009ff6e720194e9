"""`export`: a checkpoint of any format as a Hugging Face folder."""

from pathlib import Path

from maskmill.architecture import BertArchitecture
from maskmill.checkpoint import Checkpoint
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.specs.training import ExportSpec
from maskmill.storage import Folder
from maskmill.tokenizer_files import load_tokenizer
from maskmill_trainer.models import make_model
from maskmill_trainer.weights import Mismatch, export, load_weights


def export_checkpoint(spec: ExportSpec, listener: Listener) -> Mismatch:
    """A head that the checkpoint lacks is left out, and not made up."""
    checkpoint, out = Checkpoint(spec.source, spec.model), Folder.at(spec.out)
    config, name = checkpoint.architecture, spec.tokenizer or (checkpoint.tokenizer and checkpoint.name)
    tokenizer = load_tokenizer(name, spec.lowercase, spec.strip_accents) if name else None
    if tokenizer and tokenizer.vocab_size > config.vocab_size:
        raise InputError(
            f"{name} has {tokenizer.vocab_size:,} tokens, and {checkpoint} has {config.vocab_size:,}. Give the "
            "model's own as --tokenizer."
        )
    with out.claim():
        if str(out) == spec.source.rstrip("/") or Path(str(out)).resolve() == checkpoint.weights.parent.resolve():
            raise InputError(f"--out {out} is the checkpoint's own folder. Choose another.")
        out.require_empty(spec.overwrite)
        model = make_model(config, pairs=isinstance(config, BertArchitecture) and not config.is_roberta)
        mismatch = load_weights(model, checkpoint.weights)
        for line in mismatch.lines(checkpoint, "the export has none"):
            listener(Notice(line))
        listener(
            Notice(f"Tokenizer: {tokenizer.info}." if tokenizer else "It has no tokenizer; --tokenizer adds one.")
        )
        export(model, tokenizer, out, without=mismatch.missing)
    return mismatch
