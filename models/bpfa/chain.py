"""The model core: every variant is a `Model` and a `Chain` over its own kind of patches."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .atoms import Atoms
from .lanes import WIDTH
from .machine import Machine
from .noise import Noise
from .priors import Prior
from .records import Codes, Floats, Local, Patches, Shared

_NEVER = -1e30  # the log odds of the atoms that pad the last block
_HEAT = 3.0, 0.3  # from the first sweep of a warm-up to the last
_IN_USE = 0.001  # the paper counts an atom that this share of patches use


@dataclass
class Model:
    """What all patches share."""

    atoms: Atoms
    prior: Prior
    noise: Noise
    variational: bool

    @property
    def usage(self) -> Floats:
        """(K,) the share of patches that use each atom."""
        return self.prior.pi[-1]

    @staticmethod
    def count_in_use(usage: Floats) -> int:
        return int((usage >= _IN_USE).sum())

    def shared(self) -> Shared:
        lacking = -len(self.usage) % WIDTH

        def padded(table: Floats, value: float) -> Floats:
            return np.pad(table.astype(np.float32), ((0, 0), (0, lacking)), constant_values=value)

        atoms = np.pad(self.atoms.values, ((0, lacking), (0, 0)))
        blocks = atoms.reshape(-1, WIDTH, atoms.shape[1]).transpose(0, 2, 1).ravel()
        return Shared(
            atoms,
            _aligned(np.pad(blocks, (0, WIDTH))),
            padded(np.log(self.prior.pi / (1 - self.prior.pi)), _NEVER),
            padded(self.prior.weight_precision, 1),
            self.variational,
        )


class Chain:
    """The state of some patches: a Gibbs sample, or the variational posterior."""

    def __init__(self, model: Model, patches: Patches, rng: Generator, machine: Machine) -> None:
        self.model, self.patches = model, patches
        self._rng, self._machine = rng, machine
        self.codes = Codes.unused(len(patches))
        misfit = np.add.reduceat(np.square(patches.values), patches.edges[:-1], 1)
        cluster = np.full(len(patches), model.prior.clusters, np.int32)
        self.local = Local(
            patches.values.copy(),
            patches.observed,
            patches.edges,
            np.ones_like(misfit),
            cluster,
            misfit,
        )

    def approximation(self) -> Floats:
        """(N, n), without the patches' means."""
        return self.patches.values - self.local.residual

    def doubt(self) -> Floats:
        """(N, n) the approximation's variance under the variational posterior; 0 for a sample."""
        codes = self.codes
        return codes.matrix((codes.square - codes.mean**2).clip(0), len(self.model.usage)) @ (
            np.square(self.model.atoms.values)
        )

    def cluster_by_contrast(self) -> None:
        """Equal clusters from the busiest patches to the flattest, for the sampler to improve."""
        ranks = np.argsort(np.argsort(-np.square(self.patches.values).sum(1)))
        self.local.cluster[:] = ranks * self.model.prior.clusters // len(ranks)

    def absorb(self, other: "Chain") -> None:
        self.patches = Patches.joined([self.patches, other.patches])
        self.codes = Codes.joined([self.codes, other.codes])
        pairs = zip(self.local, other.local, strict=True)
        joined = Local(*(np.concatenate(pair) for pair in pairs))
        self.local = joined._replace(edges=self.patches.edges)

    def warm_up(self, shared: Shared, sweeps: int, pooled: bool) -> None:
        """Start from nothing. What is unexplained counts as noise, so the best atoms come first.

        These sweeps are always draws, which gives variational Bayes a random start. With
        `pooled` they ignore the clusters: a patch with no atoms yet tends to stay in a flat one.
        """
        for heat in np.geomspace(*_HEAT, sweeps):
            if pooled:
                self.local.cluster[:] = self.model.prior.clusters
            self.sweep(shared._replace(variational=False), heat)

    def sweep(self, shared: Shared, heat: float = 0, temperature: float = 1) -> None:
        """Update what belongs to each patch: its noise, coefficients and cluster.

        The noise's variance gains `heat` times the patch's excess over it, and is then multiplied
        by `temperature`.
        """
        local, size = self.local, self._machine.batch
        dice = None if shared.variational else self._rng
        variance = self.model.noise.of_patches(self.patches, local.misfit, dice)
        if heat:
            excess = local.misfit / self.patches.counts.clip(1) - variance
            variance = variance + heat * excess.clip(0)
        local.precision[:] = 1 / (temperature * variance)
        jobs = [
            (local.rows(slice(index * size, (index + 1) * size)), codes, self._seed())
            for index, codes in enumerate(self.codes.split(size))
        ]
        sweep = self._machine.sweep
        self.codes = Codes.joined(list(self._machine.map(lambda job: sweep(shared, *job), jobs)))
        local.cluster[:] = self.model.prior.assign(
            self.codes, local.cluster, self.patches.corners, dice
        )

    def learn(self, *, atoms: bool = True, settle: bool = False) -> None:
        """Update what the patches share. With `settle`, to its mean instead of a draw."""
        model, dice = self.model, None if settle or self.model.variational else self._rng
        model.noise.update(self.patches, self.local.misfit, dice)
        model.prior.update(self.codes, self.local.cluster, dice)
        if atoms:
            model.atoms.update(self.local, self.codes, dice, self._machine)

    def _seed(self) -> int:
        return int(self._rng.integers(1 << 62))


def _aligned(values: Floats) -> Floats:
    """A copy that starts on a cache line, so that no vector straddles two."""
    room = np.empty(len(values) + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    room[start : start + len(values)] = values
    return room[start : start + len(values)]
