"""Dust, hairs, scratches and cracks on scans, found with no mask.

The network proposes a picture without them. `dust_marks` decides where that is believed, and
every other pixel stays exactly as it was.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ...config.noises import DUST
from ..arrays.transforms import luma
from .base import BlindNoiseType, Inputs, Level, Piece, Work, centred
from .contrast import quantiles

# Wide marks are sought in smaller copies, down to this shorter side. In a smaller picture, what
# is as wide as such a mark is as likely to be a button or a distant head.
_SMALLEST_COPY = 500
_SHRINKS = (2, 4)
_COARSER_MARGIN = 0.02  # by which a copy's correction must be the larger, to be used instead
_TAIL = 0.005  # of the samples at each end, which do not set the contrast
_DIMMEST_WHITE = 0.6  # a picture whose white is darker is brightened to this
_BRIGHTEST_WHITE = 1.05


class Dust(BlindNoiseType):
    name = DUST
    detectable = False  # a speck may be part of the picture, so only its owner may ask for this

    def make_inputs(self, noisy: Tensor, level: Level) -> Inputs:
        return Inputs(centred(noisy, gain=10), base=noisy, scale=0.05)

    def prepare(self, noisy: Tensor, level: Level) -> Work:
        exposure = _Exposure.of(noisy)
        if exposure is None:
            return Work.finished(noisy)
        shown = exposure.apply(noisy)
        copies = [shown]
        height, width = shown.shape[2:]
        for shrink in _SHRINKS:
            if min(height, width) >= shrink * _SMALLEST_COPY:
                size = (height // shrink, width // shrink)
                copies.append(F.interpolate(shown, size, mode="bicubic", antialias=True))

        def assemble(restored: list[Tensor]) -> Tensor:
            from .dust_marks import find_marks  # scipy takes a while to import

            repaired, correction = _strongest_repairs(copies, restored)
            marks = find_marks(luma(repaired)[0, 0].numpy(), correction[0, 0].numpy())
            repaired = exposure.undo(repaired.clamp_(0, 1))
            return torch.where(torch.from_numpy(marks), repaired, noisy, out=noisy)

        return Work([Piece(copy, level) for copy in copies], assemble)


class _Exposure(NamedTuple):
    """Brings a dim or overflowing picture into the range of a scan. Dark ground stays dark."""

    black: float
    gain: float

    @classmethod
    def of(cls, image: Tensor) -> "_Exposure | None":
        """None for an image that is black nearly everywhere."""
        darkest, white = quantiles(image, (_TAIL, 1 - _TAIL))
        black = min(darkest, 0)
        span = white - black
        if span <= 0:
            return None
        return cls(black, min(max(span, _DIMMEST_WHITE), _BRIGHTEST_WHITE) / span)

    def apply(self, image: Tensor) -> Tensor:
        return (image - self.black).mul_(self.gain).clamp_(0, 1)

    def undo(self, shown: Tensor) -> Tensor:
        return shown.div_(self.gain).add_(self.black)


def _strongest_repairs(copies: list[Tensor], restored: list[Tensor]) -> tuple[Tensor, Tensor]:
    """At each pixel, the result at the scale that changed most, and that change in brightness."""
    repaired = restored[0]
    correction = luma(repaired - copies[0])
    size = repaired.shape[2:]
    for copy, result in zip(copies[1:], restored[1:], strict=True):
        coarse = F.interpolate(luma(result - copy), size, mode="bilinear")
        is_stronger = coarse.abs() > correction.abs() + _COARSER_MARGIN
        torch.where(
            is_stronger, F.interpolate(result, size, mode="bicubic"), repaired, out=repaired
        )
        torch.where(is_stronger, coarse, correction, out=correction)
    return repaired, correction
