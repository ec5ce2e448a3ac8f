"""The measurements of an image that noise types differ in. None depends on its size or turn.

The detector is trained on exactly these numbers, so any change here needs new weights.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..arrays.filters import median
from ..arrays.transforms import luma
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
from ..noise.impulses import densities

_BLOCKS = 1800  # how many are sampled for spectra and outliers
_LINES = 192  # how many rows and columns are sampled for grids and stripes
_POWER_FLOOR = (0.1 / 255) ** 2  # well below the rounding of 8 bits
_RING_EDGES = (0.5, 1.5, 2.5, 4, 5.5, 7, 10)
_FLATNESS_GROUPS = ((0, 0.04), (0.04, 0.2), (0.2, 0.6), (0.6, 1))  # ranks, as shares of the blocks
_FAR = 0.25  # from a block's median


def _band_weights() -> Tensor:
    """(64 frequencies, bands): rings, then the two axes, then the wedges beside those."""
    down = torch.arange(SIDE)[:, None]
    across = torch.arange(SIDE)
    radius = (down.square() + across.square()).sqrt()
    rings = [(inner < radius) & (radius <= outer) for inner, outer in pairwise(_RING_EDGES)]
    axes = [(down == 0) & (across > 2), (across == 0) & (down > 2)]
    wedges = [(down < 3) & (across > 3), (across < 3) & (down > 3)]
    bands = torch.stack(rings + axes + wedges).flatten(1)
    return (bands / bands.sum(1, keepdim=True)).T


_BANDS = _band_weights()


def measure(image: Tensor) -> Tensor:
    """A vector of evidence for one image of (1, 1 or 3, height, width), at least 16x16."""
    image = image.contiguous().clamp(-3, 4)
    blocks = sample_blocks(image, most=_BLOCKS)[0]
    is_colour = len(blocks) > 1
    brightness = luma(blocks.flatten(2)[None])[0, 0].view(-1, SIDE, SIDE)
    spectra = power(brightness)
    # Constant blocks come last: padding and blown highlights say nothing about the rest.
    low = band(spectra, LOW)
    constant = low == 0
    order = low.masked_fill(constant, torch.inf).argsort()[: max(8, int((~constant).sum()))]
    colour_spectra = torch.zeros_like(spectra)
    if is_colour:
        red, green, blue = blocks
        colour_spectra = power(red - blue) + power(green - blocks.mean(0))
    sampled = sample_lines(image, _LINES)
    along_lines = torch.stack([_grid_and_stripes(lines) for lines in sampled])
    return torch.cat(
        [
            torch.tensor([is_colour, constant.float().mean(), brightness.mean(), brightness.std()]),
            torch.tensor([is_drawing(brightness, low, band(spectra, HIGH))]),
            _spectrum(spectra[order]),
            _spectrum(colour_spectra[order]),
            _signal_dependence(brightness[order], spectra[order]),
            _outliers(blocks, image),
            along_lines.amax(0),
            along_lines.amin(0),
            max(map(_oddest_line, sampled), key=lambda signs: float(signs[0] - signs[1])),
        ]
    )


def _spectrum(spectra: Tensor) -> Tensor:
    """Log power by frequency band, in groups of blocks from the flattest to the busiest."""
    bands = spectra.flatten(1) @ _BANDS
    count = len(spectra)
    groups = [bands[int(start * count) : int(end * count) + 1] for start, end in _FLATNESS_GROUPS]
    logs = (torch.stack([group.mean(0) for group in groups]) + _POWER_FLOOR).log()
    rings, directed = logs.split([len(_RING_EDGES) - 1, 4], dim=1)
    anisotropy = (directed[:, 0::2] - directed[:, 1::2]).abs()
    on_an_axis = directed[:, :2].amax(1, keepdim=True) - rings[:, 4:5]
    return torch.cat([rings[:, -1:], rings.diff(dim=1), anisotropy, on_an_axis], dim=1).flatten()


def _signal_dependence(blocks: Tensor, spectra: Tensor) -> Tensor:
    """From dark to bright: intensity, and the noise floor at high and at low frequencies."""
    mean = blocks.mean((1, 2))
    powers = torch.stack([band(spectra, HIGH), band(spectra, LOW)])
    parts = [part.sort().values for part in mean.argsort().tensor_split(5)]
    flat = [part[: 1 + len(part) // 3] for part in parts]  # blocks arrive flattest first
    floors = torch.stack([(powers[:, part].mean(1) + _POWER_FLOOR).log() for part in flat])
    intensity = torch.stack([mean[part].mean() for part in flat])
    return torch.cat([intensity, (floors - floors.mean(0)).flatten()])


def _outliers(blocks: Tensor, image: Tensor) -> Tensor:
    """How common clipped samples, lone extremes and samples far from their block's median are."""
    flat = blocks.flatten(2)
    from_median = (flat - median(flat, 2)).abs_().numpy()
    beyond_range = (flat - 0.5).abs_().sub_(0.5).numpy()
    extreme = abs(beyond_range) < AT_LIMIT
    far = from_median > _FAR
    masks = [extreme, beyond_range > 0.01, far & extreme, far & ~extreme, from_median == 0]
    shares = image.new_tensor([np.count_nonzero(mask) / mask.size for mask in masks])
    lone = densities(image).sort().values
    return (torch.cat([shares, lone]) + 1e-4).log()


def _grid_and_stripes(lines: Tensor) -> Tensor:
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
    before = lines[:, 2:-4]  # the outermost lines are often a frame
    middle = lines[:, 3:-3]
    after = lines[:, 4:-2]
    astray = (middle - torch.lerp(before, after, 0.5)).abs_()
    apart = (after - before).abs_()
    place = int((astray.mean(0) - apart.mean(0)).argmax())
    quartiles = torch.tensor([0.5, 0.25, 0.75])
    sizes = torch.stack([astray[:, place], apart[:, place]]).quantile(quartiles, dim=1)
    even = lines[:, [place + 2, place + 4]].diff(dim=0).eq_(0).mean(0).amax(0, keepdim=True)
    return torch.cat([(sizes.flatten() + 2e-3).log(), even])
