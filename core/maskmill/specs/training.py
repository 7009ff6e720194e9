"""The settings of `train`, `eval`, `export` and `doctor`."""

import math
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from maskmill.errors import InputError, SettingError
from maskmill.phrases import Phrase, Setting
from maskmill.specs import (
    AnyCase,
    DatasetSetting,
    Location,
    Locations,
    OutputSettings,
    SeedSetting,
    Spec,
    SplitName,
    as_list,
)
from maskmill.specs.data import CasingSettings
from maskmill.specs.quantities import Count, MaskShares, Seconds
from maskmill.specs.tasks import TaskSettings

DEFAULT_STEPS = 1000
USUAL_EVAL_EVERY = 1000
Precision = Annotated[Literal["auto", "fp32", "bf16", "fp16"], AnyCase]
# The starting weights, the order of the data and the optimizer's state rest on these, so a run cannot change them.
FIXED_SETTINGS = (
    "budget",
    "initialisation",
    "init_checkpoint",
    "branch_from",
    "grow_vocab",
    "transplant_vocab",
    "grow_positions",
    "seed",
    "batch_size",
    "optimizer",
    "bias_correction",
)
_RIVAL_LENGTHS = (
    ("budget", "steps", "epochs", "tokens"),
    ("warmup_steps", "warmup_tokens"),
    ("decay_steps", "decay_tokens"),
)
_OF_ONE_SCHEDULE = {"decay_steps": "wsd", "decay_tokens": "wsd", "decay_shape": "wsd", "poly_power": "polynomial"}


def _as_one_or_several(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    return values[0] if len(values) == 1 else values


class Lengths(NamedTuple):
    """The lengths of a run, its warm-up and its decay, in steps. None stands for the default."""

    steps: int
    warmup_steps: int | None
    decay_steps: int | None


class DeviceSettings(Spec):
    """Where a model runs."""

    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = Field(
        "auto", description="auto: CUDA if there is a GPU. One that PyTorch cannot use is an error."
    )


class CardSettings(Spec):
    """What a model card states besides what the run knows. Each is by default that of the starting weights."""

    license: str | None = Field(None, min_length=1, description="For the card, as in apache-2.0. Default: inherited.")
    language: Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(as_list)] = Field(
        [], description="For the card: codes such as en or ja. Default: inherited."
    )
    base_model: str | None = Field(
        None, min_length=1, description="For the card: the starting weights' hub name. Default: as given or inherited."
    )


class ModelSettings(Spec):
    """The model that a run starts from: a new one, or trained weights."""

    model: Location | None = Field(
        None,
        description="tiny, mini, small, medium, base or large; the same after albert-, roberta-, modernbert- or "
        "esm-; modernbert-micro; or a config.json. Default: tiny, in the recipe's own family.",
    )
    initialisation: Annotated[Literal["random", "counts"], AnyCase] = Field(
        "random", description="Of a new model. counts starts from the data's word statistics, and learns far sooner."
    )
    init_checkpoint: Location | None = Field(
        None, description="Start from these weights: a run, a checkpoint in any format, or a hub name."
    )
    branch_from: Location | None = Field(
        None, description="Start from a run's checkpoint, with its optimizer's state and, by default, its settings."
    )
    grow_vocab: bool = Field(False, description="Add rows to --init-checkpoint for tokens that the data has added.")
    transplant_vocab: bool = Field(
        False, description="Give --init-checkpoint the data's vocabulary, such as that of another language."
    )
    head_steps: int | None = Field(
        None,
        ge=0,
        description="First steps, for only a head that --init-checkpoint lacks. Default: a tenth, at most 500.",
    )
    grow_positions: bool = Field(False, description="Extend --init-checkpoint's positions to the data's length.")
    dropout: float | None = Field(None, ge=0, lt=1, description="Default: the model's own.")

    def _check_model(self) -> None:
        if self.branch_from and (self.model or self.init_checkpoint):
            raise SettingError(
                Phrase("{branch_from} already fixes the model."), Phrase("Leave {model} and {init_checkpoint} out.")
            )
        if (self.grow_vocab or self.grow_positions) and not self.first_weights:
            raise SettingError(
                Phrase("{grow_vocab} and {grow_positions} enlarge trained weights."), Phrase("Give {init_checkpoint}.")
            )
        if self.initialisation != "random" and self.first_weights:
            raise SettingError(Phrase("{initialisation} is for a new model."), "Leave it out.")
        for name in ("transplant_vocab", "head_steps"):
            if getattr(self, name) and not self.init_checkpoint:
                raise SettingError(
                    Phrase("{} is for trained weights.", Setting(name)), Phrase("Give {init_checkpoint}.")
                )
        if self.transplant_vocab and self.grow_vocab:
            raise SettingError(
                Phrase("{grow_vocab} keeps the model's vocabulary, and {transplant_vocab} replaces it."),
                "Give one of them.",
            )

    @property
    def keeps_trained_words(self) -> bool:
        """Whether the run starts from another's word vectors. After a transplant, new tokens have all to learn."""
        return bool(self.init_checkpoint) and not self.transplant_vocab

    @property
    def first_weights(self) -> str | None:
        return self.init_checkpoint or self.branch_from


