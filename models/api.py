"""The one-call interface for Python programs."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ..config.errors import UsageError
from ..config.treatment import AUTO, ENGINES, Treatment
from .denoiser import Denoiser, channel_groups
from .window import Samples

_MOST_CHANNELS = 64


def denoise(
    image: ArrayLike,
    noise: str = AUTO,
    *,
    engine: str = ENGINES[0],
    sigma: float | None = None,
    strength: float = 1.0,
    rgb: bool | None = None,
    full_scale: float | None = None,
    device: str = "auto",
) -> Samples:
    """Return a denoised copy of `image`, with its shape, type and units.

    Args:
        image: (height, width) or (height, width, channels), of integers or floats in any range.
            NaN stays NaN and does not spread. Float results are not clipped.
        noise: `awg`, `jpeg`, `stripe`, `salt-pepper`, `poisson`, `camera`, or `auto` to detect it.
        engine: `pyramid`.
        sigma: The level of `awg` noise on a 0-255 scale. Estimated by default.
        strength: The share of the noise to remove, from 0 to 1.
        rgb: Whether the channels are RGB or RGBA; alpha is then kept exactly. True by default for
            three or four channels. Otherwise each channel is denoised alone.
        full_scale: The value of white, which `sigma` is relative to. Inferred by default.
        device: `auto`, `cpu`, `cuda` or `cuda:N`. Models stay loaded between calls.

    Raises:
        UsageError: A `ValueError` that says which argument to change.
    """
    treatment = Treatment(noise, engine, sigma, strength)
    array = np.asarray(image)
    _check(array, rgb, full_scale)
    plane = np.atleast_3d(array)
    channels = plane.shape[2]
    rgb = channels in (3, 4) if rgb is None else rgb
    denoiser, result = _denoiser(device), plane.copy()
    for group in channel_groups(channels, rgb=rgb, alpha=[3] if rgb else []):
        plan = denoiser.plan([plane[..., group]], treatment, full_scale=full_scale)
        result[..., group] = denoiser.apply(plan, plane[..., group]).samples
    return result.reshape(array.shape)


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
