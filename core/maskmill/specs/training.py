"""The settings of `train`, `eval` and `run`."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from maskmill.specs import AnyCase, DatasetSetting, Location, OutputSettings, SeedSetting, Spec, SplitName
from maskmill.specs.data import AlgorithmSetting, PipelineSettings


class DeviceSettings(Spec):
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = Field("auto", description="auto: CUDA if present.")


class TrainingSettings(DeviceSettings, SeedSetting):
    model: Location | None = Field(
        None, description="tiny, mini, small, medium, base, large, or a config.json. Default: tiny."
    )
    init_checkpoint: Location | None = Field(
        None, description="Start from these weights: a run, a Hugging Face folder or a hub name."
    )
    steps: int = Field(1000, ge=1, description="Optimizer steps.")
    batch_size: int = Field(32, ge=1, le=1 << 20, description="Examples in one optimizer step.")
    micro_batch_size: int | None = Field(
        None, ge=1, description="Examples in memory at once; gradients add up. Default: 16,384 tokens' worth."
    )
    learning_rate: float | None = Field(
        None, gt=0, description="Peak rate. Default: from the model's width, or 5e-5 from a checkpoint."
    )
    warmup_steps: int | None = Field(None, ge=0, description="Default: a tenth of the steps, at most 10,000.")
    weight_decay: float = Field(0.01, ge=0, description="Decoupled decay of all but biases and norms.")
    max_grad_norm: float = Field(1.0, gt=0, description="Clip the gradient to this norm.")
    dropout: float | None = Field(None, ge=0, lt=1, description="Default: the model's own, 0.1 for the named sizes.")
    precision: Annotated[Literal["auto", "fp32", "bf16"], AnyCase] = Field(
        "auto", description="auto: bf16 where the hardware has it."
    )
    log_every: int = Field(10, ge=1, description="Steps between lines of metrics.jsonl.")
    eval_every: int | None = Field(None, ge=1, description="Steps between evaluations. Default: first and last only.")

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        if self.model and self.init_checkpoint:
            raise ValueError("--init-checkpoint already fixes the model. Leave --model out")
        if self.warmup_steps is not None and self.warmup_steps > self.steps:
            raise ValueError(f"--warmup-steps {self.warmup_steps} is more than --steps {self.steps}. Lower it")
        return self


class TrainSpec(TrainingSettings, OutputSettings, DatasetSetting):
    pass


class EvalSpec(DeviceSettings, DatasetSetting):
    checkpoint: Location = Field(description="A run, a Hugging Face folder or a hub name.")
    split: SplitName = Field("eval", description="The split to score.")
    batch_size: int = Field(32, ge=1, description="Examples in memory at once. It does not change the result.")
    max_examples: int | None = Field(None, ge=1, description="Score only the first so many. Default: all.")
    precision: Annotated[Literal["auto", "fp32", "bf16"], AnyCase] = Field(
        "fp32", description="auto: bf16 where the hardware has it."
    )


class RunSpec(AlgorithmSetting, TrainingSettings, PipelineSettings, OutputSettings):
    tokenizer: Location | None = Field(
        None,
        description="Use this tokenizer. Default: that of --init-checkpoint, dna6 for dnabert, or else a new one.",
    )
    vocab_size: int = Field(30_000, ge=16, le=2_000_000, description="Most tokens in a new vocabulary.")
