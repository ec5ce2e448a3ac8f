"""Additive white Gaussian noise. Its level is the standard deviation before any clipping."""

import math

import torch
from torch import Tensor

from ...config.noises import AWG
from ..arrays.transforms import LUMA
from .base import BFLOAT16_SIGMA, Inputs, NoiseType, Sigma, gaussian_inputs, level_field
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

# Unit vectors across R, G and B: independent noise has the same level along each.
_LUMA_AXIS = torch.tensor(LUMA) / math.hypot(*LUMA)
_CHROMA_AXIS = torch.tensor([1.0, -2.0, 1.0]) / math.sqrt(6)
_SMOOTHED_CHROMA = 0.6  # chroma noise below this share of luma's has been removed by JPEG
_LEAST_UNCLIPPED = 0.2  # a block that kept less of its noise's variance says too little about it
_FLATTEST_SHARE = 0.1  # of the blocks: few enough that most photographs have them free of texture
_FLAT_POWER = 1.5  # a block with less low-frequency power than this many variances is flat
_FLAT_SHARE_USED = 0.7  # of such blocks; the busiest of them may hold faint texture


class Awg(NoiseType[Sigma]):
    name = AWG
    estimates_psnr = True

    def make_inputs(self, noisy: Tensor, level: Sigma) -> Inputs:
        return gaussian_inputs(noisy, level.sigma, level.sigma)

    def allows_bfloat16(self, level: Sigma) -> bool:
        return bool(level.sigma.min() >= BFLOAT16_SIGMA)

    def estimate(self, noisy: Tensor) -> Sigma:
        blocks = sample_blocks(noisy)[0]
        kept = variance_kept(blocks).mean(0)
        if len(blocks) == 1:
            return Sigma(level_field(_sigma(blocks[0], kept)))
        in_luma = _sigma(torch.tensordot(_LUMA_AXIS, blocks, 1), kept)
        in_chroma = _sigma(torch.tensordot(_CHROMA_AXIS, blocks, 1), kept)
        if _SMOOTHED_CHROMA * in_luma < in_chroma < in_luma:
            return Sigma(level_field(in_chroma))  # it has less texture to mistake for noise
        return Sigma(level_field(in_luma))


def _sigma(blocks: Tensor, kept: Tensor) -> float:
    spectra = power(blocks)
    low = band(spectra, LOW) / kept
    high = band(spectra, HIGH) / kept
    usable = (kept > _LEAST_UNCLIPPED) & (high > 0)
    if not usable.any() or is_drawing(blocks, low, high):
        return 0
    corner = band(spectra, CORNER)[usable] / kept[usable]
    middle = band(spectra, MIDDLE)[usable] / kept[usable]
    broad = _variance_in_flat_blocks(high[usable], low[usable])
    finest = _variance_in_flat_blocks(corner, (low[usable] + middle) / 2)
    return math.sqrt(pick_variance(broad, finest))


def _variance_in_flat_blocks(high: Tensor, low: Tensor) -> float:
    variance = float(high[flattest(low, _FLATTEST_SHARE)].mean())
    # Strong noise hides more texture, so more blocks can be used.
    flat_share = float((low < _FLAT_POWER * variance).float().mean())
    many = flattest(low, max(_FLATTEST_SHARE, _FLAT_SHARE_USED * flat_share))
    return float(high[many].mean())


def variance_kept(blocks: Tensor) -> Tensor:
    """The share of Gaussian noise's variance that survives each block's clipping at 0 and 1."""
    first_moment = blocks.new_zeros(blocks.shape[:-2])
    second_moment = torch.zeros_like(first_moment)
    for limit, sign in ((0, 1), (1, -1)):
        clipped = (blocks - limit).abs_().lt_(AT_LIMIT).mean((-2, -1)).clamp_(1e-6, 0.99)
        cut = math.sqrt(2) * (2 * clipped - 1).erfinv_()  # the limit, in deviations from the mean
        density = (-0.5 * cut.square()).exp() / math.sqrt(2 * math.pi)
        first_moment = first_moment + sign * (density + cut * clipped)
        second_moment = second_moment + cut * density + (cut.square() - 1) * clipped
    return (1 + second_moment - first_moment.square()).clamp(min=0.01)
