"""Palettes whose pictures are really one channel: greys, or a display ramp over measurements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SHORTEST_RAMP = 64
_STEEPEST_RAMP = 16  # neighbouring entries of a quantised photograph's palette differ far more


@dataclass(frozen=True)
class Palette:
    """Entry `i` stands for the sample `levels[i]`."""

    table: bytes  # 8-bit RGB triples
    by_index: bool

    @classmethod
    def of(cls, colours: NDArray[np.uint8]) -> "Palette | None":
        """For an (entries, 3) table; None if its picture has to become RGB."""
        # Programs pad short tables with black.
        used = np.flatnonzero(colours.any(1))
        if len(colours) <= 256 and len(used) and (colours == colours[:, :1]).all():
            return cls(colours.tobytes(), by_index=False)
        steps = np.abs(np.diff(colours.astype(int), axis=0)).max(1, initial=0)
        # Ramps often mark their two ends, for under- and overexposure.
        inner_steps = steps[1:-1]
        if len(used) >= _SHORTEST_RAMP and (inner_steps <= _STEEPEST_RAMP).all():
            return cls(colours.tobytes(), by_index=True)
        return None

    @property
    def colours(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.table, np.uint8).reshape(-1, 3)

    def to_samples(self, indices: NDArray[Any]) -> NDArray[Any]:
        if self.by_index:
            return indices
        return self.colours[:, 0].take(indices, mode="clip")

    def to_indices(self, samples: NDArray[Any]) -> NDArray[Any]:
        if self.by_index:
            return np.minimum(samples, len(self.colours) - 1)
        distance = np.abs(np.arange(256)[:, None] - self.colours[:, 0].astype(int))
        return distance.argmin(1).astype(np.uint8)[samples]
