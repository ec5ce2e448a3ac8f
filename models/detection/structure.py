"""Evidence that lines, dots and steps are a detector's faults, and not the picture itself.

Random noise can be removed from any picture at little cost. Removing stripes or impulses from
one that has none erases wires, spectral lines, stars and labels. So `auto` does that only where
the marks are sharper or more regular than anything that came through a lens.
"""

from enum import IntEnum, auto

import torch
from torch import Tensor
from torch.nn import functional as F

from ..arrays.cells import Cells
from ..arrays.filters import median
from ..noise.blocks import sample_lines
from ..noise.impulses import around
from ..noise.lines import central_mean, dead_rows, limited
from ..noise.lone_pixels import Dots
from ..noise.stripe import FAINTEST_RUNS, run_levels

_LINES = 192  # how many are sampled
# Steps between lines with errors of their own correlate by -0.5 with the next step. Edges and
# lines that a lens has blurred give zero or more.
_SHARP = -0.15
_AGREEMENT = 0.25  # the median line's share of pixels that step the same way, less the others
_FULL_AGREEMENT = 0.8  # a fence or a blind hardly ever fills a whole frame so evenly
_FEWEST_ODD_LINES = 2  # one is as likely to be a wire, a fold or a rule
_ABRUPT = 3  # times the steps beside it; those of the sharpest spectral lines differ by under 2
_STANDS_OUT = 4  # times the steps between most lines
_ROUNDING = 1 / 255
_FEW_VALUES = 48  # more than most maps have classes, and fewer than any photograph has shades
_LEVEL_SHARE = 0.1  # of a map's pixels equal their neighbours; of photon counts, under 0.02
_EXTREME_MARGIN = 35 / 255  # how far from black or white JPEG may move an impulse
_FAR = 0.25  # of the range, from the median of a pixel's neighbours
_STUCK_SHARE = 0.7  # of the far pixels are at an extreme, where those are impulses
_DENSE = 0.002  # a share of impulses that stars over a landscape do not reach at full white
_CROWDED = 0.02  # and one that none reaches on an empty sky either
_VERY_DENSE = 0.1  # with this share of both black and white, a median of neighbours fails
_FEWEST_DOTS = 4  # fewer are as likely to be highlights
_RESOLVED = 0.5  # how much cells differ from their neighbours, in noise floors, in a real scene


class Verdict(IntEnum):
    """On lone pixels. Of several planes' verdicts, the greatest holds."""

    ABSENT = auto()
    FAULTS = auto()
    PICTURE = auto()
    DOUBTFUL = auto()  # they may be either, and are left


def has_dense_stripes(image: Tensor, *, suspected: bool) -> bool:
    """Whether most rows, or most columns, have an error of their own.

    If the detector `suspected` so, a pattern that runs through everything need not be sharp.
    """
    for lines in sample_lines(image, _LINES):
        agreement = lines.diff(n=2, dim=1).sign().mean(0).abs().median()
        chance = 2 / len(lines) ** 0.5
        if agreement > max(_AGREEMENT, chance) and _is_sharp(lines):
            return True
        if suspected and agreement > _FULL_AGREEMENT:
            return True
    return False


def has_faulty_lines(image: Tensor) -> bool:
    """For an image that the detector takes for striped."""
    sampled = sample_lines(image, _LINES)
    runs = run_levels(image).flatten()
    for lines, run_level in zip(sampled, runs.flip(0), strict=True):
        if run_level > FAINTEST_RUNS and _are_runs_sharp(lines):
            return True
        if _is_sharp(lines) or _count_odd_lines(lines) >= _FEWEST_ODD_LINES:
            return True
    return False


def _is_sharp(lines: Tensor) -> bool:
    """Whether the steps that all of (lines, length) share tend to undo each other at once."""
    steps = lines.diff(dim=1)
    halves = [central_mean(half) for half in steps.tensor_split(2)]
    # Noise is sharp too, but differs between the halves. Limiting the steps lets most lines vote.
    first, second = (limited(half - half.median()) for half in halves)
    shared = (first * second).mean()
    following = ((first[1:] * second[:-1]).mean() + (first[:-1] * second[1:]).mean()) / 2
    chance = 4 * first.std() * second.std() / len(first) ** 0.5
    return bool(shared > chance and following < _SHARP * shared)


