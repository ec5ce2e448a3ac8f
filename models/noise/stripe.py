"""Stripes in either direction. Its level is the deviation of short runs along rows.

Whole lines are corrected first, from statistics that no tile could see (`lines`). The network
then removes runs that cover part of a line. It knows only rows, so columns are transposed.
"""

import torch
from torch import Tensor

from .base import Example, Network, NoiseType, Problem, pose_gaussian
from .blocks import SIDE, band, power, sample_blocks
from .dice import Dice
from .filters import as_8_bit

_ACROSS_ROWS = (torch.arange(SIDE) >= 3)[:, None].expand(SIDE, SIDE)
_FAINTEST = 1.5 / 255  # clean photographs show as much


class Stripe(NoiseType):
    name = "stripe"

    def simulate(self, clean: Tensor, dice: Dice) -> Example:
        clean = clean + dice.either(0.15, dice.log_uniform(1, 12) / 255, 0) * dice.normal(
            clean.shape
        )
        sigma = dice.either(0.5, dice.uniform(25, 65), dice.log_uniform(2, 60)) / 255
        length = dice.either(0.5, 8, dice.log_uniform(4, 150).round())
        noise = _runs(clean, length, dice)
        noise += dice.either(0.25, dice.uniform(0, 0.6), 0) * dice.normal((*clean.shape[:3], 1))
        noise = dice.either(0.5, noise, noise[:, :1]) * dice.either(0.95, sigma, 0)
        as_file = dice.uniform() < 0.45
        noisy = torch.where(as_file, as_8_bit(clean + noise), clean + noise)
        target = torch.where(as_file, clean.clamp(0, 1), clean)
        return Example(noisy, target, run_levels(noisy)[:, :1].clamp(min=_FAINTEST))

    def pose(self, noisy: Tensor, level: Tensor) -> Problem:
        return pose_gaussian(noisy, level, level)

    def restore(self, noisy: Tensor, level: Tensor, network: Network) -> Tensor:
        from .lines import level_rows  # needs scipy, which training does without

        for view in (noisy.mT, noisy):
            view.copy_(level_rows(view))
        rows, columns = run_levels(noisy).split(1, dim=1)
        if max(rows.item(), columns.item()) < _FAINTEST:
            return noisy
        return network(noisy, rows) if rows > columns else network(noisy.mT, columns).mT


def run_levels(image: Tensor) -> Tensor:
    """The strength of runs along rows and along columns, as (batch, 2, 1, 1).

    Stripes add power across them nearly everywhere, and real structure only in places. So a low
    quantile over blocks of the excess in one direction measures stripes alone.
    """
    spectra = power(sample_blocks(image)).mean(1)
    excess = band(spectra, _ACROSS_ROWS) - band(spectra, _ACROSS_ROWS.T)
    quartiles = torch.stack([excess, -excess], dim=1).quantile(0.25, dim=2)
    return (2 * quartiles).relu().sqrt()[..., None, None]


def _runs(like: Tensor, length: Tensor, dice: Dice) -> Tensor:
    """Unit noise, constant over `length` pixels of a row. Rows break together or apart."""
    batch, _, height, width = like.shape
    phase = dice.either(0.5, dice.uniform(), dice.uniform(shape=(batch, 1, height, 1)))
    run = (torch.arange(width, device=like.device) / length + phase).long()
    return dice.normal(like.shape).gather(3, run.expand_as(like))
