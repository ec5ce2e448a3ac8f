"""Carries out a plan on one plane, from its own units and back to them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from ..config.errors import UsageError
from ..config.noises import AWG, INPAINT, POISSON, SALT_PEPPER, STREAK, STRIPE
from .arrays.exposures import choose_exposures
from .arrays.mosaic import PHASES, without_colour
from .arrays.planes import (
    FEW_MISSING,
    Mask,
    as_image,
    as_plane,
    grey_or_rgb_parts,
    prepare_plane,
    union,
)
from .arrays.regions import without_even_lines
from .arrays.specimens import Specimen, overview, picture_window
from .arrays.units import in_own_units
from .arrays.window import Samples, Window
from .checking import LIKENESS_OF_LEFTOVERS, Removed
from .detection.detector import RANDOM
from .detection.structure import Verdict
from .engines.base import Engine, Errors, Restored, Step
from .noise import NOISE_TYPES
from .noise.base import Level
from .noise.lone_pixels import lone_pixels, without_lone_pixels
from .noise.poisson import Poisson
from .plan import Facts, Plan
from .random_noise import remove_random_noise

_DIRECTED = (STRIPE, STREAK)  # their `estimate` takes a direction
_FAINTEST_ESTIMATED = 2 / 255  # models have not learnt to estimate the error of fainter noise
_ROUNDING_VARIANCE = 1 / 12
# Lone pixels that stay. Where the bright ones may be stars, so may fainter ones.
_CAUTION_OF_KEEPING = {Verdict.PICTURE: 1, Verdict.DOUBTFUL: 0.4}


def restore_plane(
    engine: Engine, plan: Plan, plane: Samples, mask: Mask | None, alpha: Samples | None
) -> tuple[Samples, Facts]:
    if plan.is_mosaic:
        return _restore_mosaic(engine, plan, plane)
    inpainting = plan.noise == INPAINT
    unknown = mask
    if inpainting and alpha is not None and alpha.size:
        unknown = union(mask, (alpha == 0).any(2, keepdims=True))
    samples, missing = prepare_plane(
        plane, plan.no_data, unknown, collapse=not plan.treatment.model
    )
    if not plan.noises or (inpainting and missing is None):
        return plane.copy(), Facts()
    if inpainting and missing is not None and missing.all((0, 1)).any():
        raise UsageError("everything is missing, so there is nothing to inpaint from")
    window = replace(picture_window(samples, plan.full_scale), peak=plan.window.peak)
    image = as_image(samples, window, missing, fill=not inpainting)
    restored, check = _remove(engine, plan, image, missing, plan.noise, window)
    del image  # the result may be a new tensor, and a large picture has no room for both
    models = [restored.model]
    for noise in plan.noises[1:]:
        restored, check = _remove(engine, plan, restored.image, missing, noise, window)
        models.append(restored.model)
    result, removed = in_own_units(
        as_plane(restored.image, samples),
        samples,
        plane,
        window,
        strength=plan.treatment.strength,
        holes=missing if inpainting else None,
        no_data=plan.no_data,
        keep_sums=plan.noises[-1] in RANDOM,
    )
    errors = _errors_of_result(restored.errors, plan, window, rounded=plane.dtype.kind != "f")
    if missing is not None:
        if inpainting:
            missing = missing & ~union(mask, np.isnan(plane))
        np.copyto(result, plane, where=missing)
        if missing.mean() >= FEW_MISSING:
            errors = None
    level = restored.sigma
    if level is None and not inpainting:
        level = removed
    return result, Facts(
        models=tuple(filter(None, models)),
        level=level and level * window.span,
        sigma=level and level * window.to_255,
        atoms=restored.atoms,
        errors=None if check and check.likeness > LIKENESS_OF_LEFTOVERS else errors,
        check=check,
    )


def remove_marks(
    engine: Engine, plan: Plan, image: Tensor, picture: Tensor, noise: str
) -> Restored:
    """Any noise that is not random, at the level that `picture` shows."""
    estimate: Callable[..., Level] = NOISE_TYPES[noise].estimate
    if noise in _DIRECTED:
        estimate = partial(estimate, direction=plan.treatment.direction)
    level = Level.median([estimate(part) for part in grey_or_rgb_parts(picture)])
    return engine.restore(image, Step(noise, level), plan.treatment)


def _remove(
    engine: Engine, plan: Plan, image: Tensor, missing: Mask | None, noise: str, window: Window
) -> tuple[Restored, Removed | None]:
    """One step, and for random noise what it removed."""
    if noise == INPAINT:
        return engine.restore(image, Step(noise, Level()), plan.treatment), None
    if noise == SALT_PEPPER and plan.lone_pixels == Verdict.FAULTS:
        return Restored(image=without_lone_pixels(image), model=None), None
    if noise not in RANDOM:
        picture = Specimen.of(image, missing).cut(image)
        is_wide = noise == SALT_PEPPER and len(choose_exposures(picture, picture)) > 1
        restored = remove_marks(engine, plan, image, picture, noise)
        if is_wide:  # the network sees only what stands out of the whole range
            without_lone_pixels(restored.image)
        return restored, None
    # Beside an even border, a network would take the noise for fainter than it is.
    rows, columns = without_even_lines(image)
    inner = image[..., rows, columns]
    specimen = Specimen.of(inner, None if missing is None else missing[rows, columns])
    restored, removed = remove_random_noise(engine, inner, specimen, noise, plan.treatment, window)
    if caution := _CAUTION_OF_KEEPING.get(plan.lone_pixels):
        torch.where(lone_pixels(inner, caution), inner, restored.image, out=restored.image)
    if inner.shape == image.shape:
        return restored, removed
    inner.copy_(restored.image)
    return replace(restored, image=image, errors=None), removed


def _restore_mosaic(engine: Engine, plan: Plan, plane: Samples) -> tuple[Samples, Facts]:
    """Each colour's pixels as a picture of their own."""
    if not plan.treatment.given_levels and {AWG, POISSON} & set(plan.noises):
        plan = _with_level_of_mosaic(plan, plane)
    result = np.empty_like(plane)
    facts = []
    for phase in PHASES:
        result[phase], found = restore_plane(
            engine, replace(plan, is_mosaic=False), plane[phase], None, None
        )
        facts.append(found)
    worst = max(facts, key=lambda each: each.fault is not None)
    level = fmean(each.level or 0 for each in facts)
    return result, replace(worst, level=level, sigma=255 * level / plan.window.peak, errors=None)


