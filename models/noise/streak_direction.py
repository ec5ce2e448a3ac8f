"""Finds the direction of streaks, and tells whether a picture plainly has some.

Angles are in degrees: 0 is along rows, 90 along columns, and a small positive one descends to
the right.
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from ...config.errors import UsageError

MOST_TILT = 12  # degrees from an axis
_AXES = {"auto": (0, 90), "rows": (0,), "columns": (90,)}
_ANGLE_STEP = 0.25  # a sixth of the tilt that the network tolerates
_TILT_COST = 0.01  # of a ridge's height, for each degree: without evidence, the axis wins
_TILE = 128  # resolves about half a degree, and streaks up to about 10 pixels thick
_MOST_TILES = 64
_LOWEST_CYCLES = 3  # across a tile; the taper smears slower ones over all directions
_SHRINK = 4  # for a second look, at thick streaks
_THICK_WEIGHT = 0.3  # of that look, which has fewer tiles and is less sure
_SMALLEST_SHRUNK = 32  # pixels: less has too few frequencies

# Each limit lies between what real curtains and light-sheet images measure, and what the most
# alike of 1,200 photographs, scans, spectra and sinograms do.
_QUICK_TILES = 16
_SECOND_HUE = 0.002  # its share of the variance in a tinted and compressed grey image, at most
_RUN = 8  # pixels of a line, over which even the most tilted streak stays on about one row
_LEAST_RUN_RATIO = 1.1  # of the agreement within runs along one axis to that along the other
_MOST_OF_TILES = 0.75
_ASIDE = 6  # degrees: no streak is left this far from its own direction, but texture is
_LEAST_DENSITY = 1.6  # streaks measure 1.4 to 2.8, and the other pictures at most 1.45
_MOST_CROSSING = 1.3  # streaks measure under 1.1, and grids and buildings 1.6 or more
_MOST_PERIODIC = 10  # the strongest frequency of streaks has under 8 times the mean power
_MOST_PERSISTENT = 0.6  # streaks measure under 0.2, and a detector's own lines 0.7 or more


def find_angle(image: Tensor, direction: str = "auto") -> float:
    """The angle near an allowed axis along which the image changes least.

    Streaks put a ridge through the spectrum of every tile, at right angles to themselves.
    """
    if direction not in _AXES:
        raise UsageError(f"unknown direction {direction!r}; use {', '.join(_AXES)}")
    grey = image[0].mean(0)
    angles, costs = _candidates(direction)
    heights = _ridges(_mean_spectrum(_tiles(grey, _MOST_TILES)), angles).mean(1)
    if min(grey.shape) >= _SHRINK * _SMALLEST_SHRUNK:
        shrunk = F.avg_pool2d(grey[None], _SHRINK)[0]
        ridges = _ridges(_mean_spectrum(_tiles(shrunk, _MOST_TILES)), angles)
        slower_half, _ = ridges.chunk(2, dim=1)
        heights += _THICK_WEIGHT * slower_half.mean(1)
    return float(angles[(heights - costs).argmax()])


def has_strong_streaks(image: Tensor) -> bool:
    """Whether straight, parallel, irregular streaks cover most of (1, channels, height, width).

    A picture's own lines fail one of these tests. Edges are few, texture is not quite parallel,
    buildings and text have lines across, fences repeat, and spectra run from end to end. Only its
    colours tell a straight-grained floor from curtains, so a colour photograph never counts.
    """
    if min(image.shape[2:]) < _TILE or _has_many_hues(image):
        return False
    grey = image[0].mean(0)
    tiles = _tiles(grey, _QUICK_TILES)
    if not _favours_one_axis(tiles):
        return False
    spectrum = _mean_spectrum(tiles)
    angles, costs = _candidates("auto")
    angle = float(angles[(_ridges(spectrum, angles).mean(1) - costs).argmax()])
    crossing = _ridges(spectrum, angle + torch.tensor([90, 75, 105])).mean(1)
    if crossing[0] > _MOST_CROSSING * crossing[1:].mean():
        return False
    if angle > 45:
        grey = grey.mT
        tiles = tiles.mT
        angle = 90 - angle
    rises = tiles.diff(dim=1).sign()
    return _are_dense(rises, angle) and _are_irregular(rises, angle) and _start_and_fade(grey)


def _has_many_hues(image: Tensor) -> bool:
    if image.shape[1] == 1:
        return False
    step = 1 + min(image.shape[2:]) // 32
    variances = torch.linalg.eigvalsh(image[0, :, ::step, ::step].flatten(1).cov())
    return bool(variances[-2] > _SECOND_HUE * variances[-1])


def _favours_one_axis(tiles: Tensor) -> bool:
    """A quick test that most pictures fail."""
    rises_down = tiles.diff(dim=1).sign_()
    rises_right = tiles.diff(dim=2).sign_()
    along_rows = (rises_down.unflatten(2, (-1, _RUN)) @ torch.ones(_RUN)).square().mean((1, 2))
    along_columns = rises_right.unflatten(1, (-1, _RUN)).sum(2).square().mean((1, 2))
    rows_win = (along_rows > _LEAST_RUN_RATIO * along_columns).float().mean()
    columns_win = (along_columns > _LEAST_RUN_RATIO * along_rows).float().mean()
    return bool(max(rows_win, columns_win) >= _MOST_OF_TILES)


def _are_dense(rises: Tensor, tilt: float) -> bool:
    """Whether the typical line of most tiles is brighter or darker than the next, all along."""

    def typical(angle: float) -> Tensor:
        return _line_means(rises, angle).abs().median(1).values + 1 / _TILE

    density = 2 * typical(tilt) / (typical(tilt - _ASIDE) + typical(tilt + _ASIDE))
    return bool(density.quantile(1 - _MOST_OF_TILES) > _LEAST_DENSITY)


def _are_irregular(rises: Tensor, tilt: float) -> bool:
    profiles = _line_means(rises, tilt)
    power = torch.fft.rfft(profiles - profiles.mean(1, keepdim=True)).abs().square()
    peaks = power.amax(1) / (power.mean(1) + 1e-12)
    return bool(peaks.median() < _MOST_PERIODIC)


def _start_and_fade(grey: Tensor) -> bool:
    """Whether rows differ from their neighbours in other ways half the image's width on."""
    rises = grey[: 16 * _TILE].diff(dim=0).sign()
    quarters = torch.stack([part.mean(1) for part in rises.tensor_split(4, dim=1)])
    correlations = torch.corrcoef(quarters).nan_to_num(0)
    return bool(correlations.diagonal(2).mean() < _MOST_PERSISTENT)


