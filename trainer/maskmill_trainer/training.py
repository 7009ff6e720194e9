"""`train`: set up a run, take its steps, and export the model."""

import dataclasses
import math
import time
from dataclasses import dataclass

import torch

from maskmill import draws
from maskmill.architecture import DEFAULT_SIZE, Architecture
from maskmill.checkpoint import Checkpoint
from maskmill.dataset import Dataset
from maskmill.errors import MaskmillError
from maskmill.events import Listener, Notice, Progress, ignore
from maskmill.examples import Examples
from maskmill.run_folder import MODEL_FOLDER, RunFolder
from maskmill.specs.training import TrainSpec
from maskmill_trainer.batch import Batch
from maskmill_trainer.evaluation import score
from maskmill_trainer.hardware import Hardware, explain_out_of_memory
from maskmill_trainer.initialisation import QUICK_START_SIZES, initialise, initialise_for_quick_start
from maskmill_trainer.loader import Loader
from maskmill_trainer.model import Bert
from maskmill_trainer.objective import Scores, Totals, summed_losses
from maskmill_trainer.optimizer import learning_rate, make_optimizer
from maskmill_trainer.sampler import SAMPLER_VERSION
from maskmill_trainer.weights import SENTENCE_HEAD, export, load_weights

_MICRO_BATCH_TOKENS = 16_384


@dataclass(frozen=True)
class TrainResult:
    model: str  # The folder that `transformers` loads.
    steps: int
    tokens: int
    seconds: float
    train: Scores  # Over the steps since the log's previous line.
    before: Scores | None  # On the held-out split, if there is one.
    after: Scores | None


def train(spec: TrainSpec, listener: Listener = ignore) -> TrainResult:
    dataset = Dataset(spec.dataset)
    dataset.require_shards()
    hardware = Hardware.choose(spec.device, spec.precision)
    run = RunFolder(spec.out)
    with run.folder.claim():
        run.require_free(spec.overwrite)
        model = _initial_model(spec, dataset, listener).to(hardware.device)
        trainer = _Trainer(spec, dataset, model, hardware, run, listener)
        with explain_out_of_memory("--micro-batch-size", trainer.micro_batch_size):
            result = trainer.train()
        export(model, dataset.tokenizer, run.folder / MODEL_FOLDER, dataset.split("train").has_pairs)
    return result


def _initial_model(spec: TrainSpec, dataset: Dataset, listener: Listener) -> Bert:
    length = max(split.max_seq_length for split in dataset.manifest.splits.values())
    pairs = dataset.split("train").has_pairs
    checkpoint = Checkpoint(spec.init_checkpoint) if spec.init_checkpoint else None
    if checkpoint:
        checkpoint.require_fit(dataset.tokenizer, length, pairs, listener)
        config = checkpoint.architecture
    else:
        config = Architecture.named(spec.model, dataset.tokenizer.vocab_size, length, pairs)
    if spec.dropout is not None:
        rates = {"hidden_dropout_prob": spec.dropout, "attention_probs_dropout_prob": spec.dropout}
        config = config.model_copy(update=rates)
    torch.manual_seed(int(draws.stream(spec.seed, "weights")))
    model = Bert(config)
    if not checkpoint and (spec.model or DEFAULT_SIZE).lower() in QUICK_START_SIZES:
        initialise_for_quick_start(model)
    else:
        initialise(model, config.initializer_range)
    missing_heads = load_weights(model, checkpoint.weights) if checkpoint else set()
    for head in sorted(missing_heads if pairs else missing_heads - {SENTENCE_HEAD}):
        listener(Notice(f"{spec.init_checkpoint} has no {head}, so that starts from random weights."))
    return model


def accumulate_gradients(
    model: Bert, examples: Examples, micro_batch_size: int, hardware: Hardware, totals: Totals
) -> None:
    """Each sum is divided by the whole batch's count, so the gradient does not depend on the micro-batch size."""
    predictions = max(1, len(examples.masked_lm_ids))
    for part in examples.in_batches(micro_batch_size):
        word_loss, sentence_loss = summed_losses(model, Batch.of(part, hardware.device), hardware, totals)
        torch.autograd.backward(word_loss / predictions + sentence_loss / len(examples))


