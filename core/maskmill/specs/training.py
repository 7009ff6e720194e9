"""The settings of `train`, `eval` and `run`."""

import math
import re
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from maskmill.errors import InputError
from maskmill.specs import AnyCase, DatasetSetting, Location, OutputSettings, SeedSetting, Spec, SplitName, flag_of
from maskmill.specs.data import AlgorithmSetting, PipelineSettings

DEFAULT_STEPS = 1000
Precision = Annotated[Literal["auto", "fp32", "bf16", "fp16"], AnyCase]
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def _as_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text, number = value.lower().replace(" ", ""), r"\d+(?:\.\d+)?"
    if re.fullmatch(number, text):
        return float(text)
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        return sum(int(part) * unit for part, unit in zip(clock.groups("0"), _SECONDS.values(), strict=True))
    if re.fullmatch(f"({number}[dhms])+", text):
        return sum(float(part) * _SECONDS[unit] for part, unit in re.findall(f"({number})([dhms])", text))
    raise ValueError("not a length of time. Write seconds, 90m, 3h45m or 1-12:00:00")


class DeviceSettings(Spec):
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = Field("auto", description="auto: CUDA if present.")


class ModelSettings(Spec):
    model: Location | None = Field(
        None,
        description="tiny, mini, small, medium, base or large; the same after albert- or roberta-; or a config.json. "
        "Default: tiny.",
    )
    init_checkpoint: Location | None = Field(
        None, description="Start from these weights: a run, a checkpoint, a Hugging Face folder or a hub name."
    )
    grow_vocab: bool = Field(False, description="Add rows to --init-checkpoint for tokens that the data has added.")
    grow_positions: bool = Field(False, description="Extend --init-checkpoint's positions to the data's length.")
    dropout: float | None = Field(None, ge=0, lt=1, description="Default: the model's own.")

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.model and self.init_checkpoint:
            raise ValueError("--init-checkpoint already fixes the model. Leave --model out")
        if (self.grow_vocab or self.grow_positions) and not self.init_checkpoint:
            raise ValueError("--grow-vocab and --grow-positions enlarge trained weights. Give --init-checkpoint")
        return self


class OptimizerSettings(Spec):
    steps: int | None = Field(None, ge=1, description=f"Optimizer steps. Default: {DEFAULT_STEPS}.")
    epochs: float | None = Field(None, gt=0, le=1e9, description="Passes over the dataset, in place of --steps.")
    target_accuracy: float | None = Field(
        None, gt=0, le=1, description="Stop once held-out masked-LM accuracy reaches this, such as 0.72."
    )
    batch_size: int = Field(32, ge=1, le=1 << 20, description="Examples in one optimizer step, over all devices.")
    optimizer: Annotated[Literal["adamw", "lamb"], AnyCase] = Field("adamw", description="The update rule.")
    learning_rate: float | None = Field(
        None, gt=0, description="Peak rate. Default: by optimizer and model width, and lower from a checkpoint."
    )
    warmup_steps: int | None = Field(None, ge=0, description="Default: a tenth of the steps, at most 10,000.")
    start_warmup_step: int = Field(0, description="Step at which the warm-up starts; below 0, partway up.")
    poly_power: float = Field(1.0, ge=0, description="Power of the rate's decay: 1 is linear, 0 is none.")
    beta1: float = Field(0.9, ge=0, lt=1, description="Decay of the gradient's running mean.")
    beta2: float = Field(0.999, ge=0, lt=1, description="Decay of the squared gradient's running mean.")
    epsilon: float = Field(1e-6, gt=0, description="Added to the update's divisor.")
    bias_correction: bool = Field(True, description="Correct the running means' start. BERT and ALBERT did not.")
    weight_decay: float = Field(0.01, ge=0, description="Decoupled decay of all but biases and norms.")
    max_grad_norm: float = Field(1.0, ge=0, description="Clip the whole batch's gradient to this norm; 0 for never.")

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("--steps and --epochs both set the length. Give one of them")
        steps = self.steps or DEFAULT_STEPS
        for name in () if self.epochs else ("warmup_steps", "start_warmup_step"):
            if (getattr(self, name) or 0) > steps:
                raise ValueError(f"{flag_of(name)} {getattr(self, name)} is more than the {steps} steps. Lower it")
        return self

    def steps_over(self, epoch_rows: int) -> int:
        """The run's length on a dataset of so many examples."""
        if not self.epochs:
            return self.steps or DEFAULT_STEPS
        steps = math.ceil(Fraction(str(self.epochs)) * epoch_rows / self.batch_size)
        if (needed := max(self.warmup_steps or 0, self.start_warmup_step)) > steps:
            raise InputError(
                f"--epochs {self.epochs:g} is {steps:,} steps, and the warm-up needs {needed:,}. Lower it."
            )
        return steps


class ExecutionSettings(DeviceSettings):
    """How a run is carried out, and not what it computes. These may change when it resumes."""

    processes: int | None = Field(
        None, ge=1, le=1024, description="Processes to start on this machine. Default: one for each GPU, or one."
    )
    micro_batch_size: int | None = Field(
        None, ge=1, description="Examples on a device at once; gradients add up. Default: found to fit its memory."
    )
    precision: Precision = Field("auto", description="auto: bf16 where the hardware has it, else fp32.")
    compile: bool = Field(False, description="Fuse each layer's dense part with torch.compile.")
    activation_checkpointing: bool = Field(False, description="Save memory by computing each layer twice.")
    log_every: int = Field(10, ge=1, description="Steps between lines of metrics.jsonl.")
    eval_every: int = Field(1000, ge=1, description="Steps between evaluations, besides the first and the last.")
    save_every: int = Field(1000, ge=1, description="Steps between checkpoints.")
    keep_checkpoints: int = Field(2, ge=1, description="Keep the last so many checkpoints, and the best.")
    max_time: Annotated[float, BeforeValidator(_as_seconds)] | None = Field(
        None, gt=0, description="Save and stop after this long: seconds, or as in 90m, 3h45m or 1-12:00:00."
    )
    max_bad_steps: int = Field(
        10, ge=1, description="Stop at so many steps in a row whose loss is not finite. Fewer are skipped."
    )
    peak_tflops: float | None = Field(
        None, gt=0, description="One device's peak, for FLOPs utilisation. Default: known for common GPUs."
    )
    allow_changes: bool = Field(False, description="Resume although the length or the optimizer's rates have changed.")


class TrainingSettings(ExecutionSettings, OptimizerSettings, ModelSettings, SeedSetting):
    pass


class TrainSettings(TrainingSettings, DatasetSetting):
    pass


class TrainSpec(TrainSettings, OutputSettings):
    pass


class EvalSpec(DeviceSettings, DatasetSetting):
    checkpoint: Location = Field(description="A run, a checkpoint, a Hugging Face folder or a hub name.")
    split: SplitName = Field("eval", description="The split to score.")
    batch_size: int = Field(32, ge=1, description="Examples in memory at once. It does not change the result.")
    max_examples: int | None = Field(None, ge=1, description="Score only the first so many. Default: all.")
    precision: Precision = Field("fp32", description="auto: bf16 where the hardware has it.")


class RunSpec(AlgorithmSetting, TrainingSettings, PipelineSettings, OutputSettings):
    tokenizer: Location | None = Field(
        None,
        description="Use this tokenizer. Default: that of --init-checkpoint, dna6 for dnabert, or else a new one.",
    )
    vocab_size: int = Field(30_000, ge=16, le=2_000_000, description="Most tokens in a new vocabulary.")
