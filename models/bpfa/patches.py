"""From an image to overlapping patches and back (sections 3.1 and 5.2)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from ...config.errors import UsageError
from .compiled import compiled
from .gaps import fill_roughly
from .records import Floats, Ints, Mask, Patches

_LONGEST_SIDE = 32
_AREA = 192


@dataclass(frozen=True)
class Picture:
    """An image as a source of patches."""

    samples: Floats  # (height, width, channels) float32, contiguous; a guess where missing
    missing: Mask  # the same shape
    side: int

    @staticmethod
    def standardised(samples: Floats, missing: Mask, side: int) -> tuple["Picture", Floats, float]:
        """With zero means and unit deviation, and the (C,) means and the deviation that it had."""
        centre, variances = np.zeros((2, samples.shape[2]))
        for channel in range(samples.shape[2]):
            seen = samples[..., channel][~missing[..., channel]]
            centre[channel], variances[channel] = seen.mean(dtype=float), seen.var(dtype=float)
        centre, scale = centre.astype(np.float32), math.sqrt(variances.mean()) or 1.0
        unit = np.subtract(samples, centre, out=np.zeros(samples.shape, np.float32), where=~missing)
        unit /= scale
        if missing.any():
            fill_roughly(unit, missing)
        return Picture(unit, np.ascontiguousarray(missing), side), centre, scale

    @property
    def places(self) -> tuple[int, int]:
        """How many rows and columns a patch can start at."""
        return self.samples.shape[0] - self.side + 1, self.samples.shape[1] - self.side + 1

    def patches(self, corners: Ints) -> Patches:
        """Each channel of a patch loses its mean."""
        channels, area = self.samples.shape[2], self.side**2
        values = np.empty((len(corners), channels * area), np.float32)
        observed = np.empty(values.shape, bool)
        means, counts = np.empty((2, len(corners), channels), np.float32)
        _cut(self.samples, self.missing, corners, self.side, values, observed, means, counts)
        return Patches(values, observed, np.arange(channels + 1) * area, means, counts, corners)

    def whole(self) -> "Picture":
        """With the guesses taken as observed."""
        return Picture(self.samples, np.zeros(self.missing.shape, bool), self.side)

    def shifted_sets(self, most: int, rng: Generator) -> Ints:
        """Up to `most` corners, (N, 2): one grid of whole blocks after another, each shifted.

        Where a grid has more than its share of blocks, they are a random sample.
        """
        (rows, columns), sets = self.places, []
        share = max(most // self.side, 1)
        for shift in rng.permutation(self.side**2):
            top, left = divmod(int(shift), self.side)
            down, across = len(range(top, rows, self.side)), len(range(left, columns, self.side))
            blocks = rng.choice(down * across, min(share, down * across), replace=False)
            sets.append(np.stack(np.divmod(blocks, across or 1), 1) * self.side + (top, left))
            if sum(map(len, sets)) >= most:
                break
        return np.concatenate(sets)[:most]

    def tiles(self, patches: int) -> Iterator[tuple[range, range]]:
        """Rows and columns of every corner, about `patches` at a time."""
        rows, columns = self.places
        height = min(rows, max(math.isqrt(patches), patches // columns))
        for top in range(0, rows, height):
            for left in range(0, columns, width := patches // height):
                yield range(top, min(top + height, rows)), range(left, min(left + width, columns))


def checked_image(image: ArrayLike, missing: ArrayLike | None) -> tuple[NDArray[np.float32], Mask]:
    """The samples as (height, width, channels), and which of them are missing or not finite."""
    array = np.asarray(image)
    if array.dtype.kind not in "buif" or array.ndim not in (2, 3) or not array.size:
        raise UsageError(
            "image must be numbers of (height, width) or (height, width, channels), "
            f"not {array.dtype} of {array.shape}"
        )
    samples = np.atleast_3d(array).astype(np.float32, copy=False)
    gaps = ~np.isfinite(samples)
    if missing is not None:
        mask = np.asarray(missing, bool)
        if mask.shape not in (samples.shape, samples.shape[:2], (*samples.shape[:2], 1)):
            raise UsageError(f"the mask is {mask.shape}; make it the image's size, {array.shape}")
        gaps |= np.atleast_3d(mask)
    if len(empty := [c for c in range(gaps.shape[2]) if gaps[..., c].all()]):
        what = "the whole image" if len(empty) == gaps.shape[2] else f"all of channel {empty[0]}"
        raise UsageError(f"{what} is missing; the mask must mark only the samples to fill in")
    return samples, gaps


def checked_side(side: int | None, shape: tuple[int, ...], usual: int = 8) -> int:
    """The side of a patch for (height, width, channels). The default keeps it under 200 samples."""
    height, width, channels = shape
    if side is None:
        side = max(2, min(usual, math.isqrt(_AREA // channels), max(8, min(height, width))))
    if not 2 <= side <= _LONGEST_SIDE:
        raise UsageError(f"patch must be from 2 to {_LONGEST_SIDE}, not {side}")
    if min(height, width) < side:
        raise UsageError(
            f"the image is {width}x{height}, smaller than a patch of {side}x{side}; "
            "use a larger image, a smaller patch or another engine"
        )
    return side


def grid(rows: range, columns: range) -> Ints:
    """Corners, (N, 2), row by row."""
    return np.stack(np.meshgrid(rows, columns, indexing="ij"), -1).reshape(-1, 2)


@compiled
def _cut(
    samples: Floats,
    missing: Mask,
    corners: Ints,
    side: int,
    values: Floats,
    observed: Mask,
    means: Floats,
    counts: Floats,
) -> None:
    for i in range(len(corners)):
        top, left = corners[i, 0], corners[i, 1]
        for channel in range(samples.shape[2]):
            total, count, j = 0.0, 0, channel * side * side
            for y in range(top, top + side):
                for x in range(left, left + side):
                    values[i, j], observed[i, j] = (
                        samples[y, x, channel],
                        not missing[y, x, channel],
                    )
                    total, count, j = total + values[i, j], count + observed[i, j], j + 1
            means[i, channel], counts[i, channel] = total / side**2, max(count - 1, 0)
            for at in range(j - side * side, j):
                values[i, at] = values[i, at] - means[i, channel] if observed[i, at] else 0


@compiled
def add_patches(canvas: Floats, corners: Ints, side: int, values: Floats, weights: Floats) -> None:
    """Add (N, n) `values`, each channel times its (N, C) weight, to (channels, height, width)."""
    for i in range(len(corners)):
        top, left, j = corners[i, 0], corners[i, 1], 0
        for channel in range(len(canvas)):
            for y in range(top, top + side):
                for x in range(left, left + side):
                    canvas[channel, y, x] += weights[i, channel] * values[i, j]
                    j += 1
