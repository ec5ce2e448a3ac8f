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
from .noise.filters import fill
from .tiling import TiledNetwork
from .window import Samples, Window, choose_window

_SMALLEST = 2 * SIDE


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
        samples, missing = _split_missing(_simplest(plane), plan.no_data)
        noisy = _as_image(samples, plan.window, missing)
        network = self.network(plan.noise, samples.shape[2])
        restored = NOISE_TYPES[plan.noise].restore(noisy, plan.level, network)
        if plan.strength < 1:
            restored.lerp_(noisy, 1 - plan.strength)
        removed = noisy.sub_(restored)
        untouched = _as_plane(removed == 0, samples)
        sigma = plan.level.item() if plan.noise == "awg" else _deviation(removed)
        del noisy, removed
        result = plan.window.denormalise(_as_plane(restored, samples), samples)
        if plan.no_data is not None:
            untouched |= result == plan.no_data
        np.copyto(
            result, _simplest(plane), where=untouched if missing is None else untouched | missing
        )
        if result.shape != plane.shape:
            result = result.repeat(3, axis=2)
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
    missing = ~np.isfinite(plane) if plane.dtype.kind == "f" else None
    if no_data is not None:
        missing = plane == no_data if missing is None else missing | (plane == no_data)
    if missing is None or not missing.any():
        return plane, None
    valid = plane[~missing]
    typical = np.median(valid[:: 1 + valid.size // 100_000]) if valid.size else 0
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
        trust = np.where(missing, np.float32(1e-6), np.float32(1))
        np.copyto(unit, _as_plane(fill(_as_batch(unit), _as_batch(trust)), samples), where=missing)
    if min(unit.shape[:2]) < _SMALLEST:
        lacking = [(0, max(0, _SMALLEST - extent)) for extent in unit.shape[:2]]
        unit = np.pad(unit, [*lacking, (0, 0)], "symmetric")
    return _as_batch(unit)


def _as_batch(plane: NDArray[np.float32]) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(plane))[None].permute(0, 3, 1, 2)


def _as_plane(image: Tensor, like: Samples) -> Samples:
    return image[0, :, : like.shape[0], : like.shape[1]].permute(1, 2, 0).numpy()


def _deviation(removed: Tensor) -> float:
    return float(removed.norm()) / math.sqrt(removed.numel())


def _to_255(window: Window) -> float:
    return 255 * window.span / window.peak
