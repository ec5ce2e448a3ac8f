"""Stripes in either direction. Its level is the deviation of short runs along rows.

Whole lines are corrected first, from statistics that no tile could see (`lines`). The network
then removes runs that cover part of a line. It knows only rows, so columns are transposed.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...config.noises import STRIPE
from .base import Inputs, NoiseType, Piece, Sigma, Work, gaussian_inputs, level_field
from .blocks import SIDE, band, power, sample_blocks
from .lines import level_rows

FAINTEST_RUNS = 1.5 / 255  # clean photographs show as much
_ACROSS_ROWS = (torch.arange(SIDE) >= 3)[:, None].expand(SIDE, SIDE)


@dataclass(frozen=True)
class StripeDirections(Sigma):
    """Where to look, as 1 or 0. The runs can be measured only once whole lines are corrected."""

    rows: Tensor
    columns: Tensor


class Stripe(NoiseType[Sigma]):
    name = STRIPE

    def make_inputs(self, noisy: Tensor, level: Sigma) -> Inputs:
        return gaussian_inputs(noisy, level.sigma, level.sigma)

    def estimate(self, noisy: Tensor, direction: str = "auto") -> StripeDirections:
        return StripeDirections(
            sigma=level_field(0),
            rows=level_field(direction != "columns"),
            columns=level_field(direction != "rows"),
        )

    def prepare(self, noisy: Tensor, level: Sigma) -> Work:
        if not isinstance(level, StripeDirections):
            return Work.whole(noisy, level)
        for view, is_wanted in ((noisy.mT, level.columns), (noisy, level.rows)):
            if is_wanted:
                view.copy_(level_rows(view, insist=bool(level.rows != level.columns)))
        rows, columns = run_levels(noisy).split(1, dim=1)
        rows = rows * level.rows
        columns = columns * level.columns
        if max(rows.item(), columns.item()) < FAINTEST_RUNS:
            return Work.finished(noisy)
        if rows > columns:
            return Work.whole(noisy, Sigma(rows))
        return Work([Piece(noisy.mT, Sigma(columns))], lambda restored: restored[0].mT)


def run_levels(image: Tensor) -> Tensor:
    """The strength of runs along rows and along columns, as (batch, 2, 1, 1).

    Stripes add power across them nearly everywhere, and real structure only in places. So a low
    quantile over blocks of the excess in one direction measures stripes alone.
    """
    spectra = power(sample_blocks(image)).mean(1)
    excess = band(spectra, _ACROSS_ROWS) - band(spectra, _ACROSS_ROWS.T)
    quartiles = torch.stack([excess, -excess], dim=1).quantile(0.25, dim=2)
    return (2 * quartiles).relu().sqrt()[..., None, None]
