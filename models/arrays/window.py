"""Maps samples of any type and range to the networks' 0-1 scale, and back to their own units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[Any]


@dataclass(frozen=True)
class Window:
    """`low` maps to 0 and `low + span` to 1. `peak` is the full scale, for PSNR and sigma."""

    low: float
    span: float
    peak: float

    @property
    def to_255(self) -> float:
        """Turns a level in the networks' units into one where the peak is 255."""
        return 255 * self.span / self.peak

    def normalise(self, samples: Samples) -> NDArray[np.float32]:
        unit = np.subtract(samples, self.low, dtype=_exact_float(samples.dtype))
        unit /= self.span
        return unit.astype(np.float32, copy=False)

    def denormalise(self, unit: NDArray[np.float32], original: Samples) -> Samples:
        """`unit`, which is overwritten, in the type of `original`. Only integers are clipped."""
        values = unit.astype(_exact_float(original.dtype), copy=False)
        values *= self.span
        values += self.low
        if original.dtype.kind == "f":
            limits = np.finfo(original.dtype)
            return values.clip(limits.min, limits.max, out=values).astype(
                original.dtype, copy=False
            )
        values.round(out=values)
        return values.clip(*self._integer_limits(original), out=values).astype(original.dtype)

    def _integer_limits(self, original: Samples) -> tuple[float, float]:
        if original.dtype.kind == "b":
            return 0, 1
        limits = np.iinfo(original.dtype)
        if limits.min == 0 and original.max() <= self.peak:
            return 0, min(self.peak, limits.max)  # 12 bits in a 16-bit container stay 12 bits
        return limits.min, limits.max


def choose_window(planes: Sequence[Samples], full_scale: float | None = None) -> Window:
    """The window for planes of (height, width, channels) that hold only valid samples.

    Data that fills its type's usual scale keeps it. Faint, offset or oddly scaled data is
    stretched, so that it is denoised as well as the same picture in 8 bits.
    """
    dtype = planes[0].dtype
    if dtype.kind == "b":
        return Window(0, 1, 1)
    if dtype.itemsize == 1 and full_scale is None:
        return Window(np.iinfo(dtype).min, 255, 255)
    least, most = min(float(p.min()) for p in planes), max(float(p.max()) for p in planes)
    darkest, brightest = _bulk(planes)
    if full_scale is not None:
        scales = [full_scale]
    elif dtype.kind == "f":
        scales = [1.0, 255.0]
    else:
        scales = [2.0 ** max(8, int(max(most, 0)).bit_length()) - 1] if least >= 0 else []
    scales = [s for s in scales if darkest > -s / 4 and brightest < s * 5 / 4]
    if scales and brightest - darkest > scales[0] / 8:
        # A sensor's white, where noise is clipped and salt sits, may be below its type's.
        return Window(0, scales[0] if dtype.kind == "f" else most, scales[0])
    low, high = _without_lone_pixels(planes, least, most)
    span = high - low or 1.0
    usual = scales and (dtype.kind != "f" or span > scales[0] / 32)
    return Window(low, span, full_scale or (scales[0] if usual else span))


def _bulk(planes: Sequence[Samples]) -> tuple[float, float]:
    """The range of local means, which noise hardly widens."""
    means = []
    for plane in planes:
        run = min(64, plane.shape[1])
        rows = plane[:: max(1, len(plane) // 256), : plane.shape[1] // run * run]
        means.append(rows.reshape(-1, run * plane.shape[2]).mean(1, dtype=np.float64))
    low, high = np.percentile(np.concatenate(means), (0.5, 99.5))
    return float(low), float(high)


def _without_lone_pixels(
    planes: Sequence[Samples], least: float, most: float
) -> tuple[float, float]:
    """The data's range, narrowed where a few hot or dead pixels would set it."""
    corners = [(p[:-1, :-1], p[1:, 1:]) for p in planes if min(p.shape[:2]) > 1]
    if not corners:
        return least, most
    low = min(float(np.maximum(a, b).min()) for a, b in corners)
    high = max(float(np.minimum(a, b).max()) for a, b in corners)
    if high <= low:
        return least, most
    return max(least, low - (high - low) / 2), min(most, high + (high - low) / 2)


def _exact_float(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.result_type(dtype, np.float32)
