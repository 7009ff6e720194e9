"""Counter-based random numbers (SplitMix64), so that no library upgrade changes a dataset or a batch.

A stream is a uint64 key. `derive` makes the key of a sub-stream, and a kernel draws from a one-element counter
array that starts at a key.
"""

import hashlib
from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def stream(*path: int | str | np.uint64) -> np.uint64:
    """Return the key of the stream with this name, such as `stream(seed, "masks", epoch)`."""
    name = "/".join(map(str, path)).encode()
    return np.uint64(int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), "little"))


def keys(parent: np.uint64, indices: Array) -> Array:
    """Return `derive(parent, index)` for each index. Distinct indices give distinct keys."""
    derived = indices.astype(np.uint64)
    _derive_each(parent, derived)
    return derived


def permutation(key: np.uint64, size: int) -> Array:
    """Return the numbers below `size` in an order that depends on `key` alone."""
    return np.argsort(keys(key, np.arange(size)))


@inlined
def mix(value: Any) -> Any:
    """Scramble a uint64, one to one."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def derive(parent: Any, index: Any) -> Any:
    """Return the key of sub-stream `index` of the stream `parent`."""
    return mix(parent + _GOLDEN * (np.uint64(index) + np.uint64(1)))


@kernel
def _derive_each(parent: Any, values: Array) -> None:
    """Replace each index in `values` [count] with its key."""
    for i in range(len(values)):
        values[i] = derive(parent, values[i])


@inlined
def uniform(counter: Array) -> Any:
    """Draw a float in [0, 1), and advance `counter` [1]."""
    counter[0] += _GOLDEN
    return np.int64(mix(counter[0]) >> np.uint64(11)) * 2.0**-53


@inlined
def below(counter: Array, bound: int) -> int:
    """Draw an integer in [0, bound), and advance `counter` [1]."""
    return int(uniform(counter) * bound)
