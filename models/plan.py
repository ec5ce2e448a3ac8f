"""What a picture needs, what doing it showed, and both in the picture's own units."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..config.noises import NONE
from ..config.treatment import Treatment
from .arrays.planes import Mask
from .arrays.window import Samples, Window
from .engines.base import Errors, Step

_BAND_SAMPLES = 100_000  # temporaries of this size stay in the cache
_FAINTEST_ESTIMATED = 2 / 255  # models have not learnt to estimate the error of fainter noise
_ROUNDING_VARIANCE = 1 / 12


@dataclass(frozen=True)
class Plan:
    """What will be done to every plane of one picture or stack. A mixture takes two steps."""

    treatment: Treatment
    steps: tuple[Step, ...]
    window: Window
    no_data: float | None
    evidence: dict[str, float] = field(default_factory=dict)  # each likely type's probability
    gentle: bool = False  # the picture looks clean, so it was probably put in this route by mistake

    @property
    def noise(self) -> str:
        return self.steps[0].noise if self.steps else NONE


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What the engines report of one plane."""

    models: tuple[str, ...] = ()
    sigma: float | None = None  # on a 0-255 scale: the level, or else the RMS of what was removed
    atoms: int | None = None  # the size of the dictionary that was inferred
    errors: Errors | None = None  # estimated, in units of the window's peak


def in_own_units(
    plan: Plan, restored: NDArray[np.float32], samples: Samples, holes: Mask | None, like: Samples
) -> tuple[Samples, float]:
    """The result, and the RMS of what was removed. What was left alone stays exact."""
    result = np.empty(like.shape, like.dtype)
    strength = plan.treatment.strength
    squares = 0.0
    step = 1 + _BAND_SAMPLES // samples[0].size
    for top in range(0, len(samples), step):
        rows = slice(top, top + step)
        unit = restored[rows]
        before = samples[rows]
        removed = plan.window.normalise(before) - unit
        if holes is not None:
            removed[holes[rows]] = 0
        if strength < 1:
            unit += (1 - strength) * removed
        after = plan.window.denormalise(unit, before)
        keep = (removed == 0) | (strength == 0)
        if holes is not None:
            keep &= ~holes[rows]
        if plan.no_data is not None:
            keep |= after == plan.no_data
        np.copyto(after, before, where=keep)
        result[rows] = after
        squares += float(np.square(removed, out=removed).sum())
    return result, math.sqrt(squares / samples.size)


def errors_of_result(errors: Errors | None, plan: Plan, *, rounded: bool) -> Errors | None:
    """A model's estimate in units of the peak, if it was used as it was trained."""
    treatment = plan.treatment
    as_trained = len(plan.steps) == 1 and treatment.strength == 1 and treatment.sigma is None
    if errors is None or not as_trained or errors.before <= _FAINTEST_ESTIMATED**2:
        return None
    before = errors.before * plan.window.span**2
    after = errors.after * plan.window.span**2
    if rounded:
        after += _ROUNDING_VARIANCE
    return Errors(before / plan.window.peak**2, after / plan.window.peak**2)