class _Trainer:
    def __init__(
        self, spec: TrainSpec, dataset: Dataset, model: Bert, hardware: Hardware, run: RunFolder, listener: Listener
    ) -> None:
        self.spec, self.dataset, self.model = spec, dataset, model
        self.hardware, self.run, self.listener = hardware, run, listener
        fitting = max(1, _MICRO_BATCH_TOKENS // dataset.split("train").max_seq_length)
        self.micro_batch_size = min(spec.batch_size, spec.micro_batch_size or fitting)
        self.peak_rate = spec.learning_rate or (
            5e-5 if spec.init_checkpoint else 0.128 / max(128, model.config.hidden_size)
        )
        self.warmup_steps = min(spec.steps // 10, 10_000) if spec.warmup_steps is None else spec.warmup_steps
        self.loader = Loader(dataset, spec.batch_size, spec.seed)
        self.optimizer = make_optimizer(model, spec.weight_decay)

    def train(self) -> TrainResult:
        spec = self.spec
        self._announce()
        before = latest = self._evaluate(0)
        totals, tokens, seconds = Totals(self.hardware.device), 0, 0.0
        shown: dict[str, float] = {}
        self.listener(Progress("Training", 0, spec.steps, "steps"))
        for step in range(1, spec.steps + 1):
            started = time.perf_counter()
            examples = self.loader.batch(step - 1)
            rate, gradient_norm = self._step(step - 1, examples, totals)
            tokens += len(examples.input_ids)
            if step % spec.log_every == 0 or step in (1, spec.steps):
                recent, totals = totals.scores(), Totals(self.hardware.device)
                self._require_finite(step, float(gradient_norm))
                speed = tokens / (seconds + time.perf_counter() - started)
                extra = {"learning_rate": rate, "gradient_norm": float(gradient_norm), "tokens_per_second": speed}
                self.run.log({"step": step, "split": "train", **dataclasses.asdict(recent), **extra})
                shown = {} if recent.masked_lm_loss is None else {"loss": recent.masked_lm_loss}
            seconds += time.perf_counter() - started
            self.listener(Progress("Training", step, spec.steps, "steps", shown))
            if step == spec.steps or (spec.eval_every and step % spec.eval_every == 0):
                latest = self._evaluate(step)
        return TrainResult(str(self.run.folder / MODEL_FOLDER), spec.steps, tokens, seconds, recent, before, latest)

    def _step(self, index: int, examples: Examples, totals: Totals) -> tuple[float, torch.Tensor]:
        torch.manual_seed(int(draws.stream(self.spec.seed, "dropout", index)))
        accumulate_gradients(self.model, examples, self.micro_batch_size, self.hardware, totals)
        gradient_norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.spec.max_grad_norm)
        rate = learning_rate(index, self.peak_rate, self.warmup_steps, self.spec.steps)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return rate, gradient_norm

    def _require_finite(self, step: int, gradient_norm: float) -> None:
        """One bad step spoils the weights, and so every later gradient: checking when we log is enough."""
        if not math.isfinite(gradient_norm):
            raise MaskmillError(
                f"Training diverged: the gradient is not finite at step {step}. No model was written. Lower "
                f"--learning-rate (it is {self.peak_rate:g})."
            )

    def _evaluate(self, step: int) -> Scores | None:
        if "eval" not in self.dataset.manifest.splits:
            return None
        scores = score(self.model, self.dataset, "eval", self.micro_batch_size, self.hardware, self.listener)
        self.run.log({"step": step, "split": "eval", **dataclasses.asdict(scores)})
        if scores.masked_lm_loss is not None:
            summary = f"loss {scores.masked_lm_loss:.3f}, accuracy {scores.masked_lm_accuracy:.1%}"
            self.listener(Notice(f"Step {step:,}: held-out masked-LM {summary}"))
        return scores

    def _announce(self) -> None:
        spec = self.spec
        resolved = {
            "micro_batch_size": self.micro_batch_size,
            "learning_rate": self.peak_rate,
            "warmup_steps": self.warmup_steps,
            "device": self.hardware.device.type,
            "precision": "bf16" if self.hardware.bf16 else "fp32",
        }
        sampler = {"version": SAMPLER_VERSION, "lanes": self.loader.lanes}
        self.run.start(spec.model_copy(update=resolved), self.dataset.manifest.fingerprint, sampler)
        parameters = sum(parameter.numel() for parameter in self.model.parameters())
        epochs = spec.steps * spec.batch_size / self.dataset.split("train").rows
        message = (
            f"Training {parameters / 1e6:.1f}M parameters on {self.hardware}: {spec.steps:,} steps of "
            f"{spec.batch_size:,} examples ({epochs:,.2f} epochs)."
        )
        self.listener(Notice(message))
        if "eval" not in self.dataset.manifest.splits:
            self.listener(Notice("The dataset has no held-out split, so only the training loss is reported."))
