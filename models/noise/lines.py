"""Removes an offset and a gain from each whole row, as an uneven line sensor leaves them.

Neighbouring rows of a picture are nearly alike, so the step from one row to the next measures the
difference of their errors. Those steps, each trusted as far as it holds along the row, and the
knowledge that errors scatter around zero, make one banded least-squares problem.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import solveh_banded
from torch import Tensor

from ..arrays.filters import FILL_REACH, blur, fill, in_bands, median
from .blocks import AT_LIMIT

Floats = NDArray[np.float64]

_MOST_COLUMNS = 512
_LEAST_COLUMNS = 16
# A row's pixels are correlated: however long, it is worth about this many independent ones.
_INDEPENDENT_SAMPLES = 25
_ROUNDING = (0.3 / 255) ** 2
_CONSTANT = 1e-12


def level_rows(image: Tensor) -> Tensor:
    """`image` of (1, channels, height, width) without row stripes; itself where it has none."""
    if image.shape[2] < 8 or image.shape[3] < _LEAST_COLUMNS:
        return image
    found = [_row_errors(channel) for channel in image[0]]
    dead = torch.stack([_dead_rows(channel) for channel in image[0]]).nonzero().tolist()
    if not dead and not any(errors.any() for errors in found):
        return image
    offset, gain = torch.stack(found, dim=1)[:, None, :, :, None]
    image = in_bands(_correct, image, offset, gain, reach=FILL_REACH)
    for channel, above in dead:
        image[0, channel, above + 1] = image[0, channel, [above, above + 2]].mean(0)
    return image


def _dead_rows(channel: Tensor) -> Tensor:
    """For each inner row, whether it fails to follow the picture that its neighbours agree on."""
    rows = _sample(channel)
    # Beside even ground, an odd row is a rule or a gap in text.
    even = (rows.diff(dim=1) == 0).float().mean(1) > 0.4
    on_paper = even[:-2] | even[2:]
    apart = _deviation(rows[:-2] - rows[2:])
    astray = _deviation(rows[1:-1] - (rows[:-2] + rows[2:]) / 2)
    stuck = (rows[1:-1].std(1) < 0.1 * astray) & (astray > apart)
    return ~on_paper & (astray > 1 / 255) & (stuck | (astray > 4 * (apart + apart.median())))


def _deviation(rows: Tensor) -> Tensor:
    """Each row's median absolute deviation, which an offset does not change."""
    return median((rows - median(rows, 1)).abs_(), 1)[:, 0]


