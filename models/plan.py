"""What a picture needs, what doing it showed, and both in the picture's own units."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..config.noises import INPAINT, NONE
from ..config.treatment import Treatment
from .arrays.planes import Mask
from .arrays.window import Samples, Window

_BAND_SAMPLES = 100_000
_FAINTEST_JUDGED = 2 / 255  # models have not learnt to estimate the error of fainter noise


class Step(NamedTuple):
    noise: str
    level: Tensor


@dataclass(frozen=True)
class Plan:
    """What will be done to every plane of one picture or stack. A mixture takes two steps."""

    treatment: Treatment
    steps: tuple[Step, ...]
    window: Window
    no_data: float | None
    evidence: dict[str, float]  # from `auto`: the probability of each likely type
    gentle: bool = False  # the picture looks clean, so it was probably put in this route by mistake

    @property
    def noise(self) -> str:
        return self.steps[0].noise if self.steps else NONE


@dataclass
class Facts:
    """What the engines report of one plane."""

    models: list[str] = field(default_factory=list)
    sigma: float | None = None  # on a 0-255 scale: the level, or else the RMS of what was removed
    atoms: int | None = None  # the size of the dictionary that BPFA inferred
    # Estimated mean squared errors before and after, in units of the window's peak.
    errors: tuple[float, float] | None = None


def in_own_units(
    plan: Plan, restored: NDArray[np.float32], samples: Samples, holes: Mask | None, like: Samples
) -> tuple[Samples, float]:
    """The result, and the RMS of what was removed. What was left alone stays exact."""
    result, strength = np.empty(like.shape, like.dtype), plan.treatment.strength
    squares, step = 0.0, 1 + _BAND_SAMPLES // samples[0].size
    for rows in (slice(top, top + step) for top in range(0, len(samples), step)):
        unit, before = restored[rows], samples[rows]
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


def in_user_units(facts: Facts, plan: Plan, removed: float, rounded: bool) -> Facts:
    """An estimate is kept only where the model worked as it did when it learnt to make one."""
    treatment, window = plan.treatment, plan.window
    sigma = removed if facts.sigma is None and plan.noise != INPAINT else facts.sigma
    facts.sigma = sigma and sigma * window.to_255
    as_trained = len(plan.steps) == 1 and treatment.strength == 1 and treatment.sigma is None
    if facts.errors and as_trained and facts.errors[0] > _FAINTEST_JUDGED**2:
        before, after = (error * window.span**2 for error in facts.errors)
        facts.errors = before / window.peak**2, (after + rounded / 12) / window.peak**2
    else:
        facts.errors = None
    return facts
