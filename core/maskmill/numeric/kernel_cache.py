"""Numba's cache on disk, keyed by all that goes into a kernel's machine code.

Numba compiles the functions that a kernel calls, and the constants that it reads, into the kernel. Its own key covers
only the kernel's file, so a change elsewhere would leave the old code in use.
"""

import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba.core import config
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys


class _Files(CompileResultCacheImpl):  # type: ignore[misc]
    def get_filename_base(self, fullname: str, abiflags: str) -> Any:
        """Give code with bounds checks files of its own. Numba would take either kind of code for the other."""
        return super().get_filename_base(f"{fullname}.checked" if config.BOUNDSCHECK else fullname, abiflags)


class KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Files

    def __init__(self, function: Callable[..., Any], compiled_by: Sequence[str]) -> None:
        """`compiled_by` are the files that hold the compiler's options and the intrinsics."""
        super().__init__(function)
        self._function = function
        # Read now, as a file that is edited later is not the one that this process runs.
        self._sources = b"".join(map(_digest_of_file, (function.__code__.co_filename, *compiled_by)))

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Load cached code with only Numba's runtime. Numba would load its whole compiler, for most of a second."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Add our digest to Numba's key. It is asked for at the first call, when all of the kernel's names exist."""
        digest = hashlib.sha256(b"\0".join(self._ingredients(seen=set())))
        return (*super()._index_key(signature, codegen), digest.hexdigest())

    def _ingredients(self, seen: set["KernelCache"]) -> Iterator[bytes]:
        """Yield the sources and the constants of this kernel, and of all kernels that it reaches."""
        seen.add(self)
        yield self._sources
        for value in _outside_values(self._function):
            if isinstance(called := getattr(value, "_cache", None), KernelCache):
                if called not in seen:
                    yield from called._ingredients(seen)
            elif isinstance(value, np.ndarray):
                yield repr((value.dtype, value.shape)).encode() + value.tobytes()
            elif isinstance(value, int | float | str | bytes | tuple | np.generic):
                yield repr(value).encode()
            elif hasattr(value, "_fields"):  # A named tuple's fields are compiled to positions.
                yield repr(value._fields).encode()


@functools.cache
def _digest_of_file(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _outside_values(function: Callable[..., Any]) -> list[Any]:
    """Return the globals that a function names, the attributes of modules that it names, and its arguments' types."""
    names = list(_names_in(function.__code__))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [vars(value) for value in values if isinstance(value, ModuleType)]
    attributes = [module[name] for module in modules for name in names if name in module]
    return [*values, *attributes, *function.__annotations__.values()]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
