"""Arrays in, arrays out: decide once what a picture needs, then apply it to each plane."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..config.errors import ModelError
from ..config.treatment import AUTO, NONE, Treatment
from .detection import Detector
from .devices import choose_device
from .model_file import find_model, load_model
from .noise import NOISE_TYPES
from .noise.blocks import SIDE
from .noise.filters import FILL_REACH, fill, in_bands
from .tiling import TiledNetwork
from .window import Samples, Window, choose_window

_SMALLEST = 2 * SIDE
_BAND_SAMPLES = 100_000


@dataclass(frozen=True)
class Plan:
    """What will be done to every plane of one grey or RGB picture or stack."""

    noise: str
    level: Tensor
    window: Window
    strength: float
    no_data: float | None
    evidence: dict[str, float]  # from `auto`: the probability of each likely type


@dataclass(frozen=True)
class Restored:
    samples: Samples
    model: str | None
    sigma: float  # on a 0-255 scale: awg's level, or else the deviation of what was removed


class Denoiser:
    """Keeps models warm on one device. Planes are (height, width, 1 or 3), of any real type.

    Model files in `models` are used in place of the shipped ones of the same name.
    """

    def __init__(self, device: str = "auto", models: Path | None = None) -> None:
        self.device = choose_device(device)
        self._own_models = models
        self._networks: dict[tuple[str, int], TiledNetwork] = {}
        self._detector = Detector.load()

    def network(self, noise: str, channels: int) -> TiledNetwork:
        if (noise, channels) not in self._networks:
            path = find_model(noise, channels, self._own_models)
            model = load_model(path)
            if (model.card.noise, model.network.shape.outputs) != (noise, channels):
                raise ModelError(f"{path} holds a model for other noise or channels than its name")
            self._networks[noise, channels] = TiledNetwork(model, self.device)
        return self._networks[noise, channels]

    def plan(
        self,
        planes: Sequence[Samples],
        treatment: Treatment,
        *,
        full_scale: float | None = None,
        no_data: float | None = None,
    ) -> Plan:
        """Judge the range, noise type and level from one plane, or a few of a stack."""
        filled = [_split_missing(_simplest(plane), no_data)[0] for plane in planes]
        window = choose_window(filled, full_scale)
        images = [_as_image(_overview(plane), window) for plane in filled]
        noise, evidence = treatment.noise, {}
        if treatment.sigma is not None:
            level = torch.full((1, 1, 1, 1), min(1.0, treatment.sigma / _to_255(window)))
            return Plan("awg", level, window, treatment.strength, no_data, evidence)
        if noise == AUTO:
            big_enough = min(planes[0].shape[:2]) >= _SMALLEST and planes[0].dtype != bool
            noise, evidence = self._detector.detect(images) if big_enough else (NONE, {})
        levels = [NOISE_TYPES[noise].estimate(image) for image in images if noise != NONE]
        level = torch.cat(levels).median(0, keepdim=True).values if levels else torch.empty(0)
        return Plan(noise, level, window, treatment.strength, no_data, evidence)

    def apply(self, plan: Plan, plane: Samples) -> Restored:
        """A new plane of the same shape and type. Missing samples come back as they were."""
        if plan.noise == NONE:
            return Restored(plane.copy(), None, 0)
        original = _simplest(plane)
        samples, missing = _split_missing(original, plan.no_data)
        network = self.network(plan.noise, samples.shape[2])
        image = NOISE_TYPES[plan.noise].restore(
            _as_image(samples, plan.window, missing), plan.level, network
        )
        restored, result = _as_plane(image, samples), np.empty(plane.shape, plane.dtype)
        removed, step = 0.0, 1 + _BAND_SAMPLES // samples[0].size
        for rows in (slice(top, top + step) for top in range(0, len(plane), step)):
            result[rows], squares = _in_own_units(plan, restored[rows], samples[rows])
            removed += squares
        if missing is not None:
            np.copyto(result, original, where=missing)
        sigma = plan.level.item() if plan.noise == "awg" else math.sqrt(removed / samples.size)
        return Restored(result, network.label, sigma * _to_255(plan.window))


def channel_groups(channels: int, *, rgb: bool, alpha: Sequence[int] = ()) -> list[slice]:
    """The channels that are denoised together: RGB as one, others alone, alpha not at all."""
    alone = [index for index in range(3 if rgb else 0, channels) if index not in alpha]
    return [slice(0, 3)] * rgb + [slice(index, index + 1) for index in alone]


def _simplest(plane: Samples) -> Samples:
    """One channel of a grey picture stored as RGB, whose noise no colour model expects."""
    for view in (plane[::16, ::16], plane):
        if not (view[..., 1:] == view[..., :1]).all():
            return plane
    return plane[..., :1]


def _split_missing(
    plane: Samples, no_data: float | None
) -> tuple[Samples, NDArray[np.bool] | None]:
    """The plane with a typical value for NaN, infinite and no-data samples, and where they were."""
    missing = None
    if plane.dtype.kind == "f":  # rasters also mark gaps with the largest floats, without a tag
        missing = ~(np.abs(plane) < np.float32(9e36))
    if no_data is not None:
        missing = plane == no_data if missing is None else missing | (plane == no_data)
    if missing is None or not missing.any():
        return plane, None
    step = 1 + len(plane) // 256
    valid = plane[::step][~missing[::step]]
    valid = valid if valid.size else plane[~missing]
    typical = np.median(valid) if valid.size else 0
    return np.where(missing, plane.dtype.type(typical), plane), missing


def _overview(plane: Samples) -> Samples:
    """At most 8 bands of 256 pixels along each axis: enough to judge, whatever the size."""
    for axis in (0, 1):
        if plane.shape[axis] > 2048:
            # Whole multiples of 16 apart, so that a JPEG grid runs on across the joins.
            starts = np.arange(8) * ((plane.shape[axis] - 256) // (7 * 16) * 16)
            plane = plane.take((starts[:, None] + np.arange(256)).ravel(), axis)
    return plane


def _as_image(samples: Samples, window: Window, missing: NDArray[np.bool] | None = None) -> Tensor:
    unit = window.normalise(samples)
    if missing is not None:
        filled = in_bands(_fill_missing, _as_batch(unit), _as_batch(missing), reach=FILL_REACH)
        unit = _as_plane(filled, samples)
    if min(unit.shape[:2]) < _SMALLEST:
        lacking = [(0, max(0, _SMALLEST - extent)) for extent in unit.shape[:2]]
        unit = np.pad(unit, [*lacking, (0, 0)], "symmetric")
    return _as_batch(unit)


def _fill_missing(image: Tensor, missing: Tensor) -> Tensor:
    return torch.where(missing, fill(image, torch.where(missing, 1e-6, 1.0)), image)


def _as_batch(plane: Samples) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(plane))[None].permute(0, 3, 1, 2)


def _as_plane(image: Tensor, like: Samples) -> Samples:
    return image[0, :, : like.shape[0], : like.shape[1]].permute(1, 2, 0).numpy()


def _in_own_units(
    plan: Plan, restored: NDArray[np.float32], samples: Samples
) -> tuple[Samples, float]:
    """Rows of a result, and the sum of squares removed. What was left alone stays exact."""
    noisy = plan.window.normalise(samples)
    removed = noisy - restored
    if plan.strength < 1:
        restored += (1 - plan.strength) * removed
    result = plan.window.denormalise(restored, samples)
    keep = (removed == 0) | (plan.strength == 0)
    if plan.no_data is not None:
        keep |= result == plan.no_data
    np.copyto(result, samples, where=keep)
    return result, float(np.square(removed, out=removed).sum())


def _to_255(window: Window) -> float:
    return 255 * window.span / window.peak