def _sample(channel: Tensor) -> Tensor:
    return channel[:, :: -(-channel.shape[1] // _MOST_COLUMNS)].contiguous()


def _correct(image: Tensor, offset: Tensor, gain: Tensor) -> Tensor:
    """Where a stripe was clipped, correction gives only a bound: neighbours supply the value."""
    levelled = torch.addcmul(-offset, image, 1 - gain)
    dark, bright = image.abs() < AT_LIMIT, (image - 1).abs() < AT_LIMIT
    clipped = dark | bright
    if not clipped.any():
        return levelled
    guess = fill(torch.where(clipped, image, levelled), torch.where(clipped, 1e-3, 1.0))
    beyond = (dark & (guess < levelled)) | (bright & (guess > levelled))
    return torch.where(beyond, guess, levelled)


def _row_errors(channel: Tensor) -> Tensor:
    """(2, rows): what to subtract from each row is `offset + gain * value`."""
    sample = _sample(channel)
    valid = (sample.abs() > AT_LIMIT) & ((sample - 1).abs() > AT_LIMIT)
    valid = valid[1:] & valid[:-1]
    centre = sample.mean()
    steps, trust = _steps(sample - centre, valid)
    spread = _stripe_spread(steps, trust)
    if spread is None:
        return channel.new_zeros(2, len(channel))
    offset, gain = torch.from_numpy(_solve(steps, trust, spread).T).float()
    return torch.stack([offset - gain * centre, gain])


def _steps(rows: Tensor, valid: Tensor) -> tuple[Floats, Floats]:
    """For each pair of rows, a robust line through their difference against their mean.

    Returns its (offset, gain), and the 2x2 precision of that pair.
    """
    difference, value = rows[1:] - rows[:-1], (rows[1:] + rows[:-1]) / 2
    # Detail along a row is free of stripes, and tells where the difference is content.
    detail = (
        torch.gradient(difference, dim=1)[0].square() + torch.gradient(value, dim=1)[0].square()
    )
    detail = blur(detail[None, None], torch.full((5,), 1 / 5), (3,))[0, 0]
    expected = detail + 0.05 * detail.median() + _ROUNDING
    middle = difference.masked_fill(~valid, torch.nan).nanmedian(1).values.nan_to_num()
    line = torch.stack([middle, torch.zeros_like(middle)], dim=1)
    precision = rows.new_zeros(len(line), 2, 2)
    for slack in (4, 1, 1):
        misfit = (difference - line[:, :1] - line[:, 1:] * value).square_()
        weight = valid / (slack * expected + misfit)
        weighted = weight * value
        sums = weight.mean(1), weighted.mean(1), weighted.mean(1), (weighted * value).mean(1)
        precision = torch.stack(sums, dim=1).view(-1, 2, 2).double() * _INDEPENDENT_SAMPLES
        moments = torch.stack([(weight * difference).mean(1), (weighted * difference).mean(1)], 1)
        ridge = torch.diag(precision.new_tensor([1e-6, 1]))
        line = torch.linalg.solve(
            precision + ridge, moments.double() * _INDEPENDENT_SAMPLES
        ).float()
    pull = (difference - line[:, :1] - line[:, 1:] * value).mul_(weight)
    return line.double().numpy(), (precision * _independence(pull)[:, None, None]).numpy()


def _independence(pull: Tensor) -> Tensor:
    """Less trust in a row whose misfit keeps its sign for long stretches, as along an edge."""
    stretches = pull.unfold(1, _LEAST_COLUMNS, _LEAST_COLUMNS).mean(2)
    correlation = _LEAST_COLUMNS * stretches.square().mean(1) / (pull.square().mean(1) + 1e-12)
    return 4 / correlation.clamp(min=1.5) ** 1.5


def _stripe_spread(steps: Floats, trust: Floats) -> Floats | None:
    """The variances of offsets and gains, or None if the picture alone explains the steps.

    A stripe's step is undone by the next one, which an edge's or a gradient's is not.
    """
    covariance = np.linalg.inv(trust + np.diag([1e-6, 1]))
    error = np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    known = np.minimum(error[1:], error[:-1]) / np.maximum(error[1:], error[:-1]) > 0.01
    bend, doubt = np.diff(steps, axis=0), np.hypot(error[1:], error[:-1])
    known &= doubt < 0.5
    variance = np.full(2, _CONSTANT)
    for part in range(2):
        if known[:, part].sum() >= 6:
            size, noise = np.abs(bend[known[:, part], part]), doubt[known[:, part], part]
            if np.median(size / noise) > 1.2 or (size / noise > 12).mean() > 0.002:
                variance[part] = (np.median(size) / 0.6745) ** 2 / 6 + _CONSTANT
    return variance if variance[0] > _CONSTANT else None


def _solve(steps: Floats, trust: Floats, spread: Floats) -> Floats:
    """Each row's (offset, gain). Heavy tails let one bad row be a stripe, and one step an edge."""
    count = len(steps) + 1
    errors = np.zeros((count, 2))
    prior, belief = np.tile(1 / spread, (count, 1)), np.ones(count - 1)
    bend = np.zeros(count)
    bend[1:-1] = np.minimum(abs(steps[1:, 0]), abs(steps[:-1, 0])) * (
        steps[1:, 0] * steps[:-1, 0] < 0
    )
    prior[:, 0] = _tail(bend**2 / spread[0], 12) / spread[0]
    for _ in range(6):
        links = trust * belief[:, None, None]
        errors = _solve_chain(links, steps, prior)
        misfit = np.diff(errors, axis=0) - steps
        belief = _tail(np.einsum("ri,rij,rj->r", misfit, trust, misfit), 1.5)
        prior = _tail(errors**2 / spread, 12) / spread
    return errors


def _tail(squared_score: Floats, limit: float) -> Floats:
    """Weights of one up to `limit`, and beyond it those of a distribution with heavy tails."""
    return limit / np.maximum(squared_score, limit)


def _solve_chain(links: Floats, steps: Floats, prior: Floats) -> Floats:
    """Minimise the steps' misfit under 2x2 precisions `links`, plus `prior * error ** 2`."""
    own = np.zeros((len(prior), 2, 2))
    own[1:] += links
    own[:-1] += links
    bands = np.zeros((4, len(prior), 2))  # the lower diagonals, offsets and gains interleaved
    bands[0] = own.diagonal(axis1=1, axis2=2) + prior
    bands[1, :, 0], bands[1, :-1, 1] = own[:, 0, 1], -links[:, 0, 1]
    bands[2, :-1] = -links.diagonal(axis1=1, axis2=2)
    bands[3, :-1, 0] = -links[:, 0, 1]
    pull = np.pad(np.einsum("rij,rj->ri", links, steps), ((1, 1), (0, 0)))
    return solveh_banded(bands.reshape(4, -1), -np.diff(pull, axis=0).ravel(), lower=True).reshape(
        -1, 2
    )
