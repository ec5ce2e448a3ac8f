"""The atoms' posterior, given the coefficients (section 2.1).

    q = prior precision + sum_i g_i a_ik^2
    d_k ~ Normal((prior precision * prior mean + sum_i g_i a_ik r_i) / q, 1 / q)

for each sample of atom k, where r is the residual without it. Samples are independent.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .compiled import compiled
from .machine import Machine
from .records import Codes, Floats, Ints, Local

_SAMPLES_AT_ONCE = 32


@dataclass
class Atoms:
    """All (K, n) float32."""

    values: Floats  # a draw, or the mean
    mean: Floats
    precision: Floats
    prior_mean: Floats
    prior_precision: Floats

    @staticmethod
    def starting_from(values: Floats) -> "Atoms":
        """With the paper's prior, Normal(0, 1 / n)."""
        values = np.ascontiguousarray(values, np.float32)
        vague = np.full_like(values, values.shape[1])
        return Atoms(values.copy(), values.copy(), vague.copy(), np.zeros_like(values), vague)

    def remember(self, precision: Floats) -> None:
        """Take the atoms as the posterior of earlier data, and so as the prior (section 2.3)."""
        self.prior_mean, self.prior_precision = self.mean.copy(), precision.astype(np.float32)

    def update(self, local: Local, codes: Codes, rng: Generator | None, machine: Machine) -> None:
        """Draw each atom in turn, or without `rng` take its mean. Updates `local.residual`."""
        size, samples = self.values.shape
        order = np.argsort(codes.atom.astype(np.uint16), kind="stable")
        ends = np.bincount(codes.atom, minlength=size).cumsum()
        users = ends, codes.patch()[order], codes.mean[order], codes.square[order]
        shape = self.values.shape
        draws = rng.standard_normal(shape, np.float32) if rng else np.zeros(shape, np.float32)
        state = self.values, self.mean, self.precision, self.prior_mean, self.prior_precision
        channel = np.repeat(np.arange(len(local.edges) - 1), np.diff(local.edges))

        def work(first: int) -> None:
            part = slice(first, first + _SAMPLES_AT_ONCE)
            residual = np.ascontiguousarray(local.residual[:, part])
            _update(
                *state, draws, *users, residual, _precisions(local, channel[part], first), first
            )
            local.residual[:, part] = residual

        list(machine.map(work, range(0, samples, _SAMPLES_AT_ONCE)))


@compiled
def _precisions(local: Local, channel: Ints, first: int) -> Floats:
    """Of the noise, in the samples from `first` on, whose channels are given."""
    found = np.empty((len(local.observed), len(channel)), np.float32)
    for i in range(len(found)):
        seen, precision = local.observed[i, first:], local.precision[i]
        for j in range(len(channel)):
            found[i, j] = precision[np.uint32(channel[j])] * np.float32(seen[j])
    return found


@compiled
def _update(
    values: Floats,
    mean: Floats,
    precision: Floats,
    prior_mean: Floats,
    prior_precision: Floats,
    draws: Floats,
    ends: Ints,
    patch: Ints,
    weight: Floats,
    square: Floats,
    residual: Floats,
    noise_precision: Floats,
    first: int,
) -> None:
    width = residual.shape[1]
    sums, change = np.zeros((3, width), np.float32), np.zeros(width, np.float32)
    for k in range(len(values)):
        users = range(ends[k - 1] if k else 0, ends[k])
        for user in users:
            i, a, aa = patch[user], weight[user], square[user]
            for j in range(width):
                sums[0, j] += noise_precision[i, j] * a * residual[i, j]
                sums[1, j] += noise_precision[i, j] * a * a
                sums[2, j] += noise_precision[i, j] * aa
        for j in range(width):
            at = k, first + j
            precision[at] = prior_precision[at] + sums[2, j]
            total = prior_precision[at] * prior_mean[at] + sums[0, j] + sums[1, j] * values[at]
            mean[at] = total / precision[at]
            change[j] = mean[at] + draws[at] / np.sqrt(precision[at]) - values[at]
            values[at] += change[j]
            sums[0, j] = sums[1, j] = sums[2, j] = 0
        for user in users:
            i, a = patch[user], weight[user]
            for j in range(width):
                residual[i, j] -= a * change[j]
