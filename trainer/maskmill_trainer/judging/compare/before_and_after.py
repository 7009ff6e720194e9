"""Comparing an adapted model with the one that it started from, on the text of the run's held-out examples."""

from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.runs.comparison import CompareResult
from maskmill.runs.mix import Mix
from maskmill.specs.judging import CompareSpec
from maskmill.specs.training import TrainSpec
from maskmill_trainer.judging.compare.comparison import compare


def before_and_after(spec: TrainSpec, mix: Mix, words: int, listener: Listener) -> CompareResult | None:
    """Return None if the two cannot be compared, as when the first has no masked-LM head."""
    (dataset, split), documents = next(iter(mix.held_out.values())), []
    if not (tokenizer := dataset.known_tokenizer):
        return None
    for block in dataset.blocks(split, words):  # Each has at least one word to hide.
        for example in block.documents().in_batches(1):
            text = tokenizer.backend.decode(example.original_ids.tolist())
            documents.append(text if tokenizer.alphabet == "text" else "".join(text.split()))
    settings = {"checkpoints": [spec.init_checkpoint, spec.out], "text": "held out", "words": words}
    try:
        return compare(CompareSpec.parse({**settings, "device": spec.device}), lambda *_: documents, listener)
    except InputError as error:
        listener(Notice(f"There is no comparison with the starting weights: {error.cause}"))
        return None