class OptimizerSettings(Spec):
    """The length of a run, its learning rates and its update rule."""

    budget: Seconds | None = Field(
        None, gt=0, description="Make the best model in this time, such as 10m or 8h, by choosing all that is not set."
    )
    steps: int | None = Field(None, ge=1, description=f"Optimizer steps. Default: {DEFAULT_STEPS}.")
    epochs: float | None = Field(
        None,
        gt=0,
        le=1e9,
        description="Passes over the examples, in place of --steps. Each is --dupe-factor passes over the text.",
    )
    tokens: Count | None = Field(
        None, ge=1, description="Tokens to train on, such as 500M or 2B, in place of --steps."
    )
    target_accuracy: float | None = Field(
        None, gt=0, le=1, description="Stop once held-out masked-LM accuracy reaches this, such as 0.72."
    )
    batch_size: int = Field(32, ge=1, le=1 << 20, description="Examples in one optimizer step, over all devices.")
    optimizer: Annotated[Literal["adamw", "stableadamw", "lamb", "muon"], AnyCase] = Field(
        "adamw", description="The update rule."
    )
    learning_rate: float | None = Field(
        None, gt=0, description="Peak rate. Default: by optimizer and model width, and lower from a checkpoint."
    )
    schedule: Annotated[Literal["polynomial", "cosine", "wsd"], AnyCase] = Field(
        "polynomial", description="The rate after the warm-up. wsd holds it stable, and decays at the end."
    )
    warmup_steps: int | None = Field(None, ge=0, description="Default: a tenth of the steps, at most 10,000.")
    warmup_tokens: Count | None = Field(None, ge=0, description="In place of --warmup-steps.")
    decay_steps: int | None = Field(
        None, ge=0, description="For wsd; 0 ends while stable. Default: a tenth of the steps."
    )
    decay_tokens: Count | None = Field(None, ge=0, description="In place of --decay-steps.")
    decay_shape: Annotated[Literal["linear", "1-sqrt"], AnyCase] = Field("linear", description="Of wsd's decay.")
    final_rate_share: float = Field(0.0, ge=0, le=1, description="Share of the peak rate at which a decay ends.")
    start_warmup_step: int = Field(0, description="Step at which the warm-up starts; below 0, partway up.")
    poly_power: float = Field(1.0, ge=0, description="Power of the polynomial decay: 1 is linear, 0 is none.")
    beta1: float = Field(0.9, ge=0, lt=1, description="Decay of the gradient's running mean.")
    beta2: float = Field(0.999, ge=0, lt=1, description="Decay of the squared gradient's running mean.")
    epsilon: float = Field(1e-6, gt=0, description="Added to the update's divisor.")
    bias_correction: bool = Field(True, description="Correct the running means' start. BERT and ALBERT did not.")
    weight_decay: float = Field(0.01, ge=0, description="Decoupled decay of all but biases and norms.")
    max_grad_norm: float = Field(1.0, ge=0, description="Clip the whole batch's gradient to this norm; 0 for never.")

    @property
    def has_stable_phase(self) -> bool:
        """Whether the rate stays at its peak for a time, during which the run can be made longer."""
        return self.schedule == "wsd"

    def _check_run_length(self) -> None:
        for rivals in _RIVAL_LENGTHS:
            if len(given := [Setting(name) for name in rivals if getattr(self, name) is not None]) > 1:
                raise SettingError(Phrase("{} and {} both set the length.", *given), "Give one of them.")
        for name, schedule in _OF_ONE_SCHEDULE.items():
            if self.budget and schedule == "wsd" and "schedule" not in self.model_fields_set:
                continue  # A budget chooses that schedule.
            if self.schedule != schedule and getattr(self, name) != OptimizerSettings.model_fields[name].default:
                cause = Phrase("{} is for {schedule}.", Setting(name), schedule=schedule)
                raise SettingError(cause, "Give that, or leave it out.")
        if self.epochs or self.tokens or self.budget:
            return  # The steps depend on the data, so `lengths_over` checks the rest.
        steps = self.steps or DEFAULT_STEPS
        for name in ("warmup_steps", "start_warmup_step", "decay_steps"):
            if (value := getattr(self, name) or 0) > steps:
                raise SettingError(Phrase("{} is more than the {} steps.", Setting(name, value), steps), "Lower it.")

    def lengths_over(self, epoch_rows: int, tokens_per_example: Fraction) -> Lengths:
        """Return the lengths in steps on data of this size, whether they were given in steps, epochs or tokens."""

        def in_steps(steps: int | None, tokens: int | None) -> int | None:
            if steps is not None or tokens is None:  # Both are set only where a budget has changed the steps.
                return steps
            return math.ceil(tokens / tokens_per_example / self.batch_size)

        steps = in_steps(self.steps, self.tokens) or DEFAULT_STEPS
        if self.epochs:
            steps = math.ceil(Fraction(str(self.epochs)) * epoch_rows / self.batch_size)
        warmup, decay = in_steps(self.warmup_steps, self.warmup_tokens), in_steps(self.decay_steps, self.decay_tokens)
        if (needed := max((warmup or 0) + (decay or 0), self.start_warmup_step)) > steps:
            length = Phrase("{epochs} {:g}", self.epochs) if self.epochs else "The run"
            parts = "and the decay need" if decay else "needs"
            raise InputError(
                Phrase("{} is {:,} steps, and the warm-up {} {:,}.", length, steps, parts, needed), "Lower it."
            )
        return Lengths(steps, warmup, decay)


