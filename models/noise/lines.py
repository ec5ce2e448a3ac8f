"""Removes an offset and a gain from each whole row, as an uneven line sensor leaves them.

Neighbouring rows of a picture are nearly alike, so the step from one row to the next measures the
difference of their errors. Those steps, each trusted as far as it holds along the row, and the
knowledge that errors scatter around zero, make one banded least-squares problem.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..arrays.filters import FILL_REACH, MEDIAN_TO_SIGMA, blur, fill, in_bands, median
from .blocks import AT_LIMIT

Floats = NDArray[np.float64]

_MOST_COLUMNS = 512
_LEAST_COLUMNS = 16
_LEAST_ROWS = 8
# A row's pixels are correlated: however long, it is worth about this many independent ones.
_INDEPENDENT_SAMPLES = 25
_ROUNDING = (0.3 / 255) ** 2
_CONSTANT = 1e-12  # the variance of errors that are taken to be absent
_RIDGE = (1e-6, 1)  # keeps a row's offset and gain defined where it has no contrast
_EVEN_GROUND = 0.4  # the share of equal neighbours in a row of paper
_PARTS = 4  # of each row, which must agree on faint or wide stripes
_SHARED = 0.5  # how well they correlate then; in nearly all clean photographs it is less
_FAINT = 0.25  # of the picture's variance along the rows
_WIDTHS = (1, 2, 4, 8)  # of the stripes sought that way


def level_rows(image: Tensor, *, insist: bool) -> Tensor:
    """`image` of (1, channels, height, width) without row stripes; itself where it has none.

    Wide stripes that are as strong as the picture may be a fence or text, and go only if `insist`.
    """
    if image.shape[2] < _LEAST_ROWS or image.shape[3] < _LEAST_COLUMNS:
        return image
    found = [_row_errors(channel, insist) for channel in image[0]]
    dead = torch.stack([dead_rows(channel) for channel in image[0]]).nonzero().tolist()
    if not dead and not any(errors.any() for errors in found):
        return image
    offset, gain = torch.stack(found, dim=1)[:, None, :, :, None]
    image = in_bands(_correct, image, offset, gain, reach=FILL_REACH)
    for channel, above in dead:
        image[0, channel, above + 1] = image[0, channel, [above, above + 2]].mean(0)
    return image


def dead_rows(channel: Tensor) -> Tensor:
    """For each inner row, whether it fails to follow the picture that its neighbours agree on."""
    rows = _sample(channel)
    # Beside even ground, an odd row is a rule or a gap in text.
    even = (rows.diff(dim=1) == 0).float().mean(1) > _EVEN_GROUND
    on_paper = even[:-2] | even[2:]
    apart = _deviation(rows[:-2] - rows[2:])
    astray = _deviation(rows[1:-1] - (rows[:-2] + rows[2:]) / 2)
    stuck = (rows[1:-1].std(1) < 0.1 * astray) & (astray > apart)
    wild = astray > 4 * (apart + apart.median())
    return ~on_paper & (astray > 1 / 255) & (stuck | wild)


def central_mean(values: Tensor) -> Tensor:
    """Of the middle half of each column; a median of whole numbers would miss faint stripes."""
    ordered = torch.from_numpy(np.sort(values.numpy(), 0))
    quarter = len(ordered) // 4
    return ordered[quarter : len(ordered) - quarter].mean(0)


def limited(values: Tensor) -> Tensor:
    """Held to twice the size that most have, so that a few edges cannot outvote the rest."""
    limit = 2 * values.abs().flatten()[:: 1 + values.numel() // 10_000].quantile(0.75)
    return values.clamp(-limit, limit)


def _deviation(rows: Tensor) -> Tensor:
    """Each row's median absolute deviation, which an offset does not change."""
    return median((rows - median(rows, 1)).abs_(), 1)[:, 0]


def _sample(channel: Tensor) -> Tensor:
    return channel[:, :: math.ceil(channel.shape[1] / _MOST_COLUMNS)].contiguous()


def _correct(image: Tensor, offset: Tensor, gain: Tensor) -> Tensor:
    """Where a stripe was clipped, correction gives only a bound: neighbours supply the value."""
    levelled = torch.addcmul(-offset, image, 1 - gain)
    dark = image.abs() < AT_LIMIT
    bright = (image - 1).abs() < AT_LIMIT
    clipped = dark | bright
    if not clipped.any():
        return levelled
    guess = fill(torch.where(clipped, image, levelled), torch.where(clipped, 1e-3, 1.0))
    beyond = (dark & (guess < levelled)) | (bright & (guess > levelled))
    return torch.where(beyond, guess, levelled)


def _row_errors(channel: Tensor, insist: bool) -> Tensor:
    """(2, rows): what to subtract from each row is `offset + gain * value`."""
    sample = _sample(channel)
    unclipped = (sample.abs() > AT_LIMIT) & ((sample - 1).abs() > AT_LIMIT)
    centre = sample.mean()
    steps, trust = _steps(sample - centre, unclipped[1:] & unclipped[:-1])
    spread = _stripe_spread(steps, trust)
    shared = _shared_variance(sample)
    is_faint = shared < _FAINT * sample.var(1).mean()
    is_on_paper = (sample.diff(dim=1) == 0).float().mean() > _EVEN_GROUND
    is_new = shared > 2 * spread[0]  # far more than lines with errors of their own would explain
    if is_new and (insist or (is_faint and not is_on_paper)):
        spread[0] = shared
    if spread[0] <= _CONSTANT:
        return channel.new_zeros(2, len(channel))
    offset, gain = torch.from_numpy(_solve(steps, trust, spread).T).float()
    return torch.stack([offset - gain * centre, gain])


