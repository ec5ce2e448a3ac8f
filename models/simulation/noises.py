"""Each function damages a batch at random levels from the whole range that users meet.

The detector learns from these. `catalogue` has wider ones for some of the networks.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ...config.noises import AWG, CAMERA, INPAINT, JPEG, POISSON, SALT_PEPPER, STRIPE
from ..arrays.filters import blur, gaussian_taps
from ..arrays.transforms import LUMA, luma
from ..noise.base import Level, Sigma
from ..noise.blocks import HIGH, band, power, sample_blocks
from ..noise.impulses import ImpulseLevel
from ..noise.inpaint import filled_and_marked
from ..noise.poisson import PhotonLevel
from ..noise.stripe import FAINTEST_RUNS, run_levels
from .dice import Dice
from .files import as_8_bit, as_jpeg


class Example(NamedTuple):
    noisy: Tensor
    target: Tensor
    level: Level


Simulator = Callable[[Tensor, Dice], Example]
Compressor = Callable[..., Tensor]  # with the arguments of `as_jpeg`
_MARGIN = 8  # pixels of blurred noise that are cut off, since repeated edges make them stronger


def gaussian_noise(clean: Tensor, dice: Dice, compress: Compressor = as_jpeg) -> Example:
    rare = dice.either(0.6, dice.log_uniform(1.5, 10), dice.log_uniform(60, 200))
    sigma = dice.either(0.8, dice.log_uniform(10, 60), rare) / 255
    noise = dice.normal(clean.shape)
    if clean.shape[1] == 3:  # some programs add the same noise to every channel
        noise = dice.either(0.03, noise[:, :1] * math.hypot(*LUMA), noise)
    noisy = clean + sigma * noise
    noisy = dice.either(0.35, as_8_bit(noisy), noisy)
    chance = 0.05 if clean.shape[1] == 1 else 0.12
    return Example(compress(noisy, dice.uniform(70, 99), dice, chance), clean, Sigma(sigma))


def jpeg_artefacts(clean: Tensor, dice: Dice, compress: Compressor = as_jpeg) -> Example:
    clean = as_8_bit(clean)
    quality = dice.either(0.82, dice.log_uniform(4, 50), dice.uniform(50, 97))
    noisy = compress(clean, quality, dice, chance=0.97, off_grid=0.06)
    noisy = compress(noisy, dice.uniform(70, 97), dice, chance=0.08)
    return Example(noisy, clean, Level())


def stripes(clean: Tensor, dice: Dice) -> Example:
    clean = clean + dice.either(0.15, dice.log_uniform(1, 12) / 255, 0) * dice.normal(clean.shape)
    sigma = dice.either(0.5, dice.uniform(25, 65), dice.log_uniform(2, 60)) / 255
    length = dice.either(0.5, 8, dice.log_uniform(4, 150).round())
    noise = _runs(clean, length, dice)
    noise += dice.either(0.25, dice.uniform(0, 0.6), 0) * dice.normal((*clean.shape[:3], 1))
    noise = dice.either(0.5, noise, noise[:, :1]) * dice.either(0.95, sigma, 0)
    as_file = dice.uniform() < 0.45
    noisy = torch.where(as_file, as_8_bit(clean + noise), clean + noise)
    target = torch.where(as_file, clean.clamp(0, 1), clean)
    return Example(noisy, target, Sigma(run_levels(noisy)[:, :1].clamp(min=FAINTEST_RUNS)))


def _runs(like: Tensor, length: Tensor, dice: Dice) -> Tensor:
    """Unit noise, constant over `length` pixels of a row. Rows break together or apart."""
    batch, _, height, width = like.shape
    phase = dice.either(0.5, dice.uniform(), dice.uniform(shape=(batch, 1, height, 1)))
    run = (torch.arange(width, device=like.device) / length + phase).long()
    return dice.normal(like.shape).gather(3, run.expand_as(like))


def impulses(clean: Tensor, dice: Dice) -> Example:
    grain = dice.either(0.15, dice.log_uniform(1, 15) / 255, 0) * dice.normal(clean.shape)
    clean = as_8_bit(clean + grain)
    density = dice.either(0.7, dice.log_uniform(0.05, 0.5), dice.uniform(0.01, 0.92))
    density = dice.either(0.88, density, dice.log_uniform(1e-5, 0.05))
    share = dice.either(0.75, 0.5, dice.uniform(-0.5, 1.5).clamp(0, 1))
    salt = density * share
    pepper = density * (1 - share)
    draw = dice.uniform(shape=clean.shape)
    draw = dice.either(0.5, draw, draw[:, :1])
    noisy = clean.masked_fill(draw < salt, 1).masked_fill(draw > 1 - pepper, 0)
    salt, pepper = dice.jitter(torch.cat([salt, pepper], 1), 0.1).split(1, dim=1)
    return Example(noisy, clean, ImpulseLevel.exact(salt, pepper))


def photon_noise(clean: Tensor, dice: Dice) -> Example:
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
    # The estimate is mostly close. A network that distrusts it loses the texture under the noise.
    spread = dice.either(0.8, 0.015, 0.08)
    slope = dice.jitter(1 / peak, 2 * spread)
    intercept = read.square() - slope * offset
    mean = target.mean((1, 2, 3), keepdim=True)
    variance = (slope * mean + intercept).clamp(min=1e-9)  # a black crop has none
    factor = dice.jitter(seen, spread) / variance
    typical = dice.jitter((factor * variance).sqrt(), 0.25)
    return Example(noisy, target, PhotonLevel(slope * factor, intercept * factor, typical))


def on_black(clean: Tensor, dice: Dice) -> Tensor:
    """Only the brighter parts, as in fluorescence, where the ground sends no photons at all."""
    ground = clean.mean((2, 3), keepdim=True) * dice.uniform(0.3, 1.2)
    return ((clean - ground) * dice.log_uniform(0.3, 2)).clamp(0, 1)


def camera_noise(clean: Tensor, dice: Dice) -> Example:
    clean = as_photographed(clean, dice)
    noise = correlated_noise(clean[:, :1], dice.log_uniform(0.35, 1.2), dice)
    if clean.shape[1] == 3:
        colour = correlated_noise(clean, dice.log_uniform(0.6, 3), dice)
        colour = colour * dice.uniform(0.6, 1.4, (len(clean), 3, 1, 1))
        noise = noise + (colour - luma(colour)) * dice.log_uniform(0.25, 1.6)
    # Photon noise grows with the signal, and the tone curve then compresses highlights.
    tone = torch.lerp(luma(clean), clean, dice.uniform()).clamp(0, 1)
    with_signal = ((tone + 0.08) / 0.4) ** dice.uniform(-0.4, 0.5)
    shoulder = (1.05 - tone) ** dice.uniform(0, 0.6)
    profile = with_signal * shoulder
    sigma = dice.either(0.95, dice.log_uniform(1.5, 18), 0) / 255
    noisy = as_8_bit(clean + sigma * profile * noise)
    return Example(as_jpeg(noisy, dice.uniform(65, 99), dice, 0.55), clean, Level())


def as_photographed(clean: Tensor, dice: Dice) -> Tensor:
    """Full-size photographs are softer than the training images, and noisy ones are often dark."""
    height, width = clean.shape[2:]
    zoom = float(dice.uniform(1.2, 2.5, (1,)))
    corner = clean[..., : int(height / zoom) + 2, : int(width / zoom) + 2]
    enlarged = F.interpolate(corner, scale_factor=zoom, mode="bicubic")[..., :height, :width]
    clean = dice.either(0.6, enlarged.clamp(0, 1), clean)
    return dice.either(0.4, clean * dice.uniform(0.25, 1), clean)


def correlated_noise(like: Tensor, width: Tensor, dice: Dice) -> Tensor:
    """Noise of unit variance, blurred as by demosaicing, then maybe sharpened or blotchy."""
    batch, channels, height, columns = like.shape
    white = dice.normal((batch, channels, height + 2 * _MARGIN, columns + 2 * _MARGIN))
    noise = blur(white, gaussian_taps(width, 6))
    wide = blur(noise, gaussian_taps(2 * width, 8))
    noise = (noise + dice.uniform(-0.7, 1) * wide)[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    return noise / noise.std((1, 2, 3), keepdim=True)


def missing_samples(clean: Tensor, dice: Dice) -> Example:
    grain = dice.either(0.1, dice.log_uniform(1, 15) / 255, 0) * dice.normal(clean.shape)
    draw = dice.uniform(shape=clean.shape)
    share = dice.either(0.7, dice.uniform(0.5, 0.92), dice.log_uniform(0.02, 0.6))
    scattered = dice.either(0.35, draw, draw[:, :1]) < share
    missing = dice.either(0.6, scattered, _blemishes(clean[:, :1], dice))
    return Example(filled_and_marked(clean + grain, missing), clean + grain, Level())


def _blemishes(like: Tensor, dice: Dice) -> Tensor:
    """Dust, scratches and dead lines: the peaks and the contours of a smooth random field."""
    batch, _, height, width = like.shape
    field = dice.normal((batch, 1, height // 3, width // 3))
    field = blur(field, gaussian_taps(dice.log_uniform(0.5, 4), 8))
    field = F.interpolate(field, (height, width), mode="bicubic")
    field = (field - field.mean((2, 3), keepdim=True)) / field.std((2, 3), keepdim=True)
    peaks = field > dice.uniform(0.8, 2)
    contours = (field - 0.5).abs() < dice.uniform(0.03, 0.3)
    marks = dice.either(0.5, peaks, contours)
    rows = dice.uniform(shape=(batch, 1, height, 1))
    columns = dice.uniform(shape=(batch, 1, 1, width))
    dead_lines = dice.either(0.5, rows, columns) < dice.either(0.3, dice.uniform(0, 0.3), 0)
    return marks | dead_lines


SIMULATORS: dict[str, Simulator] = {
    AWG: gaussian_noise,
    JPEG: jpeg_artefacts,
    STRIPE: stripes,
    SALT_PEPPER: impulses,
    POISSON: photon_noise,
    CAMERA: camera_noise,
    INPAINT: missing_samples,
}
