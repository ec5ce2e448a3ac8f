"""The noise's variance: per channel, by brightness, and patch by patch (section 3.1)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import gammaincinv

from .records import Floats, Patches

_VAGUE = 1e-6  # both parameters of the paper's gamma priors
_LEAST_VARIANCE = 1e-6  # of data scaled to unit deviation
_BINS = 8
_LEAST_PER_BIN = 48
# Texture that no atom explains looks like noise. These are the ratios of variances, between bins
# and within one, that photographs with even noise stay under; and the latter's least variance.
_BY_BRIGHTNESS, _BY_PLACE, _PLAIN_TO_SEE = 2.2, 1.25, 0.03
_LOCAL_SHAPE = 8.0


@dataclass
class Noise:
    """A patch's precision in a channel lies around a curve over the patch's brightness.

    `kind` is `known`, or one of `NOISE_MODELS`.
    """

    kind: str
    brightness: Floats  # (C, points)
    variance: Floats  # (C, points)
    least: float = 0  # keeps codes sparse where the data has no noise to do so

    @staticmethod
    def flat(kind: str, variances: Floats) -> "Noise":
        column = np.maximum(variances, _LEAST_VARIANCE)[:, None]
        return Noise(kind, np.zeros_like(column), column)

    def expected(self, patches: Patches) -> Floats:
        """Variances, (N, C)."""
        if self.variance.shape[1] == 1:
            return np.broadcast_to(self.variance[:, 0], patches.means.shape)
        curves = zip(patches.means.T, self.brightness, self.variance, strict=True)
        return np.stack([np.interp(*curve) for curve in curves], 1)

    def of_patches(self, patches: Patches, misfit: Floats, rng: Generator | None) -> Floats:
        """Variances, (N, C). With `local` noise, each patch's own sum of squares has a say."""
        expected = self.expected(patches)
        if self.kind != "local":
            return expected
        return _variance(
            _LOCAL_SHAPE + patches.counts / 2, _LOCAL_SHAPE * expected + misfit / 2, rng
        )

    def update(self, patches: Patches, misfit: Floats, rng: Generator | None) -> None:
        """g ~ Gamma(observed / 2, |residual|^2 / 2), over all that share it."""
        if self.kind == "known":
            return
        by_brightness = self.kind in ("brightness", "local")
        points = min(2 * _BINS, max(1, len(patches) // _LEAST_PER_BIN)) if by_brightness else 1
        counts, sums, moments = _by_brightness(
            patches, points, patches.counts, misfit, patches.counts * patches.means
        )
        self.brightness = moments / np.maximum(counts, 1)
        if self.kind == "uniform":
            counts, sums = counts.sum(keepdims=True), sums.sum(keepdims=True)
        found = _variance(_VAGUE + np.maximum(counts, 8) / 2, _VAGUE + sums / 2, rng)
        self.variance = np.broadcast_to(found.clip(self.least), self.brightness.shape)

    def choose_kind(self, patches: Patches, misfit: Floats) -> None:
        """Replace `auto` by the simplest kind that the residuals so far do not refute."""
        if self.kind != "auto":
            return
        ratios = [
            _unevenness(*channel)
            for channel in zip(patches.means.T, patches.counts.T, misfit.T, strict=True)
        ]
        between, within = np.median(ratios, 0)
        if within > _BY_PLACE and self.variance.mean() > _PLAIN_TO_SEE:
            self.kind = "local"
        else:
            self.kind = "brightness" if between > _BY_BRIGHTNESS else "channel"


def _variance(shape: Floats, rate: Floats, rng: Generator | None) -> Floats:
    return np.maximum(rate / (rng.gamma(shape) if rng else shape), _LEAST_VARIANCE)


def _by_brightness(patches: Patches, bins: int, *tables: Floats) -> list[Floats]:
    """Sums, (C, bins), of (N, C) tables over equally large groups from dark to bright."""
    if bins == 1:
        return [np.einsum("ic->c", table, dtype=float)[:, None] for table in tables]
    order = np.argsort(patches.means, 0)
    starts = np.arange(bins) * len(order) // bins
    return [np.add.reduceat(np.take_along_axis(t, order, 0), starts, 0, float).T for t in tables]


def _unevenness(brightness: Floats, counts: Floats, misfit: Floats) -> tuple[float, float]:
    """How many times one channel's variance differs between brightnesses, and within one."""
    usable = np.flatnonzero(counts > 3)
    if len(usable) < _BINS * _LEAST_PER_BIN:
        return 1, 1
    bins = np.array_split(usable[np.argsort(brightness[usable])], _BINS)

    def implied_by(share: float) -> Floats:
        chi_square = 2 * gammaincinv(np.arange(1, counts.max() + 1) / 2, share)
        variances = (misfit[rows] / chi_square[counts[rows].astype(int) - 1] for rows in bins)
        return np.array([np.quantile(each, share) for each in variances]) + _LEAST_VARIANCE

    quiet, loud = implied_by(0.1), implied_by(0.75)
    return float(quiet.max() / quiet.min()), float(np.median(loud / quiet))