def _steps(rows: Tensor, valid: Tensor) -> tuple[Floats, Floats]:
    """For each pair of rows, a robust line through their difference against their mean.

    Returns its (offset, gain), and the 2x2 precision of that pair.
    """
    difference = rows[1:] - rows[:-1]
    value = (rows[1:] + rows[:-1]) / 2
    # Detail along a row is free of stripes, and tells where the difference is content.
    detail = sum(torch.gradient(each, dim=1)[0].square() for each in (difference, value))
    detail = blur(torch.as_tensor(detail)[None, None], torch.full((5,), 1 / 5), (3,))[0, 0]
    expected = detail + 0.05 * detail.median() + _ROUNDING
    middle = difference.masked_fill(~valid, torch.nan).nanmedian(1).values.nan_to_num()
    line = torch.stack([middle, torch.zeros_like(middle)], dim=1)
    precision = rows.new_zeros(len(line), 2, 2)
    weight = torch.zeros_like(difference)
    ridge = torch.diag(torch.tensor(_RIDGE, dtype=torch.float64))
    for slack in (4, 1, 1):
        misfit = (difference - line[:, :1] - line[:, 1:] * value).square_()
        weight = valid / (slack * expected + misfit)
        weighted = weight * value
        sums = [weight.mean(1), weighted.mean(1), weighted.mean(1), (weighted * value).mean(1)]
        precision = torch.stack(sums, dim=1).view(-1, 2, 2).double() * _INDEPENDENT_SAMPLES
        moments = torch.stack([(weight * difference).mean(1), (weighted * difference).mean(1)], 1)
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


def _stripe_spread(steps: Floats, trust: Floats) -> Floats:
    """The variances of offsets and gains, from how far single lines stand out.

    A stripe's step is undone by the next one, which an edge's or a gradient's is not.
    """
    covariance = np.linalg.inv(trust + np.diag(_RIDGE))
    error = np.sqrt(np.abs(covariance.diagonal(axis1=1, axis2=2)))  # rounding can turn the sign
    known = np.minimum(error[1:], error[:-1]) / np.maximum(error[1:], error[:-1]) > 0.01
    bend = np.diff(steps, axis=0)
    bend_error = np.hypot(error[1:], error[:-1])
    known &= bend_error < 0.5
    variance = np.full(2, _CONSTANT)
    for part in range(2):
        if known[:, part].sum() < 6:
            continue
        size = np.abs(bend[known[:, part], part])
        score = size / bend_error[known[:, part], part]
        most_stand_out = np.median(score) > 1.2
        a_few_stand_far_out = (score > 12).mean() > 0.002
        if most_stand_out or a_few_stand_far_out:
            variance[part] += (MEDIAN_TO_SIGMA * np.median(size)) ** 2 / 6
    return variance


def _shared_variance(rows: Tensor) -> float:
    """The variance of the offsets that all parts of the rows agree on, however wide they are."""
    parts = rows.diff(dim=0).tensor_split(_PARTS, dim=1)
    profiles = torch.stack([central_mean(part.T) for part in parts]).cumsum(1)
    variance = 0.0
    for width in _WIDTHS:
        if profiles.shape[1] < 12 * width:
            break
        middle = profiles[:, width:-width]
        bends = limited(profiles[:, : -2 * width] - 2 * middle + profiles[:, 2 * width :])
        covariance = bends.cov()
        shared = float(covariance.sum() - covariance.trace()) / (_PARTS * (_PARTS - 1))
        if shared > _SHARED * covariance.trace() / _PARTS:
            variance = max(variance, shared / 6)
    return variance


def _solve(steps: Floats, trust: Floats, spread: Floats) -> Floats:
    """Each row's (offset, gain). Heavy tails let one bad row be a stripe, and one step an edge."""
    count = len(steps) + 1
    errors = np.zeros((count, 2))
    prior = np.tile(1 / spread, (count, 1))
    belief = np.ones(count - 1)
    into = steps[:-1, 0]
    out_of = steps[1:, 0]
    height = np.pad(np.where(into * out_of < 0, np.minimum(abs(into), abs(out_of)), 0), 1)
    prior[:, 0] = _tail(height**2 / spread[0], 12) / spread[0]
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
    from scipy.linalg import solveh_banded  # takes a while to import

    own = np.zeros((len(prior), 2, 2))
    own[1:] += links
    own[:-1] += links
    bands = np.zeros((4, len(prior), 2))  # the lower diagonals, offsets and gains interleaved
    bands[0] = own.diagonal(axis1=1, axis2=2) + prior
    bands[1, :, 0] = own[:, 0, 1]
    bands[1, :-1, 1] = -links[:, 0, 1]
    bands[2, :-1] = -links.diagonal(axis1=1, axis2=2)
    bands[3, :-1, 0] = -links[:, 0, 1]
    pull = np.pad(np.einsum("rij,rj->ri", links, steps), ((1, 1), (0, 0)))
    solution = solveh_banded(bands.reshape(4, -1), -np.diff(pull, axis=0).ravel(), lower=True)
    return solution.reshape(-1, 2)
