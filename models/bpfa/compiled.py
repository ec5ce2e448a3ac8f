"""How this package's loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Machine code that releases the GIL, so that plain threads run it side by side.

    Numba's own thread pools are left alone: they can clash with torch's OpenMP in one process.
    The code is cached beside the source, else in the user's cache folder, else not at all.
    """
    options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)
