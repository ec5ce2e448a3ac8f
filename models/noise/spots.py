"""Gives faint spots on an even ground their light back.

A network makes the least error on average by dimming whatever may be noise. But the brightness of
a star or a molecule is a measurement. So where a spot is beyond doubt, what was removed around it
is made to add up to nothing.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..arrays.filters import MEDIAN_TO_SIGMA, blur, gaussian_taps, in_bands
from .impulses import around
from .poisson import PhotonLevel

_SPOT = 1.3  # the standard deviation of a well-sampled point of light, in pixels
_APERTURE = 2.2  # that of the weights with which its light is added up
_RADIUS = 6
_CERTAIN = 4.2  # deviations of a spot's filter; noise alone gets there about 10 times a megapixel
_EVEN_GROUND = 0.2  # deviations of the noise by which the result may vary around a spot
_DARK = 0.3  # of the range
_EMPTY = 3  # deviations of the noise between the quartiles; noise alone has 1.35
_SAMPLES = 20_000


def may_show_spots(picture: Tensor, level: PhotonLevel) -> bool:
    """Whether it is grey, and mostly dark or empty, with noise that is nearly Gaussian."""
    if picture.shape[1] > 1 or level.typical == 0 or level.is_sparse:
        return False
    lower, middle, upper = picture[..., ::16, ::16].quantile(torch.tensor([0.25, 0.5, 0.75]))
    return bool(middle < _DARK or upper - lower < _EMPTY * level.typical)


def restore_spots(noisy: Tensor, restored: Tensor, level: PhotonLevel) -> None:
    """In `restored`, a grey image, in place."""
    if min(noisy.shape[2:]) <= 4 * _RADIUS:
        return
    side = 2 * _RADIUS + 1
    rows, columns = _find_spots(noisy, restored, level)[0, 0].nonzero(as_tuple=True)
    inside = (rows >= _RADIUS) & (rows < noisy.shape[2] - _RADIUS)
    inside &= (columns >= _RADIUS) & (columns < noisy.shape[3] - _RADIUS)
    if not inside.any():
        return
    shifts = torch.arange(side) - _RADIUS
    patches = (rows[inside, None, None] + shifts[:, None], columns[inside, None, None] + shifts)
    result = restored[0, 0][patches]
    rim = torch.cat([result[:, :: side - 1].flatten(1), result[:, :, :: side - 1].flatten(1)], 1)
    is_alone = rim.std(1) < _EVEN_GROUND * level.variance(rim.mean(1)).flatten().sqrt()
    shape, aperture = (_bell(width) for width in (_SPOT, _APERTURE))
    lost = ((noisy[0, 0][patches] - result) * aperture).sum((1, 2)) / (shape * aperture).sum()
    light = (lost * is_alone)[:, None, None] * shape
    restored[0, 0].index_put_(patches, light, accumulate=True)


def _find_spots(noisy: Tensor, restored: Tensor, level: PhotonLevel) -> Tensor:
    taps = gaussian_taps(torch.tensor(_SPOT), 3)

    def score(noisy: Tensor, restored: Tensor) -> Tensor:
        coarse = F.avg_pool2d(restored, 4, ceil_mode=True)
        coarse = blur(coarse, torch.full((5,), 1 / 5))
        ground = F.interpolate(coarse, scale_factor=4, mode="bilinear")
        ground = ground[..., : noisy.shape[2], : noisy.shape[3]]
        return blur(noisy, taps).sub_(ground).div_(level.variance(ground).sqrt_())

    # Measured, since smeared noise passes the filter more than white noise does.
    count = max(4 * _RADIUS, _SAMPLES // noisy.shape[3])
    top = max(0, noisy.shape[2] - count) // 2
    sample = score(noisy[:, :, top : top + count], restored[:, :, top : top + count])
    measured = MEDIAN_TO_SIGMA * float(sample.abs().median())
    least = _CERTAIN * max(measured, float(taps.square().sum()))

    def find(noisy: Tensor, restored: Tensor) -> Tensor:
        scores = score(noisy, restored)
        highest = around(F.pad(scores, [1] * 4, "replicate"), torch.maximum)
        return scores > highest.clamp_(min=least)

    return in_bands(find, noisy, restored, reach=16, dtype=torch.bool)


def _bell(width: float) -> Tensor:
    taps = gaussian_taps(torch.tensor(width), _RADIUS)[0]
    return torch.outer(taps, taps)
