"""A quicker way to compile a kernel that another kernel calls, which shortens the wait at the first use.

Numba would make of each such function a whole program: wrapped for Python, optimised, and turned into machine code,
once more for each constant that it is given. Yet its caller uses only its LLVM code, and optimises that again.
This leans on Numba's inner classes, so pyproject.toml admits only the versions that it has been tested with.
"""

import gc
from types import SimpleNamespace
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _CodeToLink(JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that is never run by itself."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _CalleeCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _CodeToLink(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Callee(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A compiled function. Python calls it as any of Numba's, and other kernels call its `callee`."""

    def __init__(self, function: Any, local_types: dict[str, Any], options: dict[str, Any]) -> None:
        options = {**options, "nopython": True, "no_cfunc_wrapper": True}
        self.callee = _Callee(function, local_types, {**options, "no_cpython_wrapper": True}, _CalleeCompiler)
        super().__init__(function, local_types, options)

    def compile(self, signature: Any) -> Any:
        """Compile or load the code. Looking for garbage among the compiler's many objects would only slow it."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if was_enabled:
                gc.enable()

    @property
    def _numba_type_(self) -> Any:
        return self.callee._numba_type_
