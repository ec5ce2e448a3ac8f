"""Spectra of 8x8 blocks sampled across an image: what every level estimator reads.

White noise is independent between frequencies. So blocks can be chosen for their flatness at low
frequencies, and the noise measured without bias at high ones (Ponomarenko et al., 2007).
"""

import math
from functools import cache

import torch
from torch import Tensor

from ..arrays.transforms import dct_basis, luma

SIDE = 8
# Bands of a block's spectrum, by the sum of the vertical and the horizontal frequency.
_ORDER = torch.arange(SIDE)[:, None] + torch.arange(SIDE)
LOW = (_ORDER > 0) & (_ORDER < 7)
HIGH = _ORDER >= 8
MIDDLE = (_ORDER >= 7) & (_ORDER < 11)
CORNER = _ORDER >= 11
AT_LIMIT = 1e-6  # values this close to 0 or 1 count as clipped
WHITE_SLOPE = 1.3  # noise with less than this times the power at LOW that it has at HIGH is white

_INTACT_CORNER = 0.77  # with less than this share of the power at `HIGH`, it has been smoothed
_DRAWING_BLOCKS = 2000  # enough to tell a drawing from a photograph
_LEAST_EQUAL_PAIRS = 2 / 56  # of a block's 56 pairs in rows: even ground in half of the blocks
_STROKE_SLOPE = 2  # the least ratio of low to high frequencies in the power of strokes
_LARGEST_BLOCK_EDGE = 0.03  # a larger step is an edge of the picture, and counts no more


def sample_blocks(image: Tensor, most: int = 6000) -> Tensor:
    """(batch, channels, blocks, 8, 8), on an even grid. Small images yield overlapping blocks."""
    step = block_step(image, most)
    return image.unfold(2, SIDE, step).unfold(3, SIDE, step).flatten(2, 3)


def block_step(image: Tensor, most: int) -> int:
    """Between sampled blocks. An odd step visits every phase of a JPEG grid or a pattern."""
    height, width = image.shape[2:]
    return max(SIDE // 2, math.ceil(math.sqrt(height * width / most))) | 1


def power(blocks: Tensor) -> Tensor:
    """Squared orthonormal DCT: white noise of variance v gives v at every frequency."""
    flat = blocks.flatten(-2)
    centred = flat - flat[..., :1]  # a constant block then has exactly no power
    return (centred @ block_basis().to(blocks.device)).square_().view(blocks.shape)


def band(spectra: Tensor, frequencies: Tensor) -> Tensor:
    """Each block's mean power over a mask of frequencies."""
    return spectra.flatten(-2) @ (frequencies.flatten() / frequencies.sum()).to(spectra.device)


def flattest(low: Tensor, share: float, at_least: int = 32) -> Tensor:
    """Indices, along the last axis, of the blocks with the least low-frequency power."""
    count = min(low.shape[-1], max(at_least, int(share * low.shape[-1])))
    return low.topk(count, largest=False, sorted=False).indices


def pick_variance(broad: float, finest: float) -> float:
    """The better of the noise variances found at `HIGH` frequencies and in their `CORNER`.

    Texture reaches the corner least, but compression and smearing take noise from it first.
    """
    if finest > _INTACT_CORNER * broad:
        return finest
    return broad


def has_white_noise(image: Tensor) -> bool:
    """Whether the flatter blocks have as much power at high frequencies as at low ones."""
    spectra = power(sample_blocks(image, most=1500)).flatten(0, 2)
    spectra = spectra[band(spectra, HIGH) > 0]
    if len(spectra) == 0:
        return False
    flatter = spectra[flattest(band(spectra, LOW | HIGH), 0.5)]
    return bool(band(flatter, LOW).mean() < WHITE_SLOPE * band(flatter, HIGH).mean())


def is_drawing(blocks: Tensor, low: Tensor, high: Tensor) -> bool:
    """Whether (blocks, 8, 8) are text or line art, whose fine detail would pass for noise.

    Strokes lie right beside perfectly even ground. So do lone photons, but those are white.
    """
    step = 1 + len(blocks) // _DRAWING_BLOCKS
    blocks = blocks[::step]
    low = low[::step]
    high = high[::step]
    equal_pairs = blocks.diff(dim=2).eq_(0)
    if equal_pairs.mean() < _LEAST_EQUAL_PAIRS:
        return False
    runs_of_three = equal_pairs[..., 1:].logical_and(equal_pairs[..., :-1])
    equal_below = (blocks.diff(dim=1) == 0)[..., 1:-1]
    even_ground = runs_of_three[:, 1:] & runs_of_three[:, :-1] & equal_below
    varied = high > 0
    drawn = even_ground.flatten(1).any(1) & varied
    return bool(drawn.sum() > varied.sum() / 2 and (low / high)[drawn].median() > _STROKE_SLOPE)


def grid_strength(lines: Tensor) -> Tensor:
    """How much (lines, length) look as if blocks start at each of their first 8 pixels."""
    # At a block's edge, a step is larger than those on both sides of it.
    steps = lines.diff(dim=1).abs_()
    excess = steps[:, 1:-1] - torch.maximum(steps[:, :-2], steps[:, 2:])
    jumps = excess.clamp_(0, _LARGEST_BLOCK_EDGE).mean(0)
    return jumps[: len(jumps) // SIDE * SIDE].view(-1, SIDE).mean(0).roll(2)


def sample_lines(image: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Evenly spaced rows and columns of one image's luma, each as (lines, length)."""
    height, width = image.shape[2:]
    rows = image[:, :, :: 1 + height // most]
    columns = image[..., :: 1 + width // most]
    return luma(rows)[0, 0], luma(columns)[0, 0].T


@cache
def block_basis() -> Tensor:
    """The DCT of a flattened block, as (64 samples, 64 frequencies)."""
    return torch.kron(dct_basis(SIDE), dct_basis(SIDE))
