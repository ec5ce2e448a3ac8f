"""Spectra of 8x8 blocks sampled across an image: what every level estimator reads.

White noise is independent between frequencies. So blocks can be chosen for their flatness at low
frequencies, and the noise measured without bias at high ones (Ponomarenko et al., 2007).
"""

import math
from functools import cache

import torch
from torch import Tensor

from .filters import luma

SIDE = 8
_ORDER = torch.arange(SIDE)[:, None] + torch.arange(SIDE)
LOW, HIGH = (_ORDER > 0) & (_ORDER < 7), _ORDER >= 8
MIDDLE, CORNER = (_ORDER >= 7) & (_ORDER < 11), _ORDER >= 11
AT_LIMIT = 1e-6  # values this close to 0 or 1 count as clipped


def sample_blocks(image: Tensor, most: int = 6000) -> Tensor:
    """(batch, channels, blocks, 8, 8), on an even grid. Small images yield overlapping blocks."""
    height, width = image.shape[2:]
    step = max(SIDE // 2, math.ceil(math.sqrt(height * width / most)))
    # An odd step visits every phase of a JPEG grid or a periodic pattern.
    return image.unfold(2, SIDE, step | 1).unfold(3, SIDE, step | 1).flatten(2, 3)


def power(blocks: Tensor) -> Tensor:
    """Squared orthonormal DCT: white noise of variance v gives v at every frequency."""
    flat = blocks.flatten(-2)
    centred = flat - flat[..., :1]  # a constant block then has exactly no power
    return (centred @ _basis().to(blocks.device)).square_().view(blocks.shape)


def band(spectra: Tensor, frequencies: Tensor) -> Tensor:
    """Each block's mean power over a mask of frequencies."""
    return spectra.flatten(-2) @ (frequencies.flatten() / frequencies.sum()).to(spectra.device)


def flattest(low: Tensor, share: float, at_least: int = 32) -> Tensor:
    """Indices, along the last axis, of the blocks with the least low-frequency power."""
    count = min(low.shape[-1], max(at_least, int(share * low.shape[-1])))
    return low.topk(count, largest=False, sorted=False).indices


def truer(broad: float, finest: float) -> float:
    """Of the variances found at `HIGH` frequencies and in their `CORNER`.

    Texture reaches the corner least, but compression and smearing take noise from it first.
    """
    return finest if finest > 0.77 * broad else broad


def is_drawing(blocks: Tensor, low: Tensor, high: Tensor) -> bool:
    """Whether (blocks, 8, 8) are text or line art, whose fine detail would pass for noise.

    Strokes lie right beside perfectly even ground. So do lone photons, but those are white.
    """
    step = 1 + len(blocks) // 2000
    blocks, low, high = blocks[::step], low[::step], high[::step]
    same = blocks.diff(dim=2).eq_(0)
    if same.mean() < 2 / 56:
        return False  # too few equal neighbours for even ground in half of the blocks
    runs = same[..., 1:].logical_and(same[..., :-1])
    stacked = runs[:, 1:] & runs[:, :-1] & (blocks.diff(dim=1) == 0)[..., 1:-1]
    varied = high > 0
    drawn = stacked.flatten(1).any(1) & varied
    return bool(drawn.sum() > 0.5 * varied.sum() and (low / high)[drawn].median() > 2)


def grid_strength(lines: Tensor) -> Tensor:
    """How much (lines, length) look as if blocks start at each of their first 8 pixels."""
    # At a block's edge, a step is larger than those on both sides of it.
    size = lines.diff(dim=1).abs_()
    jumps = (size[:, 1:-1] - torch.maximum(size[:, :-2], size[:, 2:])).clamp_(0, 0.03).mean(0)
    return jumps[: len(jumps) // SIDE * SIDE].view(-1, SIDE).mean(0).roll(2)


def sample_lines(image: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Evenly spaced rows and columns of one image's luma, each as (lines, length)."""
    height, width = image.shape[2:]
    rows, columns = image[:, :, :: 1 + height // most], image[..., :: 1 + width // most]
    return luma(rows)[0, 0], luma(columns)[0, 0].T


@cache
def _basis() -> Tensor:
    index = torch.arange(SIDE)
    dct = torch.cos((index[:, None] + 0.5) * index * math.pi / SIDE)
    dct = (dct / dct.norm(dim=0)).contiguous()
    return torch.kron(dct, dct)
