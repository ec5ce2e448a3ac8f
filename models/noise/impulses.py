"""Salt and pepper, and hot and dead pixels.

Only pixels at the ends of the range, or far outside all their neighbours, can change. The network
gets a rough fill of them, and learns which are true black or white.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ...config.noises import SALT_PEPPER
from ..arrays.filters import FILL_REACH, blur, fill
from ..arrays.transforms import luma
from .base import Inputs, Level, NoiseType, centred, level_field
from .blocks import AT_LIMIT, HIGH, LOW, band, is_drawing, power, sample_blocks

_Array = TypeVar("_Array", Tensor, NDArray[Any])
_RAREST = 5e-4  # below this density, only outliers are impulses
_JPEG_MARGINS = (4 / 255, 10 / 255, 20 / 255, 35 / 255)  # how far JPEG may move an impulse
_TEXT_DENSITY = 0.006  # the dots and thin strokes of clean text pass for up to this density
_DENSE = 0.08  # above this density, too few neighbourhoods are calm to count only in those
_CALM_RANGE = 0.15  # of the eight neighbours of a pixel
_CHANCE_CLUSTER = 2e-6  # a cluster of impulses that is rarer than this is part of the picture
_FAINT_RANGE = 0.3  # a picture with less of the range than this is stretched
_LEAST_OUTLIER = 0.12  # how far an outlier must lie beyond all its neighbours
_COUNTED_SAMPLES = 300_000  # enough for the rarest density


@dataclass(frozen=True)
class ImpulseLevel(Level):
    salt: Tensor  # the share of samples that are stuck at white
    pepper: Tensor  # and at black
    margin: Tensor  # how far from the ends of the range they lie: zero, unless JPEG smeared them
    low: Tensor  # where the picture's own range starts
    span: Tensor  # and its length
    is_text: Tensor  # 1 for nearly clean text, whose dots look like impulses

    @classmethod
    def exact(cls, salt: Tensor, pepper: Tensor) -> "ImpulseLevel":
        """Impulses at exactly 0 and 1, on a picture that fills that range."""
        zero = torch.zeros_like(salt)
        return cls(salt, pepper, margin=zero, low=zero, span=zero + 1, is_text=zero)


class Impulses(NoiseType[ImpulseLevel]):
    name = SALT_PEPPER
    reach = FILL_REACH + 3

    def input_planes(self, channels: int) -> int:
        return 2 * channels + 1

    def make_inputs(self, noisy: Tensor, level: ImpulseLevel) -> Inputs:
        salt, pepper = (mask.float() for mask in _extremes(noisy))
        suspect = salt + pepper
        box = torch.full((5,), 0.2)
        trust = 1 - suspect
        for mask, density in ((salt, level.salt), (pepper, level.pepper)):
            # Far more of one extreme than chance explains is a black or white area.
            trust += mask * (blur(mask, box) - density - 0.3).relu().add(1e-3).square()
        filled = torch.where(suspect > 0, fill(noisy, trust), noisy)
        density_plane = (level.salt + level.pepper + 1e-4).log().expand_as(noisy[:, :1]) / 4 + 0.5
        planes = [centred(filled, gain=8), density_plane, 2 * (salt - pepper)]
        return Inputs(torch.cat(planes, dim=1), base=filled, scale=0.08 * suspect)

    def estimate(self, noisy: Tensor) -> ImpulseLevel:
        margin = 0.0
        found = densities(noisy)
        for wider in _JPEG_MARGINS:
            more = densities(noisy, wider)
            # JPEG leaves about half of them exact, so far more than that is the picture itself.
            if not 0.004 + 0.01 * found.sum() < (more - found).sum() < 1.5 * found.sum():
                break
            margin = wider
            found = more
        low, span = _content_range(noisy)
        return ImpulseLevel(
            salt=level_field(found[0]),
            pepper=level_field(found[1]),
            margin=level_field(margin),
            low=level_field(low),
            span=level_field(span),
            is_text=level_field(_is_clean_text(noisy, found)),
        )

    def locate(self, noisy: Tensor) -> Tensor:
        """The samples that may be impulses."""
        suspect, _ = _suspects(noisy, self.estimate(noisy))
        return suspect

    def restore_tiles(
        self, noisy: Tensor, level: ImpulseLevel, network: Callable[[Tensor], Tensor]
    ) -> Tensor:
        suspect, marked = _suspects(noisy, level)
        if not suspect.any():
            return noisy
        restored = network(marked).clamp_(0, 1)
        # An extreme close to its prediction is real. The rarer impulses are, the likelier that is.
        density = level.salt.item() + level.pepper.item()
        tolerance = min(0.2, 0.006 + 0.0004 / (density + 1e-9))
        span = level.span.item()
        impulse = suspect & (marked.sub_(restored).abs_() > tolerance * span)
        return torch.where(impulse, restored.mul_(span).add_(level.low.item()), noisy)


def _suspects(noisy: Tensor, level: ImpulseLevel) -> tuple[Tensor, Tensor]:
    """Possible impulses, and the image in its own range with salt at 1 and pepper at 0."""
    low = level.low.item()
    span = level.span.item()
    marked = (noisy - low).div_(span).clamp_(0, 1)
    hot, dead = _outliers(marked)
    salt, pepper = _extremes(marked, level.margin.item())
    suspect = hot | dead
    suspect |= _scattered(salt, level.salt.item()) | _scattered(pepper, level.pepper.item())
    if span < 1:  # extremes that lie far outside the content are never real
        white, black = _extremes(noisy)
        suspect |= (white & (low + span < 0.9)) | (black & (low > 0.1))
    bright = salt | hot
    dark = pepper | dead
    if level.is_text:  # a dot or a full stop has a stroke nearby; a speck on bare paper has none
        suspect &= _is_alone(marked)
        bright &= suspect
        dark &= suspect
    return suspect, marked.masked_fill_(bright, 1).masked_fill_(dark, 0)


def has_impulses(image: Tensor) -> bool:
    found = densities(image)
    return bool(found.any()) and not _is_clean_text(image, found)


def _is_clean_text(image: Tensor, found: Tensor) -> bool:
    """Whether the dots and thin strokes of a drawing can explain its densities of impulses."""
    if found.sum() > _TEXT_DENSITY:
        return False
    blocks = sample_blocks(luma(image), most=1800)[0, 0]
    spectra = power(blocks)
    return is_drawing(blocks, band(spectra, LOW), band(spectra, HIGH))


def _is_alone(image: Tensor) -> Tensor:
    """Pixels that have at most one other like them within four pixels."""
    dark = (image < 0.5).float()
    share = blur(dark, torch.full((9,), 1 / 9))
    return (dark - share).abs_() > 1 - 2.5 / 81


def densities(image: Tensor, margin: float = 0) -> Tensor:
    """Of salt and of pepper.

    An impulse is independent of its neighbours, and true black or white is not. So count where no
    neighbour is the same extreme and, unless noise leaves no such place, where they are all alike.
    """
    step = image.numel() // _COUNTED_SAMPLES
    if step > 3:
        image = image.unfold(2, 3, step).mT  # bands of three rows
    samples = image.contiguous().numpy()  # NumPy compares and counts several times as fast
    shades = (samples.clip(0, 1) * 255).round().astype(np.uint8)
    calm = around(shades, np.maximum) - around(shades, np.minimum) < _CALM_RANGE * 255
    anywhere = []
    where_calm = []
    for extreme in _extremes(samples, margin):
        alone = ~around(extreme, np.logical_or)
        centre = extreme[..., 1:-1, 1:-1]
        anywhere.append(_share(centre, alone, prior_count=50))
        where_calm.append(_share(centre, alone & calm, prior_count=calm.size / 100))
    if sum(anywhere) > _DENSE:
        return image.new_tensor(anywhere)
    return image.new_tensor(where_calm)


def _share(hits: NDArray[np.bool], places: NDArray[np.bool], prior_count: float) -> float:
    """The share of `places` that are `hits`, drawn towards zero where there are few places."""
    return np.count_nonzero(hits & places) / (np.count_nonzero(places) + prior_count)


def _scattered(mask: Tensor, density: float) -> Tensor:
    """Pixels of `mask` with no more neighbours in it than impulses of this density could have."""
    if density < _RAREST:
        return torch.zeros_like(mask)
    chances = {count: math.comb(8, count) * density ** (count + 1) for count in range(1, 9)}
    too_many = min((count for count in chances if chances[count] < _CHANCE_CLUSTER), default=9)
    return mask & (around(F.pad(mask.byte(), (1, 1, 1, 1)), torch.add) < too_many)


def _extremes(image: _Array, margin: float = 0) -> tuple[_Array, _Array]:
    """Where the image is white, and where it is black."""
    return image >= 1 - AT_LIMIT - margin, image <= AT_LIMIT + margin


def around(image: _Array, combine: Callable[[_Array, _Array], _Array]) -> _Array:
    """Combine the eight neighbours of every pixel that has eight."""
    sides = combine(image[..., :-2], image[..., 2:])
    rows = combine(sides, image[..., 1:-1])
    return combine(combine(rows[..., :-2, :], rows[..., 2:, :]), sides[..., 1:-1, :])


def _content_range(noisy: Tensor) -> tuple[float, float]:
    """Start and length of the range to work in: narrower where impulses dwarf a faint picture."""
    salt, pepper = _extremes(noisy)
    extreme = salt | pepper
    low = float(noisy.masked_fill(extreme, 1).min())
    high = float(noisy.masked_fill(extreme, 0).max())
    if not 0 < high - low < _FAINT_RANGE:
        return 0, 1
    margin = 0.1 * (high - low)
    low = max(0, low - margin)
    return low, min(1, high + margin) - low


def _outliers(image: Tensor) -> tuple[Tensor, Tensor]:
    """Hot and dead pixels: far above or below all their neighbours, or less far at an extreme."""
    padded = F.pad(image, (1, 1, 1, 1), "reflect")
    highest = around(padded, torch.maximum)
    lowest = around(padded, torch.minimum)
    gap = (highest - lowest).mul_(2).clamp_(min=_LEAST_OUTLIER)
    gap.masked_fill_(torch.logical_or(*_extremes(image)), _LEAST_OUTLIER)
    return image > highest.add_(gap), image < lowest.sub_(gap)
