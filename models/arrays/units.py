"""Turns a restored image back into samples of the input's own type and units."""

import math

import numpy as np
from numpy.typing import NDArray

from .planes import Mask
from .window import Samples, Window

_BAND_SAMPLES = 100_000  # temporaries of this size stay in the cache
_SQUARE = 16  # the side of the areas whose sums are compared
# Rounding may move the sums of such areas by this share of their light. It moves those of a
# photograph ten times less, and those of a few photons a pixel ten times more.
_HARMLESS_ROUNDING = 0.02


def in_own_units(
    restored: NDArray[np.float32],
    samples: Samples,
    like: Samples,
    window: Window,
    *,
    strength: float,
    holes: Mask | None,
    no_data: float | None,
    keep_sums: bool,
) -> tuple[Samples, float]:
    """The result, in the shape of `like`, and the RMS of what was removed, in the window's units.

    What was left alone stays exact, and `holes` are filled at any `strength`. With `keep_sums`,
    whole numbers are rounded so as to keep local sums, if plain rounding would change them.
    """
    result = np.empty(like.shape, like.dtype)
    keep_sums = keep_sums and rounding_changes_sums(restored, samples, window)
    squares = 0.0
    step = _SQUARE * (1 + _BAND_SAMPLES // (_SQUARE * samples[0].size))
    for top in range(0, len(samples), step):
        rows = slice(top, top + step)
        unit = restored[rows]
        before = samples[rows]
        removed = window.normalise(before) - unit
        if holes is not None:
            removed[holes[rows]] = 0
        if strength < 1:
            unit += (1 - strength) * removed
        if keep_sums:
            unit = window.normalise(_round_keeping_sums(unit * window.span + window.low))
        after = window.denormalise(unit, before)
        keep = (removed == 0) | (strength == 0)
        if holes is not None:
            keep &= ~holes[rows]
        if no_data is not None:
            keep |= after == no_data
        np.copyto(after, before, where=keep)
        result[rows] = after
        squares += float(np.square(removed, out=removed).sum())
    return result, math.sqrt(squares / samples.size)


def rounding_changes_sums(restored: NDArray[np.float32], samples: Samples, window: Window) -> bool:
    """Whether the picture is a few counts above its darkest, so that fractions are its signal."""
    if samples.dtype.kind not in "iu" or min(samples.shape[:2]) < _SQUARE:
        return False
    stride = _SQUARE * (1 + max(samples.shape[:2]) // (32 * _SQUARE))
    squares = np.lib.stride_tricks.sliding_window_view(restored, (_SQUARE, _SQUARE), (0, 1))
    values = squares[::stride, ::stride] * window.span + window.low
    shifts = (values.round() - values).mean((3, 4))
    light = values.mean() - float(samples[::3, ::3].min())
    return bool(np.abs(shifts).mean() > _HARMLESS_ROUNDING * light)


def _round_keeping_sums(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Each pixel's rounding error is carried to the next, on a path that winds down four rows."""
    height, width, channels = values.shape
    padded = np.pad(values, [(0, -height % 4), (0, 0), (0, 0)])
    strips = padded.reshape(-1, 4, width, channels).swapaxes(1, 2).astype(np.float64)
    strips[:, 1::2] = strips[:, 1::2, ::-1].copy()
    sums = strips.reshape(-1, channels).cumsum(0).round()
    strips = np.diff(sums, axis=0, prepend=0).reshape(strips.shape)
    strips[:, 1::2] = strips[:, 1::2, ::-1].copy()
    return strips.swapaxes(1, 2).reshape(padded.shape)[:height]
