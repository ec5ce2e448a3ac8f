"""Mixed Poisson-Gaussian noise.

Its level is (slope, intercept, typical): the variance is `slope * intensity + intercept`, and
`typical` is the standard deviation at the image's mean intensity.
"""

import torch
from torch import Tensor

from .base import COARSE_SIGMA, Example, Network, NoiseType, Problem, pose_gaussian
from .blocks import (
    AT_LIMIT,
    CORNER,
    HIGH,
    LOW,
    MIDDLE,
    band,
    flattest,
    is_drawing,
    power,
    sample_blocks,
    truer,
)
from .dice import Dice
from .filters import as_8_bit, blur, gaussian_taps

_BINS = 12


class Poisson(NoiseType):
    name = "poisson"
    reach = 3
    judged = True

    def simulate(self, clean: Tensor, dice: Dice) -> Example:
        clean = dice.either(0.15, on_black(clean, dice), clean)
        rare = dice.either(0.7, dice.log_uniform(0.7, 8), dice.log_uniform(100, 3000))
        peak = dice.either(0.6, dice.log_uniform(8, 200), rare)
        read = dice.either(0.3, 0.1, dice.log_uniform(0.02, 0.5) / peak.sqrt())
        read = dice.either(0.85, read, 0)
        offset = dice.either(0.25, dice.uniform(0, 0.15), 0)
        noise = dice.poisson(clean * peak) / peak - clean + read * dice.normal(clean.shape)
        # A scanning detector's bandwidth smears the noise along its lines.
        taps = gaussian_taps(dice.either(0.2, dice.uniform(0.3, 0.6), 0.1), 2)
        noise = dice.either(0.7, blur(noise, taps, (3,)), blur(noise, taps))
        target = offset + (1 - offset) * clean
        noisy = target + (1 - offset) * noise
        noisy = dice.either(0.4, as_8_bit(noisy), noisy)
        # Scale the level to what `estimate` sees once noise has been smeared and clipped.
        seen = band(power(sample_blocks(noisy - target)), HIGH).mean((1, 2)).view_as(peak)
        # The estimate is mostly close. A network that doubts it loses the texture under the noise.
        spread = dice.either(0.8, 0.015, 0.08)
        slope = dice.jitter(1 / peak, 2 * spread)
        intercept = read.square() - slope * offset
        mean = target.mean((1, 2, 3), keepdim=True)
        variance = (slope * mean + intercept).clamp(min=1e-9)  # a black crop has none
        factor = dice.jitter(seen, spread) / variance
        typical = dice.jitter((factor * variance).sqrt(), 0.25)
        return Example(noisy, target, torch.cat([slope * factor, intercept * factor, typical], 1))

    def pose(self, noisy: Tensor, level: Tensor) -> Problem:
        slope, intercept, typical = level.split(1, dim=1)
        intensity = blur(noisy, gaussian_taps(torch.tensor(1.8), self.reach))
        sigma = (slope * intensity + intercept).clamp(min=0.04 * typical.square()).sqrt()
        # With few photons `sigma` is itself noisy, so it must not scale the residual.
        return pose_gaussian(noisy, sigma, typical)._replace(scale=typical, sigma=sigma)

    def restore(self, noisy: Tensor, level: Tensor, network: Network) -> Tensor:
        """Photon counts are measurements: unless clipping has biased their mean, it is kept."""
        restored, sample = network(noisy, level), noisy[..., ::5, ::5]
        clipped = ((sample - 0.5).abs() - 0.5).abs() < AT_LIMIT
        if clipped.float().mean() > 0.01:
            return restored
        return restored.add_(noisy.mean((2, 3), keepdim=True) - restored.mean((2, 3), keepdim=True))

    def is_coarse(self, level: Tensor) -> bool:
        return level[0, 2].item() >= COARSE_SIGMA

    def estimate(self, noisy: Tensor) -> Tensor:
        intensity, variance = noise_curve(sample_blocks(noisy).flatten(0, 2))
        if not len(variance):
            return noisy.new_zeros(1, 3, 1, 1)
        slope, intercept = _fit_line(intensity, variance)
        typical = (slope * intensity.mean() + intercept).clamp(min=0).sqrt()
        return torch.stack([slope, intercept, typical]).view(1, 3, 1, 1)


def is_even(level: Tensor, image: Tensor) -> bool:
    """Whether the variance changes so little over this image that the noise is Gaussian."""
    slope, _, typical = level.flatten()
    return bool(slope * 2 * image.std() < 0.3 * typical.square())


def on_black(clean: Tensor, dice: Dice) -> Tensor:
    """Only the brighter parts, as in fluorescence, where the ground sends no photons at all."""
    ground = clean.mean((2, 3), keepdim=True) * dice.uniform(0.3, 1.2)
    return ((clean - ground) * dice.log_uniform(0.3, 2)).clamp(0, 1)


def noise_curve(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Intensity and noise variance of the flattest blocks in each band of brightness."""
    spectra = power(blocks)
    mean, low, high = blocks.mean((1, 2)), band(spectra, LOW), band(spectra, HIGH)
    usable = (high > 0) & (((blocks - 1).abs() < AT_LIMIT).sum((1, 2)) < 16)
    order = mean.argsort()
    order = order[usable[order]]
    bins = min(_BINS, len(order) // 24)
    if bins == 0 or is_drawing(blocks, low, high):
        return mean[:0], mean[:0]
    order = order[: len(order) // bins * bins].view(bins, -1)
    chosen = order.gather(1, flattest(low[order], 0.25, at_least=12))
    # Where even the flattest blocks are far from white, what they hold is content.
    white = low[chosen].mean(1) < 6 * high[chosen].mean(1)
    variance = high[chosen].mean(1)
    plainest = order.gather(1, flattest((low + band(spectra, MIDDLE))[order], 0.25, at_least=12))
    finest = float((band(spectra, CORNER)[plainest].mean(1) / variance).mean())
    return mean[chosen].mean(1)[white], min(1, truer(1, finest)) * variance[white]


def _fit_line(intensity: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Least relative error, with less trust in points above the line, which texture lifts."""
    weight = variance.square().reciprocal()
    slope = intercept = variance.new_zeros(())
    for _ in range(4):
        weight = weight / weight.sum()
        centre, height = weight @ intensity, weight @ variance
        spread = weight @ (intensity - centre).square() + 1e-7
        slope = (weight @ ((intensity - centre) * variance) / spread).clamp(min=0)
        intercept = height - slope * centre
        fitted = (slope * intensity + intercept).clamp(min=variance.min() / 2)
        weight = 1 / (fitted.square() + ((variance - fitted).relu() / 0.15).square())
    return slope, intercept
