"""Arrays in, arrays out: decide once what a picture needs, then apply it to each plane."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from ..config.engines import ENGINES, EngineSpec, explain_untreated
from ..config.errors import UsageError
from ..config.noises import AWG, CAMERA, SALT_PEPPER, STREAK
from ..config.treatment import Treatment
from .arrays.mosaic import PHASES, is_mosaic
from .arrays.planes import SMALLEST, Mask, prepare_plane
from .arrays.specimens import overview
from .arrays.window import Samples, choose_window, has_fixed_window
from .checking import LIKENESS_OF_LEFTOVERS, MOSTLY_DETAIL
from .detection.choice import Choice, Chooser
from .detection.detector import RANDOM, Detector, FileFacts
from .detection.structure import Verdict
from .detection.views import views_of
from .engines import UNTRAINED
from .engines.base import Engine
from .plan import Facts, Plan, Trial
from .restoring import remove_marks, restore_plane
from .runtime.devices import choose_device
from .runtime.library import Library

_WHOLE_TRIAL = 1024**2  # up to this many pixels, a picture is tried whole, and the result is kept
_TRIAL_BANDS = 3  # a larger one is tried on this many bands each way,
_TRIAL_WIDTH = 112  # of this width
_CLEARLY_BETTER = 0.1  # in the likeness of what was removed to the picture
_NOTHING_PASSED = "it looks noisy, but was left as it is, because {}"


class Denoiser:
    """Keeps models warm on one device. Planes are (height, width, channels), of any real type."""

    def __init__(self, device: str = "auto", models: Path | None = None) -> None:
        self.device = choose_device(device)
        self.library = Library(self.device, models)
        self.engines: dict[str, Engine] = {
            name: self.library if spec.trained else UNTRAINED[name](self.device)
            for name, spec in ENGINES.items()
        }
        self._detector = Detector.load()

    def plan(
        self,
        planes: Sequence[Samples],
        treatment: Treatment,
        *,
        full_scale: float | None = None,
        no_data: float | None = None,
        masks: Sequence[Mask | None] = (),
        file: FileFacts | None = None,
    ) -> Plan:
        """Decide what to remove, from one plane or a few of a stack."""
        treatment = self.library.resolve_treatment(treatment)
        prepared = [
            prepare_plane(plane, no_data, mask, collapse=not treatment.model)
            for plane, mask in zip(planes, masks or [None] * len(planes), strict=True)
        ]
        samples = prepared[0].samples
        plan = Plan(
            treatment=treatment,
            window=choose_window([each.samples for each in prepared], full_scale),
            noises=treatment.noises,
            full_scale=full_scale,
            no_data=no_data,
            is_mosaic=set(treatment.noises) <= {*RANDOM, SALT_PEPPER} and is_mosaic(samples),
        )
        if plan.noises or min(samples.shape[:2]) < SMALLEST or samples.dtype == bool:
            return plan
        if plan.is_mosaic:
            prepared = [prepared[0].part(phase) for phase in PHASES]
        views = [view for each in prepared for view in views_of(each, full_scale)]
        if not views:
            return plan

        def remove(image: Tensor, noise: str) -> Tensor:
            default = replace(plan, treatment=Treatment())
            return remove_marks(self.library, default, image, image, noise).image

        chooser = Chooser(
            self._detector,
            remove,
            treats_streaks=STREAK in treatment.spec.noises,
            is_deep=not has_fixed_window(samples, full_scale),
            file=file,
        )
        choice = chooser.choose(views)
        plan = replace(
            plan,
            noises=_marks(choice, treatment.spec),
            lone_pixels=choice.lone_pixels,
            evidence=choice.evidence,
            review=choice.review,
        )
        # One odd plane, such as a stack's sharpest, must not leave all the others untreated.
        for plane in planes[1:]:
            tried = self._with_random_noise(plan, choice, plane)
            if tried.noises != plan.noises:
                return tried
        return self._with_random_noise(plan, choice, planes[0])

    def apply(
        self, plan: Plan, plane: Samples, mask: Mask | None = None, alpha: Samples | None = None
    ) -> tuple[Samples, Facts]:
        """A new plane of the same shape and type.

        `inpaint` fills NaN and the samples of `mask`, but not from where `alpha` is zero. Other
        missing samples come back as they were.
        """
        if plan.trial and np.array_equal(plan.trial.noisy, plane, equal_nan=True):
            return plan.trial.result.copy(), plan.trial.facts
        return restore_plane(self.engines[plan.treatment.engine], plan, plane, mask, alpha)

    def _with_random_noise(self, plan: Plan, choice: Choice, plane: Samples) -> Plan:
        """Try each likely type, until what one removes looks like noise."""
        engine = plan.treatment.spec
        candidates = dict.fromkeys(name if name in engine.noises else AWG for name in choice.random)
        if candidates and not engine.trained:  # too slow to try, and the same for every type
            return replace(plan, noises=(*plan.noises, next(iter(candidates))))
        part = _trial_part(plane)
        best = None
        best_likeness = math.inf
        fault = None
        for noise in candidates:
            if noise == CAMERA and fault == MOSTLY_DETAIL:
                continue  # with no level to hold it against, it would remove that detail unchecked
            attempt = replace(plan, noises=(*plan.noises, noise))
            result, facts = self.apply(attempt, part)
            if noise == AWG == choice.random[0] and (facts.sigma or 0) < 255 * choice.faintest:
                return plan
            if facts.check is None or facts.fault:
                fault = fault or facts.fault
                continue
            if facts.check.likeness < best_likeness - _CLEARLY_BETTER:
                best = replace(attempt, trial=Trial(part, result, facts))
                best_likeness = facts.check.likeness
            # The network for `awg` knows only white noise. The others also know smeared noise.
            if noise != AWG or best_likeness < LIKENESS_OF_LEFTOVERS:
                break
        if best is None and fault:
            return replace(plan, review=(*plan.review, _NOTHING_PASSED.format(fault)))
        return best or plan


def _marks(choice: Choice, engine: EngineSpec) -> tuple[str, ...]:
    """What is removed before any random noise."""
    marks = []
    if choice.lone_pixels == Verdict.FAULTS and SALT_PEPPER in engine.noises:
        marks.append(SALT_PEPPER)
    if choice.first in engine.noises:
        marks.append(choice.first)
    elif choice.first:
        untreated = explain_untreated(engine.name, choice.first)
        raise UsageError(f"auto found {choice.first}, and {untreated}")
    return tuple(marks)


def _trial_part(plane: Samples) -> Samples:
    height, width, _ = plane.shape
    if height * width <= _WHOLE_TRIAL:
        return plane
    # Not the outermost parts, which are often a border.
    top, left = (extent // 16 * 2 for extent in (height, width))
    return overview(plane[top : height - top, left : width - left], _TRIAL_BANDS, _TRIAL_WIDTH)
