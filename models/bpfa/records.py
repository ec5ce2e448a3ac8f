"""The arrays that the parts of the model hand each other.

Throughout the package there are N patches of n samples in C channels, K atoms and L clusters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

# Names for the reader: numpy's types do not survive arithmetic or unpacking.
Floats = NDArray[Any]
Ints = NDArray[Any]
Mask = NDArray[Any]


@dataclass(frozen=True)
class Patches:
    """What is observed. A patch holds one channel after the other."""

    values: Floats  # (N, n) float32, less `means`; 0 where not observed
    observed: Mask  # (N, n)
    edges: Ints  # (C + 1,) where each channel starts
    means: Floats  # (N, C) what was taken off each channel
    counts: Floats  # (N, C) degrees of freedom that are left in each channel
    corners: Ints  # (N, 2) row and column in the image

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> "Patches":
        return Patches(
            self.values[rows],
            self.observed[rows],
            self.edges,
            self.means[rows],
            self.counts[rows],
            self.corners[rows],
        )

    @staticmethod
    def joined(parts: Sequence["Patches"]) -> "Patches":
        names = ("values", "observed", "means", "counts", "corners")
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return Patches(edges=parts[0].edges, **arrays)


class Codes(NamedTuple):
    """The coefficients in use, patch after patch. For a Gibbs sample, expectations are values."""

    lengths: Ints  # (N,) int32: how many entries each patch has
    atom: Ints  # int32
    chance: Floats  # E[z]
    mean: Floats  # E[z w]
    square: Floats  # E[(z w)^2]

    @staticmethod
    def unused(patches: int) -> "Codes":
        none = np.zeros(0, np.float32)
        return Codes(np.zeros(patches, np.int32), np.zeros(0, np.int32), none, none, none)

    @staticmethod
    def joined(parts: Sequence["Codes"]) -> "Codes":
        return (
            parts[0] if len(parts) == 1 else Codes(*map(np.concatenate, zip(*parts, strict=True)))
        )

    def patch(self) -> Ints:
        """The patch of each entry."""
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    def matrix(self, entries: Floats, atoms: int) -> csr_array:
        """(N, K), with one of the fields as its `entries`."""
        starts = np.concatenate([[0], self.lengths.cumsum()])
        return csr_array((entries, self.atom, starts), (len(self.lengths), atoms))

    def split(self, size: int) -> list["Codes"]:
        """Views of `size` patches each."""
        firsts = np.arange(0, len(self.lengths), size)
        ends = np.add.reduceat(self.lengths, firsts).cumsum()
        return [
            Codes(self.lengths[first : first + size], *(field[start:end] for field in self[1:]))
            for first, start, end in zip(firsts, [0, *ends[:-1]], ends, strict=True)
        ]


class Shared(NamedTuple):
    """What a sweep needs to know of the model. K is padded to whole blocks of lanes."""

    atoms: Floats  # (K, n)
    blocks: Floats  # the same as (K / WIDTH, n, WIDTH), flat, then WIDTH zeros
    log_odds: Floats  # (L + 1, K) of using an atom; the last row is for patches with no cluster
    weight_precision: Floats  # (L + 1, K)
    variational: bool


class Local(NamedTuple):
    """What a sweep needs to know of its patches. It updates `residual` and `misfit` in place."""

    residual: Floats  # (N, n) values less their approximation, observed or not
    observed: Mask  # (N, n)
    edges: Ints  # (C + 1,)
    precision: Floats  # (N, C) of the noise
    cluster: Ints  # (N,) int32
    misfit: Floats  # (N, C) expected sum of squared residuals over observed samples

    def rows(self, rows: slice) -> "Local":
        return Local(*(field if field is self.edges else field[rows] for field in self))
