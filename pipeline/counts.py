"""Recognises images of a few photons a pixel, whose results need fractions of a count."""

from collections.abc import Sequence
from statistics import fmean

from ..config.noises import AWG, POISSON
from ..imaging.source import Format, Samples
from ..models.channels import Group
from .decode import Input

# Rounding adds an error of 0.29 counts. At 4 counts, that is 7% of the signal.
_FEW_COUNTS = 4
_LARGEST_EXACT = 2**24  # float32 holds every whole number up to this


def has_few_counts(planes: Sequence[Samples], group: Group) -> bool:
    """Whether these channels lose photon noise, and lie only a few counts above their darkest."""
    noises = group.plan.noises
    if planes[0].dtype.kind not in "iu" or not noises or noises[-1] not in (AWG, POISSON):
        return False
    parts = [plane[..., group.channels] for plane in planes]
    darkest = min(float(part.min()) for part in parts)
    light = fmean(float(part.mean()) for part in parts) - darkest
    return 0 < light < _FEW_COUNTS  # a blank channel has no counts at all


def fits_floats(image: Input) -> bool:
    """Whether the result can be float32 and lose nothing."""
    if image.result_format != Format.TIFF or not image.source.can_become_float():
        return False
    wide = (index for index, page in enumerate(image.source.pages) if page.dtype.itemsize > 2)
    return all(
        plane.min() >= -_LARGEST_EXACT and plane.max() <= _LARGEST_EXACT
        for plane in map(image.read, wide)
    )
