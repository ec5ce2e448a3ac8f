"""The measurements of an image that noise types differ in. None depends on its size or turn."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..noise.blocks import (
    AT_LIMIT,
    HIGH,
    LOW,
    SIDE,
    band,
    grid_strength,
    is_drawing,
    power,
    sample_blocks,
    sample_lines,
)
from ..noise.filters import luma, median
from ..noise.impulses import densities

_U, _V = torch.arange(SIDE)[:, None], torch.arange(SIDE)
_RING = (_U.square() + _V.square()).sqrt()
_EDGES = (0.5, 1.5, 2.5, 4, 5.5, 7, 10)
_BANDS = torch.stack(
    [(a < _RING) & (b >= _RING) for a, b in pairwise(_EDGES)]
    + [(_U == 0) & (_V > 2), (_V == 0) & (_U > 2), (_U < 3) & (_V > 3), (_V < 3) & (_U > 3)]
).flatten(1)
_BANDS = (_BANDS / _BANDS.sum(1, keepdim=True)).T
_FLOOR = (0.1 / 255) ** 2
_QUARTILES = torch.tensor([0.5, 0.25, 0.75])
_LINES = 192  # how many rows and columns are sampled for grids and stripes


def measure(image: Tensor) -> Tensor:
    """A vector of evidence for one image of (1, 1 or 3, height, width), at least 16x16."""
    image = image.contiguous().clamp(-3, 4)
    blocks = sample_blocks(image, most=1800)[0]
    bright = luma(blocks.flatten(2)[None])[0, 0].view(-1, SIDE, SIDE)
    spectra = power(bright)
    # Constant blocks come last: padding and blown highlights say nothing about the rest.
    low = band(spectra, LOW)
    constant = low == 0
    order = low.masked_fill(constant, torch.inf).argsort()[: max(8, int((~constant).sum()))]
    colour = torch.zeros_like(spectra)
    if len(blocks) > 1:
        colour = power(blocks[0] - blocks[2]) + power(blocks[1] - blocks.mean(0))
    sampled = sample_lines(image, _LINES)
    lines = torch.stack([_along(each) for each in sampled])
    return torch.cat(
        [
            torch.tensor([len(blocks) > 1, constant.float().mean(), bright.mean(), bright.std()]),
            torch.tensor([is_drawing(bright, low, band(spectra, HIGH))]),
            _spectrum(spectra[order]),
            _spectrum(colour[order]),
            _signal_dependence(bright[order], spectra[order]),
            _outliers(blocks, image),
            lines.amax(0),
            lines.amin(0),
            max(map(_oddest_line, sampled), key=lambda signs: float(signs[0] - signs[1])),
        ]
    )


def _spectrum(spectra: Tensor) -> Tensor:
    """Log power by frequency band, in groups of blocks from the flattest to the busiest."""
    bands, count = spectra.flatten(1) @ _BANDS, len(spectra)
    cuts = ((0, 0.04), (0.04, 0.2), (0.2, 0.6), (0.6, 1))
    groups = torch.stack([bands[int(a * count) : int(b * count) + 1].mean(0) for a, b in cuts])
    logs = (groups + _FLOOR).log()
    rings, sideways = logs[:, :-4], (logs[:, -4::2] - logs[:, -3::2]).abs()
    axial = logs[:, -4:-2].amax(1, keepdim=True) - rings[:, 4:5]
    return torch.cat([rings[:, -1:], rings.diff(dim=1), sideways, axial], dim=1).flatten()


def _signal_dependence(blocks: Tensor, spectra: Tensor) -> Tensor:
    """From dark to bright: intensity, and the noise floor at high and at low frequencies."""
    mean = blocks.mean((1, 2))
    powers = torch.stack([band(spectra, HIGH), band(spectra, LOW)])
    parts = [part.sort().values for part in mean.argsort().tensor_split(5)]
    flat = [part[: 1 + len(part) // 3] for part in parts]  # blocks arrive flattest first
    floors = torch.stack([(powers[:, part].mean(1) + _FLOOR).log() for part in flat])
    intensity = torch.stack([mean[part].mean() for part in flat])
    return torch.cat([intensity, (floors - floors.mean(0)).flatten()])


def _outliers(blocks: Tensor, image: Tensor) -> Tensor:
    """How common clipped samples, lone extremes and samples far from their block's median are."""
    flat = blocks.flatten(2)
    away, beyond = (flat - median(flat, 2)).abs_().numpy(), (flat - 0.5).abs_().sub_(0.5).numpy()
    extreme, far = abs(beyond) < AT_LIMIT, away > 0.25
    masks = [extreme, beyond > 0.01, far & extreme, far & ~extreme, away == 0]
    shares = image.new_tensor([np.count_nonzero(mask) / mask.size for mask in masks])
    lone = densities(image).sort().values
    return (torch.cat([shares, lone]) + 1e-4).log()


def _along(lines: Tensor) -> Tensor:
    """Signs of an 8-pixel grid, and of steps that every line shares, along (lines, length)."""
    phases = (grid_strength(lines) + 1e-5).log().sort().values
    bend = lines.diff(n=2, dim=1)
    shared = median(bend, 0).abs()
    agreement = bend.sign().mean(0).abs()
    stripes = torch.stack([shared.median(), shared.mean(), bend.abs().mean()])
    grid = phases[[-1, -2, 0]] - phases[3]
    return torch.cat([grid, phases[-1:], (stripes + 2e-4).log(), agreement.mean()[None]])


def _oddest_line(lines: Tensor) -> Tensor:
    """Of the line across (lines, length) that follows its neighbours least: how far it strays,
    how far they are from each other, and whether they are even ground, as beside a rule.
    """
    before, middle, after = lines[:, 2:-4], lines[:, 3:-3], lines[:, 4:-2]  # frames aside
    astray, apart = (middle - torch.lerp(before, after, 0.5)).abs_(), (after - before).abs_()
    place = int((astray.mean(0) - apart.mean(0)).argmax())
    sizes = torch.stack([astray[:, place], apart[:, place]]).quantile(_QUARTILES, dim=1)
    even = lines[:, [place + 2, place + 4]].diff(dim=0).eq_(0).mean(0).amax(0, keepdim=True)
    return torch.cat([(sizes.flatten() + 2e-3).log(), even])
