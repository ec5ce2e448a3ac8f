"""The one-call interface for Python programs."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..config.engines import DEFAULT_ENGINE
from ..config.errors import UsageError
from ..config.noises import AUTO, INPAINT
from ..config.treatment import Treatment
from .arrays.planes import Mask
from .arrays.window import Samples
from .channels import Layout, plan_channels, restore_channels
from .denoiser import Denoiser

_MOST_CHANNELS = 64


def denoise(
    image: ArrayLike,
    noise: str = AUTO,
    *,
    engine: str = DEFAULT_ENGINE,
    sigma: float | None = None,
    strength: float = 1.0,
    rgb: bool | None = None,
    mask: ArrayLike | None = None,
    model: str | Path | None = None,
    full_scale: float | None = None,
    device: str = "auto",
) -> Samples:
    """Return a denoised copy of `image`, with its shape, type and units.

    Args:
        image: (height, width) or (height, width, channels), of integers or floats in any range.
            NaN stays NaN and does not spread, except in `inpaint`. Floats are not clipped.
        noise: `awg`, `jpeg`, `stripe`, `salt-pepper`, `poisson`, `camera`; `inpaint` to fill NaN
            and `mask`; or `auto` to detect it.
        engine: `pyramid`, `mlp`, `bm-mlp` or `bpfa`.
        sigma: The level of `awg` noise on a 0-255 scale. Estimated by default.
        strength: The share of the noise to remove, from 0 to 1.
        rgb: Whether the channels are RGB or RGBA; alpha is then kept exactly. True by default for
            three or four channels. Otherwise each channel is denoised alone.
        mask: For `inpaint`, which it implies: true where a pixel or a sample is missing.
        model: A file from `dctl train`, in place of the shipped weights.
        full_scale: The value of white, which `sigma` is relative to. Inferred by default.
        device: `auto`, `cpu`, `cuda` or `cuda:N`. Models stay loaded between calls.

    Raises:
        UsageError: A `ValueError` that says which argument to change.
        ModelError: `model` is damaged, or is for another noise type or engine.
    """
    treatment = Treatment(noise, engine, sigma, strength, Path(model) if model else None)
    if mask is not None:
        treatment = treatment.masked()
    array = np.asarray(image)
    _check(array, rgb, full_scale)
    plane = np.atleast_3d(array)
    if rgb is None:
        rgb = plane.shape[2] in (3, 4)
    alpha = (3,) if rgb and plane.shape[2] == 4 else ()
    layout = Layout(rgb=rgb, alpha=alpha, full_scale=full_scale)
    holes = _holes(mask, plane, treatment)
    denoiser = _denoiser(device)
    groups = plan_channels(denoiser, [plane], [holes], layout, treatment)
    result = restore_channels(denoiser, groups, plane, holes, layout).samples
    if result is plane:
        return array.copy()
    return result.reshape(array.shape)


def _holes(mask: ArrayLike | None, plane: Samples, treatment: Treatment) -> Mask | None:
    if mask is None:
        if treatment.noise == INPAINT and not np.isnan(plane).any():
            raise UsageError("inpaint needs a mask, or NaN where the image is missing")
        return None
    holes = np.atleast_3d(mask).astype(bool)
    if holes.shape not in (plane.shape, (*plane.shape[:2], 1)):
        raise UsageError(
            f"mask is {np.shape(mask)}, and must be {plane.shape[:2]} or {plane.shape}"
        )
    return np.broadcast_to(holes, plane.shape)


def _check(array: Samples, rgb: bool | None, full_scale: float | None) -> None:
    if array.dtype.kind not in "buif":
        raise UsageError(f"image must hold integers or floats, not {array.dtype}")
    if array.ndim not in (2, 3) or array.size == 0:
        raise UsageError(
            f"image must be (height, width) or (height, width, channels), not {array.shape}"
        )
    channels = np.atleast_3d(array).shape[2]
    if rgb and channels not in (3, 4):
        raise UsageError(f"rgb=True needs 3 or 4 channels on the last axis, not {array.shape}")
    if (
        rgb is None
        and array.ndim == 3
        and (channels > _MOST_CHANNELS or len(array) <= 4 < channels)
    ):
        raise UsageError(
            f"shape {array.shape} looks like a stack or channels first: move channels to the "
            "last axis, or pass rgb=False if they are there already"
        )
    if full_scale is not None and not 0 < full_scale < np.inf:
        raise UsageError(f"full_scale must be positive, not {full_scale}")


@cache
def _denoiser(device: str) -> Denoiser:
    return Denoiser(device)