class ExecutionSettings(DeviceSettings):
    """How a run is carried out, and not what it computes. These may change when it resumes."""

    processes: int | None = Field(
        None, ge=1, le=1024, description="Processes to start on this machine. Default: one for each GPU, or one."
    )
    micro_batch_size: int | None = Field(
        None, ge=1, description="Examples on a device at once; gradients add up. Default: found to fit its memory."
    )
    precision: Precision = Field(
        "auto", description="auto: bf16 where the hardware has it, fp16 on a V100 or a T4, else fp32."
    )
    compile: bool | None = Field(
        None,
        description="Fuse the layers with torch.compile. Default: on a GPU, for a run that repays it.",
    )
    activation_checkpointing: bool = Field(False, description="Save memory by computing each layer twice.")
    log_every: int = Field(10, ge=1, description="Steps between lines of metrics.jsonl.")
    eval_every: int | None = Field(
        None,
        ge=1,
        description=f"Steps between evaluations, besides the first and the last. Default: {USUAL_EVAL_EVERY}, and a "
        "shorter run also scores a part of the split at each tenth of its steps.",
    )
    max_eval_examples: int | None = Field(
        None, ge=1, description="Score only the first so many examples of a held-out split. Default: all."
    )
    save_every: int = Field(1000, ge=1, description="Steps between checkpoints.")
    keep_every: int | None = Field(None, ge=1, description="Also keep a checkpoint for good every so many steps.")
    keep_checkpoints: int = Field(2, ge=1, description="Keep the last so many checkpoints, and the best.")
    max_time: Seconds | None = Field(
        None, gt=0, description="Save and stop after this long: seconds, or as in 90m, 3h45m or 1-12:00:00."
    )
    max_bad_steps: int = Field(
        10, ge=1, description="Stop at so many steps in a row whose loss is not finite. Fewer are skipped."
    )
    peak_tflops: float | None = Field(
        None, gt=0, description="One device's peak, for FLOPs utilisation. Default: known for common GPUs."
    )
    allow_changes: bool = Field(False, description="Resume although the length or the optimizer's rates have changed.")


