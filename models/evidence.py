"""The measurements of an image that noise types differ in. None depends on its size or turn."""

from itertools import pairwise

import torch
from torch import Tensor

from .noise.blocks import AT_LIMIT, HIGH, LOW, SIDE, band, is_drawing, power, sample_blocks
from .noise.filters import luma, median
from .noise.impulses import densities

_U, _V = torch.arange(SIDE)[:, None], torch.arange(SIDE)
_RING = (_U.square() + _V.square()).sqrt()
_EDGES = (0.5, 1.5, 2.5, 4, 5.5, 7, 10)
_BANDS = torch.stack(
    [(a < _RING) & (b >= _RING) for a, b in pairwise(_EDGES)]
    + [(_U == 0) & (_V > 2), (_V == 0) & (_U > 2), (_U < 3) & (_V > 3), (_V < 3) & (_U > 3)]
).flatten(1)
_BANDS = (_BANDS / _BANDS.sum(1, keepdim=True)).T
_FLOOR = (0.1 / 255) ** 2
_LINES = 192  # how many rows and columns are sampled for grids and stripes


def measure(image: Tensor) -> Tensor:
    """A vector of evidence for one image of (1, 1 or 3, height, width), at least 16x16."""
    image = image.clamp(-3, 4)
    blocks = sample_blocks(image, most=1800)[0]
    bright = luma(blocks.flatten(2)[None])[0, 0].view(-1, SIDE, SIDE)
    spectra = power(bright)
    # Constant blocks come last: padding and blown highlights say nothing about the rest.
    low = band(spectra, LOW)
    constant = low == 0
    order = low.masked_fill(constant, torch.inf).argsort()[: max(8, int((~constant).sum()))]
    colour = power(blocks[0] - blocks[-1]) + power(blocks[len(blocks) // 2] - blocks.mean(0))
    height, width = image.shape[2:]
    rows = luma(image[:, :, :: 1 + height // _LINES])[0, 0]
    columns = luma(image[..., :: 1 + width // _LINES])[0, 0].T
    lines = torch.stack([_along(rows), _along(columns)])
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
    away = (flat - median(flat, 2)).abs()
    extreme = ((flat - 0.5).abs() - 0.5).abs() < AT_LIMIT
    far = away > 0.25
    masks = [extreme, (flat - 0.5).abs() > 0.51, far & extreme, far & ~extreme, away == 0]
    shares = torch.stack([mask.count_nonzero() / mask.numel() for mask in masks])
    lone = densities(image).sort().values
    return (torch.cat([shares, lone]) + 1e-4).log()


def _along(lines: Tensor) -> Tensor:
    """Signs of an 8-pixel grid, and of steps that every line shares, along (lines, length)."""
    steps = lines.diff(dim=1)
    # At a block's edge, a step is larger than those on both sides of it.
    size = steps.abs()
    jumps = (size[:, 1:-1] - torch.maximum(size[:, :-2], size[:, 2:])).clamp(0, 0.03).mean(0)
    whole = len(jumps) // SIDE * SIDE
    phases = (jumps[:whole].view(-1, SIDE).mean(0) + 1e-5).log().sort().values
    bend = steps.diff(dim=1)
    shared = median(bend, 0).abs()
    agreement = bend.sign().mean(0).abs()
    stripes = torch.stack([shared.median(), shared.mean(), bend.abs().mean()])
    grid = phases[[-1, -2, 0]] - phases[3]
    return torch.cat([grid, phases[-1:], (stripes + 2e-4).log(), agreement.mean()[None]])
