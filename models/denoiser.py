"""Arrays in, arrays out: decide once what a picture needs, then apply it to each plane."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..config.engines import DEFAULT_ENGINE, ENGINES, explain_untreated
from ..config.errors import UsageError
from ..config.noises import AUTO, INPAINT, NONE
from ..config.treatment import Treatment
from .arrays.planes import (
    FEW_MISSING,
    SMALLEST,
    Mask,
    as_image,
    as_plane,
    is_blank,
    simplest,
    specimens,
    split_missing,
)
from .arrays.window import Samples, choose_window
from .detection.detector import MIXED, RANDOM, VISIBLE, Detector, FileFacts
from .engines import dictionary
from .noise import NOISE_TYPES
from .plan import Facts, Plan, Step, in_own_units, in_user_units
from .runtime.devices import choose_device
from .runtime.library import Library

BPFA = "bpfa"
_PROBE = 384  # the side of the piece in which to look for a second type of noise
_TRUSTED_ESTIMATE = 1.5  # the most dB by which a model was off, on average, when it was validated
_HARMLESS = 1.9 / 255  # a root mean square change that leaves 42 dB, rounding included
_LOOKS_CLEAN = 0.5  # the probability of no noise from which a named route keeps to that
_STRONGEST_TEXTURE = 20 / 255  # a level above this is never a clean picture's own


class Denoiser:
    """Keeps models warm on one device. Planes are (height, width, channels), of any real type."""

    def __init__(self, device: str = "auto", models: Path | None = None) -> None:
        self.device = choose_device(device)
        self.library = Library(self.device, models)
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
        """Judge the range, noise type and level from one plane, or a few of a stack."""
        treatment = self.library.resolve_treatment(treatment)
        prepared = [
            _prepare(plane, treatment, no_data, mask)
            for plane, mask in zip(planes, masks or [None] * len(planes), strict=True)
        ]
        window = choose_window([samples for samples, _ in prepared], full_scale)
        if treatment.sigma is not None:
            level = torch.full((1, 1, 1, 1), min(1.0, treatment.sigma / window.to_255))
            return Plan(treatment, (Step("awg", level),), window, no_data, {})
        images = [part for each in prepared for part in specimens(*each, window)]
        if treatment.noise != AUTO:
            step = _step(treatment.noise, images)
            gentle = not treatment.model and self._looks_clean(images, step, file)
            return Plan(treatment, (step,), window, no_data, {}, gentle)
        images = [image for image in images if not is_blank(image)]
        if not images or min(planes[0].shape[:2]) < SMALLEST or planes[0].dtype == bool:
            return Plan(treatment, (), window, no_data, {})
        steps, evidence = self._detect(images, treatment, file)
        if planes[0].dtype.itemsize == 1 and _is_invisible(steps, treatment.engine):
            steps = ()  # in deeper samples, faint noise can still hide faint detail
        return Plan(treatment, steps, window, no_data, evidence)

    def apply(
        self, plan: Plan, plane: Samples, mask: Mask | None = None, alpha: Samples | None = None
    ) -> tuple[Samples, Facts]:
        """A new plane of the same shape and type.

        `inpaint` fills NaN and the samples of `mask`, but not from where `alpha` is zero. Other
        missing samples come back as they were.
        """
        inpainting, facts, unknown = plan.noise == INPAINT, Facts(), mask
        if inpainting and alpha is not None and alpha.size:
            unknown = (alpha == 0).any(2, keepdims=True) | (False if mask is None else mask)
        samples, missing = _prepare(plane, plan.treatment, plan.no_data, unknown)
        if not plan.steps or (inpainting and missing is None):
            return plane.copy(), facts
        if inpainting and missing is not None and missing.all((0, 1)).any():
            raise UsageError("everything is missing, so there is nothing to inpaint from")
        image = as_image(samples, plan.window, missing, fill=not inpainting)
        for step in plan.steps:
            before = image if plan.gentle else None
            image = self._restore(image, step, plan.treatment, facts)
            if before is not None and (change := _change(before, image)) > _HARMLESS:
                image, facts.errors = image.lerp_(before, 1 - _HARMLESS / change), None
        holes = missing if inpainting else None
        result, removed = in_own_units(plan, as_plane(image, samples), samples, holes, plane)
        if missing is not None:
            wanted = inpainting and np.isnan(plane) | (False if mask is None else mask)
            np.copyto(result, plane, where=missing & np.logical_not(wanted))
            facts.errors = facts.errors if missing.mean() < FEW_MISSING else None
        return result, in_user_units(facts, plan, removed, plane.dtype.kind != "f")

    def _detect(
        self, images: list[Tensor], treatment: Treatment, file: FileFacts | None
    ) -> tuple[tuple[Step, ...], dict[str, float]]:
        """Stripes and impulses go first. What they hid shows in a piece that is rid of them."""
        noise, evidence = self._detector.detect(images, file)
        if noise == NONE:
            return (), evidence
        first = _step(_nearest_treated(noise, treatment.engine), images)
        if evidence.get(MIXED.get(noise, ""), 0) < 0.05:
            return (first,), evidence
        pieces = [self._restore(_middle(image), first, Treatment(), Facts()) for image in images]
        _, left = self._detector.detect(pieces)
        if left.get(NONE, 0) + left.get("jpeg", 0) > 0.15:
            return (first,), evidence
        noise = max(RANDOM, key=lambda name: left.get(name, 0))
        return (first, _step(_nearest_treated(noise, treatment.engine), pieces)), evidence

    def _looks_clean(self, images: list[Tensor], step: Step, file: FileFacts | None) -> bool:
        """Fine texture passes for faint random noise with an estimator, but not the detector."""
        if step.noise not in RANDOM or (step.level[:, -1:] > _STRONGEST_TEXTURE).any():
            return False
        noise, evidence = self._detector.detect(images, file)
        return noise == NONE and evidence.get(NONE, 0) > _LOOKS_CLEAN

    def _restore(self, image: Tensor, step: Step, treatment: Treatment, facts: Facts) -> Tensor:
        if treatment.engine == BPFA:
            given = None if treatment.sigma is None else step.level.item()
            image, facts.sigma, facts.atoms = dictionary.restore(
                image, step.noise, given, self.device
            )
            facts.models.append(BPFA)
            return image
        network = self.library.network(treatment, step.noise, image.shape[1])
        parts = image.split(network.model.network.shape.outputs, dim=1)
        results, doubts = zip(*(network.restore(part, step.level) for part in parts), strict=True)
        facts.models.append(network.model.label)
        if step.noise == "awg":
            facts.sigma = step.level.item()
        if network.model.card.scores.get("estimate_error", math.inf) < _TRUSTED_ESTIMATE:
            before, after = torch.stack(doubts).mean(0).tolist()
            facts.errors = before, after
        return results[0] if len(parts) == 1 else torch.cat(results, dim=1)


def channel_groups(
    channels: int, *, rgb: bool, alpha: Sequence[int] = (), engine: str = ""
) -> list[slice]:
    """The channels that are denoised together: RGB as one, others alone, alpha not at all.

    BPFA learns how any bands go together, so it takes all that come before the first alpha.
    """
    joint = min(alpha, default=channels) if engine == BPFA else 3 * rgb
    alone = [index for index in range(joint, channels) if index not in alpha]
    return [slice(0, joint)] * (joint > 0) + [slice(index, index + 1) for index in alone]


def _prepare(
    plane: Samples, treatment: Treatment, no_data: float | None, mask: Mask | None
) -> tuple[Samples, Mask | None]:
    if mask is not None:
        return split_missing(plane, no_data, np.broadcast_to(mask, plane.shape))
    return split_missing(plane if treatment.model else simplest(plane), no_data)


def _middle(image: Tensor) -> Tensor:
    top, left = (max(0, extent - _PROBE) // 2 for extent in image.shape[2:])
    return image[..., top : top + _PROBE, left : left + _PROBE]


def _change(before: Tensor, after: Tensor) -> float:
    """The root mean square, over some of the rows of a large image."""
    rows = np.s_[..., :: 1 + before.numel() // 4_000_000, :]
    return float((after[rows] - before[rows]).square_().mean().sqrt())


def _step(noise: str, images: Sequence[Tensor]) -> Step:
    levels = torch.cat([NOISE_TYPES[noise].estimate(image) for image in images])
    return Step(noise, levels.median(0, keepdim=True).values)


def _is_invisible(steps: Sequence[Step], engine: str) -> bool:
    """Other engines take `camera` noise as `awg`, whose level then says too little."""
    white = engine == DEFAULT_ENGINE and [step.noise for step in steps] == ["awg"]
    return white and steps[0].level.item() < VISIBLE


def _nearest_treated(noise: str, engine: str) -> str:
    if noise in ENGINES[engine].noises:
        return noise
    if noise in RANDOM:
        return "awg"
    raise UsageError(f"auto found {noise}, and {explain_untreated(engine, noise)}")
