"""How our Numba kernels are compiled: cached on disk, and without the GIL so that threads run them in parallel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from maskmill.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that works in its caller's arrays.

    It cannot allocate. In return Numba leaves out reference counting, whose atomic operations on every array
    argument would cost more than the work in an inner loop.
    """
    return _compile(function)


def inlined(function: Function) -> Function:
    """A kernel's helper in an inner loop, where passing arrays by value would cost more than its work."""
    return _compile(function, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    options.update(nogil=True, error_model="numpy", _nrt=False)
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
        return cast(Function, numba.njit(function, **options))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, index: int) -> Any:
    """Of the element that the arguments `index` (an array) and `index + 1` (an offset) name."""
    array = context.make_array(signature.args[index])(context, builder, arguments[index])
    return builder.gep(array.data, [arguments[index + 1]])


def _load_uint64(typing_context: Any, data: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 0)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(data, numba.int64), generate


def _copy(typing_context: Any, target: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = [_address(context, builder, signature, arguments, index) for index in (0, 2)]
        cgutils.raw_memmove(builder, *addresses, arguments[4], target.dtype.bitwidth // 8)
        return context.get_dummy_value()

    if target.dtype != source.dtype:
        return None
    return numba.void(target, numba.int64, source, numba.int64, numba.int64), generate


# These two are for kernels only. They take contiguous arrays and check no bounds.
# load_uint64(data, offset): eight bytes of a uint8 array, little-endian.
load_uint64: Callable[[Array, Any], Any] = intrinsic(_load_uint64)
# copy(target, at, source, start, count): target[at:at + count] = source[start:start + count].
copy: Callable[[Array, Any, Array, Any, Any], None] = intrinsic(_copy)
