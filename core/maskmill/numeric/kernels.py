"""How our Numba kernels are compiled: cached on disk, and without the GIL so that threads run them in parallel.

A kernel checks no bounds. With NUMBA_BOUNDSCHECK=1, as in `make test-bounds`, an index outside its array raises
IndexError.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from maskmill.numeric import callees
from maskmill.numeric.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that works in its caller's arrays.

    It cannot allocate. In return Numba leaves out reference counting, whose atomic operations on every array
    argument would cost more than the work in an inner loop.
    """
    return _compile(function)


def inlined(function: Function) -> Function:
    """Compile a small helper into the kernels that call it, where passing arrays would cost more than its work."""
    return _compile(function, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    compiled = callees.Kernel(function, {}, {"nogil": True, "error_model": "numpy", "_nrt": False, **options})
    with contextlib.suppress(RuntimeError):  # Neither the package's folder nor the user's cache is writable.
        compiled._cache = KernelCache(function, compiled_by=(__file__, callees.__file__))
    return cast(Function, compiled)


# The intrinsics below are for kernels only, which call them without the first argument. They take contiguous arrays.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any, index: int, count: Any) -> Any:
    """Return a pointer into the array that is argument `index`, at the offset that is the next argument.

    Numba checks no raw pointers. So where it checks bounds, we check that `count` elements are there to be used.
    """
    array = context.make_array(signature.args[index])(context, builder, arguments[index])
    if context.enable_boundscheck and count is not None:
        limit = builder.add(array.nitems, cgutils.intp_t(1))
        cgutils.do_boundscheck(context, builder, count, limit)
        cgutils.do_boundscheck(context, builder, arguments[index + 1], builder.sub(limit, count))
    return builder.gep(array.data, [arguments[index + 1]])


@_intrinsic
def load_uint64(typing_context: Any, data: Any, offset: Any) -> Any:
    """Return eight bytes of a uint8 array, as a little-endian number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 0, cgutils.intp_t(8))
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(data, numba.int64), generate


@_intrinsic
def copy(typing_context: Any, target: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    """Do `target[at:at + count] = source[start:start + count]`. The two ranges may overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = [_address(context, builder, signature, arguments, index, arguments[4]) for index in (0, 2)]
        cgutils.raw_memmove(builder, *addresses, arguments[4], target.dtype.bitwidth // 8)
        return context.get_dummy_value()

    if target.dtype != source.dtype:
        return None
    return numba.void(target, numba.int64, source, numba.int64, numba.int64), generate


@_intrinsic
def prefetch(typing_context: Any, data: Any, offset: Any) -> Any:
    """Start loading `data[offset]` into the processor's cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = _address(context, builder, signature, arguments, 0, count=None)  # Any address is harmless here.
        address = builder.bitcast(element, cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # To read, into all levels of cache, as data.
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *flags])
        return context.get_dummy_value()

    return numba.void(data, numba.int64), generate


@_intrinsic
def bytes_between(typing_context: Any, data: Any, offset: Any, low: Any, high: Any) -> Any:
    """Return an int64 whose bit `i` says whether `low <= data[offset + i] <= high`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, lanes = ir.VectorType(ir.IntType(8), 64), ir.VectorType(ir.IntType(32), 64)

        def repeated(byte: Any) -> Any:
            first = builder.insert_element(vector(None), byte, cgutils.int32_t(0))
            return builder.shuffle_vector(first, first, lanes(None))

        address = _address(context, builder, signature, arguments, 0, cgutils.intp_t(64))
        block = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
        above = builder.icmp_unsigned(">=", block, repeated(arguments[2]))
        below = builder.icmp_unsigned("<=", block, repeated(arguments[3]))
        return builder.bitcast(builder.and_(above, below), ir.IntType(64))

    return numba.int64(data, numba.int64, numba.uint8, numba.uint8), generate


@_intrinsic
def lowest_bit(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest bit that is set in an int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return numba.int64(numba.int64), generate
