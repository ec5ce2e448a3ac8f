"""Mixed Poisson-Gaussian noise: photon noise, which grows with the signal, and read noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...config.noises import POISSON
from ..arrays.filters import blur, gaussian_taps
from .base import (
    BFLOAT16_SIGMA,
    Inputs,
    Level,
    NoiseType,
    gaussian_inputs,
    level_field,
)
from .blocks import (
    AT_LIMIT,
    CORNER,
    HIGH,
    LOW,
    MIDDLE,
    SIDE,
    WHITE_SLOPE,
    band,
    is_drawing,
    pick_variance,
    power,
    sample_blocks,
)

_REACH = 3  # of the blur that gives the intensity under the noise
_BINS = 12  # of brightness, in each of which the variance is measured
_BLOCKS_PER_BIN = 24  # the fewest that give a variance to about 10%
_FLAT_SHARE = 0.25  # of a bin's blocks
_MOST_SATURATED = 16  # of a block's 64 samples
_CONTENT_SLOPE = 6  # with this times more power at low frequencies than high, a block is not noise
_EVEN_FLOOR = 0.8  # of the power at high frequencies, at the very highest; texture has about half
_INK_SHARE = 0.05  # of the pixels that are not black
_VARIANCE_ERROR = 0.1  # relative, of one bin
_TEXTURE_TOLERANCE = 0.15  # how far above the fitted variance a point may lie and still count
_MOST_CLIPPED = 0.01  # with a larger share of its samples clipped, an image's mean is biased
_READ_NOISE_SHARE = 0.25  # of the typical variance; less is within the error of the fit
_EVEN_CHANGE = 0.3  # of the variance, over two deviations of the image's brightness


@dataclass(frozen=True)
class PhotonLevel(Level):
    """The variance is `slope * intensity + intercept`."""

    slope: Tensor
    intercept: Tensor
    typical: Tensor  # the standard deviation at the image's mean intensity

    @classmethod
    def even(cls, sigma: Tensor) -> "PhotonLevel":
        return cls(torch.zeros_like(sigma), sigma.square(), sigma)

    @property
    def is_sparse(self) -> bool:
        """Whether a pixel catches only a few photons, so that the noise is far from Gaussian."""
        return bool(self.slope > self.typical / 2)

    def at_level(self, typical: Tensor) -> "PhotonLevel":
        """The same curve, scaled to this deviation."""
        if self.typical == 0:
            return self.even(typical)
        factor = (typical / self.typical).square()
        return PhotonLevel(self.slope * factor, self.intercept * factor, typical)

    def of_detector(
        self, mean: Tensor, *, gain: float | None, read_noise: float | None, offset: float | None
    ) -> "PhotonLevel":
        """What is known of a detector, with the rest from this estimate at the image's `mean`."""
        read_variance = (read_noise or 0) ** 2
        slope = self.slope if gain is None else level_field(gain)
        variance = self.typical.square().clamp(min=read_variance)
        if offset is not None:
            light = (mean - offset).clamp(min=AT_LIMIT)
            if gain is None:
                slope = (variance - read_variance) / light
            else:
                variance = slope * light + read_variance
        return PhotonLevel(slope, variance - slope * mean, variance.sqrt())

    def deviations(self, noisy: Tensor) -> Tensor:
        """The noise's standard deviation at each pixel."""
        intensity = blur(noisy, gaussian_taps(torch.tensor(1.8), _REACH))
        # A network is shown nothing brighter than this, and knows no noise of such light.
        return self.variance(intensity.clamp_(max=1.5 + 5 * self.typical)).sqrt()

    def variance(self, intensity: Tensor) -> Tensor:
        """Never near zero, since a line through a few measurements may pass below it."""
        return (self.slope * intensity + self.intercept).clamp(min=0.04 * self.typical.square())


class Poisson(NoiseType[PhotonLevel]):
    name = POISSON
    reach = _REACH

    def make_inputs(self, noisy: Tensor, level: PhotonLevel) -> Inputs:
        sigma = level.deviations(noisy)
        features = gaussian_inputs(noisy, sigma, level.typical).features
        # With few photons `sigma` is itself noisy, so it must not scale the residual.
        return Inputs(features, base=noisy, scale=level.typical, sigma=sigma)

    def allows_bfloat16(self, level: PhotonLevel) -> bool:
        return bool(level.typical.min() >= BFLOAT16_SIGMA)

    def estimate(self, noisy: Tensor) -> PhotonLevel:
        blocks = sample_blocks(noisy).flatten(0, 2)
        points = _noise_curve(blocks)
        if not points:
            return PhotonLevel(level_field(0), level_field(0), level_field(0))
        intensity, variance, _, is_sure = torch.tensor(points).T
        slope, intercept = _fit_line(intensity, variance, is_sure)
        typical = (slope * blocks.mean() + intercept).clamp(min=variance.min()).sqrt()
        return PhotonLevel(level_field(slope), level_field(intercept), level_field(typical))


def is_even(level: PhotonLevel, image: Tensor) -> bool:
    """Whether the variance changes so little over this image that the noise is Gaussian."""
    return bool(level.slope * 2 * image.std() < _EVEN_CHANGE * level.typical.square())


