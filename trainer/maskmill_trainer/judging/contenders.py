"""What `compare` and `probe` ask of the checkpoints that they set side by side."""

from collections.abc import Sequence

from maskmill.errors import InputError
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.phrases import Phrase
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.checkpoint.provenance import origin_of

USUAL_LENGTH = 128


def tokenizer_of(checkpoint: Checkpoint) -> Tokenizer:
    if not (tokenizer := checkpoint.tokenizer):
        raise InputError(
            f"{checkpoint} has no tokenizer, so it cannot read text.", "Add one with `maskmill export --tokenizer`."
        )
    checkpoint.require_row_for_each_token()
    return tokenizer


def common_length(stated: int | None, checkpoints: Sequence[Checkpoint]) -> int:
    """Return the most tokens that each model sees at once: by default no more than any was trained on."""
    shortest = min(checkpoints, key=lambda checkpoint: checkpoint.architecture.max_length)
    lengths = [USUAL_LENGTH, positions := shortest.architecture.max_length]
    if stated:
        if stated > positions:
            raise InputError(f"{shortest} has {positions:,} positions.", Phrase("Lower {max_seq_length} to that."))
        return stated
    for origin in map(origin_of, checkpoints):
        if not origin.started_from:
            lengths.append(max(phase.max_seq_length or USUAL_LENGTH for phase in origin.phases))
    return min(lengths)
