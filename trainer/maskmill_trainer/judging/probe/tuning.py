"""Fine-tuning: the recipe, the loop, and saving the result. What is learned is in `learners`."""

import copy
import dataclasses
import json
import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from maskmill.errors import MaskmillError
from maskmill.events import Progress
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array
from maskmill.phrases import Phrase
from maskmill.runs.checkpoint_store import CONFIG
from maskmill.specs.judging import ProbeSpec
from maskmill.storage.folder import Folder
from maskmill.tasks.task import Task
from maskmill_trainer.checkpoint.saving import model_files
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.judging.probe.documents import Documents
from maskmill_trainer.judging.probe.subject import Subject
from maskmill_trainer.models import family_of
from maskmill_trainer.models.encoder import as_indices

_WARMUP_SHARE, _WEIGHT_DECAY, _MAX_GRAD_NORM = 0.1, 0.01, 1.0
_USUAL_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 3, 20, 300


class Recipe(NamedTuple):
    epochs: int
    batch_size: int
    learning_rate: float

    @staticmethod
    def of(spec: ProbeSpec, rows: int, width: int) -> "Recipe":
        """Fill in the defaults: more passes over a small task, and a higher rate for a narrow model."""
        enough = math.ceil(_FEWEST_STEPS / math.ceil(rows / spec.batch_size))
        epochs = spec.epochs or min(_MOST_EPOCHS, max(_USUAL_EPOCHS, enough))
        return Recipe(epochs, spec.batch_size, spec.learning_rate or 0.04 / max(128, width))


class Learner(nn.Module, ABC):
    """A copy of a subject's encoder, with all that it needs to learn a task.

    Its table of words has only those that the task uses. The others would get no gradient, and in a small model
    they are most of the optimizer's work.
    """

    class_suffix = "Model"  # Of the class in `transformers` that loads it.

    def __init__(self, subject: Subject, task: Task, documents: Documents) -> None:
        super().__init__()
        self.subject, self.task, self.hardware = subject, task, subject.hardware
        if self.hardware.attention == "grouped":  # A random batch of short texts has too many lengths for a call each.
            self.hardware = dataclasses.replace(self.hardware, attention="padded")
        used, ids = np.unique(documents.ids, return_inverse=True)
        self._used, self.documents = as_indices(used).to(self.hardware.device), dataclasses.replace(documents, ids=ids)
        words = subject.model.encoder.words
        few_words = nn.Embedding.from_pretrained(words.weight.detach()[self._used], freeze=False)  # type: ignore[no-untyped-call]
        self.encoder = copy.deepcopy(subject.model.encoder, {id(words): few_words})

    @abstractmethod
    def loss(self, rows: Array) -> Tensor:
        """Return the mean loss on these rows of the task."""

    @abstractmethod
    def predict(self, rows: Array) -> Array:
        """Return a prediction for each label of these rows, which are in ascending order."""

    def head_tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.subject.model.carried.items() if ".pooler." in name}

    def head_config(self) -> dict[str, Any]:
        return {}

    def batch_of(self, chosen: Array) -> Batch:
        return self.documents.take(chosen).as_batch(self.encoder, self.hardware)

    def fit(self, rows: Array, recipe: Recipe, key: np.uint64, stage: str) -> None:
        """Train with AdamW, at a rate that rises for a tenth of the steps and then falls to nothing."""
        weights = list(self.to(self.hardware.device).train().parameters())
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": _WEIGHT_DECAY},
            {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, fused=True)
        scaler = torch.amp.GradScaler(self.hardware.device.type, enabled=self.hardware.precision == "fp16")
        orders = (rows[draws.permutation(own, len(rows))] for own in draws.keys(key, np.arange(recipe.epochs)))
        batches = [
            part for order in orders for part in np.array_split(order, math.ceil(len(rows) / recipe.batch_size))
        ]
        steps, warmup = len(batches), math.ceil(_WARMUP_SHARE * len(batches))
        for step, chosen in enumerate(batches):
            for group in optimizer.param_groups:
                group["lr"] = recipe.learning_rate * min((step + 1) / warmup, (steps - step) / max(1, steps - warmup))
            with self.hardware.autocast():
                loss = self.loss(chosen)
            torch.autograd.backward(scaler.scale(loss))
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(weights, _MAX_GRAD_NORM)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            self.subject.listener(Progress(stage, step + 1, steps, "steps"))
        self.eval()
        if not all(weight.isfinite().all() for weight in weights):
            fix = Phrase("Lower {learning_rate} (it is {:g}).", recipe.learning_rate)
            raise MaskmillError(f"Fine-tuning {self.subject.name} diverged.", fix)

    def save(self, folder: Folder) -> None:
        """Write the files that `transformers` loads. The config comes last, so that a folder that has one is whole."""
        model = copy.deepcopy(self.subject.model)
        weights = self.encoder.state_dict()
        weights["words.weight"] = model.encoder.words.weight.detach().index_copy(
            0, self._used, weights["words.weight"]
        )
        model.encoder.load_state_dict(weights)
        model.heads.clear()
        model.carried, model.sentence_files = self.head_tensors(), {}
        files = dict(model_files(model, self.subject.tokenizer))
        config = {
            key: value for key, value in json.loads(files.pop(CONFIG)).items() if key not in model.config.task_config()
        }
        config |= {"architectures": [family_of(model.config).class_name + self.class_suffix], **self.head_config()}
        folder.remove(CONFIG)
        for name, content in [*files.items(), (CONFIG, json.dumps(config, indent=1).encode())]:
            folder.put(name, content, durable=True)
