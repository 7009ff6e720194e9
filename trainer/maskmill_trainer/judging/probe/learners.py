"""What fine-tuning learns for each kind of task: its input, its loss and its predictions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from maskmill.numeric.arrays import Array, offsets_of, select_rows
from maskmill.tasks.task import Task
from maskmill_trainer.judging.probe.documents import Documents
from maskmill_trainer.judging.probe.heads import TaskHead
from maskmill_trainer.judging.probe.ranking import Ranking
from maskmill_trainer.judging.probe.subject import Subject, mean_states
from maskmill_trainer.judging.probe.tuning import Learner
from maskmill_trainer.models import exported_name
from maskmill_trainer.models.encoder import as_indices

NewLearner = Callable[[], Learner]  # The texts are tokenized once, and each seed and fold gets a learner of its own.
_COSINE_SCALE = 20


def for_classes(subject: Subject, task: Task) -> NewLearner:
    return partial(Classifier, subject, task, subject.read([row.texts for row in task.rows]))


def for_numbers(subject: Subject, task: Task) -> NewLearner:
    return partial(Regressor, subject, task, subject.read([row.texts for row in task.rows]))


def for_tags(subject: Subject, task: Task) -> NewLearner:
    return partial(Tagger, subject, task, *subject.read_words([row.texts for row in task.rows]))


def for_retrieval(subject: Subject, task: Task) -> NewLearner:
    texts = list(dict.fromkeys(text for row in task.rows for text in row.texts))
    return partial(Retriever, subject, task, subject.read([(text,) for text in texts]), texts)


class Classifier(Learner):
    """Its documents' places are the task's labels, in the same order."""

    class_suffix, for_words = "ForSequenceClassification", False

    def __init__(self, subject: Subject, task: Task, documents: Documents, owners: Array | None = None) -> None:
        """`owners` has each document's row, where a row may have several."""
        super().__init__(subject, task, documents)
        self._documents_of = np.arange(len(documents) + 1) if owners is None else offsets_of(np.bincount(owners))
        self._learned = task.targets[task.places_of(np.unique(np.concatenate([fold.train for fold in task.folds])))]
        model = subject.model
        pretrained = {exported_name(model.config, name): tensor for name, tensor in model.state_dict().items()}
        self.head = TaskHead(model.config, self.for_words, len(self.label_names()), pretrained | model.carried)

    def label_names(self) -> list[str]:
        return self.task.classes[: self._learned.max() + 1]

    def _logits(self, chosen: Array) -> Tensor:
        batch = self.batch_of(chosen)
        states = mean_states(self.encoder, batch) if self.head.reads_mean else self.encoder(batch.tokens, batch.rows)
        logits: Tensor = self.head(states).float()
        return logits

    def loss(self, rows: Array) -> Tensor:
        chosen = self.documents.longest_first(select_rows(self._documents_of, rows)[0])
        return self._loss(self._logits(chosen), self.task.targets[self.documents.places_of(chosen)])

    def _loss(self, logits: Tensor, targets: Array) -> Tensor:
        return functional.cross_entropy(logits, as_indices(targets).to(logits.device))

    def _decided(self, logits: Array) -> Array:
        best: Array = logits.argmax(1)
        return best

    @torch.no_grad()
    def predict(self, rows: Array) -> Array:
        predictions = np.zeros_like(self.task.targets)
        with self.hardware.autocast():
            for chosen in self.documents.batches(select_rows(self._documents_of, rows)[0], self.hardware):
                logits = self.subject.finite(self._logits(chosen).cpu().numpy())
                predictions[self.documents.places_of(chosen)] = self._decided(logits)
        return predictions[self.task.places_of(rows)]

    def head_tensors(self) -> dict[str, Tensor]:
        return self.head.tensors()

    def head_config(self) -> dict[str, Any]:
        names = dict(enumerate(self.label_names()))
        return {"id2label": names, "label2id": {name: number for number, name in names.items()}}


class Tagger(Classifier):
    class_suffix, for_words = "ForTokenClassification", True


class Regressor(Classifier):
    """It learns standardised numbers, so that one rate suits any unit. The saved head gives the task's own."""

    def label_names(self) -> list[str]:
        return ["score"]

    def _loss(self, logits: Tensor, targets: Array) -> Tensor:
        return functional.mse_loss(
            logits[:, 0], logits.new_tensor((targets - self._learned.mean()) / self._learned.std())
        )

    def _decided(self, logits: Array) -> Array:
        numbers: Array = logits[:, 0] * self._learned.std() + self._learned.mean()
        return numbers

    def head_tensors(self) -> dict[str, Tensor]:
        *hidden, (weight_name, weight), (bias_name, bias) = self.head.tensors().items()
        mean, deviation = float(self._learned.mean()), float(self._learned.std())
        return {**dict(hidden), weight_name: weight * deviation, bias_name: bias * deviation + mean}

    def head_config(self) -> dict[str, Any]:
        return {**super().head_config(), "problem_type": "regression"}


class Retriever(Learner):
    """It learns to put a query nearer to its own passage than to the others of its batch."""

    def __init__(self, subject: Subject, task: Task, documents: Documents, texts: list[str]) -> None:
        super().__init__(subject, task, documents)
        self._numbers = {text: number for number, text in enumerate(texts)}
        self._pairs = np.array([[self._numbers[text] for text in row.texts] for row in task.rows])

    def loss(self, rows: Array) -> Tensor:
        queries, passages = self._pairs[rows].T
        chosen = np.concatenate([queries, passages])
        order = np.argsort(-self.documents.lengths[chosen], kind="stable")
        vectors = functional.normalize(mean_states(self.encoder, self.batch_of(chosen[order])))[np.argsort(order)]
        logits = _COSINE_SCALE * (vectors[: len(rows)] @ vectors[len(rows) :].T).float()
        # Another row of the same query, or with the same passage, is no wrong answer.
        is_also_right = ((queries[:, None] == queries) | (passages[:, None] == passages)) & ~np.eye(
            len(rows), dtype=bool
        )
        logits = logits.masked_fill(torch.from_numpy(is_also_right).to(logits.device), -torch.inf)
        return functional.cross_entropy(logits, torch.arange(len(rows), device=logits.device))

    def predict(self, rows: Array) -> Array:
        def embed(texts: Sequence[str]) -> Array:
            documents = self.documents.take(np.array([self._numbers[text] for text in texts]))
            return self.subject.states(documents, pooled=True, encoder=self.encoder)

        return Ranking(self.task).reciprocal_ranks(rows, embed)