def _line_means(tiles: Tensor, tilt: float) -> Tensor:
    """(tiles, rows): the mean along each tilted line, which wraps round from bottom to top."""
    height, width = tiles.shape[1:]
    drop = (torch.arange(width) * math.tan(math.radians(tilt))).round().long()
    rows = (torch.arange(height)[:, None] + drop) % height
    return tiles.take_along_dim(rows[None], dim=1).mean(2)


def _candidates(direction: str) -> tuple[Tensor, Tensor]:
    """The angles to try, and the cost of each."""
    tilts = torch.arange(-MOST_TILT, MOST_TILT + _ANGLE_STEP, _ANGLE_STEP)
    axes = _AXES[direction]
    angles = torch.cat([axis + tilts for axis in axes])
    return angles, _TILT_COST * tilts.abs().repeat(len(axes))


def _tiles(grey: Tensor, most: int) -> Tensor:
    """Evenly spread squares, which overlap by at most half."""
    height, width = grey.shape
    side = min(_TILE, height, width)
    step = max(side // 2, math.isqrt(height * width // most), max(height, width) // most)
    return grey.unfold(0, side, step).unfold(1, side, step).flatten(0, 1)


def _mean_spectrum(tiles: Tensor) -> Tensor:
    """Centred. Each tile's amplitudes count relative to its others of the same frequency."""
    side = tiles.shape[1]
    taper = torch.hann_window(side)
    tiles = (tiles - tiles.mean((1, 2), keepdim=True)) * taper * taper[:, None]
    amplitudes = torch.fft.fftshift(torch.fft.fft2(tiles).abs(), dim=(1, 2)).flatten(1)
    rings = _rings(side)
    totals = amplitudes.new_zeros(len(tiles), side).index_add_(1, rings, amplitudes)
    means = totals / rings.bincount(minlength=side)
    return (amplitudes / (means[:, rings] + 1e-20)).view_as(tiles).mean(0)


@cache
def _rings(side: int) -> Tensor:
    cycles = torch.arange(side, dtype=torch.float32) - side // 2
    return torch.hypot(cycles, cycles[:, None]).round().long().flatten()


def _ridges(spectrum: Tensor, angles: Tensor) -> Tensor:
    """(angles, frequencies): the spectrum at right angles to each of `angles`."""
    side = len(spectrum)
    cycles = torch.arange(min(_LOWEST_CYCLES, side // 4), side // 2 - 1)
    radians = angles.deg2rad()[:, None]
    places = torch.stack([-cycles * radians.sin(), cycles * radians.cos()], dim=2) + side // 2
    grid = places * (2 / (side - 1)) - 1
    return F.grid_sample(spectrum[None, None], grid[None], "bicubic", align_corners=True)[0, 0]
