"""Dust, hairs, scratches and cracks on a scan, whose grain and compression stay.

A cover is one plane that says how much of each pixel a mark hides, from 0 to 1.
"""

import math

import torch
from torch import Tensor

from ..arrays.transforms import luma
from ..noise.base import Level
from .cameras import grain
from .content import enlarged, night_sky, with_beads, with_eye, with_inscription
from .dice import Dice
from .fields import as_blobs, axes, inside, points, rough_field, smooth_field, soften
from .files import as_8_bit
from .jpeg import Encoder
from .noises import Example

_SEPIA = (-0.4, 0.1, 1)  # how toning changes the gamma of red, green and blue


def dust(clean: Tensor, dice: Dice) -> Example:
    clean = dice.sometimes(0.55, enlarged, clean)
    clean = dice.sometimes(0.25, with_eye, clean)
    clean = dice.sometimes(0.1, with_beads, clean)
    clean = dice.sometimes(0.12, with_inscription, clean)
    is_sky = dice.uniform() < 0.07
    clean = dice.only_for(is_sky, night_sky, clean)
    faded = torch.lerp(clean, dice.uniform(0.3, 0.7), dice.uniform(0, 0.4))
    clean = dice.either(0.35, faded, clean)

    # Dust on a negative and cracks in a print are light. Dust on a slide or a print is dark.
    # Nothing tells a speck among stars from a star, so a night sky gets no marks.
    uncovered = torch.zeros_like(clean[:, :1])
    dark = dice.sometimes(0.45, _cover, uncovered) * ~is_sky
    light = dice.sometimes(0.75, _cover, uncovered) * ~is_sky
    # A raised crack casts a shadow on one side.
    beside = dice.either(0.5, light.roll(2, dims=2), light.roll(-2, dims=3))
    marked = clean * (1 - beside * dice.either(0.25, dice.uniform(0.1, 0.6), 0))
    marked = torch.lerp(marked, dice.uniform(0.01, 0.2), dark)
    marked = torch.lerp(marked, dice.uniform(0.75, 1.1), light).clamp(0, 1)
    # Scanners sharpen, which rings each mark with the opposite shade.
    marks = marked - clean
    ring = (marks - soften(marks, 1.5, radius=4)) * dice.either(0.25, dice.uniform(0.2, 1), 0)
    marked = (marked + ring).clamp(0, 1)

    noise = grain(clean, dice) * dice.either(0.7, dice.log_uniform(1, 14) / 255, 0)
    is_monochrome = dice.uniform() < 0.65
    gamma = _toning(clean, dice)

    def scanned(picture: Tensor) -> Tensor:
        picture = (picture + noise).clamp(0, 1)
        return as_8_bit(torch.where(is_monochrome, luma(picture) ** gamma, picture))

    pair = torch.cat([scanned(marked), scanned(clean)], dim=1)
    noisy, target = dice.sometimes(0.35, _compressed_alike, pair).chunk(2, dim=1)
    return Example(noisy, target, Level())


def _compressed_alike(pair: Tensor, dice: Dice) -> Tensor:
    encoder = Encoder.random(dice.uniform(60, 97), dice)
    return torch.cat([encoder.round_trip(picture) for picture in pair.chunk(2, dim=1)], dim=1)


def _toning(like: Tensor, dice: Dice) -> Tensor:
    """A gamma for each channel: half are neutral, and the others more or less sepia."""
    if like.shape[1] == 1:
        return like.new_ones(())
    hue = like.new_tensor(_SEPIA).view(3, 1, 1) + 0.15 * dice.normal((len(like), 3, 1, 1))
    return 1 + hue * dice.either(0.5, dice.uniform(0, 0.6), 0)


