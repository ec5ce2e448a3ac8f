"""The two things that every variant does with the core: learn a model, and code patches with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from .atoms import Atoms
from .chain import Chain, Model
from .machine import Machine
from .noise import Noise
from .options import Options, Progress, silent
from .priors import Prior
from .records import Floats, Patches, Shared

_LEAST_PER_ROUND = 1024
_FIRST_GUESS = 0.3  # the noise starts at this quantile of the patches' variances


@dataclass(frozen=True)
class Schedule:
    """How many sweeps each stage takes."""

    rounds: tuple[int, ...]  # in learning; each round has twice the patches of the one before
    warm_up: int  # of patches that are new to the model
    samples: int  # that coding averages
    temperature: float = 1  # of coding: below 1, it keeps more detail
    pooled: bool = True  # see `Chain.warm_up`

    def scaled(self, options: Options) -> "Schedule":
        rounds = tuple(map(options.sweeps, self.rounds))
        warm_up, samples = options.sweeps(self.warm_up), options.sweeps(self.samples)
        return replace(self, rounds=rounds, warm_up=warm_up, samples=samples)


@dataclass(frozen=True)
class Posterior:
    """Of each patch, without its means."""

    mean: Floats  # (N, n)
    variance: Floats | None  # (N, n)
    atoms_used: Floats  # (N,)
    noise_variance: Floats  # (N, C)


def first_model(patches: Patches, atoms: Floats, options: Options, sigma: float | None) -> Model:
    """A model to start from, with (K, n) `atoms` of about unit length."""
    power = np.square(patches.values).sum(1) / patches.counts.sum(1).clip(1)
    guess = np.quantile(power[power > 0], _FIRST_GUESS) if power.any() else 1.0
    kind, variance = (options.noise, guess) if sigma is None else ("known", sigma**2)
    return Model(
        Atoms.starting_from(atoms),
        Prior.vague(options.prior, len(atoms), max(power.mean(), 1e-6) * atoms.shape[1] / 4),
        Noise.flat(kind, np.full(len(patches.edges) - 1, variance)),
        options.inference == "variational",
    )


def learn(
    model: Model,
    patches: Patches,
    schedule: Schedule,
    rng: Generator,
    machine: Machine,
    *,
    fixed_atoms: bool = False,
    before_sweep: Callable[[Chain], None] | None = None,
    progress: Progress = silent,
) -> Chain:
    """Fit `model` in rounds, each of which adds the next patches to the chain (section 5.2).

    The paper adds one shifted set a round. Doubling them ends in the same place far sooner.
    """
    rounds = len(schedule.rounds)
    ends = [max(len(patches) >> left, _LEAST_PER_ROUND) for left in reversed(range(rounds))]
    done, work = 0, int(np.minimum(ends, len(patches)) @ schedule.rounds)
    chain = _warm_chain(model, patches[: ends[0]], schedule, rng, machine)
    chain.cluster_by_contrast()
    for number, (end, sweeps) in enumerate(zip(ends, schedule.rounds, strict=True)):
        if len(added := patches[len(chain.patches) : end]):
            chain.absorb(_warm_chain(model, added, schedule, rng, machine))
        for _ in range(sweeps):
            chain.learn(atoms=not fixed_atoms)
            if before_sweep:
                before_sweep(chain)
            chain.sweep(model.shared())
            done += len(chain.patches)
            progress(done / work)
        if number == (rounds - 1) // 2:
            model.noise.choose_kind(chain.patches, chain.local.misfit)
    chain.learn(atoms=not fixed_atoms, settle=True)
    return chain


def code(chain: Chain, shared: Shared, schedule: Schedule, *, variance: bool = False) -> Posterior:
    """The posterior of a new chain's patches. The model stays as it is."""
    chain.warm_up(shared, schedule.warm_up, schedule.pooled)
    samples = 1 if shared.variational else schedule.samples  # its last state is its answer
    for _ in range(schedule.samples - samples):
        chain.sweep(shared, temperature=schedule.temperature)
    residual, precision = chain.local.residual, chain.local.precision
    total, squares = np.zeros_like(residual), np.zeros(residual.shape, np.float32)
    used, noise = np.zeros(len(total), np.float32), np.zeros_like(precision)
    for _ in range(samples):
        chain.sweep(shared, temperature=schedule.temperature)
        total += residual
        used += chain.codes.lengths
        noise += 1 / (schedule.temperature * precision)
        if variance:
            squares += np.square(residual)
    total /= samples
    spread = None
    if variance:
        spread = chain.doubt() + (squares - samples * total**2).clip(0) / max(samples - 1, 1)
    return Posterior(chain.patches.values - total, spread, used / samples, noise / samples)


def _warm_chain(
    model: Model, patches: Patches, schedule: Schedule, rng: Generator, machine: Machine
) -> Chain:
    chain = Chain(model, patches, rng, machine)
    chain.warm_up(model.shared(), schedule.warm_up, schedule.pooled)
    return chain