def _with_level_of_mosaic(plan: Plan, plane: Samples) -> Plan:
    """One sensor made all four phases, so they share a level, as if the user had given it."""
    samples, missing = prepare_plane(overview(plane), plan.no_data, None, collapse=False)
    window = picture_window(samples, plan.full_scale)
    image = without_colour(as_image(samples, window, missing))
    curve = Poisson().estimate(Specimen.of(image, None).cut(image))
    treatment = replace(plan.treatment, noise=",".join(plan.noises))
    if AWG in plan.noises or curve.slope == 0:
        treatment = replace(treatment, level=float(curve.typical) * window.span)
    else:
        offset = window.low - float(curve.intercept / curve.slope) * window.span
        treatment = replace(treatment, gain=float(curve.slope) * window.span, offset=offset)
    return replace(plan, treatment=treatment)


def _errors_of_result(
    errors: Errors | None, plan: Plan, window: Window, *, rounded: bool
) -> Errors | None:
    """A model's estimate in units of the peak, if it was used as it was trained."""
    treatment = plan.treatment
    as_trained = len(plan.noises) == 1 and treatment.strength == 1 and not treatment.given_levels
    if errors is None or not as_trained or errors.before <= _FAINTEST_ESTIMATED**2:
        return None
    before = errors.before * window.span**2
    after = errors.after * window.span**2
    if rounded:
        after += _ROUNDING_VARIANCE
    return Errors(before / window.peak**2, after / window.peak**2)
