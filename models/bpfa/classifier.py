"""A dictionary and a probit classifier on its coefficients, learned together (section 2.2).

The probit's latent value, theta . alpha + bias + Normal(0, 1), is one more sample of each vector,
and theta one more sample of each atom. The core then infers both, and treats an unknown label as a
missing sample. With more than two classes, each has a latent value against all the others.

Coefficients that have seen the label predict it too well. So theta is fitted once more at the end,
to the coefficients that the vectors have without their labels, as new vectors will.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtri, ndtri_exp, softmax

from ...config.errors import UsageError
from . import starts
from .chain import Chain, Model
from .fitting import Schedule, first_model, learn
from .machine import Machine, open_machine
from .options import Options, Progress, generator, silent
from .priors import hazard
from .records import Floats, Ints, Patches

UNLABELLED = -1
FEW_ATOMS = Options(atoms=64, prior="beta")
_SCHEDULE = Schedule(rounds=(40, 60), warm_up=10, samples=40)
_DETAIL = 0.1  # the share of the variance that atoms may leave unexplained
_MARGIN = 4  # the prior deviation of theta . alpha
_AT_ONCE = 16384  # vectors


@dataclass(frozen=True)
class Classifier:
    model: Model
    classes: Ints  # the labels, in the order of the columns of `probabilities`
    theta: Floats  # (K + 1, latent values); the last row is the bias
    centre: Floats
    scale: float
    schedule: Schedule

    @property
    def atoms(self) -> int:
        """The inferred dictionary size."""
        return Model.count_in_use(self.model.usage)

    def probabilities(
        self,
        vectors: ArrayLike,
        *,
        seed: int = 0,
        device: str | torch.device = "cpu",
        threads: int | None = None,
    ) -> Floats:
        """(N, classes) for (N, n) vectors, in which NaN is missing."""
        rows = _checked(vectors)
        if rows.shape[1] != len(self.centre):
            raise UsageError(f"vectors must have {len(self.centre)} values, not {rows.shape[1]}")
        rows, rng = (rows - self.centre) / self.scale, generator(seed)
        with open_machine(device, threads) as machine:
            parts = (rows[first : first + _AT_ONCE] for first in range(0, len(rows), _AT_ONCE))
            weights = (_weights(self.model, part, self.schedule, rng, machine) for part in parts)
            margin = np.concatenate([each @ self.theta for each in weights])
        return softmax(
            log_ndtr(np.hstack([-margin, margin]) if margin.shape[1] == 1 else margin), 1
        )

    def predict(self, vectors: ArrayLike, *, seed: int = 0) -> Ints:
        """(N,) the likeliest labels."""
        return self.classes[self.probabilities(vectors, seed=seed).argmax(1)]


def learn_classifier(
    vectors: ArrayLike,
    labels: ArrayLike,
    *,
    seed: int = 0,
    device: str | torch.device = "cpu",
    options: Options = FEW_ATOMS,
    threads: int | None = None,
    progress: Progress = silent,
) -> Classifier:
    """Learn from labelled and unlabelled vectors together.

    Args:
        vectors: (N, n), such as flattened patches or small images. NaN is missing.
        labels: (N,) integers; -1 where the class is unknown.
        seed, device, options, threads, progress: As for `restore`.
    """
    rows, rng, schedule = _checked(vectors), generator(seed), _SCHEDULE.scaled(options)
    if options.prior == "probit":
        raise UsageError("vectors have no place in an image; use the beta or dirichlet prior")
    classes, signs = _signs(np.asarray(labels), len(rows))
    centre = np.nansum(rows, 0) / np.isfinite(rows).sum(0).clip(1)
    scale = float(np.nanstd(rows - centre)) or 1.0
    order = rng.permutation(len(rows))
    rows, signs = (rows[order] - centre) / scale, signs[order]
    patches = _as_patches(rows, signs)
    link = _Link(signs, rng if options.inference == "gibbs" else None)
    atoms = starts.from_rows(patches.values, options.atoms, rng)
    model = first_model(patches, atoms, replace(options, noise="channel"), None)
    model.noise.least, labelled = _DETAIL, signs[:, 0] != 0
    with open_machine(device, threads) as machine:
        learn(model, patches, schedule, rng, machine, before_sweep=link.update, progress=progress)
        theta = _probit(_weights(model, rows[labelled], schedule, rng, machine), signs[labelled])
    return Classifier(model, classes, theta, centre, scale, schedule)


def _weights(
    model: Model, rows: Floats, schedule: Schedule, rng: Generator, machine: Machine
) -> Floats:
    """(N, K + 1): the mean coefficients of vectors without labels, and a 1."""
    (atoms, samples), shared = model.atoms.values.shape, model.shared()
    patches = _as_patches(rows, np.zeros((len(rows), samples - rows.shape[1])))
    chain, total = Chain(model, patches, rng, machine), np.zeros((len(rows), atoms))
    chain.warm_up(shared, schedule.warm_up, schedule.pooled)
    for _ in range(schedule.samples):
        chain.sweep(shared)
        total += chain.codes.matrix(chain.codes.mean, atoms).toarray()
    return np.hstack([total / schedule.samples, np.ones((len(rows), 1))])


def _probit(weights: Floats, signs: Floats) -> Floats:
    """The likeliest theta, by Newton's method, under a normal prior on the margins."""
    power = np.square(weights[:, :-1]).sum(1).mean() + 1e-6
    precision = np.diag([*[power] * (weights.shape[1] - 1), 1]) / _MARGIN**2
    theta = np.zeros((signs.shape[1], weights.shape[1]))
    for row, sign in zip(theta, signs.T, strict=True):
        for _ in range(12):
            pull = hazard(margin := sign * (weights @ row))
            curvature = (weights.T * (pull * (pull + margin))) @ weights + precision
            row += np.linalg.solve(curvature, weights.T @ (sign * pull) - precision @ row)
    return theta.T


