"""Light-sheet shadows, ion-beam curtains and knife marks, along rows. Other noise stays."""

import math

import torch
from torch import Tensor

from ..arrays.filters import blur, gaussian_taps
from ..noise.base import Level
from .content import through_optics, with_spots
from .dice import Dice
from .fields import SHARP, points, rough_field, smooth_field, turned, unit_power
from .files import as_8_bit
from .noises import Example

_WIDEST = 14.0  # pixels: slower changes across the rows are the picture's own shading


def streaks(clean: Tensor, dice: Dice) -> Example:
    clean = _as_specimen(clean, dice)
    marks = _shadows(clean, dice.log_uniform(0.3, 1.6), dice)
    wide = _shadows(clean, dice.log_uniform(1.2, 5), dice)
    marks = marks + wide * dice.either(0.6, dice.log_uniform(0.2, 1.5), 0)
    marks = dice.either(0.5, marks.flip(3), marks)
    marks = dice.either(0.5, turned(marks, 0.025 * dice.normal()), marks)
    marks = marks * (smooth_field(clean, 3, dice) * dice.uniform(0, 0.5)).exp()
    marks = marks * dice.either(0.93, dice.log_uniform(0.015, 0.25), 0)
    shadowed = clean * marks.clamp(-1.2, 0.7).exp()
    streaked = dice.either(0.7, shadowed, clean + 0.4 * marks)
    noise = rough_field(clean, dice.either(0.3, dice.uniform(0.3, 0.9), SHARP), dice, radius=3)
    noise = noise * dice.either(0.7, dice.log_uniform(1, 30) / 255, 0)
    return Example(as_8_bit(streaked + noise), as_8_bit(clean + noise), Level())


def _as_specimen(clean: Tensor, dice: Dice) -> Tensor:
    """Specimens have no horizon, and are often soft, spotted or of low contrast."""
    clean = dice.either(0.8, turned(clean, dice.uniform(0, math.pi)).clamp(0, 1), clean)
    clean = dice.sometimes(0.35, through_optics, clean)
    clean = dice.sometimes(0.08, with_spots, clean)
    flat = torch.lerp(clean, clean.mean((1, 2, 3), keepdim=True), dice.uniform(0.3, 0.9))
    return dice.either(0.35, flat, clean)


def _shadows(like: Tensor, thickness: Tensor, dice: Dice) -> Tensor:
    """One plane of unit power. Each shadow starts at an obstacle, or left of the picture."""
    length = dice.log_uniform(25, 1500)
    overlap = dice.log_uniform(0.03, 3)  # how many shadows cross a typical pixel
    obstacles = points(like, overlap / length, dice)
    obstacles = obstacles * dice.normal(obstacles.shape)
    entering = points(like[..., :1], overlap, dice) * (overlap / 2).clamp(min=1).sqrt()
    obstacles[..., :1] += entering * dice.normal(entering.shape)
    # The running sum of obstacles, each faded by its distance. Doubles hold the range of a row.
    fading = (-torch.arange(like.shape[3], device=like.device).double() / length).exp()
    shadows = ((obstacles / fading).cumsum(3) * fading).float()
    shadows = blur(shadows, gaussian_taps(dice.log_uniform(0.5, 12), 24), dims=(3,))
    shadows = blur(shadows, gaussian_taps(thickness, 12), dims=(2,))
    shading = blur(shadows, gaussian_taps(like.new_tensor(_WIDEST), 40), dims=(2,))
    return unit_power(shadows - shading)
