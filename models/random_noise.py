"""Removes `awg`, `poisson` or `camera` noise, at the level and range that each part needs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..config.noises import AWG, CAMERA, POISSON
from ..config.treatment import Treatment
from .arrays.cells import Cells, grey
from .arrays.exposures import AS_IT_IS, Exposure, choose_exposures, share_outside
from .arrays.planes import grey_or_rgb_parts
from .arrays.regions import Region, noiseless_pixels, scaled
from .arrays.specimens import WHOLE, Specimen
from .arrays.window import Window
from .checking import Removed
from .engines.base import Engine, Errors, Restored, Step
from .noise.awg import Awg
from .noise.base import Level, Sigma, level_field
from .noise.poisson import PhotonLevel, Poisson, keep_the_sum
from .noise.spots import may_show_spots, restore_spots
from .noise.unevenness import unevenness

_FAINTEST = 1 / 500  # of a range: networks change fainter noise too little to be worth a pass
_BRIGHT_PART = 0.3  # of a wider range: about where the pixels lie that it is used for
_STRONGEST_GRAIN = 14 / 255  # that `camera` models know well; stronger is shown at less contrast
_MOST_CELLS = 0.98  # the light of the others, such as a bead's, is not typical
_CONTEXT = 48  # pixels around those, which a network needs to see


class _Survey(NamedTuple):
    exposures: list[Exposure]  # the narrowest first
    curve: PhotonLevel | None  # the noise's variance by intensity, in that first exposure
    factor: Tensor | None  # for each pixel, where the deviation also varies across the frame


def remove_random_noise(
    engine: Engine,
    image: Tensor,
    specimen: Specimen,
    noise: str,
    treatment: Treatment,
    window: Window,
) -> tuple[Restored, Removed]:
    """The result, and measurements of what it took from the image."""
    survey = _survey(image, specimen, noise, treatment, window)
    restored = _restore_in_exposures(engine, image, survey, noise, treatment)
    exposures, curve, factor = survey
    narrowest = exposures[0]
    result = restored.image
    picture = specimen.cut(image)
    seen = narrowest.view(picture)
    if curve:
        own_curve = _in_exposure(curve, narrowest, AS_IT_IS)
        if factor is None and may_show_spots(seen, curve):
            restore_spots(image, result, own_curve)
        if noise == POISSON:
            keep_the_sum(image, result, own_curve)
    # Among sparse photons, an empty area is no padding.
    if not (curve and curve.is_sparse) and Cells.of(WHOLE.cut(image)).noiseless.any():
        torch.where(noiseless_pixels(image, picture), image, result, out=result)
    expected = _expected_size(seen, curve, factor) if treatment.spec.trained else None
    return restored, Removed.between(seen, narrowest.view(specimen.cut(result)), expected)


def _survey(
    image: Tensor, specimen: Specimen, noise: str, treatment: Treatment, window: Window
) -> _Survey:
    picture = specimen.cut(image)
    exposures, curve = _exposures_and_curve(image, picture, noise, treatment, window)
    factor = None
    if curve and treatment.spec.trained and not treatment.given_levels:
        factor = _level_map(image, specimen, exposures[0].view(picture), curve)
    return _Survey(exposures, curve, factor)


def _restore_in_exposures(
    engine: Engine, image: Tensor, survey: _Survey, noise: str, treatment: Treatment
) -> Restored:
    (narrowest, *wider_ones), curve, factor = survey
    step = Step(noise, _level(noise, curve, factor))
    view = narrowest.view(image)
    if curve and noise == POISSON and _must_obey(treatment, curve):
        step = Step(AWG, Sigma(curve.deviations(grey(view))))
    restored = engine.restore(view, step, treatment)
    del view, step  # each may be as large as the image
    result = narrowest.undo(restored.image)
    if wider_ones:
        outside = share_outside(image, narrowest)
        for wider in wider_ones:
            wider_step = _step_for(wider, narrowest, noise, curve)
            _restore_outside(engine, image, result, outside, wider, wider_step, treatment)
    errors = None
    if restored.errors and not wider_ones and factor is None:
        errors = Errors(*(error * narrowest.span**2 for error in restored.errors))
    sigma = restored.sigma and restored.sigma * narrowest.span
    return replace(restored, image=result, sigma=sigma, errors=errors)


def _exposures_and_curve(
    image: Tensor, picture: Tensor, noise: str, treatment: Treatment, window: Window
) -> tuple[list[Exposure], PhotonLevel | None]:
    exposures = choose_exposures(picture, image) if treatment.spec.trained else [AS_IT_IS]
    first = exposures[0]
    if noise == CAMERA:
        grain = Cells.of(picture).noise_floor()
        if len(exposures) == 1 and grain > _STRONGEST_GRAIN:
            return [Exposure(0, grain / _STRONGEST_GRAIN)], None
        return exposures, None
    curve = _noise_curve(first.view(picture), noise, treatment, window, first)
    if first == AS_IT_IS or (noise == AWG and not treatment.given_levels):
        return exposures, curve
    # The calm parts set the range. Photon noise in the lit ones, or a given level, may be stronger.
    light = Cells.of(first.view(picture)).mean
    typical = curve.variance(light.clamp(max=light.quantile(_MOST_CELLS)).mean()).sqrt()
    exposures = choose_exposures(picture, image, float(typical) * first.span)
    curve = _in_exposure(curve, first, exposures[0])
    if len(exposures) > 1:
        mean = exposures[0].view(picture).clamp(0, 1).mean()
        curve = replace(curve, typical=curve.variance(mean).sqrt())
    return exposures, curve


def _noise_curve(
    seen: Tensor, noise: str, treatment: Treatment, window: Window, exposure: Exposure
) -> PhotonLevel:
    unit = window.span * exposure.span  # one unit of `seen`, in the image's own
    level = treatment.level
    if treatment.sigma is not None:
        level = treatment.sigma * window.peak / 255
    if noise == AWG and level is not None:
        return PhotonLevel.even(level_field(min(level, window.span) / unit))
    parts = grey_or_rgb_parts(seen)
    if noise == AWG:
        return PhotonLevel.even(Level.median([Awg().estimate(part) for part in parts]).sigma)
    curve = Level.median([Poisson().estimate(part) for part in parts])
    if level is not None:
        return curve.at_level(level_field(level / unit))
    if not treatment.given_levels:
        return curve
    zero = window.low + exposure.low * window.span
    return curve.of_detector(
        seen.mean(),
        gain=treatment.gain and treatment.gain / unit,
        read_noise=treatment.read_noise and treatment.read_noise / unit,
        offset=None if treatment.offset is None else (treatment.offset - zero) / unit,
    )


def _must_obey(treatment: Treatment, curve: PhotonLevel) -> bool:
    """The network for `poisson` doubts its level, and takes even, fine texture for smeared noise.

    That for `awg` does as it is told, pixel by pixel, where the noise is nearly Gaussian.
    """
    is_usual = treatment.spec.trained and not treatment.model
    return is_usual and bool(treatment.given_levels) and not curve.is_sparse


def _level_map(
    image: Tensor, specimen: Specimen, seen: Tensor, curve: PhotonLevel
) -> Tensor | None:
    """For each pixel of `image`, by what factor its noise differs from `curve`, if any does."""
    if curve.typical == 0 or curve.is_sparse:
        return None
    coarse = unevenness(seen, curve)
    return None if coarse is None else specimen.spread(coarse, image)


def _level(noise: str, curve: PhotonLevel | None, factor: Tensor | None) -> Level:
    if curve is None:
        return Level()
    if noise == AWG:
        return Sigma(curve.typical if factor is None else curve.typical * factor)
    if factor is None:
        return curve
    squared = factor.square()
    return PhotonLevel(curve.slope * squared, curve.intercept * squared, curve.typical * factor)


def _expected_size(seen: Tensor, curve: PhotonLevel | None, factor: Tensor | None) -> float | None:
    if curve is None:
        return None
    variance = curve.variance(seen.mean())
    if factor is not None:
        variance = variance * factor[..., ::4, ::4].square().mean()
    return float(variance.sqrt())


def _step_for(
    wider: Exposure, narrowest: Exposure, noise: str, curve: PhotonLevel | None
) -> Step | None:
    """None where the bright parts are to stay as they are.

    A network that finds its own level would take their detail for noise.
    """
    if curve is None:
        return None
    curve = _in_exposure(curve, narrowest, wider)
    typical = (curve.slope * _BRIGHT_PART + curve.intercept).clamp(min=0).sqrt()
    if typical < _FAINTEST:
        return None
    return Step(noise, _level(noise, replace(curve, typical=typical), None))


def _in_exposure(curve: PhotonLevel, old: Exposure, new: Exposure) -> PhotonLevel:
    ratio = old.span / new.span
    at_zero = curve.slope * (new.low - old.low) / old.span + curve.intercept
    return PhotonLevel(curve.slope * ratio, at_zero * ratio**2, curve.typical * ratio)


def _restore_outside(
    engine: Engine,
    image: Tensor,
    result: Tensor,
    outside: Tensor,
    wider: Exposure,
    step: Step | None,
    treatment: Treatment,
) -> None:
    """Mend `result` where it was `outside` its range, and update that for `wider`, in place."""
    boxes = _boxes_around(outside)
    for rows, columns in boxes:
        mended = image[..., rows, columns]
        if step:
            top = max(0, rows.start - _CONTEXT)
            left = max(0, columns.start - _CONTEXT)
            around = image[..., top : rows.stop + _CONTEXT, left : columns.stop + _CONTEXT]
            restored = wider.undo(engine.restore(wider.view(around), step, treatment).image)
            height, width = mended.shape[2:]
            mended = restored[..., rows.start - top :, columns.start - left :][..., :height, :width]
        result[..., rows, columns].lerp_(mended, outside[..., rows, columns])
    for rows, columns in boxes:
        still_outside = share_outside(image[..., rows, columns], wider) if step else 0
        outside[..., rows, columns] = still_outside


def _boxes_around(marked: Tensor) -> list[Region]:
    """Of each group of marked pixels, so that a few stars cost little time in a large image."""
    from scipy import ndimage  # takes a while to import

    squares = F.max_pool2d(marked, 2 * _CONTEXT, ceil_mode=True)[0, 0].numpy() > 0
    groups = np.zeros(squares.shape, int)
    ndimage.label(squares, np.ones((3, 3)), groups)
    return [
        (scaled(rows, 2 * _CONTEXT), scaled(columns, 2 * _CONTEXT))
        for rows, columns in ndimage.find_objects(groups)
    ]