class TrainingSettings(CardSettings, ExecutionSettings, OptimizerSettings, ModelSettings, SeedSetting):
    """The settings that `train` and `run` share."""

    mask_shares: MaskShares | None = Field(
        None,
        description="For dynamic data, the percentages that become [MASK], random or stay. Default: 80/10/10.",
    )
    start_length: int | None = Field(
        None, ge=5, description="For dynamic data, cut examples to this at first. They are whole from halfway on."
    )
    vocab_sample: int | None = Field(
        None,
        ge=16,
        description="Train against a batch's answers and about so many other tokens. Default: the whole vocabulary.",
    )
    eval_datasets: Locations = Field([], description="Further datasets to score from step 0 on, and not to train on.")
    probe: Location | None = Field(
        None, description="A labelled file, on which a frozen probe is scored as it trains."
    )
    probe_options: Locations = Field([], description="How to read it: settings of `probe`, such as label_field=topic.")

    @property
    def has_batch_size(self) -> bool:
        """False while `batch_size` is yet to be chosen by a budget, or taken from the parent of a branch."""
        return "batch_size" in self.model_fields_set or not (self.budget or self.branch_from)

    @property
    def needs_counts(self) -> bool:
        """Whether the run depends on how often each token occurs in its data."""
        return self.initialisation == "counts" or bool(self.vocab_sample)

    @property
    def probe_settings(self) -> TaskSettings:
        return TaskSettings.of_options(self.probe_options)

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        if self.probe_options and self.probe_settings and not self.probe:
            raise SettingError(Phrase("{probe_options} are for {probe}."), "Give that, or leave them out.")
        self._check_model()
        self._check_run_length()
        return self


class TrainSettings(TrainingSettings):
    """All settings of `train` but its output folder, which the service chooses for a job."""

    dataset: Annotated[
        Location | Annotated[list[Location], Field(min_length=1)], BeforeValidator(_as_one_or_several)
    ] = Field(description="A folder that `maskmill prepare` wrote, or its URL. Several are mixed.")
    weights: list[Annotated[float, Field(gt=0)]] = Field(
        [], description="Each dataset's share of the tokens. Default: by size."
    )
    temperature: float | None = Field(
        None, gt=0, description="In place of --weights: shares go as size to the power 1/T, so more is more even."
    )
    mask_prob: float | None = Field(
        None, gt=0, le=1, description="For dynamic data, the share of tokens to predict. Default: the dataset's."
    )
    follow: bool = Field(
        False, description="Start on a dataset that is still being prepared, and wait for its shards."
    )

    @property
    def can_stream(self) -> bool:
        """Whether nothing about the run depends on the size of its data."""
        in_steps = not (self.epochs or self.tokens or self.warmup_tokens or self.decay_tokens)
        return in_steps and len(self.datasets) == 1 and not (self.needs_counts or self.budget)

    @property
    def datasets(self) -> list[str]:
        return [self.dataset] if isinstance(self.dataset, str) else self.dataset

    @model_validator(mode="after")
    def _check_mix(self) -> Self:
        if self.weights and self.temperature:
            raise SettingError(Phrase("{weights} and {temperature} both set the shares."), "Give one of them.")
        if self.weights and len(self.weights) != len(self.datasets):
            cause = Phrase("{weights} has {} for {} datasets.", len(self.weights), len(self.datasets))
            raise SettingError(cause, "Give one for each.")
        return self


class TrainSpec(TrainSettings, OutputSettings):
    """What `train` does: train on the prepared `dataset`, and keep the run in `out`. The same spec resumes it."""


class EvalSpec(DeviceSettings, DatasetSetting):
    """What `evaluate` scores: the model `checkpoint`, on one split of the prepared `dataset`."""

    checkpoint: Location = Field(description="A run, a checkpoint in any format, or a hub name.")
    model: Location | None = Field(None, description="Its config file. Default: the one beside it.")
    split: SplitName = Field("eval", description="The split to score.")
    batch_size: int = Field(32, ge=1, description="Examples in memory at once. It does not change the result.")
    max_examples: int | None = Field(None, ge=1, description="Score only the first so many. Default: all.")
    precision: Precision = Field("fp32", description="auto: as in training.")


class DoctorSpec(DeviceSettings):
    """What `doctor` checks: this machine, for a run with these settings."""

    precision: Precision = Field("auto", description="auto: as in training.")
    compile: bool = Field(False, description="Compile the trial steps too, which takes a minute or two.")


class ExportSpec(CardSettings, CasingSettings, OutputSettings):
    """What `export` converts: the checkpoint `source`, of any format, into the Hugging Face folder `out`."""

    source: Location = Field(description="A run, a checkpoint in any format, or a hub name.")
    model: Location | None = Field(None, description="Its config file. Default: the one beside it.")
    tokenizer: Location | None = Field(None, description="Its tokenizer. Default: the one beside it, if any.")
    best: bool = Field(False, description="Take the run's checkpoint with the lowest held-out loss.")
