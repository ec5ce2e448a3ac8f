"""Mixed Poisson-Gaussian noise: photon noise, which grows with the signal, and read noise."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...config.noises import POISSON
from ..arrays.filters import blur, gaussian_taps
from .base import (
    BFLOAT16_SIGMA,
    Inputs,
    Level,
    NoiseType,
    Piece,
    Work,
    gaussian_inputs,
    level_field,
)
from .blocks import (
    AT_LIMIT,
    CORNER,
    HIGH,
    LOW,
    MIDDLE,
    band,
    flattest,
    is_drawing,
    pick_variance,
    power,
    sample_blocks,
)

_BINS = 12  # of brightness, in each of which the variance is measured
_BLOCKS_PER_BIN = 24  # the fewest that give a variance to about 10%
_FLAT_SHARE = 0.25  # of a bin's blocks
_MOST_SATURATED = 16  # of a block's 64 samples
_CONTENT_SLOPE = 6  # with this times more power at low frequencies than high, a block is not noise
_TEXTURE_TOLERANCE = 0.15  # how far above the fitted variance a point may lie and still count
_MOST_CLIPPED = 0.01  # with a larger share of its samples clipped, an image's mean is biased
_EVEN_CHANGE = 0.3  # of the variance, over two deviations of the image's brightness


@dataclass(frozen=True)
class PhotonLevel(Level):
    """The variance is `slope * intensity + intercept`."""

    slope: Tensor
    intercept: Tensor
    typical: Tensor  # the standard deviation at the image's mean intensity


class Poisson(NoiseType[PhotonLevel]):
    name = POISSON
    reach = 3
    estimates_psnr = True

    def make_inputs(self, noisy: Tensor, level: PhotonLevel) -> Inputs:
        intensity = blur(noisy, gaussian_taps(torch.tensor(1.8), self.reach))
        variance = level.slope * intensity + level.intercept
        sigma = variance.clamp(min=0.04 * level.typical.square()).sqrt()
        features = gaussian_inputs(noisy, sigma, level.typical).features
        # With few photons `sigma` is itself noisy, so it must not scale the residual.
        return Inputs(features, base=noisy, scale=level.typical, sigma=sigma)

    def prepare(self, noisy: Tensor, level: PhotonLevel) -> Work:
        """Photon counts are measurements: unless clipping has biased their mean, it is kept."""
        clipped = ((noisy[..., ::5, ::5] - 0.5).abs() - 0.5).abs() < AT_LIMIT
        if clipped.float().mean() > _MOST_CLIPPED:
            return Work.whole(noisy, level)

        def with_the_same_mean(pieces: list[Tensor]) -> Tensor:
            (restored,) = pieces
            lost = noisy.mean((2, 3), keepdim=True) - restored.mean((2, 3), keepdim=True)
            return restored.add_(lost)

        return Work([Piece(noisy, level)], with_the_same_mean)

    def allows_bfloat16(self, level: PhotonLevel) -> bool:
        return level.typical.item() >= BFLOAT16_SIGMA

    def estimate(self, noisy: Tensor) -> PhotonLevel:
        intensity, variance = noise_curve(sample_blocks(noisy).flatten(0, 2))
        if len(variance) == 0:
            return PhotonLevel(level_field(0), level_field(0), level_field(0))
        slope, intercept = _fit_line(intensity, variance)
        typical = (slope * intensity.mean() + intercept).clamp(min=0).sqrt()
        return PhotonLevel(level_field(slope), level_field(intercept), level_field(typical))


def is_even(level: PhotonLevel, image: Tensor) -> bool:
    """Whether the variance changes so little over this image that the noise is Gaussian."""
    return bool(level.slope * 2 * image.std() < _EVEN_CHANGE * level.typical.square())


def noise_curve(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Intensity and noise variance of the flattest blocks in each band of brightness."""
    spectra = power(blocks)
    mean = blocks.mean((1, 2))
    low = band(spectra, LOW)
    high = band(spectra, HIGH)
    saturated = ((blocks - 1).abs() < AT_LIMIT).sum((1, 2))
    usable = (high > 0) & (saturated < _MOST_SATURATED)
    order = mean.argsort()
    order = order[usable[order]]
    bins = min(_BINS, len(order) // _BLOCKS_PER_BIN)
    if bins == 0 or is_drawing(blocks, low, high):
        return torch.empty(0), torch.empty(0)
    order = order[: len(order) // bins * bins].view(bins, -1)

    def flattest_in_bins(detail: Tensor) -> Tensor:
        return order.gather(1, flattest(detail[order], _FLAT_SHARE, at_least=12))

    chosen = flattest_in_bins(low)
    variance = high[chosen].mean(1)
    is_noise = low[chosen].mean(1) < _CONTENT_SLOPE * variance
    plainest = flattest_in_bins(low + band(spectra, MIDDLE))
    corner_share = float((band(spectra, CORNER)[plainest].mean(1) / variance).mean())
    correction = min(1, pick_variance(1, corner_share))
    return mean[chosen].mean(1)[is_noise], correction * variance[is_noise]


def _fit_line(intensity: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Least relative error, with less trust in points above the line, which texture lifts."""
    weight = variance.square().reciprocal()
    slope = variance.new_zeros(())
    intercept = variance.new_zeros(())
    for _ in range(4):
        weight = weight / weight.sum()
        centre = weight @ intensity
        spread = weight @ (intensity - centre).square() + 1e-7
        slope = (weight @ ((intensity - centre) * variance) / spread).clamp(min=0)
        intercept = weight @ variance - slope * centre
        fitted = (slope * intensity + intercept).clamp(min=variance.min() / 2)
        excess = (variance - fitted).relu() / _TEXTURE_TOLERANCE
        weight = 1 / (fitted.square() + excess.square())
    return slope, intercept
