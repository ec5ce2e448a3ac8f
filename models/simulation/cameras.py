"""Noise as it leaves a camera or a film scanner: demosaiced, smoothed, toned and compressed."""

import torch
from torch import Tensor

from ..arrays.filters import blur
from ..arrays.transforms import luma
from ..noise.base import Level
from .content import enlarged, with_spots
from .dice import Dice
from .fields import SHARP, soften, unit_power, zoomed
from .files import as_8_bit
from .jpeg import compressed
from .noises import Example, correlated_noise

_GAMMA = 2.2
# How much of each other channel a colour matrix subtracts, at most.
_CROSSTALK = ((0, 1, 0.2), (0.4, 0, 0.6), (0.15, 1, 0))
_BILINEAR = (0.25, 0.5, 0.25)
_CLEAR_EDGE = 0.02  # local contrast from which a camera's own noise reduction holds back


def processed_noise(clean: Tensor, dice: Dice) -> Example:
    clean = dice.sometimes(0.6, enlarged, clean)
    clean = dice.either(0.4, clean * dice.uniform(0.25, 1), clean)  # noisy ones are often dark
    clean = dice.sometimes(0.03, with_spots, clean)
    from_sensor = 0.5 if clean.shape[1] == 3 else 0.25
    noise = dice.either(from_sensor, _sensor_noise(clean, dice), grain(clean, dice))
    noise = _after_noise_reduction(noise, clean, dice)
    noise = dice.either(0.12, zoomed(noise, dice.uniform(0.6, 1.8)), noise)
    sigma = dice.either(0.87, dice.log_uniform(1.5, 18), dice.uniform(14, 32)) / 255
    noisy = as_8_bit(clean + dice.either(0.94, sigma, 0) * noise)
    quality = dice.either(0.85, dice.uniform(70, 99), dice.uniform(40, 75))
    return Example(compressed(noisy, quality, dice, chance=0.55), clean, Level())


def grain(clean: Tensor, dice: Dice) -> Tensor:
    """Of about unit variance in the mid-tones, from nearly white to coarse."""
    width = dice.either(0.8, dice.log_uniform(0.35, 1.2), dice.log_uniform(0.2, 1.9))
    noise = correlated_noise(clean[:, :1], width, dice)
    if clean.shape[1] == 3:
        width = dice.either(0.85, dice.log_uniform(0.6, 3), dice.log_uniform(0.25, 4))
        colour = correlated_noise(clean, width, dice)
        colour = colour * dice.uniform(0.6, 1.4, (len(clean), 3, 1, 1))
        noise = noise + (colour - luma(colour)) * dice.either(0.92, dice.log_uniform(0.25, 1.6), 0)
    tone = torch.lerp(luma(clean), clean, dice.uniform()).clamp(0, 1)
    with_signal = ((tone + 0.08) / 0.4) ** dice.uniform(-0.4, 0.5)
    shoulder = (1.05 - tone) ** dice.uniform(0, 0.6)
    return noise * with_signal * shoulder


def _sensor_noise(clean: Tensor, dice: Dice) -> Tensor:
    """Photon and read noise on a Bayer mosaic, carried through a raw converter."""
    linear = clean.expand(-1, 3, -1, -1) ** _GAMMA
    red_gain = dice.log_uniform(1.1, 2.5)
    blue_gain = dice.log_uniform(1.2, 3.2)
    balance = torch.cat([red_gain, torch.ones_like(red_gain), blue_gain], dim=1)
    at_sensor = torch.lerp(linear, luma(linear), 0.4)  # its filters overlap
    variance = at_sensor * balance + dice.log_uniform(0.002, 0.08) * balance.square()
    noise = _demosaiced(variance.sqrt() * dice.normal(clean[:, :1].shape), dice)

    crosstalk = clean.new_tensor(_CROSSTALK) * dice.uniform(shape=(len(clean), 3, 3))
    crosstalk = crosstalk * dice.uniform(0.1, 0.8, (len(clean), 1, 1))
    matrix = torch.diag_embed(1 + crosstalk.sum(2)) - crosstalk
    noise = torch.einsum("boi,bihw->bohw", matrix, noise)

    tone = torch.lerp(luma(linear), linear, dice.uniform(0.3, 1))
    curve_slope = (tone + dice.log_uniform(0.004, 0.04)) ** (1 / _GAMMA - 1)
    noise = noise * curve_slope * (1.05 - tone) ** dice.uniform(0, 1.2)

    brightness = soften(luma(noise), dice.uniform(0.2, 0.9), radius=3)
    brightness = brightness + dice.uniform(-0.7, 0.8) * soften(brightness, dice.uniform(1, 2.5))
    if clean.shape[1] == 1:
        return unit_power(brightness)
    blotches = dice.either(0.8, dice.log_uniform(0.7, 4), SHARP)
    colour = soften(noise - luma(noise), blotches, radius=10) * dice.log_uniform(0.5, 2)
    return unit_power(brightness + colour)


def _demosaiced(noise: Tensor, dice: Dice) -> Tensor:
    """Keeps one channel at each pixel. The others are interpolated, and share its fine detail."""
    height, width = noise.shape[2:]
    rows = torch.arange(height, device=noise.device)[:, None] + dice.uniform(0, 2).long()
    columns = torch.arange(width, device=noise.device) + dice.uniform(0, 2).long()
    channels = torch.arange(3, device=noise.device).view(1, 3, 1, 1)
    sites = (rows % 2 + columns % 2 == channels).float()
    taps = noise.new_tensor(_BILINEAR)
    interpolated = blur(noise * sites, taps) / blur(sites, taps)
    mosaic = (noise * sites).sum(1, keepdim=True)
    detail = mosaic - soften(mosaic, dice.uniform(0.7, 1.5), radius=4)
    return interpolated + dice.uniform(0.3, 1) * detail


def _after_noise_reduction(noise: Tensor, clean: Tensor, dice: Dice) -> Tensor:
    """A camera's own smoothing leaves more noise at edges, and spares its strongest specks."""
    brightness = luma(clean)
    contrast = soften((brightness - soften(brightness, 1.5, radius=4)).abs(), 1.5, radius=4)
    at_edges = dice.either(0.3, dice.uniform(0, 1.2), 0)
    noise = noise * (1 + at_edges * (contrast / _CLEAR_EDGE).tanh())
    size = noise.square().mean(1, keepdim=True).sqrt().clamp(max=3)
    heavy_tail = dice.either(0.3, dice.uniform(0, 0.25), 0)
    return noise * (heavy_tail * (size - 1)).exp()
