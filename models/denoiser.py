"""Arrays in, arrays out: decide once what a picture needs, then apply it to each plane."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from ..config.engines import DEFAULT_ENGINE, ENGINES, explain_untreated
from ..config.errors import UsageError
from ..config.noises import AUTO, AWG, INPAINT, JPEG, NONE
from ..config.treatment import Treatment
from .arrays.planes import (
    FEW_MISSING,
    SMALLEST,
    Mask,
    as_image,
    as_plane,
    collapse_grey_rgb,
    is_blank,
    split_missing,
    union,
)
from .arrays.specimens import specimens
from .arrays.window import Samples, choose_window
from .detection.detector import MIXED, RANDOM, VISIBLE, Detector, FileFacts
from .engines import UNTRAINED
from .engines.base import Engine, Restored, Step
from .noise import NOISE_TYPES
from .noise.base import Sigma, level_field
from .plan import Facts, Plan, errors_of_result, in_own_units
from .runtime.devices import choose_device
from .runtime.library import Library

_PROBE = 384  # the side of the piece in which to look for a second type of noise
_MAYBE_MIXED = 0.05  # the probability of a mixture from which that look is worth its time
_MAYBE_NOTHING_LEFT = 0.15  # the probability of no random noise from which none is removed
_HARMLESS = 1.9 / 255  # a root mean square change that leaves 42 dB, rounding included
_LOOKS_CLEAN = 0.5  # the probability of no noise from which a named route keeps to that
_STRONGEST_TEXTURE = 20 / 255  # a level above this is never a clean picture's own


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
        """Find the range, noise type and level from one plane, or a few of a stack."""
        treatment = self.library.resolve_treatment(treatment)
        prepared = [
            _prepare(plane, treatment, no_data, mask)
            for plane, mask in zip(planes, masks or [None] * len(planes), strict=True)
        ]
        window = choose_window([samples for samples, _ in prepared], full_scale)
        nothing = Plan(treatment, (), window, no_data)
        if treatment.sigma is not None:
            level = Sigma(level_field(min(1.0, treatment.sigma / window.to_255)))
            return replace(nothing, steps=(Step(AWG, level),))
        images = [part for each in prepared for part in specimens(*each, window)]
        if treatment.noise != AUTO:
            step = _step(treatment.noise, images)
            gentle = not treatment.model and self._looks_clean(images, step, file)
            return replace(nothing, steps=(step,), gentle=gentle)
        images = [image for image in images if not is_blank(image)]
        if not images or min(planes[0].shape[:2]) < SMALLEST or planes[0].dtype == bool:
            return nothing
        steps, evidence = self._detect(images, treatment, file)
        if planes[0].dtype.itemsize == 1 and _is_invisible(steps, treatment.engine):
            steps = ()  # in deeper samples, faint noise can still hide faint detail
        return replace(nothing, steps=steps, evidence=evidence)

    def apply(
        self, plan: Plan, plane: Samples, mask: Mask | None = None, alpha: Samples | None = None
    ) -> tuple[Samples, Facts]:
        """A new plane of the same shape and type.

        `inpaint` fills NaN and the samples of `mask`, but not from where `alpha` is zero. Other
        missing samples come back as they were.
        """
        inpainting = plan.noise == INPAINT
        unknown = mask
        if inpainting and alpha is not None and alpha.size:
            unknown = union(mask, (alpha == 0).any(2, keepdims=True))
        samples, missing = _prepare(plane, plan.treatment, plan.no_data, unknown)
        if not plan.steps or (inpainting and missing is None):
            return plane.copy(), Facts()
        if inpainting and missing is not None and missing.all((0, 1)).any():
            raise UsageError("everything is missing, so there is nothing to inpaint from")
        image = as_image(samples, plan.window, missing, fill=not inpainting)
        done: list[Restored] = []
        for step in plan.steps:
            restored = self.engines[plan.treatment.engine].restore(image, step, plan.treatment)
            done.append(_held_back(restored, image) if plan.gentle else restored)
            image = restored.image
        holes = missing if inpainting else None
        result, removed = in_own_units(plan, as_plane(image, samples), samples, holes, plane)
        errors = errors_of_result(done[-1].errors, plan, rounded=plane.dtype.kind != "f")
        if missing is not None:
            if inpainting:
                missing = missing & ~union(mask, np.isnan(plane))
            np.copyto(result, plane, where=missing)
            if missing.mean() >= FEW_MISSING:
                errors = None
        sigma = done[-1].sigma
        if sigma is None and not inpainting:
            sigma = removed
        return result, Facts(
            models=tuple(each.model for each in done),
            sigma=sigma and sigma * plan.window.to_255,
            atoms=done[-1].atoms,
            errors=errors,
        )

    def _detect(
        self, images: list[Tensor], treatment: Treatment, file: FileFacts | None
    ) -> tuple[tuple[Step, ...], dict[str, float]]:
        """Stripes and impulses go first. What they hid shows in a piece that is rid of them."""
        noise, evidence = self._detector.detect(images, file)
        if noise == NONE:
            return (), evidence
        first = _step(_nearest_treated(noise, treatment.engine), images)
        if noise not in MIXED or evidence.get(MIXED[noise], 0) < _MAYBE_MIXED:
            return (first,), evidence
        pieces = [self.library.restore(_middle(each), first, Treatment()).image for each in images]
        _, left = self._detector.detect(pieces)
        if left.get(NONE, 0) + left.get(JPEG, 0) > _MAYBE_NOTHING_LEFT:
            return (first,), evidence
        noise = max(RANDOM, key=lambda name: left.get(name, 0))
        return (first, _step(_nearest_treated(noise, treatment.engine), pieces)), evidence

    def _looks_clean(self, images: list[Tensor], step: Step, file: FileFacts | None) -> bool:
        """Fine texture passes for faint random noise with an estimator, but not the detector."""
        sigma = getattr(step.level, "sigma", getattr(step.level, "typical", 0))
        if step.noise not in RANDOM or sigma > _STRONGEST_TEXTURE:
            return False
        noise, evidence = self._detector.detect(images, file)
        return noise == NONE and evidence.get(NONE, 0) > _LOOKS_CLEAN


def _prepare(
    plane: Samples, treatment: Treatment, no_data: float | None, mask: Mask | None
) -> tuple[Samples, Mask | None]:
    if mask is not None:
        return split_missing(plane, no_data, np.broadcast_to(mask, plane.shape))
    if treatment.model:  # which may be a colour model
        return split_missing(plane, no_data)
    return split_missing(collapse_grey_rgb(plane), no_data)


def _middle(image: Tensor) -> Tensor:
    top, left = (max(0, extent - _PROBE) // 2 for extent in image.shape[2:])
    return image[..., top : top + _PROBE, left : left + _PROBE]


def _held_back(restored: Restored, noisy: Tensor) -> Restored:
    """`restored`, moved back towards `noisy` in place until the change is harmless."""
    rows = np.s_[..., :: 1 + noisy.numel() // 4_000_000, :]
    change = float((restored.image[rows] - noisy[rows]).square_().mean().sqrt())
    if change <= _HARMLESS:
        return restored
    restored.image.lerp_(noisy, 1 - _HARMLESS / change)
    return replace(restored, errors=None)


def _step(noise: str, images: Sequence[Tensor]) -> Step:
    levels = [NOISE_TYPES[noise].estimate(image) for image in images]
    joined = levels[0].join(levels)
    return Step(noise, joined.map(lambda field: field.median(0, keepdim=True).values))


def _is_invisible(steps: Sequence[Step], engine: str) -> bool:
    """Other engines take `camera` noise as `awg`, whose level then says too little."""
    if engine != DEFAULT_ENGINE or [step.noise for step in steps] != [AWG]:
        return False
    level = steps[0].level
    return isinstance(level, Sigma) and level.sigma.item() < VISIBLE


def _nearest_treated(noise: str, engine: str) -> str:
    if noise in ENGINES[engine].noises:
        return noise
    if noise in RANDOM:
        return AWG
    raise UsageError(f"auto found {noise}, and {explain_untreated(engine, noise)}")
