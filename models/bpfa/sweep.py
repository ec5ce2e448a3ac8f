"""The hot loop: one pass over every patch's coefficients, given the rest of the model.

For atom d, the residual r without it, noise precisions g (0 where a sample is missing) and weight
precision g_w, the weight is integrated out of the choice to use the atom (section 2.1):

    p = g_w + sum(g d d)        m = sum(g d r) / p
    logit P(z = 1) = logit(pi) + log(g_w / p) / 2 + p m^2 / 2        w ~ Normal(m, 1 / p)

Gibbs sampling draws z and w; variational Bayes keeps their moments. Few atoms are in use, so a
block of 32 is tested at once, and tested again only after one of its coefficients has changed.
"""

import math
from functools import cache

import numpy as np
from scipy.special import logit, ndtri

from .compiled import compiled
from .lanes import WIDTH, greater, lane, load, log, lowest_bit, splat
from .records import Codes, Floats, Ints, Local, Shared

LEAST_LOG_ODDS = -4.0  # variational Bayes rounds a chance under 2% to zero, to stay sparse
_DRAWS = 1 << 16


def sweep(shared: Shared, local: Local, codes: Codes, seed: int) -> Codes:
    """The next codes. Updates `local.residual` and `local.misfit`."""
    room = len(codes.lengths) * len(shared.atoms)  # only what is written takes memory
    new = Codes(np.empty_like(codes.lengths), *(np.empty(room, old.dtype) for old in codes[1:]))
    starts = np.random.default_rng(seed).integers(_DRAWS, size=(len(codes.lengths), 2))
    used = _sweep(shared, local, codes, new, *_draws(shared.variational), starts)
    return Codes(new.lengths, *(field[:used].copy() for field in new[1:]))


@cache
def _draws(variational: bool) -> tuple[Floats, Floats]:
    """Logistic and normal quantiles, shuffled. Each patch reads them from a random place."""
    rng, shares = np.random.default_rng(0), (np.arange(_DRAWS) + 0.5) / _DRAWS
    bars = np.full(_DRAWS, LEAST_LOG_ODDS) if variational else logit(rng.permutation(shares))
    normal = ndtri(rng.permutation(shares))
    return np.tile(bars.astype(np.float32), 2), np.tile(normal.astype(np.float32), 2)


@compiled
def _sweep(
    shared: Shared, local: Local, old: Codes, new: Codes, bars: Floats, normal: Floats, starts: Ints
) -> int:
    atoms, blocks, log_odds, weight_precision, variational = shared
    residual, (size, samples) = local.residual, atoms.shape
    code, precision = np.zeros(size, np.float32), np.zeros(samples + 1, np.float32)
    pull, seen = np.zeros(samples + 1, np.float32), np.zeros(samples + 1, np.uint32)
    read = used = 0
    zero, half = splat(0), splat(0.5)
    for i in range(len(residual)):
        count = _gather(local, i, precision, pull, seen)
        for _ in range(old.lengths[i]):
            code[old.atom[read]] = old.mean[read]
            read += 1
        first, doubt = used, 0.0
        for base in range(0, size, WIDTH):
            row = local.cluster[i] * size + base
            fit, energy = _fit_and_energy(blocks, base * samples, seen, count, pull, precision)
            prior, before = load(weight_precision, row), load(code, base)
            variance = splat(1) / (prior + energy)
            odds = load(log_odds, row) + half * log(prior * variance)
            bar, in_use = load(bars, starts[i, 0] + base), greater(before * before, zero)
            ahead = -1
            while True:
                total = fit + before * energy
                evidence = odds + half * total * total * variance
                wanted = greater(evidence, bar)
                if not (wanted | in_use) & ahead:
                    break
                at = lowest_bit((wanted | in_use) & ahead)
                ahead, k, value = -2 << at, base + at, np.float32(0)
                if wanted >> at & 1:
                    chance, spread = 1.0, lane(variance, at)
                    weight = lane(total, at) * spread
                    if variational:
                        chance = 1 / (1 + math.exp(-lane(evidence, at)))
                    else:
                        weight += math.sqrt(spread) * normal[starts[i, 1] + used - first]
                        spread = 0.0
                    value, square = np.float32(chance * weight), chance * (weight**2 + spread)
                    doubt += chance * ((1 - chance) * weight**2 + spread) * lane(energy, at)
                    new.atom[used], new.chance[used] = k, chance
                    new.mean[used], new.square[used] = value, square
                    used += 1
                change, code[k] = value - code[k], 0
                for j in range(samples):
                    residual[i, j] -= change * atoms[k, j]
                    pull[j] = precision[j] * residual[i, j]
                fit = _fit(blocks, base * samples, seen, count, pull)
        new.lengths[i] = used - first
        _measure(local, i, pull, doubt)
    return used


@compiled
def _gather(local: Local, i: int, precision: Floats, pull: Floats, seen: Ints) -> int:
    """Fill in patch i's g, g r and observed places. Returns their count, padded to be even."""
    count = 0
    for channel in range(len(local.edges) - 1):
        value = local.precision[i, channel]
        for j in range(np.uint32(local.edges[channel]), np.uint32(local.edges[channel + 1])):
            precision[j] = value * np.float32(local.observed[i, j])
            pull[j] = precision[j] * local.residual[i, j]
    for j in range(len(seen) - 1):
        seen[np.uint32(count)] = j
        count += local.observed[i, j]
    seen[count] = len(seen) - 1  # weighs nothing
    return count + count % 2


@compiled
def _fit_and_energy(
    blocks: Floats, start: int, seen: Ints, count: int, pull: Floats, precision: Floats
) -> tuple[object, object]:
    """sum(g d r) and sum(g d d) for a block. Two running sums hide the latency of each."""
    fit = other_fit = energy = other_energy = splat(0)
    for pair in range(count // 2):
        j, other = seen[2 * pair], seen[2 * pair + 1]
        d, other_d = load(blocks, start + j * WIDTH), load(blocks, start + other * WIDTH)
        fit, other_fit = fit + d * splat(pull[j]), other_fit + other_d * splat(pull[other])
        energy = energy + d * d * splat(precision[j])
        other_energy = other_energy + other_d * other_d * splat(precision[other])
    return fit + other_fit, energy + other_energy


@compiled
def _fit(blocks: Floats, start: int, seen: Ints, count: int, pull: Floats) -> object:
    fit = other_fit = splat(0)
    for pair in range(count // 2):
        j, other = seen[2 * pair], seen[2 * pair + 1]
        fit = fit + load(blocks, start + j * WIDTH) * splat(pull[j])
        other_fit = other_fit + load(blocks, start + other * WIDTH) * splat(pull[other])
    return fit + other_fit


@compiled
def _measure(local: Local, i: int, pull: Floats, doubt: float) -> None:
    """`doubt`, the weighted variance of the approximation, is shared evenly by the channels."""
    channels = len(local.edges) - 1
    for channel in range(channels):
        total = np.float32(doubt / channels)
        for j in range(np.uint32(local.edges[channel]), np.uint32(local.edges[channel + 1])):
            total += pull[j] * local.residual[i, j]
        local.misfit[i, channel] = total / local.precision[i, channel]
