"""Single pixels that stand far out of the noise: hot or dead ones, or the sharpest of stars."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ..arrays.filters import in_bands
from .impulses import around

_TAIL = 0.995  # this quantile of how far pixels pass their neighbours is still the noise's own
_BEYOND_THE_TAIL = 4  # times that quantile: not even a photomultiplier's noise gets there
_BEYOND_THE_NEIGHBOURS = 2  # times their range, for where the noise is stronger than elsewhere
_SAMPLES = 30_000  # that give the quantile
_WINGS = 0.04  # of a dot's height; the sharpest lens leaves more than this in its four neighbours


@dataclass(frozen=True)
class Dots:
    """The lone pixels of an image. Each field has a value for each."""

    places: tuple[Tensor, ...]  # indices into the image
    value: Tensor
    neighbours: Tensor  # the median of the eight
    wings: Tensor  # how much of its height above the ground its four nearest have
    wings_error: Tensor  # how much of that noise could explain

    @classmethod
    def of(cls, image: Tensor) -> "Dots":
        places = lone_pixels(image).nonzero(as_tuple=True)
        _, channel, row, column = places
        shifts = torch.arange(-2, 3)
        rows = _mirrored(row[:, None] + shifts, image.shape[2])
        columns = _mirrored(column[:, None] + shifts, image.shape[3])
        patches = image[0, channel[:, None, None], rows[:, :, None], columns[:, None, :]]
        rim = torch.cat([patches[:, ::4].flatten(1), patches[:, 1:4, ::4].flatten(1)], dim=1)
        nearest = torch.cat([patches[:, 1::2, 2], patches[:, 2, 1::2]], dim=1)
        ground = rim.median(1).values
        height = patches[:, 2, 2] - ground
        return cls(
            places,
            value=patches[:, 2, 2],
            neighbours=patches[:, 1:4, 1:4].flatten(1).median(1).values,
            wings=((nearest.mean(1) - ground) / height).nan_to_num(1),
            wings_error=(rim - ground[:, None]).abs().median(1).values / height.abs(),
        )

    @property
    def are_optical(self) -> bool:
        """Whether most of them came through a lens."""
        return bool(self.wings.median() > _WINGS)


def lone_pixels(image: Tensor, caution: float = 1) -> Tensor:
    """A mask of the image's shape. With less `caution` than 1, fainter ones count."""
    step = max(3, image.numel() // _SAMPLES)
    bands = image.unfold(2, 3, step).mT  # of three rows each, from all over the image
    centre = bands[..., 1:2, 1:-1]
    beyond = torch.maximum(
        centre - around(bands, torch.maximum), around(bands, torch.minimum) - centre
    )
    tail = beyond.flatten()[: 4 * _SAMPLES].quantile(_TAIL).clamp(min=0)
    least = caution * _BEYOND_THE_TAIL * float(tail)

    def find(band: Tensor) -> Tensor:
        beyond, spread = _beyond_neighbours(band)
        return beyond > spread.mul_(caution * _BEYOND_THE_NEIGHBOURS).clamp_(min=least)

    return in_bands(find, image, reach=1, dtype=torch.bool)


def without_lone_pixels(image: Tensor) -> Tensor:
    """In place, with the median of its neighbours for each that is too sharp for a star."""
    dots = Dots.of(image)
    is_star = dots.wings > dots.wings_error.mul(2).clamp(min=_WINGS)
    image[dots.places] = torch.where(is_star, dots.value, dots.neighbours)
    return image


def _beyond_neighbours(image: Tensor) -> tuple[Tensor, Tensor]:
    """How far each pixel lies outside the range of its eight neighbours, and that range."""
    padded = F.pad(image, [1] * 4, "reflect")
    highest = around(padded, torch.maximum)
    lowest = around(padded, torch.minimum)
    return torch.maximum(image - highest, lowest - image), highest.sub_(lowest)


def _mirrored(index: Tensor, extent: int) -> Tensor:
    return extent - 1 - (extent - 1 - index.abs()).abs()
