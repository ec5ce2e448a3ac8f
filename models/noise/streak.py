"""Long stripes of any thickness that start and fade: shadows, curtains and knife marks.

The network knows streaks along rows, up to about ten pixels thick, at a photograph's contrast. It
is shown copies that are regraded, shrunk and sheared to match. Only its corrections are carried
back, so the picture itself is never resampled.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ...config.noises import STREAK
from ..arrays.filters import blur, fill_holes, gaussian_taps, in_bands
from .base import Inputs, Level, NoiseType, Piece, Work, centred, level_field
from .contrast import quantiles
from .streak_direction import find_angle, has_strong_streaks

__all__ = ["Direction", "Streak", "has_strong_streaks"]

# By how much the coarser copies shrink, across and along the streaks. The first shows more of
# a thin streak's length, and the second makes thick ones thin. They add 1 to 2.5 dB.
_COARSE_COPIES = ((2, 4), (8, 8))
_SMALLEST_COPY = 16  # pixels: a network sees nothing in less
_HANDOVER = 1.0  # in pixels of the coarsest copy: finer detail is left to the copy before it
_TOLERATED_TILT = 1.2  # degrees: the network was trained with a spread of 1.4
_LOBES = 4  # of the Lanczos filter that shears; a cubic one blurs streaks of one pixel
_ROW_MULTIPLE = 8  # of a pyramid's input
_TAIL = 0.005  # of the samples at each end, which do not set the contrast
_SHOWN_BLACK = 0.1
_SHOWN_WHITE = 0.85
_SHOWN_LIMITS = (-0.1, 1.2)  # brighter objects are cut off, and get the correction of the limit
_LINEAR_MEDIANS = 3  # the tone curve is straight up to this many times the median brightness
_LOWEST_KNEE = 0.02  # of the range; a lower one would show mostly the noise of a black ground
_EVEN_AREA = 5  # the side of a square at one extreme that is a border, or burnt out


@dataclass(frozen=True)
class Direction(Level):
    angle: Tensor  # in degrees: 0 is along rows, and 90 along columns


class Streak(NoiseType[Direction]):
    name = STREAK
    detectable = False  # `auto` asks `has_strong_streaks`
    reach = 24  # what shearing by the largest tilt moves the network's own reach by

    def input_planes(self, channels: int) -> int:
        return channels

    def make_inputs(self, noisy: Tensor, level: Level) -> Inputs:
        return Inputs(centred(noisy, gain=10), base=noisy, scale=0.05)

    def estimate(self, noisy: Tensor, direction: str = "auto") -> Direction:
        """`direction` is `rows`, `columns` or `auto`. A tilt from that axis is always sought."""
        return Direction(level_field(find_angle(noisy, direction)))

    def prepare(self, noisy: Tensor, level: Direction) -> Work:
        tilt = level.angle.item()
        along_rows = noisy
        if tilt > 45:
            along_rows = noisy.mT
            tilt = 90 - tilt
        curve = _ToneCurve.of(noisy)
        is_blank = _is_border_or_burnt_out(along_rows)
        if curve is None or is_blank.all():
            return Work.finished(noisy)
        # The edge of a border would pass for a streak, so the network is not shown it.
        shown = fill_holes(curve.apply(along_rows), is_blank)
        pieces = [Piece(shown, Direction(level_field(tilt))), *_coarse_pieces(shown, tilt)]

        def assemble(restored: list[Tensor]) -> Tensor:
            corrections = [
                result.sub_(piece.image) for result, piece in zip(restored, pieces, strict=True)
            ]
            change = in_bands(curve.change, shown, _merged(corrections), reach=0)
            change.masked_fill_(is_blank, 0)
            has_no_negatives = bool(noisy.min() >= 0)
            along_rows.add_(change)
            if has_no_negatives:
                noisy.clamp_(min=0)
            return noisy

        return Work(pieces, assemble)

    def restore_tiles(
        self, noisy: Tensor, level: Direction, network: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Tilted streaks are laid along rows by moving each column up or down."""
        tilt = level.angle.item()
        if abs(tilt) < _TOLERATED_TILT:
            return network(noisy)
        height, width = noisy.shape[2:]
        shifts = torch.arange(width, device=noisy.device) * math.tan(math.radians(tilt))
        shifts -= shifts.max()
        rows = _ROW_MULTIPLE * math.ceil((height - shifts.min().item()) / _ROW_MULTIPLE)
        sheared = _sheared(noisy, shifts, rows)
        return noisy + _sheared(network(sheared) - sheared, -shifts, height)


