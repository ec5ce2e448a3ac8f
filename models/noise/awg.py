"""Additive white Gaussian noise. Its level is the standard deviation before any clipping."""

import math

import torch
from torch import Tensor

from .base import COARSE_SIGMA, Example, NoiseType, Problem, pose_gaussian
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
from .filters import LUMA, as_8_bit, as_jpeg

# Unit vectors across R, G and B: independent noise has the same level along each.
_LUMA_AXIS = torch.tensor(LUMA) / math.hypot(*LUMA)
_CHROMA_AXIS = torch.tensor([1.0, -2.0, 1.0]) / math.sqrt(6)


class Awg(NoiseType):
    name = "awg"
    judged = True

    def simulate(self, clean: Tensor, dice: Dice) -> Example:
        rare = dice.either(0.6, dice.log_uniform(1.5, 10), dice.log_uniform(60, 200))
        sigma = dice.either(0.8, dice.log_uniform(10, 60), rare) / 255
        noise = dice.normal(clean.shape)
        if clean.shape[1] == 3:  # some programs add the same noise to every channel
            noise = dice.either(0.03, noise[:, :1] * math.hypot(*LUMA), noise)
        noisy = clean + sigma * noise
        noisy = dice.either(0.35, as_8_bit(noisy), noisy)
        chance = 0.05 if clean.shape[1] == 1 else 0.12
        return Example(as_jpeg(noisy, dice.uniform(70, 99), dice, chance), clean, sigma)

    def pose(self, noisy: Tensor, level: Tensor) -> Problem:
        return pose_gaussian(noisy, level, level)

    def is_coarse(self, level: Tensor) -> bool:
        return level.item() >= COARSE_SIGMA

    def estimate(self, noisy: Tensor) -> Tensor:
        blocks = sample_blocks(noisy)[0]
        kept = _variance_kept(blocks).mean(0)
        if len(blocks) == 1:
            return noisy.new_full((1, 1, 1, 1), _sigma(blocks[0], kept))
        bright, colour = (
            _sigma(torch.tensordot(axis, blocks, 1), kept) for axis in (_LUMA_AXIS, _CHROMA_AXIS)
        )
        # Chroma has less texture to mistake for noise, unless JPEG has smoothed it away.
        return noisy.new_full((1, 1, 1, 1), colour if 0.6 * bright < colour < bright else bright)


def _sigma(blocks: Tensor, kept: Tensor) -> float:
    spectra = power(blocks)
    low, high = band(spectra, LOW) / kept, band(spectra, HIGH) / kept
    usable = (kept > 0.2) & (high > 0)
    if not usable.any() or is_drawing(blocks, low, high):
        return 0
    corner, middle = (band(spectra, each)[usable] / kept[usable] for each in (CORNER, MIDDLE))
    broad = _in_flat_blocks(high[usable], low[usable])
    finest = _in_flat_blocks(corner, (low[usable] + middle) / 2)
    return math.sqrt(truer(broad, finest))


def _in_flat_blocks(high: Tensor, low: Tensor) -> float:
    variance = float(high[flattest(low, 0.1)].mean())
    # Strong noise hides more texture, so more blocks can be used.
    many = flattest(low, max(0.1, 0.7 * float((low < 1.5 * variance).float().mean())))
    return float(high[many].mean())


def _variance_kept(blocks: Tensor) -> Tensor:
    """The share of Gaussian noise's variance that survives each block's clipping at 0 and 1."""
    first = second = blocks.new_zeros(blocks.shape[:-2])
    for limit, sign in ((0, 1), (1, -1)):
        clipped = (blocks - limit).abs_().lt_(AT_LIMIT).mean((-2, -1)).clamp_(1e-6, 0.99)
        cut = math.sqrt(2) * (2 * clipped - 1).erfinv_()
        density = (-0.5 * cut.square()).exp() / math.sqrt(2 * math.pi)
        first = first + sign * (density + cut * clipped)
        second = second + cut * density + (cut.square() - 1) * clipped
    return (1 + second - first.square()).clamp(min=0.01)