def has_even_noise(image: Tensor) -> bool:
    return is_even(Poisson().estimate(image), image)


def keep_the_sum(noisy: Tensor, restored: Tensor, level: PhotonLevel) -> None:
    """Photon counts are measurements, so scale `restored` in place to the same sum.

    Not where clipping has biased that sum.
    """
    sample = noisy[..., ::5, ::5]
    clipped = ((sample - 1).abs() < AT_LIMIT) & (sample.amax() < 1 + AT_LIMIT)
    # No photons give zero, too. Only noise that would reach below zero is clipped there.
    if level.intercept > _READ_NOISE_SHARE * level.typical.square():
        clipped |= sample.abs() < AT_LIMIT
    if clipped.float().mean() > _MOST_CLIPPED and not level.is_sparse:
        return
    darkest = noisy.amin((2, 3), keepdim=True)
    light = restored.sub_(darkest).clamp_(min=0).mean((2, 3), keepdim=True)
    wanted = noisy.mean((2, 3), keepdim=True) - darkest
    restored.mul_(torch.where(light > 0, wanted / light, 1)).add_(darkest)


class _Point(NamedTuple):
    """The noise in one band of brightness."""

    intensity: float
    variance: float
    blocks: int
    is_sure: bool  # that no texture can have raised the variance


def _noise_curve(blocks: Tensor) -> list[_Point]:
    spectra = power(blocks)
    low, middle, high, corner = (band(spectra, each) for each in (LOW, MIDDLE, HIGH, CORNER))
    saturated = ((blocks - 1).abs() < AT_LIMIT).sum((1, 2))
    usable = (high > 0) & (saturated < _MOST_SATURATED)
    if usable.sum() < _BLOCKS_PER_BIN or (is_drawing(blocks, low, high) and _has_ink(blocks)):
        return []
    measures = torch.stack([blocks.mean((1, 2)), low, middle, high, corner])[:, usable].numpy()
    points = []
    corner_shares = []
    for mean, low, middle, high, corner in _by_brightness(measures):
        count = max(_BLOCKS_PER_BIN // 2, int(_FLAT_SHARE * len(mean)))
        # Among sparse photons, the flattest blocks are only those that caught the fewest.
        is_white = bool(low.sum() < WHITE_SLOPE * high.sum())
        flattest = np.s_[:] if is_white else low.argsort()[:count]
        plainest = np.s_[:] if is_white else (low + middle).argsort()[:count]
        variance = float(high[flattest].mean())
        # Behind a lens, detail fades before the highest frequencies, and leaves an even floor.
        has_floor = bool(corner[flattest].mean() > _EVEN_FLOOR * variance)
        if has_floor or low[flattest].mean() < _CONTENT_SLOPE * variance:
            intensity = float(mean[flattest].mean())
            points.append(_Point(intensity, variance, len(mean), is_white or has_floor))
            corner_shares.append(corner[plainest].mean() / variance)
    if not points:
        return []
    corner_share = float(np.average(corner_shares, weights=[point.blocks for point in points]))
    correction = min(1, pick_variance(1, corner_share))
    return [point._replace(variance=correction * point.variance) for point in points]


def _has_ink(blocks: Tensor) -> bool:
    """Strokes and paper reach the brightest value all the time, and photons hardly ever."""
    above_black = blocks - blocks.amin()
    bright = above_black > 0.7 * above_black.amax()
    return bool(bright.sum() > _INK_SHARE * above_black.count_nonzero())


def _by_brightness(measures: np.ndarray) -> list[np.ndarray]:
    """Equal bins by the first row. The brightest is halved again and again, to reach rare light."""
    ordered = measures[:, measures[0].argsort()]
    bins = np.array_split(ordered, min(_BINS, ordered.shape[1] // _BLOCKS_PER_BIN), axis=1)
    while bins[-1].shape[1] >= 4 * _BLOCKS_PER_BIN:
        bins += np.array_split(bins.pop(), 2, axis=1)
    return bins


def _fit_line(intensity: Tensor, variance: Tensor, is_sure: Tensor) -> tuple[Tensor, Tensor]:
    """Least relative error, with less trust in points above the line that may hold texture."""
    # Noise also moves a block's mean. In the dark, that alone would spread the points flat.
    blur_of_intensity = variance.sqrt() / SIDE / _VARIANCE_ERROR
    slope = ((variance[-1] - variance[0]) / (intensity[-1] - intensity[0])).nan_to_num(0, 0, 0)
    intercept = variance.new_zeros(())
    error = variance.square()
    for _ in range(4):
        weight = 1 / (error + (slope * blur_of_intensity).square())
        weight = weight / weight.sum()
        centre = weight @ intensity
        spread = weight @ (intensity - centre).square() + 1e-7
        slope = (weight @ ((intensity - centre) * variance) / spread).clamp(min=0)
        intercept = weight @ variance - slope * centre
        fitted = (slope * intensity + intercept).clamp(min=variance.min() / 2)
        excess = (variance - fitted).relu() / _TEXTURE_TOLERANCE
        error = fitted.square() + torch.where(is_sure > 0, 0, excess.square())
    return slope, intercept
