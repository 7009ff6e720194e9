"""Whether to compile a run that was not told to, and doing without if that fails."""

import math

import torch
from torch.utils._triton import has_triton

from maskmill.data.manifest import Layout
from maskmill.events import Listener, Notice
from maskmill.model_files.architecture import Architecture
from maskmill.phrases import Phrase, first_line
from maskmill.runs.state import RunSettings
from maskmill_trainer.distributed.hardware import Hardware, is_out_of_memory
from maskmill_trainer.metrics.peak_flops import peak_tflops
from maskmill_trainer.models.compiling import uncompiled
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.setup.micro_batch import trial_loss

# These are estimates, and not measured. If compiling takes a minute or two and saves a third, this length repays it.
_LEAST_SECONDS = 300
_UNCOMPILED_SHARE_OF_PEAK = 0.2
_UNKNOWN_PEAK_TFLOPS = 100
_SECONDS_TO_LAUNCH_A_LAYER = 1e-3


def compiles_by_default(settings: RunSettings, config: Architecture, tokens: float, hardware: Hardware) -> bool:
    """Return whether a run of so many tokens is on a GPU that can compile, and long enough to repay it."""
    return hardware.is_cuda and has_triton() and repays_compiling(settings, config, tokens, peak_tflops(hardware))


def repays_compiling(settings: RunSettings, config: Architecture, tokens: float, peak: float | None) -> bool:
    """Judge by the run's size and the GPU's `peak` in TFLOP/s, and not by a clock, so that each start agrees."""
    width, layers = config.hidden_size, config.num_hidden_layers
    flops = 6 * layers * width * (4 * width + 2 * config.intermediate_size) * tokens / settings.processes
    computing = flops / (_UNCOMPILED_SHARE_OF_PEAK * (peak or _UNKNOWN_PEAK_TFLOPS) * 1e12)
    launching = settings.steps * layers * _SECONDS_TO_LAUNCH_A_LAYER  # Small models wait for the host.
    return min(max(computing, launching), settings.max_time or math.inf) >= _LEAST_SECONDS


def compiler_works(model: Model, layout: Layout, hardware: Hardware, size: int, listener: Listener) -> bool:
    """Run the compiled model both ways on a micro-batch. If that fails, warn, and leave the model uncompiled."""
    try:
        torch.autograd.backward(trial_loss(model, layout, hardware, size))
    except Exception as error:  # The compiler's stages and tools raise errors of every kind.
        if isinstance(error, RuntimeError) and is_out_of_memory(error):
            return True  # The first step will find a smaller micro-batch.
        model.compile_with(uncompiled)
        message = Phrase(
            "torch.compile failed, so the run goes on without it, more slowly: {}. {compile} saves the attempt.",
            first_line(getattr(error, "inner_exception", error)).rstrip("."),
            compile=False,
        )
        listener(Notice(message, warning=True))
        return False
    finally:
        model.zero_grad()
    return True
