"""How the level of random noise changes across a frame, as after correcting for vignetting."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..arrays.filters import fill_holes
from .awg import variance_kept
from .blocks import HIGH, LOW, SIDE, band, block_step, power
from .poisson import PhotonLevel

_CHROMA_AXES = F.normalize(torch.tensor([[1.0, -2.0, 1.0], [1.0, 0.0, -1.0]]))
_INTACT_CHROMA = 0.5  # with less of the power than this, JPEG or a camera has smoothed it
_BLOCKS = 3000
_AREA = 5  # the side of an area in blocks; its flattest half gives the level to about 5%
_WHITE = 1.3  # with more power than this times at low frequencies, an area shows the picture
_STEADY = 0.42  # how much its blocks' power may vary; noise gives 0.27, and most texture more
_UNEVEN = 1.5  # times the level of the weakest areas; even noise stays below 1.3
_LEAST_STRONGER = 0.15  # of the areas: fewer could be a patch of fine texture


def unevenness(image: Tensor, level: PhotonLevel) -> Tensor | None:
    """A coarse map of the factor by which the deviation differs from `level`, if it does."""
    step = max(SIDE - 1, block_step(image, _BLOCKS))
    blocks = image[0].unfold(1, SIDE, step).unfold(2, SIDE, step)
    rows = blocks.shape[1] // _AREA
    columns = blocks.shape[2] // _AREA
    if rows * columns < 9:
        return None
    blocks = blocks[:, : rows * _AREA, : columns * _AREA]
    spectra = power(blocks)
    if len(blocks) == 3:
        # Independent noise is as strong in colour differences, which have far less texture.
        in_chroma = power(torch.tensordot(_CHROMA_AXES, blocks, 1))
        if band(in_chroma, HIGH).median() > _INTACT_CHROMA * band(spectra, HIGH).median():
            spectra = in_chroma
    intensity = blocks.mean((0, 3, 4))
    expected = level.variance(intensity[None, None])[0, 0] * variance_kept(blocks).mean(0)

    def by_area(frequencies: Tensor) -> Tensor:
        relative = band(spectra, frequencies).mean(0) / expected
        return relative.unfold(0, _AREA, _AREA).unfold(1, _AREA, _AREA).flatten(2)

    high = by_area(HIGH)
    low = by_area(LOW).masked_fill(high == 0, torch.inf)
    low, flattest = low.topk(_AREA**2 // 2, largest=False)
    variance = high.gather(2, flattest).mean(2)
    is_steady = high.std(2) < _STEADY * high.mean(2)
    is_white = is_steady & (low.mean(2) < _WHITE * variance)
    factor = variance.sqrt()
    if not is_white.any():
        return None
    weakest = factor[is_white].quantile(0.1).clamp(max=1)
    if (is_white & (factor > _UNEVEN * weakest)).float().mean() < _LEAST_STRONGER:
        return None
    # Where the picture hides the noise, that is like its neighbours', and no more than is there.
    filled = fill_holes(factor[None, None], ~is_white[None, None])
    filled = torch.where(factor > 0, torch.minimum(filled, factor), filled)
    neighbours = F.pad(filled, [1] * 4, "replicate").unfold(2, 3, 1).unfold(3, 3, 1)
    return neighbours.flatten(4).median(4).values
