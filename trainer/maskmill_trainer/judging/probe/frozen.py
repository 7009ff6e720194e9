"""Predicting with an encoder that stays as it is. Each function returns a prediction for each of the task's labels."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler, normalize

from maskmill.numeric.arrays import Array
from maskmill.tasks.task import Task
from maskmill_trainer.judging.probe.pseudo_likelihood import pseudo_likelihoods
from maskmill_trainer.judging.probe.ranking import Ranking
from maskmill_trainer.judging.probe.subject import Subject

_INVERSE_PENALTIES = (0.003, 0.03, 0.3, 3.0)  # scikit-learn's C.


def classes(subject: Subject, task: Task) -> Array:
    sides = _mean_states(subject, task)
    if len(sides) == 2:
        sides += [np.abs(sides[0] - sides[1]), sides[0] * sides[1]]
    return _fitted(_logistic, np.hstack(sides), task)


def numbers(subject: Subject, task: Task) -> Array:
    """Fit a ridge regression. For pairs it starts from their cosine, whose large scale escapes the penalty."""
    sides = _mean_states(subject, task)
    if len(sides) == 1:
        return _fitted(_ridge, sides[0], task)
    first, second = map(normalize, sides)
    features = np.hstack([(first * second).sum(1, keepdims=True), np.abs(first - second), first * second])
    return _fitted(_ridge, features.astype(np.float64), task, first_scale=1000)


def tags(subject: Subject, task: Task) -> Array:
    documents, _ = subject.read_words([row.texts for row in task.rows])
    return _fitted(_logistic, subject.states(documents, pooled=False), task)


def reciprocal_ranks(subject: Subject, task: Task) -> Array:
    return Ranking(task).reciprocal_ranks(
        task.tested, lambda texts: subject.states(subject.read([(text,) for text in texts]), pooled=True)
    )


def preferences(subject: Subject, task: Task) -> Array:
    """Return 1 where the good sentence is the likelier, 0 where the bad one is, and a half where both read alike."""
    sentences, mask_id = (
        subject.read([(text,) for row in task.rows for text in row.texts]),
        subject.tokenizer.special_ids.mask,
    )
    likelihoods = pseudo_likelihoods(subject.model, sentences, mask_id, subject.hardware, subject.report)
    ids = np.split(sentences.ids, sentences.offsets[1:-1])
    are_alike = np.array(list(map(np.array_equal, ids[::2], ids[1::2])))
    good, bad = subject.finite(likelihoods).reshape(-1, 2).T
    return np.where(are_alike | (good == bad), 0.5, good > bad)


def _mean_states(subject: Subject, task: Task) -> list[Array]:
    """Return the mean hidden states of each row's first text, and of its second if it has one."""
    sides = len(task.rows[0].texts)
    states = subject.states(subject.read([(text,) for row in task.rows for text in row.texts]), pooled=True)
    return [states[side::sides] for side in range(sides)]


def _ridge(features: Array, targets: Array) -> Any:
    return RidgeCV(np.logspace(0, 6, 13)).fit(features, targets)


def _logistic(features: Array, targets: Array) -> Any:
    """Fit a logistic regression, whose penalty is lowered for as long as that helps on a fifth of the rows.

    Each fit starts from the last, so all together take little longer than one.
    """
    model = LogisticRegression(max_iter=200, tol=1e-3, warm_start=True)
    order = np.argsort(targets, kind="stable")
    is_held = np.zeros(len(targets), bool)
    is_held[order[np.flatnonzero(np.diff(targets[order]) == 0)[::5] + 1]] = True  # Never a class's first row.
    chosen, least_loss = _INVERSE_PENALTIES[-1], np.inf
    if is_held.any():
        known, held = features[~is_held], features[is_held]
        for candidate in _INVERSE_PENALTIES:
            model.set_params(C=candidate).fit(known, targets[~is_held])
            if (loss := log_loss(targets[is_held], model.predict_proba(held), labels=model.classes_)) >= least_loss:
                break
            chosen, least_loss = candidate, loss
    return model.set_params(C=chosen).fit(features, targets)


def _fitted(fit: Callable[[Array, Array], Any], features: Array, task: Task, first_scale: float = 1) -> Array:
    """Fit a linear model to each fold's standardised features, and return what it predicts for the fold's test."""
    predictions = np.zeros_like(task.targets)
    for fold in task.folds:
        known, asked, scaler = task.places_of(fold.train), task.places_of(fold.test), StandardScaler(copy=False)
        train, test = scaler.fit_transform(features[known]), scaler.transform(features[asked])
        train[:, 0] *= first_scale
        test[:, 0] *= first_scale
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The last iterations seldom change a prediction.
            warnings.filterwarnings("ignore", "The number of unique classes")
            predictions[asked] = fit(train, task.targets[known]).predict(test)
    return predictions