class _Link:
    """Keeps the latent values on the side of zero that their labels say."""

    def __init__(self, signs: Floats, rng: Generator | None) -> None:
        self.signs, self._rng = signs, rng
        self.bias = ndtri((signs > 0).sum(0) / (signs != 0).sum(0))

    def update(self, chain: Chain) -> None:
        signs, latent = self.signs[: len(chain.patches)], np.s_[:, -len(self.bias) :]
        fit = chain.approximation()[latent]
        margin, labelled = signs * (fit + self.bias), signs != 0
        if self._rng:  # a normal draw above -margin
            excess = -ndtri_exp(log_ndtr(margin) - self._rng.exponential(size=margin.shape))
        else:
            excess = hazard(margin)
        shift = (signs * excess).sum(0) / (labelled.sum(0) + 1)
        self.bias = self.bias + shift
        residual = signs * excess - shift
        chain.patches.values[latent] = (fit + residual) * labelled
        chain.local.residual[latent] = np.where(labelled, residual, -fit)
        noise = chain.model.noise
        noise.variance = np.array([noise.variance[0], [1.0]])


def _checked(vectors: ArrayLike) -> Floats:
    rows = np.asarray(vectors)
    if rows.ndim != 2 or rows.dtype.kind not in "buif" or not np.isfinite(rows).any():
        raise UsageError(f"vectors must be numbers of (N, n), not {rows.dtype} of {rows.shape}")
    return np.where(np.isfinite(rows), rows, np.nan)


def _signs(labels: np.ndarray, count: int) -> tuple[Ints, Floats]:
    """The classes, and (N, latent values): 1 in the class, -1 outside it, 0 if unlabelled."""
    if labels.shape != (count,) or labels.dtype.kind not in "biu":
        raise UsageError(f"labels must be {count} integers, not {labels.dtype} of {labels.shape}")
    classes = np.unique(labels[labels != UNLABELLED])
    if len(classes) < 2:
        raise UsageError(f"labels must name at least two classes, not {len(classes)}")
    members = labels[:, None] == (classes[1:] if len(classes) == 2 else classes)
    return classes, np.where(members, 1.0, -1.0) * (labels != UNLABELLED)[:, None]


def _as_patches(rows: Floats, signs: Floats) -> Patches:
    """Two channels: the vector, and its latent values."""
    observed = np.hstack([~np.isnan(rows), signs != 0])
    values = np.hstack([np.nan_to_num(rows), signs]).astype(np.float32)
    edges = np.array([0, rows.shape[1], values.shape[1]])
    counts = np.add.reduceat(observed, edges[:-1], 1, np.float32)
    return Patches(
        values, observed, edges, np.zeros_like(counts), counts, np.zeros((len(rows), 2), int)
    )