class _ToneCurve(NamedTuple):
    """Straight for an ordinary picture, and logarithmic for what is far brighter than most."""

    black: float
    knee: float
    gain: float

    @classmethod
    def of(cls, image: Tensor) -> "_ToneCurve | None":
        """None for a blank image."""
        black, median, white = quantiles(image, (_TAIL, 0.5, 1 - _TAIL))
        if white <= black:
            return None
        knee = max(_LINEAR_MEDIANS * (median - black), _LOWEST_KNEE * (white - black))
        gain = (_SHOWN_WHITE - _SHOWN_BLACK) / math.asinh((white - black) / knee)
        return cls(black, knee, gain)

    def apply(self, image: Tensor) -> Tensor:
        bent = (image - self.black).div_(self.knee).asinh_()
        return bent.mul_(self.gain).add_(_SHOWN_BLACK).clamp_(*_SHOWN_LIMITS)

    def change(self, shown: Tensor, correction: Tensor) -> Tensor:
        """What a correction of the shown image amounts to in the image's own units."""
        before = (shown - _SHOWN_BLACK) / self.gain
        after = before + correction / self.gain
        return self.knee * (after.sinh() - before.sinh())


def _coarse_pieces(shown: Tensor, tilt: float) -> list[Piece]:
    height, width = shown.shape[2:]
    pieces = []
    for across, along in _COARSE_COPIES:
        size = (height // across, width // along)
        if min(size) < _SMALLEST_COPY:
            break
        slope = math.tan(math.radians(tilt)) * along / across
        level = Direction(level_field(math.degrees(math.atan(slope))))
        pieces.append(Piece(_resized(shown, size), level))
    return pieces


def _merged(corrections: list[Tensor]) -> Tensor:
    """Each coarser correction replaces the part of the finer ones that it can resolve."""
    total, *coarser = corrections
    for index, coarse in enumerate(coarser):
        missed = coarse - _resized(total, coarse.shape[2:])
        if index > 0:
            missed = blur(missed, gaussian_taps(torch.tensor(_HANDOVER), 4))
        total += F.interpolate(missed, total.shape[2:], mode="bicubic")
    return total


def _resized(image: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(image, size, mode="bicubic", antialias=True)


def _is_border_or_burnt_out(image: Tensor) -> Tensor:
    """Whole squares at the image's darkest or brightest value."""
    from scipy import ndimage  # it takes a while to import

    is_extreme = ((image == image.min()) | (image == image.max())).numpy()
    square = (1, 1, _EVEN_AREA, _EVEN_AREA)
    return torch.from_numpy(ndimage.grey_opening(is_extreme, size=square))


def _sheared(image: Tensor, shifts: Tensor, height: int) -> Tensor:
    """`height` rows, for which each column is read from its own shift down. Edges are mirrored."""
    whole = shifts.floor()
    offsets = torch.arange(1 - _LOBES, _LOBES + 1, device=image.device)
    distances = offsets[:, None] - (shifts - whole)
    weights = distances.sinc() * (distances / _LOBES).sinc()
    weights /= weights.sum(0)
    period = 2 * image.shape[2]
    rows = torch.arange(1 - _LOBES, height + _LOBES, device=image.device)[:, None]
    rows = (rows + whole.long()) % period
    shifted = image.take_along_dim(torch.minimum(rows, period - 1 - rows)[None, None], dim=2)
    result = torch.zeros_like(shifted[:, :, :height])
    for tap, weight in enumerate(weights):
        result.addcmul_(shifted[:, :, tap : tap + height], weight)
    return result
