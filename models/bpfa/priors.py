"""Which atoms a patch is likely to use, and how strongly (sections 2.1 and 4).

The plain beta process is one cluster. The Dirichlet process and the probit stick-breaking process
have several, each with its own pi and weight precisions; the latter's shares vary over the image.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter
from scipy.special import digamma, log_ndtr, ndtri

from .compiled import compiled
from .records import Codes, Floats, Ints

_CLUSTERS = 16
_B = 0.2  # per patch
_LEAN_OF_WEIGHTS = 6.0  # how many weights the prior on their precision is worth
_CELL = 16  # pixels: the resolution of the probit process's fields


@dataclass
class Prior:
    """Row L of the (L + 1, K) arrays pools the clusters, for patches that have none yet."""

    pi: Floats
    weight_precision: Floats
    sticks: Floats  # (L,) the share that each cluster takes of what the earlier ones left
    spatial: bool
    concentration: float = 1.0
    lean: float = 1.0  # how many uses of each atom a cluster borrows from the rest

    @staticmethod
    def vague(kind: str, atoms: int, weight_variance: float) -> "Prior":
        clusters = 1 if kind == "beta" else _CLUSTERS
        shape = clusters + 1, atoms
        sticks = 1 / np.arange(clusters, 0, -1)
        pi = np.full(shape, min(2 / atoms, 0.2))
        return Prior(pi, np.full(shape, 1 / weight_variance), sticks, kind == "probit")

    @property
    def clusters(self) -> int:
        return len(self.sticks)

    def update(self, codes: Codes, cluster: Ints, rng: Generator | None) -> None:
        shape = self.pi.shape
        cell = np.repeat(cluster, codes.lengths) * shape[1] + codes.atom
        uses = np.bincount(cell, codes.chance, self.pi.size).reshape(shape).astype(float)
        squares = np.bincount(cell, codes.square, self.pi.size).reshape(shape).astype(float)
        members = np.bincount(cluster, minlength=shape[0]).astype(float)
        for table in (uses, squares, members):
            table[-1] = table.sum(0)
        self._update_pi(uses, members, rng)
        if uses[-1].sum() >= 1:
            self._update_weights(uses, squares, rng)
        self._update_sticks(members[:-1], rng)

    def _update_pi(self, uses: Floats, members: Floats, rng: Generator | None) -> None:
        """pi ~ Beta(a / K + uses, b + patches - uses), with a = K and b in proportion to N.

        A cluster's few uses of an atom say little, so its a / K follows the pooled row, and
        shrinks if the cluster is of flat patches. An empty cluster counts as K patches.
        """
        pooled, atoms = uses[-1] + 1, uses.shape[1]
        busy = np.minimum(1, (uses.sum(1, keepdims=True) + 1) / atoms)
        a = self.lean * busy * pooled / pooled.mean() + 0.01
        a[-1] = 1
        unused = (members[:, None] + atoms) * _B + members[:, None] - uses
        self.pi = _beta(a + uses, unused, rng).clip(1e-7, 0.999)

    def _update_weights(self, uses: Floats, squares: Floats, rng: Generator | None) -> None:
        """A gamma posterior for each atom in each cluster, around the product of their scales."""
        lean = _LEAN_OF_WEIGHTS
        of_atom = (squares[-1] + lean * squares[-1].sum() / uses[-1].sum()) / (uses[-1] + lean)
        of_cluster = ((squares / of_atom).sum(1) + lean) / (uses.sum(1) + lean)
        shape, rate = (uses + lean) / 2, (squares + lean * np.outer(of_cluster, of_atom)) / 2
        self.weight_precision = (rng.gamma(shape) if rng else shape) / (rate + 1e-6)

    def _update_sticks(self, members: Floats, rng: Generator | None) -> None:
        later = members.sum() - members.cumsum()
        self.sticks = _beta(1 + members, self.concentration + later, rng).clip(1e-6, 1 - 1e-6)
        shape, rate = 1e-6 + self.clusters - 1, 1e-6 - np.log1p(-self.sticks[:-1]).sum()
        self.concentration = max(1e-3, (rng.gamma(shape) if rng else shape) / rate)

    def assign(self, codes: Codes, cluster: Ints, corners: Ints, rng: Generator | None) -> Ints:
        """Each patch's next cluster: a draw, or without `rng` the likeliest."""
        if self.clusters == 1:
            return np.zeros_like(cluster)
        pi, precision = self.pi[:-1], self.weight_precision[:-1]
        if self.spatial:
            shares, cell = self._shares_by_place(cluster, corners)
        else:
            shares = _broken(np.log(self.sticks), np.log1p(-self.sticks.clip(0, 1 - 1e-6)))[None]
            cell = np.zeros_like(cluster)
        tables = (
            shares + np.log1p(-pi).sum(1),
            (np.log(pi / (1 - pi)) + np.log(precision) / 2).T,
            precision.T / 2,
        )
        draws = rng.random(len(cluster)) if rng else np.zeros(0)
        return _assign(codes, cell, *(np.ascontiguousarray(t, np.float32) for t in tables), draws)

    def _shares_by_place(self, cluster: Ints, corners: Ints) -> tuple[Floats, Ints]:
        """Log shares (cells, L), and each patch's cell. A stick is Phi of a smooth field.

        The field has a unit normal prior around the whole image's stick. It is fitted to the
        clusters of nearby patches through the expected latent normals of the probit link.
        """
        row, column = ((corners - corners.min(0)) // _CELL).T
        grid = row.max() + 1, column.max() + 1, self.clusters + 1
        cell = (row * grid[1] + column).astype(np.int32)
        here = np.bincount(cell * grid[2] + cluster, minlength=math.prod(grid)).reshape(grid)
        stop = gaussian_filter(here[..., :-1].astype(float), (0.7, 0.7, 0)).reshape(-1, grid[2] - 1)
        go_on = stop.sum(1, keepdims=True) - stop.cumsum(1)
        field = centre = ndtri(self.sticks.clip(1e-6, 1 - 1e-6))
        for _ in range(8):
            pull = stop * hazard(field) - go_on * hazard(-field)
            field = (centre + (stop + go_on) * field + pull) / (1 + stop + go_on)
        return _broken(log_ndtr(field), log_ndtr(-field)), cell


def _beta(a: Floats, b: Floats, rng: Generator | None) -> Floats:
    """A draw, or without `rng` the value whose log odds are the expected ones."""
    return rng.beta(a, b) if rng else 1 / (1 + np.exp(np.minimum(digamma(b) - digamma(a), 30)))


def _broken(log_taken: Floats, log_left: Floats) -> Floats:
    """Log shares from sticks along the last axis. The last cluster takes all that is left."""
    shares = log_left.cumsum(-1) - log_left
    shares[..., :-1] += log_taken[..., :-1]
    return shares


def hazard(field: Floats) -> Floats:
    """The mean of a unit normal, given that it is above `-field`."""
    return np.exp(-(field**2) / 2 - log_ndtr(field)) / math.sqrt(2 * math.pi)


@compiled
def _assign(
    codes: Codes, cell: Ints, empty: Floats, per_use: Floats, per_square: Floats, draws: Floats
) -> Ints:
    clusters = empty.shape[1]
    chosen, score = np.zeros(len(cell), np.int32), np.zeros(clusters, np.float32)
    entry = 0
    for i in range(len(cell)):
        for c in range(clusters):
            score[c] = empty[cell[i], c]
        for _ in range(codes.lengths[i]):
            k, chance, square = codes.atom[entry], codes.chance[entry], codes.square[entry]
            for c in range(clusters):
                score[c] += chance * per_use[k, c] - square * per_square[k, c]
            entry += 1
        for c in range(clusters):
            if score[c] > score[chosen[i]]:
                chosen[i] = c
        if len(draws):
            best, total = score[chosen[i]], np.float32(0)
            for c in range(clusters):
                total += math.exp(score[c] - best) if score[c] > best - 10 else np.float32(0)
                score[c] = total
            chosen[i] = 0
            for c in range(clusters - 1):
                chosen[i] += score[c] <= draws[i] * total
    return chosen
