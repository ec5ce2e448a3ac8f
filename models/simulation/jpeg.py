"""JPEG compression as tensor operations, so that a batch need not leave its device."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..arrays.transforms import LUMA, dct_basis, luma
from .dice import Dice
from .files import as_8_bit

# The quantisation tables of ITU-T T.81, Annex K.
_LUMA_STEPS = (
    (16, 11, 10, 16, 24, 40, 51, 61),
    (12, 12, 14, 19, 26, 58, 60, 55),
    (14, 13, 16, 24, 40, 57, 69, 56),
    (14, 17, 22, 29, 51, 87, 80, 62),
    (18, 22, 37, 56, 68, 109, 103, 77),
    (24, 35, 55, 64, 81, 104, 113, 92),
    (49, 64, 78, 87, 103, 121, 120, 101),
    (72, 92, 95, 98, 112, 100, 103, 99),
)
_CHROMA_STEPS = (
    (17, 18, 24, 47, 99, 99, 99, 99),
    (18, 21, 26, 66, 99, 99, 99, 99),
    (24, 26, 56, 99, 99, 99, 99, 99),
    (47, 66, 99, 99, 99, 99, 99, 99),
    *((99,) * 8,) * 4,
)
_BLOCK = 8
_PERIOD = 16  # of the blocks, where chroma is halved
_MID_GREY = 128
_BLUE_RANGE = 2 * (1 - LUMA[2])  # of blue less luma, which JFIF scales to one
_RED_RANGE = 2 * (1 - LUMA[0])
_PIVOT_STEP = 24  # a typical step at middle frequencies, about which unusual tables are tilted
_UNUSUAL_TABLES = 0.15  # the share of files whose camera or editor has tables of its own


class Encoder(NamedTuple):
    """How each image of a batch is compressed."""

    luma_steps: Tensor  # (batch, 1, 8, 8)
    chroma_steps: Tensor
    halves_columns: Tensor  # of chroma
    halves_rows: Tensor  # only together with the columns
    top: Tensor  # rows that were cropped off after compression
    left: Tensor

    @classmethod
    def standard(cls, quality: Tensor) -> "Encoder":
        """What libjpeg does by default at each `quality`, which is (batch, 1, 1, 1)."""
        always = torch.ones_like(quality, dtype=torch.bool)
        uncropped = torch.zeros_like(quality, dtype=torch.long)
        return cls(
            luma_steps=_at_quality(quality.new_tensor(_LUMA_STEPS), quality),
            chroma_steps=_at_quality(quality.new_tensor(_CHROMA_STEPS), quality),
            halves_columns=always,
            halves_rows=always,
            top=uncropped,
            left=uncropped,
        )

    @classmethod
    def random(cls, quality: Tensor, dice: Dice, off_grid: float = 0.5) -> "Encoder":
        """Any of the encoders in use. A share `off_grid` of the files has been cropped."""
        is_unusual = dice.uniform() < _UNUSUAL_TABLES

        def steps(table: Tensor) -> Tensor:
            tilted = _PIVOT_STEP * (table / _PIVOT_STEP) ** dice.uniform(0.3, 1.4)
            uneven = tilted * (0.12 * dice.normal(tilted.shape)).exp()
            return _at_quality(torch.where(is_unusual, uneven, table), quality)

        subsampling = dice.uniform()
        is_cropped = dice.uniform() < off_grid
        return cls(
            luma_steps=steps(quality.new_tensor(_LUMA_STEPS)),
            chroma_steps=steps(quality.new_tensor(_CHROMA_STEPS)),
            halves_columns=subsampling < 0.8,
            halves_rows=subsampling < 0.7,
            top=torch.where(is_cropped, dice.uniform(0, _PERIOD), 0).long(),
            left=torch.where(is_cropped, dice.uniform(0, _PERIOD), 0).long(),
        )

    def round_trip(self, images: Tensor) -> Tensor:
        """Grey or RGB images, encoded and decoded."""
        height, width = images.shape[2:]
        samples = as_8_bit(images) * 255 - _MID_GREY
        padded = _window(samples, -self.top, -self.left, _padded(height), _padded(width))
        decoded = _quantised(luma(padded).round(), self.luma_steps)
        if images.shape[1] == 3:
            decoded = _to_rgb(decoded, self._chroma(padded))
        return as_8_bit((_window(decoded, self.top, self.left, height, width) + _MID_GREY) / 255)

    def _chroma(self, rgb: Tensor) -> Tensor:
        red, _, blue = (rgb - luma(rgb)).split(1, dim=1)
        chroma = torch.cat([blue / _BLUE_RANGE, red / _RED_RANGE], dim=1).round()
        decoded = _quantised(chroma, self.chroma_steps)
        for is_used, cell in ((self.halves_columns, (1, 2)), (self.halves_rows, (2, 2))):
            small = _quantised(F.avg_pool2d(chroma, cell).round(), self.chroma_steps)
            enlarged = F.interpolate(small, chroma.shape[2:], mode="bilinear").round()
            decoded = torch.where(is_used, enlarged, decoded)
        return decoded


def compressed(
    images: Tensor, quality: Tensor, dice: Dice, chance: float = 1, off_grid: float = 0.5
) -> Tensor:
    """Each image, with the given probability, after a random encoder."""
    return dice.either(chance, Encoder.random(quality, dice, off_grid).round_trip(images), images)


def _at_quality(table: Tensor, quality: Tensor) -> Tensor:
    """libjpeg's rule, with its whole-number arithmetic."""
    quality = quality.floor()
    percent = torch.where(quality < 50, (5000 / quality).floor(), 200 - 2 * quality)
    return ((table * percent + 50) / 100).floor().clamp(1, 255)


def _quantised(planes: Tensor, steps: Tensor) -> Tensor:
    basis = dct_basis(_BLOCK).to(planes.device)
    blocks = planes.unfold(2, _BLOCK, _BLOCK).unfold(3, _BLOCK, _BLOCK)
    steps = steps[:, :, None, None]
    spectra = (basis.T @ blocks @ basis / steps).round() * steps
    decoded = (basis @ spectra @ basis.T).transpose(3, 4).reshape(planes.shape)
    return decoded.round().clamp(-_MID_GREY, _MID_GREY - 1)


def _to_rgb(brightness: Tensor, chroma: Tensor) -> Tensor:
    blue = _BLUE_RANGE * chroma[:, :1]
    red = _RED_RANGE * chroma[:, 1:]
    green = -(LUMA[0] * red + LUMA[2] * blue) / LUMA[1]
    return brightness + torch.cat([red, green, blue], dim=1)


def _padded(extent: int) -> int:
    """Whole periods, with room for any crop."""
    return (extent + 2 * _PERIOD - 1) // _PERIOD * _PERIOD


def _window(images: Tensor, top: Tensor, left: Tensor, height: int, width: int) -> Tensor:
    """A part of each image from its own corner. Beyond the image, its edges repeat."""
    rows = top + torch.arange(height, device=images.device)[:, None]
    columns = left + torch.arange(width, device=images.device)
    images = images.take_along_dim(rows.clamp(0, images.shape[2] - 1), dim=2)
    return images.take_along_dim(columns.clamp(0, images.shape[3] - 1), dim=3)