def _cover(plane: Tensor, dice: Dice) -> Tensor:
    rough = rough_field(plane, dice.uniform(0.8, 2.5), dice)
    jagged = rough_field(plane, dice.uniform(2, 6), dice, radius=14)
    kinds = [
        _specks(rough, dice) * dice.either(0.6, 1.0, 0),
        _flakes(rough, dice) * dice.either(0.75, 1.0, 0),
        _hairs(plane, dice) * dice.either(0.45, dice.uniform(0.5, 1), 0),
        _scratch(rough, jagged, dice) * dice.either(0.3, dice.uniform(0.3, 1), 0),
        _cracks(rough, jagged, dice) * dice.either(0.35, dice.uniform(0.5, 1), 0),
    ]
    cover = soften(torch.stack(kinds).amax(0), dice.uniform(0.3, 0.9), radius=3)
    return cover * dice.uniform(0.35, 1.4).clamp(max=1)


def _specks(rough: Tensor, dice: Dice) -> Tensor:
    places = points(rough, dice.log_uniform(1e-4, 3e-3), dice)
    heights = places * dice.uniform(0.6, 2.5, places.shape)
    blobs = as_blobs(heights, dice.uniform(0.5, 1.2), radius=4)
    return (2 * blobs * (1 + 0.35 * rough) - 0.5).clamp(0, 1)


def _flakes(rough: Tensor, dice: Dice) -> Tensor:
    """Opaque and ragged, up to about 15 pixels across."""
    places = points(rough, dice.log_uniform(8e-5, 5e-4), dice)
    heights = places * dice.uniform(0.6, 2, places.shape)
    width = dice.log_uniform(1.2, 4.5)
    blobs = as_blobs(heights, width, radius=14) * (rough * dice.uniform(0.15, 0.6)).exp()
    return ((blobs - 0.5) * 2 * width + 0.5).clamp(0, 1)


def _hairs(like: Tensor, dice: Dice) -> Tensor:
    """Smooth curls, from a few pixels long to the whole crop."""
    winding = dice.either(0.5, smooth_field(like, 4, dice), smooth_field(like, 10, dice))
    curves = inside(_from_contour(winding), dice.log_uniform(0.3, 1.8))
    pieces = dice.either(0.5, smooth_field(like, 5, dice), smooth_field(like, 10, dice))
    return curves * (6 * (pieces - dice.uniform(0.5, 1.5))).clamp(0, 1)


def _scratch(rough: Tensor, jagged: Tensor, dice: Dice) -> Tensor:
    """Straight, and often along the film."""
    on_axis = dice.either(0.5, 0, math.pi / 2) + 0.03 * dice.normal()
    _, across = axes(rough, dice.either(0.3, on_axis, dice.uniform(0, math.pi)), dice)
    across = across + jagged * dice.uniform(0, 0.6)
    line = inside(across.abs(), dice.log_uniform(0.3, 1.5))
    return line * _broken(rough, dice)


def _cracks(rough: Tensor, jagged: Tensor, dice: Dice) -> Tensor:
    """A fold up to about 12 pixels wide, with finer cracks that may branch off it."""
    _, across = axes(rough, dice.uniform(0, math.pi), dice)
    wander = dice.uniform(0.2, 1) * (0.5 * rough + 2 * jagged + 5 * smooth_field(rough, 4, dice))
    swelling = (dice.uniform(0.1, 0.35) * rough + dice.uniform(0.1, 0.4) * jagged.flip(2)).exp()
    fold = inside((across + wander).abs(), dice.log_uniform(0.7, 5) * swelling)
    from_branch = _from_contour(smooth_field(rough, 5, dice) + 0.06 * jagged)
    branches = inside(from_branch, dice.log_uniform(0.4, 1.8) * swelling)
    branches = branches * _broken(rough, dice) * dice.either(0.5, dice.uniform(0.4, 1), 0)
    return torch.maximum(fold * _broken(rough, dice), branches)


def _from_contour(field: Tensor) -> Tensor:
    """About how many pixels away the field crosses zero."""
    slope = torch.hypot(*torch.gradient(field, dim=(2, 3)))
    return field.abs() / slope.clamp(min=1e-3)


def _broken(rough: Tensor, dice: Dice) -> Tensor:
    """A factor by which a line fades in and out, and flakes."""
    present = (2 * (smooth_field(rough, 6, dice) + dice.uniform(-0.3, 2))).clamp(0, 1)
    return present * (1 + dice.uniform(0.05, 0.35) * rough.flip(3)).clamp(0, 1)
