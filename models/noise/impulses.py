"""Salt and pepper, and hot and dead pixels.

Its level is the density of salt and that of pepper; how far from the ends of the range they lie,
which is zero unless JPEG has smeared them; the start and length of the picture's own range; and
whether it is nearly clean text, whose dots look like impulses.

Only pixels at the ends of the range, or far outside all their neighbours, can change. The network
gets a rough fill of them, and learns which are true black or white.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from .base import Example, Network, NoiseType, Problem, centred
from .blocks import AT_LIMIT, HIGH, LOW, band, is_drawing, power, sample_blocks
from .dice import Dice
from .filters import FILL_REACH, as_8_bit, blur, fill, luma

_Array = TypeVar("_Array", Tensor, NDArray[Any])
_RAREST = 5e-4  # below this density, only outliers are impulses
_MARGINS = (4 / 255, 10 / 255, 20 / 255, 35 / 255)


class Impulses(NoiseType):
    name = "salt-pepper"
    reach = FILL_REACH + 3

    def inputs(self, channels: int) -> int:
        return 2 * channels + 1

    def simulate(self, clean: Tensor, dice: Dice) -> Example:
        grain = dice.either(0.15, dice.log_uniform(1, 15) / 255, 0) * dice.normal(clean.shape)
        clean = as_8_bit(clean + grain)
        density = dice.either(0.7, dice.log_uniform(0.05, 0.5), dice.uniform(0.01, 0.92))
        density = dice.either(0.88, density, dice.log_uniform(1e-5, 0.05))
        share = dice.either(0.75, 0.5, dice.uniform(-0.5, 1.5).clamp(0, 1))
        salt, pepper = density * share, density * (1 - share)
        draw = dice.uniform(shape=clean.shape)
        draw = dice.either(0.5, draw, draw[:, :1])
        noisy = clean.masked_fill(draw < salt, 1).masked_fill(draw > 1 - pepper, 0)
        return Example(noisy, clean, dice.jitter(torch.cat([salt, pepper], 1), 0.1))

    def pose(self, noisy: Tensor, level: Tensor) -> Problem:
        salt, pepper = (mask.float() for mask in _extremes(noisy))
        suspect, box = salt + pepper, torch.full((5,), 0.2)
        trust = 1 - suspect
        for mask, density in zip((salt, pepper), level.split(1, dim=1)[:2], strict=True):
            # Far more of one extreme than chance explains is a black or white area.
            trust += mask * (blur(mask, box) - density - 0.3).relu().add(1e-3).square()
        base = torch.where(suspect > 0, fill(noisy, trust), noisy)
        plane = (level[:, :2].sum(1, keepdim=True) + 1e-4).log().expand_as(noisy[:, :1]) / 4 + 0.5
        features = torch.cat([centred(base, gain=8), plane, 2 * (salt - pepper)], dim=1)
        return Problem(features, base, 0.08 * suspect)

    def estimate(self, noisy: Tensor) -> Tensor:
        margin, found = 0.0, densities(noisy)
        for wider in _MARGINS:
            more = densities(noisy, wider)
            # JPEG leaves about half of them exact, so far more than that is the picture itself.
            if not 0.004 + 0.01 * found.sum() < (more - found).sum() < 1.5 * found.sum():
                break
            margin, found = wider, more
        text = _is_clean_text(noisy, found)
        return torch.tensor([*found, margin, *_content_range(noisy), text]).view(1, -1, 1, 1)

    def locate(self, noisy: Tensor) -> Tensor:
        """The samples that may be impulses."""
        return _suspects(noisy, self.estimate(noisy))[0]

    def restore_tiles(self, noisy: Tensor, level: Tensor, network: Network) -> Tensor:
        salt_density, pepper_density, _, low, span, _ = level.flatten().tolist()
        suspect, marked = _suspects(noisy, level)
        if not suspect.any():
            return noisy
        restored = network(marked, level).clamp_(0, 1)
        # An extreme close to its prediction is real. The rarer impulses are, the likelier that is.
        tolerance = min(0.2, 0.006 + 0.0004 / (salt_density + pepper_density + 1e-9))
        impulse = suspect & (marked.sub_(restored).abs_() > tolerance * span)
        return torch.where(impulse, restored.mul_(span).add_(low), noisy)


def _suspects(noisy: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
    """Possible impulses, and the image in its own range with salt at 1 and pepper at 0."""
    salt_density, pepper_density, margin, low, span, text = level.flatten().tolist()
    marked = (noisy - low).div_(span).clamp_(0, 1)
    hot, dead = _outliers(marked)
    salt, pepper = _extremes(marked, margin)
    suspect = hot | dead | _scattered(salt, salt_density) | _scattered(pepper, pepper_density)
    if span < 1:  # extremes that lie far outside the content are never real
        white, black = _extremes(noisy)
        suspect |= (white & (low + span < 0.9)) | (black & (low > 0.1))
    if text:  # a dot or a full stop has a stroke nearby, and a speck on bare paper has none
        suspect &= _is_alone(marked)
        salt, pepper, hot, dead = (mask & suspect for mask in (salt, pepper, hot, dead))
    return suspect, marked.masked_fill_(salt | hot, 1).masked_fill_(pepper | dead, 0)


def has_impulses(image: Tensor) -> bool:
    found = densities(image)
    return bool(found.any()) and not _is_clean_text(image, found)


def _is_clean_text(image: Tensor, found: Tensor) -> bool:
    """Whether the dots and thin strokes of a drawing can explain its densities of impulses."""
    if found.sum() > 0.006:
        return False
    blocks = sample_blocks(luma(image), most=1800)[0, 0]
    spectra = power(blocks)
    return is_drawing(blocks, band(spectra, LOW), band(spectra, HIGH))


def _is_alone(image: Tensor) -> Tensor:
    """Pixels that have hardly any like them within four pixels."""
    dark = (image < 0.5).float()
    share = blur(dark, torch.full((9,), 1 / 9))
    return (dark - share).abs_() > 1 - 2.5 / 81


def densities(image: Tensor, margin: float = 0) -> Tensor:
    """Of salt and of pepper.

    An impulse is independent of its neighbours, and true black or white is not. So count where no
    neighbour is the same extreme and, unless noise leaves no such place, where they are all alike.
    """
    step = image.numel() // 300_000
    # NumPy compares and counts several times as fast as torch.
    bands = (image.unfold(2, 3, step).mT if step > 3 else image).contiguous().numpy()
    shades = (bands.clip(0, 1) * 255).round().astype(np.uint8)
    calm = _around(shades, np.maximum) - _around(shades, np.minimum) < 0.15 * 255
    rough, careful = [], []
    for mask in _extremes(bands, margin):
        alone, centre = ~_around(mask, np.logical_or), mask[..., 1:-1, 1:-1]
        for found, places, doubt in ((rough, alone, 50), (careful, alone & calm, calm.size / 100)):
            found.append(np.count_nonzero(centre & places) / (np.count_nonzero(places) + doubt))
    return image.new_tensor(rough if sum(rough) > 0.08 else careful)


def _scattered(mask: Tensor, density: float) -> Tensor:
    """Pixels of `mask` with no more neighbours in it than impulses of this density could have."""
    if density < _RAREST:
        return torch.zeros_like(mask)
    chances = (math.comb(8, k) * density ** (k + 1) for k in range(1, 9))
    too_many = next((k for k, chance in enumerate(chances, 1) if chance < 2e-6), 9)
    return mask & (_around(F.pad(mask.byte(), (1, 1, 1, 1)), torch.add) < too_many)


def _extremes(image: _Array, margin: float = 0) -> tuple[_Array, _Array]:
    return image >= 1 - AT_LIMIT - margin, image <= AT_LIMIT + margin


def _around(image: _Array, combine: Callable[[_Array, _Array], _Array]) -> _Array:
    """Combine the eight neighbours of every pixel that has eight."""
    sides = combine(image[..., :-2], image[..., 2:])
    rows = combine(sides, image[..., 1:-1])
    return combine(combine(rows[..., :-2, :], rows[..., 2:, :]), sides[..., 1:-1, :])


def _content_range(noisy: Tensor) -> tuple[float, float]:
    """Start and length of the range to work in: narrower where impulses dwarf a faint picture."""
    salt, pepper = _extremes(noisy)
    extreme = salt | pepper
    low, high = (
        float(noisy.masked_fill(extreme, 1).min()),
        float(noisy.masked_fill(extreme, 0).max()),
    )
    if not 0 < high - low < 0.3:
        return 0, 1
    margin = 0.1 * (high - low)
    low, high = max(0, low - margin), min(1, high + margin)
    return low, high - low


def _outliers(image: Tensor) -> tuple[Tensor, Tensor]:
    """Hot and dead pixels: far above or below all their neighbours, or less far at an extreme."""
    padded = F.pad(image, (1, 1, 1, 1), "reflect")
    highest, lowest = _around(padded, torch.maximum), _around(padded, torch.minimum)
    gap = (highest - lowest).mul_(2).clamp_(min=0.12)
    gap.masked_fill_(torch.logical_or(*_extremes(image)), 0.12)
    return image > highest.add_(gap), image < lowest.sub_(gap)
