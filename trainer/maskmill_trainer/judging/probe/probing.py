"""`probe`: several checkpoints, and the yardsticks, on one task."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from maskmill.errors import InputError
from maskmill.events import Event, Listener, Notice
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array
from maskmill.phrases import Phrase
from maskmill.specs.judging import ProbeSpec
from maskmill.storage import absolute, folder_at
from maskmill.storage.folder import Folder
from maskmill.tasks.results import Estimate, ProbeResult, ProbeScore
from maskmill.tasks.task import Task
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.distributed.hardware import Hardware, explain_failures
from maskmill_trainer.judging.contenders import common_length, tokenizer_of
from maskmill_trainer.judging.probe.kinds import KINDS
from maskmill_trainer.judging.probe.scoring import scores_of
from maskmill_trainer.judging.probe.subject import Subject
from maskmill_trainer.judging.probe.tuning import Learner, Recipe
from maskmill_trainer.objectives import make_model

UNTRAINED = "untrained encoder"
_USUAL_SEEDS = 3


def probe(spec: ProbeSpec, task: Task, listener: Listener) -> ProbeResult:
    hardware, kind = Hardware.choose(spec.device, spec.precision), KINDS[task.kind]
    checkpoints = [Checkpoint(name) for name in spec.checkpoints]
    length, folders = common_length(spec.max_seq_length, checkpoints), _folders(spec, checkpoints)
    memory_fix = Phrase("Lower {max_seq_length} or {batch_size}.")
    predictions = []
    with explain_failures(memory_fix), torch.random.fork_rng([hardware.device] if hardware.is_cuda else []):
        for number, subject in enumerate(_subjects(spec, task, checkpoints, length, hardware, listener)):
            if spec.finetune:
                predictions.append(_fine_tuned(spec, task, subject, folders.get(number)))
            else:
                predictions.append([kind.frozen(subject, task)])
    predictions.append([kind.guess(task)])
    names = [*spec.checkpoints, *([UNTRAINED] if spec.untrained else []), kind.guess_name]
    scores = _scores(names, task, predictions, spec.seed)
    for number, folder in folders.items():
        scores[number] = dataclasses.replace(scores[number], model=str(folder))
    return ProbeResult(
        task=task.name,
        kind=task.kind,
        fields=task.fields,
        metric=kind.metric,
        finetuned=spec.finetune,
        tested=len(task.tested),
        folds=len(task.folds),
        max_seq_length=length,
        results=scores[: len(checkpoints)],
        baselines=scores[len(checkpoints) :],
    )


def _scores(names: list[str], task: Task, predictions: list[list[Array]], seed: int) -> list[ProbeScore]:
    kind, scores = KINDS[task.kind], []
    macro_f1 = scores_of(kind.macro_f1, task, predictions, seed) if kind.macro_f1 else None
    for number, ((own, difference), by_seed) in enumerate(scores_of(kind.measure, task, predictions, seed)):
        scores.append(
            ProbeScore(
                *own,
                name=names[number],
                difference=Estimate(*difference),
                beyond_noise=difference.excludes_zero,
                macro_f1=Estimate(*macro_f1[number][0].own) if macro_f1 else None,
                by_seed=by_seed,
            )
        )
    return scores


def _folders(spec: ProbeSpec, checkpoints: list[Checkpoint]) -> dict[int, Folder]:
    """Return where each checkpoint's fine-tuned model goes, by its number. Refuse a folder that cannot take it."""
    if not spec.out:
        return {}
    out = folder_at(spec.out)
    folders = [out] if len(checkpoints) == 1 else [out / str(number + 1) for number in range(len(checkpoints))]
    sources = {Path(absolute(name)).resolve() for each in checkpoints for name in (each.name, each.weights.parent)}
    if any(Path(str(folder)).resolve() in sources for folder in folders):
        raise InputError(Phrase("{out} is a checkpoint's own folder.", out=spec.out), "Choose another.")
    with out.claim():
        out.require_empty(spec.overwrite)
    return dict(enumerate(folders))


def _subjects(
    spec: ProbeSpec, task: Task, checkpoints: list[Checkpoint], length: int, hardware: Hardware, listener: Listener
) -> Iterator[Subject]:
    """Yield each checkpoint's model in turn, and then one of the first's shape with random weights."""
    tokenizers = list(map(tokenizer_of, checkpoints))
    for name, checkpoint, tokenizer in zip(spec.checkpoints, checkpoints, tokenizers, strict=True):
        checkpoint.verify(listener)
        torch.manual_seed(spec.seed)
        model = make_model(checkpoint.architecture, pairs=False)
        if load_weights(model, checkpoint.weights).heads and KINDS[task.kind].needs_word_head:
            raise InputError(f"{checkpoint} has no masked-LM head, which minimal pairs need.", "Leave it out.")
        yield Subject(name, model.to(hardware.device).eval(), tokenizer, length, hardware, listener)
    if spec.untrained:
        torch.manual_seed(spec.seed)
        model = make_model(checkpoints[0].architecture, pairs=False)
        model.encoder.initialise(model)

        def without_notices(event: Event) -> None:
            if not isinstance(event, Notice):  # They would be those of the first.
                listener(event)

        yield Subject(UNTRAINED, model.to(hardware.device).eval(), tokenizers[0], length, hardware, without_notices)


def _fine_tuned(spec: ProbeSpec, task: Task, subject: Subject, out: Folder | None) -> list[Array]:
    """Return the predictions of each seed. The model to save is not chosen by its score, which would flatter that."""
    prepare = KINDS[task.kind].learner
    assert prepare, "Reading refuses a task that has nothing to learn."
    new_learner, has_folds = prepare(subject, task), len(task.folds) > 1
    seeds = spec.seeds or (1 if has_folds else _USUAL_SEEDS)
    recipe = Recipe.of(spec, len(task.folds[0].train), subject.model.config.hidden_size)
    told = Phrase(
        "Fine-tuning {} with {seeds} {epochs} {batch_size} {learning_rate}.",
        subject.name,
        seeds=seeds,
        epochs=recipe.epochs,
        batch_size=recipe.batch_size,
        learning_rate=f"{recipe.learning_rate:.2g}",
    )
    subject.listener(Notice(told))

    def trained(rows: Array, part: str) -> Learner:
        key = draws.stream(spec.seed, "fine-tuning", part)
        torch.manual_seed(int(key))
        learner = new_learner()
        learner.fit(rows, recipe, key, f"Fine-tuning {subject.name}, {part}")
        return learner

    predictions = [np.zeros_like(task.targets) for _ in range(seeds)]
    for seed, own in enumerate(predictions, 1):
        for number, fold in enumerate(task.folds, 1):
            learner = trained(fold.train, f"seed {seed}, fold {number}" if has_folds else f"seed {seed}")
            own[task.places_of(fold.test)] = learner.predict(fold.test)
            if out and seed == 1 and not has_folds:
                learner.save(out)
    if out and has_folds:
        trained(task.tested, "all rows").save(out)
    return predictions
