"""Random fields and resampling, from which the simulators build their noise and marks."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ..arrays.filters import gaussian_taps
from .dice import Dice

SHARP = 0.1  # a Gaussian blur of this width changes nothing
_NEGLIGIBLE = 1e-9  # smaller taps make denormal products, which are slow


def soften(image: Tensor, width: Tensor | float, radius: int = 8) -> Tensor:
    """A Gaussian blur, with one `width` for all images or one for each."""
    taps = gaussian_taps(torch.as_tensor(width, device=image.device), radius)
    taps = taps.where(taps > _NEGLIGIBLE, 0)
    height, columns = image.shape[2:]
    return _as_matrix(taps, height) @ image @ _as_matrix(taps, columns).mT


def _as_matrix(taps: Tensor, extent: int) -> Tensor:
    """On crops, one product is quicker than a pass for each tap. Edges repeat."""
    count = taps.shape[1]
    offsets = torch.arange(count, device=taps.device) - count // 2
    read = (torch.arange(extent, device=taps.device)[:, None] + offsets).clamp(0, extent - 1)
    weights = taps[:, None].expand(-1, extent, -1)
    matrix = taps.new_zeros(len(taps), extent, extent)
    return matrix.scatter_add_(2, read.expand_as(weights), weights)[:, None]


def unit_power(noise: Tensor) -> Tensor:
    """Each image with a mean square of one, unless it is all zero."""
    return noise / (noise.square().mean((1, 2, 3), keepdim=True) + 1e-12).sqrt()


def rough_field(like: Tensor, width: Tensor | float, dice: Dice, radius: int = 8) -> Tensor:
    """Noise of unit power whose features are about `width` pixels across."""
    return unit_power(soften(dice.normal(like.shape), width, radius))


def smooth_field(like: Tensor, cells: int, dice: Dice) -> Tensor:
    """One plane of about unit power, with `cells` independent values along each side."""
    coarse = dice.normal((len(like), 1, cells, cells))
    return F.interpolate(coarse, like.shape[2:], mode="bicubic")


def points(like: Tensor, density: Tensor, dice: Dice) -> Tensor:
    """One plane that is 1 at a share `density` of its pixels, and otherwise 0."""
    return (dice.uniform(shape=like[:, :1].shape) < density).float()


def as_blobs(heights: Tensor, width: Tensor, radius: int = 8) -> Tensor:
    """Each pixel as a Gaussian blob of the same height."""
    return soften(heights, width, radius) * (2 * math.pi * width.square())


def axes(like: Tensor, angle: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    """Each pixel's distance along and across a line at `angle` through a random point."""
    height, width = like.shape[2:]
    down = torch.arange(height, device=like.device)[:, None] - dice.uniform(0, height)
    right = torch.arange(width, device=like.device) - dice.uniform(0, width)
    along = right * angle.cos() + down * angle.sin()
    across = down * angle.cos() - right * angle.sin()
    return along, across


def inside(distance: Tensor, radius: Tensor) -> Tensor:
    """How much of each pixel lies within `radius`."""
    return (radius - distance + 0.5).clamp(0, 1)


def zoomed(image: Tensor, zoom: Tensor) -> Tensor:
    return _resampled(image, 1 / zoom, torch.zeros_like(zoom))


def turned(image: Tensor, angle: Tensor) -> Tensor:
    return _resampled(image, angle.cos(), angle.sin())


def _resampled(image: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    """About the centre, mirrored at the edges. A length other than one changes the scale."""
    no_shift = torch.zeros_like(sine)
    matrix = torch.cat([cosine, -sine, no_shift, sine, cosine, no_shift], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrix, list(image.shape), align_corners=False)
    return F.grid_sample(image, grid, "bicubic", "reflection", align_corners=False)