def _are_runs_sharp(lines: Tensor) -> bool:
    """The same for stripes that cover part of a line, from the steps of each line alone."""
    steps = limited(lines.diff(dim=1))
    return bool((steps[:, 1:] * steps[:, :-1]).mean() < _SHARP * steps.square().mean())


def _count_odd_lines(lines: Tensor) -> int:
    """How many lines across (lines, length) are dead, or thin and without any blur."""
    steps = central_mean(lines.diff(dim=1))
    sizes = steps.abs()
    count = 0
    for width in (1, 2):
        before, up, *_, down, after = steps.unfold(0, width + 3, 1).T
        height = torch.minimum(up.abs(), down.abs())
        is_abrupt = height > _ABRUPT * torch.maximum(before.abs(), after.abs())
        stands_out = height > _STANDS_OUT * sizes.quantile(0.75) + _ROUNDING
        count += int(((up * down < 0) & is_abrupt & stands_out).sum())
    return max(count, int(dead_rows(lines.T).sum()))


def has_dense_impulses(image: Tensor) -> bool:
    """Whether many pixels are far from their neighbours, and nearly all those black or white."""
    step = 1 + image.numel() // 100_000
    patches = image.unfold(2, 3, max(2, step)).unfold(3, 3, 2).flatten(4)
    centre = patches[..., 4]
    white = centre > 1 - _EXTREME_MARGIN
    black = centre < _EXTREME_MARGIN
    if min(white.float().mean(), black.float().mean()) > _VERY_DENSE:
        alternates = (patches[..., 3] - centre).abs() > 1 - 2 * _EXTREME_MARGIN
        if alternates.float().mean() > _VERY_DENSE:
            return True
    distance = (centre - median(patches, 4)[..., 0]).abs()
    far = distance > max(_FAR, 6 * float(distance.median()))
    stuck = far & (white | black)
    if stuck.float().mean() < _DENSE or stuck.sum() < _STUCK_SHARE * far.sum():
        return False
    may_be_stars = (far & black).sum() < _DENSE * stuck.sum() and stuck.float().mean() < _CROWDED
    return not may_be_stars or shows_a_scene(image)


def lone_pixel_verdict(image: Tensor, *, any_value: bool) -> Verdict:
    """Whether single pixels that stand far out of the noise are hot or dead, or may be stars.

    With `any_value`, they need not be stuck at the ends of the range.
    """
    dots = Dots.of(image)
    if len(dots.value) == 0:
        return Verdict.ABSENT
    if dots.are_optical or len(dots.value) < _FEWEST_DOTS:
        return Verdict.PICTURE
    at_an_end = (dots.value - 0.5).abs() > 0.5 - _ROUNDING
    is_far = (dots.value - dots.neighbours).abs() > _FAR
    if not (any_value or is_far.any()):
        return Verdict.PICTURE
    is_stuck = (at_an_end & is_far).float().mean() > _STUCK_SHARE
    if not (any_value or is_stuck) or not shows_a_scene(image):
        return Verdict.DOUBTFUL
    return Verdict.FAULTS


def shows_a_scene(image: Tensor) -> bool:
    """Whether the image has more in it than lone dots on a smooth ground."""
    padded = F.pad(image, [1] * 4, "reflect")
    cells = Cells.of(torch.minimum(image, around(padded, torch.maximum)))
    if min(cells.mean.shape) < 3:
        return True
    bend = cells.mean.diff(n=2, dim=0)[:, 1:-1] + cells.mean.diff(n=2, dim=1)[1:-1]
    return bool(bend.abs().flatten().quantile(0.98) / 4 > _RESOLVED * cells.noise_floor())


def has_few_values(image: Tensor) -> bool:
    for count in (1000, 50_000):  # nearly every image fails the quick look
        if len(image.flatten()[:: 1 + image.numel() // count].unique()) > _FEW_VALUES:
            return False
    return True


def is_map(image: Tensor) -> bool:
    """Whether the image is made of areas of one value, as a map is and photon counts are not."""
    centre = image[..., 1:-1, 1:-1]
    values, counts = centre.flatten()[:: 1 + centre.numel() // 50_000].unique(return_counts=True)
    figure = centre != values[counts.argmax()]
    level = (centre == image[..., :-2, 1:-1]) & (centre == image[..., 2:, 1:-1])
    level &= (centre == image[..., 1:-1, :-2]) & (centre == image[..., 1:-1, 2:])
    return bool((level & figure).sum() >= _LEVEL_SHARE * figure.sum())
