"""Adds to clean crops what photographs seldom show, and what a model must not take for noise."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..synthetic import lettering
from .dice import Dice
from .fields import as_blobs, axes, inside, points, soften, zoomed

_FAINTEST_SPOT = 0.01  # of the brightest, which spans five stellar magnitudes
_SHEET = 512  # the side of the lettering from which inscriptions are cut


def enlarged(clean: Tensor, dice: Dice) -> Tensor:
    """Full-size photographs and scans are softer than the training images."""
    return zoomed(clean, dice.uniform(1.1, 2.5)).clamp(0, 1)


def through_optics(clean: Tensor, dice: Dice) -> Tensor:
    """Microscopes and telescopes have finer pixels than their lenses resolve."""
    return soften(clean, dice.log_uniform(0.6, 2.8))


def with_spots(clean: Tensor, dice: Dice, brightest: float = 1) -> Tensor:
    """Stars, beads or single molecules, on a dimmed and often blurred copy of the picture."""
    ground = dice.either(0.5, soften(clean, dice.log_uniform(1, 6), radius=12), clean)
    ground = ground * dice.log_uniform(0.03, 0.7)
    spots = _spots(clean, dice.log_uniform(2e-4, 0.02), dice.log_uniform(0.6, 2.5), dice)
    exposure = dice.log_uniform(0.3, 2) * dice.either(0.3, dice.uniform(1, brightest), 1)
    return (ground + exposure * spots).clamp(0, brightest)


def night_sky(clean: Tensor, dice: Dice) -> Tensor:
    """Stars on a dark ground. The brightest are burnt out."""
    ground = soften(clean, dice.log_uniform(1, 6), radius=12) * dice.log_uniform(0.03, 0.45)
    stars = _spots(clean, dice.log_uniform(6e-4, 0.03), dice.log_uniform(0.5, 2), dice)
    return (ground + dice.log_uniform(0.5, 5) * stars).clamp(0, 1)


def _spots(like: Tensor, density: Tensor, width: Tensor, dice: Dice) -> Tensor:
    places = points(like, density, dice)
    brightness = _FAINTEST_SPOT ** dice.uniform(shape=places.shape)
    return as_blobs(places * brightness, width)


def with_eye(clean: Tensor, dice: Dice) -> Tensor:
    """An eye on a patch of skin, with one or two highlights in its iris."""
    angle = dice.either(0.7, 0.15 * dice.normal(), dice.uniform(0, 2 * math.pi))
    along, across = axes(clean, angle, dice)
    radius = dice.log_uniform(2, 14)  # of the iris
    skin = dice.uniform(0.25, 0.85) * _tint(clean, dice)
    face = (-(torch.hypot(along, across) / (5 * radius)).square()).exp()
    clean = torch.lerp(clean, skin, face * dice.uniform(0.6, 1))

    half_height = radius * dice.uniform(0.6, 1.05)
    half_width = radius * dice.uniform(1.7, 2.4)
    from_middle = across.abs() + half_height * (along / half_width).square()
    lids = inside(from_middle, half_height + radius * dice.uniform(0.1, 0.5) * (across < 0))
    clean = clean * (1 - lids * dice.uniform(0.4, 0.9))

    along = along + radius * dice.uniform(-0.5, 0.5)
    from_pupil = torch.hypot(along, across)
    white = skin.mean(1, keepdim=True) * dice.uniform(0.5, 1.3)
    iris = skin * dice.log_uniform(0.05, 0.6)
    ball = torch.lerp(white, iris, inside(from_pupil, radius))
    ball = ball * (1 - 0.8 * inside(from_pupil, radius * dice.uniform(0.3, 0.6)))
    for chance in (0.95, 0.3):
        from_highlight = torch.hypot(
            along + radius * dice.uniform(-0.55, 0.55), across + radius * dice.uniform(-0.3, 0.5)
        )
        highlight = inside(from_highlight, radius * dice.uniform(0.08, 0.32))
        ball = ball + highlight * dice.either(chance, dice.uniform(0.3, 1.1), 0)
    clean = torch.lerp(clean, ball.clamp(0, 1), inside(from_middle, half_height))
    return soften(clean, dice.uniform(0.3, 0.9), radius=3)


def with_beads(clean: Tensor, dice: Dice) -> Tensor:
    """A curved row of pearls, links, buttons or lamps."""
    along, across = axes(clean, dice.uniform(0, math.pi), dice)
    across = across + along.square() * dice.uniform(-0.012, 0.012)
    spacing = dice.log_uniform(3.5, 28)
    radius = (spacing * dice.uniform(0.15, 0.5)).clamp(max=6)
    along = along % spacing - spacing / 2
    shadow = inside(torch.hypot(along - 0.3 * radius, across - 0.3 * radius), radius + 0.7)
    clean = clean * (1 - shadow * dice.uniform(0, 0.7))
    glint = (-(torch.hypot(along + 0.3 * radius, across) / radius).square()).exp()
    bead = torch.lerp(dice.uniform(0.4, 0.9) * _tint(clean, dice), torch.ones_like(clean), glint)
    clean = torch.lerp(clean, bead, inside(torch.hypot(along, across), radius))
    return soften(clean, dice.uniform(0.3, 0.8), radius=3)


def with_inscription(clean: Tensor, dice: Dice) -> Tensor:
    """Light or dark writing across part of the picture, as captions on negatives are."""
    angle = dice.either(0.7, 0.05 * dice.normal(), dice.uniform(0, 2 * math.pi))
    along, across = axes(clean, angle, dice)
    slanted = along + across * dice.either(0.5, dice.uniform(0, 0.5), 0)
    step = 2 / _SHEET * dice.log_uniform(0.5, 1.4)
    columns = slanted * step + dice.uniform(-0.7, 0.7)
    rows = across * step + dice.uniform(-0.7, 0.7)
    grid = torch.cat([columns, rows], dim=1).permute(0, 2, 3, 1)
    sheet = _sheet(clean.device).expand(len(clean), -1, -1, -1)
    ink = F.grid_sample(sheet, grid, padding_mode="reflection", align_corners=False)
    ink = ink * inside(across.abs(), dice.log_uniform(14, 90)) * dice.uniform(0.6, 1)
    shade = dice.either(0.6, dice.uniform(0.75, 1), dice.uniform(0, 0.2))
    return torch.lerp(clean, shade, ink)


@cache
def _sheet(device: torch.device) -> Tensor:
    pixels = lettering(np.random.default_rng(0), _SHEET)
    return torch.tensor(pixels, device=device)[None, None] / 255


def _tint(like: Tensor, dice: Dice) -> Tensor:
    """A factor of at most one for each channel, from neutral to as warm as skin or gold."""
    from_red = torch.arange(like.shape[1], device=like.device).view(1, -1, 1, 1)
    return 1 - from_red * dice.uniform(0, 0.2)
