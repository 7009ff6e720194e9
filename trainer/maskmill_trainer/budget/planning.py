"""From a budget, a dataset and this machine's speed to the settings of a run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from maskmill.data.masking import at_rate
from maskmill.events import Notice
from maskmill.model_files.architecture import Architecture
from maskmill.model_files.checkpoint import first_weights_of
from maskmill.phrases import Phrase
from maskmill.runs.budget import TrainingPlan
from maskmill.runs.mix import Mix
from maskmill.specs.training import TrainSpec
from maskmill.system.units import duration
from maskmill_trainer.budget import rules
from maskmill_trainer.budget.speed import Speed, layer_weights, measure
from maskmill_trainer.data.ramps import Ramps
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.optim import OPTIMIZERS
from maskmill_trainer.setup.starting_model import architecture_for

_SHARE_FOR_STEPS = 0.92  # The rest is for evaluating and saving. The run corrects this as it goes.
_MOST_SECONDS_UNSAVED = 600
_BYTES_WRITTEN_A_SECOND = 1e8
# For both models together. A word is guessed piece by piece, and a vocabulary that had to go spells it in many.
_TOKENS_A_COMPARED_WORD = {"kept": 60, "replaced": 400}
_SMALL_RELEASED = "google/bert_uncased_L-4_H-256_A-4"
_TOKENS_OF_A_GOOD_START = 1e9  # Cramming's day of a GPU sees ten times as many, and only then nears BERT.


@dataclass(frozen=True)
class Candidate:
    """A model that the run might train. `name` is None if the user chose it."""

    name: str | None
    config: Architecture
    speed: Speed
    is_measured: bool


class Planner:
    def __init__(self, spec: TrainSpec, mix: Mix, hardware: Hardware, processes: int) -> None:
        self._mix, self._hardware, self._processes = mix, hardware, processes
        self._given = spec.stated
        is_dynamic = all(split.masking.dynamic for split in mix.splits)
        self._method = (
            self._open(rules.method(spec, mix.shape, is_dynamic, not hardware.is_cuda)) if spec.budget else {}
        )
        self._spec = spec = spec.model_copy(update=self._method)
        self._sizes = rules.sizes_of(
            rules.family_for(mix.shape) if spec.budget else mix.shape.usual_model[: -len("tiny")]
        )
        self._example_share = Ramps(100, spec.start_length).mean_share(mix.shape.length)
        # In a mix, the dataset that is repeated most sets the limit.
        texts = (split.text.tokens if split.text else split.tokens for split in mix.splits)
        self.text_tokens = round(min(tokens / weight for tokens, weight in zip(texts, mix.weights, strict=True)))
        self._most_tokens = rules.most_tokens(spec, self.text_tokens)

    def _open(self, chosen: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in chosen.items() if name not in self._given}

    def candidates(self, seconds: float) -> Iterator[Candidate]:
        """Yield the sizes, smallest first. One that the time cannot repay is not measured, but worked out."""
        spec, last = self._spec, None
        if spec.first_weights or spec.model:
            config = self._given_architecture()
            yield Candidate(None, config, self._measured(config), True)
            return
        for name, fewest in self._sizes.items():
            config = architecture_for(spec.model_copy(update={"model": name}), self._mix.shape)
            if last:
                speed = last.speed.times(layer_weights(config) / layer_weights(last.config))
                # A GPU takes a small model's step in about the time of the next size's.
                if self.tokens_in(seconds, last.speed if self._hardware.is_cuda else speed) < fewest:
                    yield Candidate(name, config, speed, False)
                    continue
            yield (last := Candidate(name, config, self._measured(config), True))

    def _given_architecture(self) -> Architecture:
        checkpoint = first_weights_of(self._spec)
        return checkpoint.architecture if checkpoint else architecture_for(self._spec, self._mix.shape)

    def _measured(self, config: Architecture) -> Speed:
        spec, shape = self._spec, self._mix.shape
        layout = at_rate(self._mix.splits[0], spec.mask_prob)
        layout = layout.model_copy(update={"max_seq_length": min(layout.max_seq_length, config.max_length)})
        columns = min(shape.vocab_size, 2 * spec.vocab_sample) if spec.vocab_sample else shape.vocab_size
        config = config.model_copy(update={"vocab_size": columns}).with_dropout(spec.dropout or 0.0)
        return measure(config, layout, spec, replace(self._hardware, **self._precision(config)), self._processes)

    def _precision(self, config: Architecture) -> dict[str, Any]:
        return self._open(rules.precision(config, not self._hardware.is_cuda)) if self._spec.budget else {}

    def _batch_size(self, tokens: float) -> int:
        if "batch_size" in self._given or not self._spec.budget:
            return self._spec.batch_size
        wanted = rules.batch_tokens(tokens, self._processes if self._hardware.is_cuda else 0)
        return self._processes * max(1, round(wanted / self._mix.tokens_per_example / self._processes))

    def step_tokens(self, tokens: float) -> float:
        """Return the mean tokens of a step, in a run of so many."""
        return float(self._batch_size(tokens) * self._mix.tokens_per_example * self._example_share)

    def tokens_in(self, seconds: float, speed: Speed) -> float:
        """Return the tokens that a run trains on in this time, or until it would overfit."""
        seconds, tokens = _SHARE_FOR_STEPS * max(0.0, seconds), float(self._most_tokens)
        for _ in range(3):  # The batch depends on the tokens, and they on the batch.
            in_a_step = self.step_tokens(tokens)
            tokens = min(self._most_tokens, in_a_step * seconds / speed.step_seconds(in_a_step))
        return tokens

    def best_of(self, candidates: list[Candidate], seconds: float) -> Candidate:
        fewest = self._sizes
        repaid = (each for each in candidates[1:] if self.tokens_in(seconds, each.speed) >= fewest[each.name or ""])
        return [candidates[0], *repaid][-1]

    def plan(self, candidate: Candidate, seconds: float) -> TrainingPlan:
        """Return the plan for training this model in the seconds that are left."""
        spec, config, speed = self._spec, candidate.config, candidate.speed
        weights = layer_weights(config) + config.vocab_size * config.embedding_width
        closing, words = 0.1 + 4 * 4 * weights / _BYTES_WRITTEN_A_SECOND, 0  # A checkpoint is three times the model.
        if spec.init_checkpoint and self._mix.held_out:
            each = _TOKENS_A_COMPARED_WORD["replaced" if spec.transplant_vocab else "kept"]
            words = min(5000, max(100, round(0.15 * self.tokens_in(seconds, speed) / each)))
            closing = 3 * closing + words * each * speed.seconds_a_token * self._processes / 3
        tokens = self.tokens_in(seconds - closing, speed)
        in_a_step = self.step_tokens(tokens)
        fewest = max(rules.FEWEST_STEPS, (spec.warmup_steps or 0) + (spec.decay_steps or 0), spec.head_steps or 0)
        steps = max(fewest, round(tokens / in_a_step))

        rate = OPTIMIZERS[spec.optimizer].usual_rate(config.hidden_size, spec.keeps_trained_words)
        chosen: dict[str, Any] = {"model": candidate.name} if candidate.name else {}
        chosen |= {**self._method, "learning_rate": float(f"{rate:.2g}")}
        chosen |= rules.by_size(spec, config, tokens / self.text_tokens) | self._precision(config)
        chosen |= {"batch_size": self._batch_size(tokens), **self._lengths(steps)}
        times, scored = rules.evaluations(max(1.0, tokens))
        chosen |= {
            "eval_every": math.ceil(steps / times),
            "max_eval_examples": math.ceil(scored / self._mix.tokens_per_example),
            "save_every": min(
                math.ceil(steps / times), math.ceil(_MOST_SECONDS_UNSAVED / speed.step_seconds(in_a_step))
            ),
        }
        return TrainingPlan(
            chosen=self._open(chosen),
            most_steps=max(fewest, round(self._most_tokens / in_a_step)),
            text_tokens=self.text_tokens,
            closing_seconds=closing,
            compared_words=words,
        )

    def _lengths(self, steps: int) -> dict[str, Any]:
        spec, lengths = self._spec, {"steps": steps}
        if spec.warmup_tokens is None and not spec.branch_from:
            lengths["warmup_steps"] = min(math.ceil(rules.WARMUP_SHARE * steps), steps - (spec.decay_steps or 0))
        if spec.decay_tokens is None and spec.has_stable_phase:
            lengths["decay_steps"] = min(round(rules.DECAY_SHARE * steps), steps - (spec.warmup_steps or 0))
        return lengths

    def advice(self, candidate: Candidate, seconds: float) -> Iterator[Notice]:
        """Yield what the user should know about the limits of this plan."""
        spec, tokens = self._spec, self.tokens_in(seconds, candidate.speed)
        if tokens >= self._most_tokens:
            needed = tokens / self.step_tokens(tokens) * candidate.speed.step_seconds(self.step_tokens(tokens))
            message = (
                f"The text has {self.text_tokens:,} tokens, and more than {tokens / self.text_tokens:.0f} passes "
                f"over it would overfit. So training ends early, after about {duration(needed)}. More text would help."
            )
            yield Notice(message, warning=True)
        elif tokens < rules.FEWEST_STEPS * self.step_tokens(tokens):
            message = Phrase("{budget} leaves time for almost no step, so the run may be late. Give it more.")
            yield Notice(message, warning=True)
        tokenizer = self._mix.shape.tokenizer
        if not spec.first_weights and tokens < _TOKENS_OF_A_GOOD_START and tokenizer and tokenizer.alphabet == "text":
            yield Notice(
                Phrase(
                    "This run sees about {:,.0f} tokens, and released encoders have seen over 100 billion. "
                    "For English, `run` with {init_checkpoint} should do far better at tasks. For another language, "
                    "try a model that knows it.",
                    float(f"{tokens:.2g}"),
                    init_checkpoint="google-bert/bert-base-cased" if tokens > 1e8 else _SMALL_RELEASED,
                )
            )
