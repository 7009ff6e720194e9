"""Compiling a function once, for batches of every size."""

from collections.abc import Callable
from typing import Any

import torch

Function = Callable[..., Any]
Compiler = Callable[[Function], Function]


def compiled(function: Function, backend: str | Function = "inductor") -> Function:
    """Return `function` under torch.compile. The compiler's settings hold only within its calls."""
    from torch._dynamo import config as dynamo_config  # These take a second to import.
    from torch.fx.experimental import _config as shape_config

    optimized = torch.compile(function, backend=backend, dynamic=True)

    def call(*arguments: object) -> Any:
        with (
            dynamo_config.patch(
                optimize_ddp=False,  # A layer is small enough for DDP to overlap communication with it as it is.
                specialize_float=True,  # Rates of dropout never change.
                recompile_limit=64,  # Each kind of layer of each model in the process counts toward it.
            ),
            # Sizes that happen to be equal in the first batch would else be compiled as one.
            shape_config.patch(use_duck_shape=False),  # type: ignore[attr-defined]
        ):
            return optimized(*arguments)

    return call


def uncompiled(function: Function) -> Function:
    return function
