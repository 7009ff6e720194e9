"""`compare`: open the models, hide words in each text, score each model, and set the scores side by side."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from maskmill.errors import InputError
from maskmill.events import Listener, Progress
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.numeric.arrays import Array
from maskmill.phrases import Phrase
from maskmill.runs.comparison import CompareResult, Difference, Hidden, ModelScore, TextScore
from maskmill.specs.judging import CompareSpec
from maskmill.specs.recipes import Alphabet
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.distributed.hardware import Hardware, explain_failures
from maskmill_trainer.judging.compare import runs
from maskmill_trainer.judging.compare.hiding import Hider, Question
from maskmill_trainer.judging.compare.surprise import Surprise, surprise_of
from maskmill_trainer.judging.contenders import common_length, tokenizer_of
from maskmill_trainer.judging.intervals import ratio_interval
from maskmill_trainer.objectives import make_model
from maskmill_trainer.objectives.model import Model

_SPECIAL_TOKENS = 2
_FEWEST_WORDS, _FEWEST_DOCUMENTS = 300, 5
ReadText = Callable[[str, Alphabet], list[str]]  # Takes a text's name and what it must hold, and returns documents.


def compare(spec: CompareSpec, read: ReadText, listener: Listener) -> CompareResult:
    """Score the models on the texts that `read` gives. One model is in memory at a time."""
    hardware, checkpoints = Hardware.choose(spec.device, spec.precision), list(map(Checkpoint, spec.checkpoints))
    tokenizers = list(map(tokenizer_of, checkpoints))
    if spec.plot:
        runs.require_plottable(spec.plot, checkpoints)
    for checkpoint in checkpoints:
        checkpoint.verify(listener)
        _load(checkpoint)  # So that a model that cannot be scored is refused before the others have taken minutes.
    length = common_length(spec.max_seq_length, checkpoints)
    hider = Hider(tokenizers, length - _SPECIAL_TOKENS, spec.seed)
    by_text = {name: hider.questions(read(name, hider.alphabet), spec.words) for name in dict.fromkeys(spec.text)}
    if empty := [name for name, own in by_text.items() if not own]:
        raise InputError(f"{empty[0]} has no word that these models can all be asked for.", "Give more text.")

    questions = [question for own in by_text.values() for question in own]
    surprises = []
    for number, (name, checkpoint) in enumerate(zip(spec.checkpoints, checkpoints, strict=True)):
        advance = partial(_report, listener, name, len(questions))
        advance(0)
        with explain_failures(Phrase("Lower {batch_size} (it is {}).", spec.batch_size)):
            model, special = _load(checkpoint).to(hardware.device), tokenizers[number].special_ids
            surprises.append(surprise_of(model, number, special, questions, hardware, spec.batch_size, advance))
        if not np.isfinite(surprises[-1].bits).all():
            fix = Phrase("Use {precision}, or an earlier checkpoint.", precision="fp32")
            raise InputError(f"The loss of {name} is not finite in {hardware.precision}.", fix)
        advance(len(questions))
        del model

    if spec.plot:
        runs.draw_curves(spec.plot, spec.checkpoints, checkpoints)
    texts = {name: _hidden_in(own) for name, own in by_text.items()}
    results = list(_results(spec.checkpoints, by_text, surprises))
    notes = list(_notes(spec, hider, tokenizers, texts, results))
    return CompareResult(results, texts, length, runs.differing_settings(checkpoints), notes, spec.plot)


def _report(listener: Listener, name: str, total: int, done: int) -> None:
    listener(Progress(f"Scoring {name}", done, total, "examples"))


def _load(checkpoint: Checkpoint) -> Model:
    model = make_model(checkpoint.architecture, pairs=False).eval()
    if "masked_lm" in load_weights(model, checkpoint.weights).heads:
        raise InputError(
            f"{checkpoint} has no masked-LM head, so it cannot guess words.",
            "Leave it out, or judge the encoders with `maskmill probe`.",
        )
    return model


def _bytes_of(question: Question) -> int:
    return sum(len(question.passage.text[start:end].encode()) for start, end in question.words)


def _hidden_in(questions: Sequence[Question]) -> Hidden:
    groups = {question.passage.group for question in questions}
    return Hidden(sum(len(question.words) for question in questions), sum(map(_bytes_of, questions)), len(groups))


def _results(
    names: Sequence[str], by_text: dict[str, list[Question]], surprises: Sequence[Surprise]
) -> Iterator[ModelScore]:
    rows = [(text, each.passage.group, _bytes_of(each)) for text, own in enumerate(by_text.values()) for each in own]
    texts, groups, sizes = np.array(rows).T
    groups = groups * len(by_text) + texts

    def score(own: Surprise, chosen: Array) -> TextScore:
        bits, first, counts = (np.bincount(groups, each * chosen) for each in (own.bits, surprises[0].bits, sizes))
        interval, difference = ratio_interval(bits, counts), ratio_interval(bits - first, counts)
        unknown_share = float(own.unknown_bytes[chosen].sum() / counts.sum())
        return TextScore(*interval, interval.score, Difference(*difference, difference.excludes_zero), unknown_share)

    for name, own in zip(names, surprises, strict=True):
        each = {text: score(own, texts == number) for number, text in enumerate(by_text)}
        yield ModelScore(**vars(score(own, np.full(len(texts), True))), checkpoint=name, texts=each)


def _notes(
    spec: CompareSpec,
    hider: Hider,
    tokenizers: Sequence[Tokenizer],
    texts: dict[str, Hidden],
    results: Sequence[ModelScore],
) -> Iterator[str]:
    folding = [
        name for name, own in zip(spec.checkpoints, tokenizers, strict=True) if own.lowercase or own.strip_accents
    ]
    if hider.words_folded:
        yield (
            f"{hider.words_folded / hider.words_seen:.1%} of the words are never hidden, as the models differ on "
            "their case, accents or form."
        )
    if folding and hider.alphabet == "text":
        yield f"Case or accents are dropped by {', '.join(dict.fromkeys(folding))}, which leaves less to guess."
    if any(result.unknown_share for result in results):
        yield "A byte in an unknown token costs 8 bits, besides the guess of that token."
    for name, hidden in texts.items():
        if hidden.words < _FEWEST_WORDS or hidden.documents < _FEWEST_DOCUMENTS:
            yield f"{hidden.words:,} words from {hidden.documents:,} document(s) of {name} are too few to tell much."
    if spec.plot and len({tokenizer.info.sha256 for tokenizer in tokenizers}) > 1:
        yield "The curves are losses for a token, and so compare only between runs that have one vocabulary."
