"""Maps samples of any type and range to the networks' 0-1 scale, and back to their own units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[Any]

_BYTE_SCALE = 255.0  # white in floats is usually 1, or this
_OVERSHOOT = 1 / 4  # of a scale: how far noise and sharpening may take data beyond it
_FILLED = 1 / 8  # data that covers less of its scale than this is stretched
_FLOAT_USES_SCALE = 1 / 32  # floats that cover less of a usual scale are in some other unit
_DIM = 32  # bytes that stay below this look black until they are stretched
_RUN = 64  # pixels in one local mean, which reduces white noise eightfold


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


def has_fixed_window(plane: Samples, full_scale: float | None) -> bool:
    """Whether these are bytes that are meant to be seen as they are, and not a few counts."""
    if plane.dtype.itemsize > 1 or full_scale is not None:
        return False
    return plane.dtype != np.uint8 or plane[::8, ::8].max() >= _DIM or plane.max() >= _DIM


def choose_window(planes: Sequence[Samples], full_scale: float | None = None) -> Window:
    """The window for planes of (height, width, channels) that hold only valid samples.

    Data that fills its type's usual scale keeps it. Faint, offset or oddly scaled data is
    stretched, so that it is denoised as well as the same picture in 8 bits.
    """
    dtype = planes[0].dtype
    if dtype.kind == "b":
        return Window(0, 1, 1)
    if any(has_fixed_window(plane, full_scale) for plane in planes):
        return Window(np.iinfo(dtype).min, 255, 255)
    least = min(float(plane.min()) for plane in planes)
    most = max(float(plane.max()) for plane in planes)
    darkest, brightest = _range_of_local_means(planes)
    candidates = _usual_scales(planes, least, most) if full_scale is None else [full_scale]
    fitting = (
        scale
        for scale in candidates
        if darkest > -_OVERSHOOT * scale and brightest < (1 + _OVERSHOOT) * scale
    )
    scale = next(fitting, None)
    is_float = dtype.kind == "f"
    if scale and brightest - darkest > _FILLED * scale:
        # A sensor's white, where noise is clipped and salt sits, may be below its type's.
        return Window(0, scale if is_float else most, scale)
    low, high = _without_lone_pixels(planes, least, most)
    span = high - low or 1.0
    if scale and is_float and span <= _FLOAT_USES_SCALE * scale:
        scale = None
    return Window(low, span, full_scale or scale or span)


def _usual_scales(planes: Sequence[Samples], least: float, most: float) -> Sequence[float]:
    """What white may be. Cameras put 10 to 14 bits in the low end of 16."""
    if planes[0].dtype.kind == "f":
        sample = planes[0][::4, ::4]
        are_counts = most > 1 and (sample == sample.round()).all()
        return (_BYTE_SCALE,) if are_counts else (1.0, _BYTE_SCALE)
    if least < 0:
        return []
    return [2.0 ** max(8, int(most).bit_length()) - 1]


def _range_of_local_means(planes: Sequence[Samples]) -> tuple[float, float]:
    """The picture's range, which noise hardly widens."""
    means = []
    for plane in planes:
        height, width, channels = plane.shape
        run = min(_RUN, width)
        rows = plane[:: max(1, height // 256), : width // run * run]
        means.append(rows.reshape(-1, run * channels).mean(1, dtype=np.float64))
    low, high = np.percentile(np.concatenate(means), (0.5, 99.5))
    return float(low), float(high)


def _without_lone_pixels(
    planes: Sequence[Samples], least: float, most: float
) -> tuple[float, float]:
    """The data's range, narrowed where a few hot or dead pixels would set it."""
    diagonals = [(plane[:-1, :-1], plane[1:, 1:]) for plane in planes if min(plane.shape[:2]) > 1]
    if not diagonals:
        return least, most
    low = min(float(np.maximum(*pair).min()) for pair in diagonals)
    high = max(float(np.minimum(*pair).max()) for pair in diagonals)
    if high <= low:
        return least, most
    margin = (high - low) / 2
    return max(least, low - margin), min(most, high + margin)


def _exact_float(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.result_type(dtype, np.float32)
