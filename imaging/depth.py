"""Moves unsigned samples between full scales, such as 4 bits and 8."""

import numpy as np

from .source import Samples


def rescale(samples: Samples, old_white: int, new_white: int) -> Samples:
    """In the smallest type that holds `new_white`. Widening and narrowing again loses nothing."""
    dtype = np.min_scalar_type(new_white)
    if old_white == new_white:
        return samples.astype(dtype, copy=False)
    levels = np.arange(old_white + 1, dtype=np.uint64)
    table = ((levels * new_white + old_white // 2) // old_white).astype(dtype)
    return table[np.minimum(samples, old_white)]


def widen(samples: Samples, bits: int) -> Samples:
    """To the full scale of 8 bits, or of 16 if `bits` is more than 8."""
    if bits <= 8:
        return rescale(samples, 2**bits - 1, 255)
    return rescale(samples, 2**bits - 1, 65535)


def type_for(bits: int) -> np.dtype[np.unsignedinteger]:
    """The type of what `widen` returns."""
    return np.min_scalar_type(2**bits - 1)
