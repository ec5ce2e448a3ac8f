"""PSNR against a clean reference, summed over as many planes as a file has."""

import math
from dataclasses import dataclass

import numpy as np

from .window import Samples

_ROWS_AT_ONCE = 128


@dataclass
class SquaredError:
    """Summed in units of each plane's own peak."""

    total: float = 0
    count: int = 0

    def add(
        self, samples: Samples, clean: Samples, peak: float, no_data: float | None = None
    ) -> None:
        """Samples that are NaN, infinite or `no_data` do not count."""
        for top in range(0, len(samples), _ROWS_AT_ONCE):
            rows = slice(top, top + _ROWS_AT_ONCE)
            difference = np.subtract(samples[rows], clean[rows], dtype=np.float64) / peak
            valid = np.isfinite(difference)
            if no_data is not None:
                valid &= (samples[rows] != no_data) & (clean[rows] != no_data)
            self.total += float(np.square(difference).sum(where=valid))
            self.count += int(valid.sum())

    def add_estimate(self, mean_square: float, count: int) -> None:
        self.total += mean_square * count
        self.count += count

    @property
    def psnr(self) -> float | None:
        """In dB; None where the images are identical, since JSON has no infinity."""
        return -10 * math.log10(self.total / self.count) if self.total else None


def psnr(samples: Samples, clean: Samples, peak: float = 255) -> float:
    error = SquaredError()
    error.add(samples, clean, peak)
    return math.inf if error.psnr is None else error.psnr
