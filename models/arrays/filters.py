"""Small operations on float images of (batch, channels, height, width)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

MEDIAN_TO_SIGMA = 1.4826  # from the median size of Gaussian noise to its deviation
FILL_REACH = 5  # how many pixels away `fill` reads
_FILL_DECAY = 1.6  # of the logarithm of a neighbour's weight, for each pixel of distance
_GUESS_TRUST = 0.01  # the weight of a pixel that was itself filled in, against a known one
_BAND_SAMPLES = 1_000_000  # temporaries of this size are reused by the allocator


def blur(image: Tensor, taps: Tensor, dims: tuple[int, ...] = (2, 3)) -> Tensor:
    """Filter along `dims` with an odd number of `taps`: shared, or (batch, taps). Edges repeat."""
    count = taps.shape[-1]
    radius = count // 2
    weights = taps.to(image.device).view(-1, 1, 1, 1, count).unbind(-1)
    margins = {2: (0, 0, radius, radius), 3: (radius, radius, 0, 0)}
    for dim in dims:
        padded = F.pad(image, margins[dim], "replicate")
        extent = image.shape[dim]
        image = padded.narrow(dim, 0, extent) * weights[0]
        for shift in range(1, count):
            image.addcmul_(padded.narrow(dim, shift, extent), weights[shift])
    return image


def gaussian_taps(width: Tensor, radius: int) -> Tensor:
    """For each standard deviation in `width`, taps that sum to one."""
    offsets = torch.arange(-radius, radius + 1, device=width.device)
    return (-0.5 * (offsets / width.view(-1, 1)).square()).softmax(1)


def median(values: Tensor, dim: int) -> Tensor:
    """The lower median of a CPU tensor, keeping `dim`. NumPy sorts faster than torch selects."""
    ordered = np.sort(values.numpy(), dim)
    return torch.from_numpy(ordered.take([(values.shape[dim] - 1) // 2], dim))


def fill(image: Tensor, trust: Tensor) -> Tensor:
    """A mean of nearby pixels, weighted by `trust`, in which the nearest ones dominate.

    Where nothing nearby is trusted, it is mid-grey.
    """
    taps = (-_FILL_DECAY * torch.arange(-FILL_REACH, FILL_REACH + 1).abs()).exp()
    return (blur(image * trust, taps) + 0.5e-9) / (blur(trust, taps) + 1e-9)


def fill_from_coarser(
    image: Tensor, missing: Tensor, enlarge: Callable[[Tensor, Tensor, Tensor], Tensor]
) -> Tensor:
    """`image` with holes of any size filled smoothly, from ever coarser copies of the rest.

    `enlarge(coarse, known, missing)` fills the holes of `known` from a copy of half its size.
    """
    known = image.masked_fill(missing, 0)
    if not missing.any() or max(image.shape[2:]) == 1:
        return known
    total = F.avg_pool2d(known, 2, ceil_mode=True)
    share = F.avg_pool2d((~missing).float(), 2, ceil_mode=True)
    return enlarge(fill_from_coarser(total.div_(share), share == 0, enlarge), known, missing)


def fill_holes(image: Tensor, missing: Tensor) -> Tensor:
    """A smooth fill that also meets the known pixels at each hole's edge."""
    return fill_from_coarser(image, missing, _enlarge_and_blend)


def _enlarge_and_blend(coarse: Tensor, known: Tensor, missing: Tensor) -> Tensor:
    known = torch.where(missing, F.interpolate(coarse, known.shape[2:], mode="bilinear"), known)
    return in_bands(_fill_from_nearest, known, missing, reach=FILL_REACH)


def _fill_from_nearest(image: Tensor, missing: Tensor) -> Tensor:
    return torch.where(missing, fill(image, torch.where(missing, _GUESS_TRUST, 1.0)), image)


def in_bands(
    operation: Callable[..., Tensor], *images: Tensor, reach: int, dtype: torch.dtype | None = None
) -> Tensor:
    """`operation(*images)`, which reads `reach` rows around each, without large temporaries."""
    result = torch.empty_like(images[0], dtype=dtype)
    height = result.shape[2]
    rows = max(8 * reach, _BAND_SAMPLES * height // result.numel())
    for top in range(0, height, rows):
        start = max(0, top - reach)
        band = operation(*(image[:, :, start : top + rows + reach] for image in images))
        result[:, :, top : top + rows] = band[:, :, top - start : top - start + rows]
    return result
