"""Photon noise as microscopes and telescopes record it."""

import torch
from torch import Tensor

from ..arrays.filters import blur, gaussian_taps
from ..noise.blocks import HIGH, band, power, sample_blocks
from ..noise.poisson import PhotonLevel
from .content import through_optics, with_spots
from .dice import Dice
from .fields import SHARP
from .files import as_8_bit
from .noises import Example, on_black

_BRIGHTEST_SPOT = 6  # in windows: a bead or a star may lie far above the rest of the picture
_COUNTLESS = 3000  # photons at white, whose own noise hardly shows


def detector_noise(clean: Tensor, dice: Dice) -> Example:
    """With amplified photons, uneven read noise, an offset, and a level that may be far off."""
    clean = dice.sometimes(0.4, through_optics, clean)
    clean = dice.either(0.25, on_black(clean, dice), clean)
    clean = dice.either(0.1, with_spots(clean, dice, _BRIGHTEST_SPOT), clean)

    rare_peak = dice.either(0.7, dice.log_uniform(0.7, 8), dice.log_uniform(100, _COUNTLESS))
    peak = dice.either(0.55, dice.log_uniform(8, 200), rare_peak)
    read = dice.either(0.25, 0.1, dice.log_uniform(0.02, 0.5) / peak.sqrt())
    read = dice.either(0.85, read, 0)
    only_read_noise = dice.uniform() < 0.1
    peak = torch.where(only_read_noise, _COUNTLESS, peak)
    read = torch.where(only_read_noise, dice.log_uniform(2, 70) / 255, read)
    excess = dice.either(0.4, dice.uniform(0.1, 1), 0)
    signal = _amplified(dice.poisson(clean * peak), excess, dice) / peak
    noise = _smeared(signal - clean + read * _read_noise(clean, dice), dice)

    offset = dice.either(0.35, dice.log_uniform(0.005, 0.2), 0)
    target = offset + (1 - offset) * clean
    noisy = target + (1 - offset) * noise
    slope = (1 + excess) / peak
    level = _as_estimated(noisy, target, slope, read, offset, dice)
    is_file = dice.uniform() < 0.35
    noisy = torch.where(is_file, as_8_bit(noisy), noisy)
    target = torch.where(is_file, target.clamp(max=1), target)
    return Example(noisy, target, level)


def _amplified(counts: Tensor, excess: Tensor, dice: Dice) -> Tensor:
    """A photomultiplier or an EMCCD gives each photon a gain of mean 1 and variance `excess`."""
    log_variance = (excess / counts.clamp(min=1)).log1p()
    return counts * (log_variance.sqrt() * dice.normal(counts.shape) - log_variance / 2).exp()


def _read_noise(like: Tensor, dice: Dice) -> Tensor:
    """Of unit variance. The pixels of an sCMOS sensor differ in theirs."""
    spread = dice.either(0.2, dice.uniform(0.1, 0.5), 0)
    deviation = (spread * dice.normal(like[:, :1].shape) - spread.square()).exp()
    return deviation * dice.normal(like.shape)


def _smeared(noise: Tensor, dice: Dice) -> Tensor:
    """A scanning detector's bandwidth smears noise along its lines, and resampling both ways."""
    width = dice.either(0.8, dice.uniform(0.3, 0.55), dice.uniform(0.5, 0.9))
    width = dice.either(0.45, width, SHARP)
    direction = dice.uniform()
    along_rows = torch.where(direction < 0.9, width, SHARP)
    along_columns = torch.where(direction > 0.55, width.clamp(max=0.6), SHARP)
    noise = blur(noise, gaussian_taps(along_rows, 3), dims=(3,))
    return blur(noise, gaussian_taps(along_columns, 3), dims=(2,))


def _as_estimated(
    noisy: Tensor, target: Tensor, slope: Tensor, read: Tensor, offset: Tensor, dice: Dice
) -> PhotonLevel:
    """Mostly close. Some are far off, so that the network learns to check against the pixels."""
    error = dice.either(0.55, 0.015, dice.either(0.55, 0.08, 0.4))
    spectra = power(sample_blocks(noisy - target))
    measured = band(spectra, HIGH).mean((1, 2)).view_as(slope)
    measured = dice.jitter(measured, 1.5 * error)
    slope = dice.jitter(slope, 2 * error)
    intercept = read.square() - slope * offset
    mean = target.mean((1, 2, 3), keepdim=True)
    modelled = (slope * mean + intercept).clamp(min=1e-9)  # a black crop has no variance
    factor = measured / modelled
    return PhotonLevel(slope * factor, intercept * factor, dice.jitter(measured.sqrt(), 0.3))
