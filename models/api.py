"""The one-call interface for Python programs."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ParamSpec

import numpy as np
from numpy.typing import ArrayLike

from ..config.engines import DEFAULT_ENGINE
from ..config.errors import UsageError
from ..config.noises import AUTO, INPAINT
from ..config.treatment import Treatment
from .arrays.planes import Mask
from .arrays.quality import SquaredError
from .arrays.window import Samples
from .channels import Group, Layout, plan_channels, restore_channels
from .denoiser import Denoiser
from .plan import Facts
from .summary import main_noise, mean_of, reasons_for_review

P = ParamSpec("P")

_MOST_CHANNELS = 64  # a last axis that is longer is more likely a width


@dataclass(frozen=True, kw_only=True)
class Result:
    image: Samples
    noise: str  # the type that was removed first, or `none`
    level: float | None  # its standard deviation, in the image's own units
    psnr: float | None  # estimated, in dB, where that has been validated
    review: list[str]  # why a person should look at the result; usually empty


def restore(
    image: ArrayLike,
    noise: str = AUTO,
    *,
    engine: str = DEFAULT_ENGINE,
    sigma: float | None = None,
    level: float | None = None,
    gain: float | None = None,
    read_noise: float | None = None,
    offset: float | None = None,
    direction: str = "auto",
    strength: float = 1.0,
    rgb: bool | None = None,
    mask: ArrayLike | None = None,
    model: str | Path | None = None,
    full_scale: float | None = None,
    device: str = "auto",
) -> Result:
    """Denoise a copy of `image`, which keeps its shape, type and units.

    Args:
        image: (height, width) or (height, width, channels), of integers or floats in any range.
            NaN stays NaN and does not spread, except in `inpaint`. Floats are not clipped.
        noise: `awg`, `jpeg`, `stripe`, `streak`, `dust`, `salt-pepper`, `poisson` or `camera`; a
            chain such as `salt-pepper,poisson`; `inpaint` to fill NaN and `mask`; or `auto`.
        engine: `pyramid`, `mlp`, `bm-mlp` or `bpfa`.
        sigma: The level of `awg` noise on a 0-255 scale. Estimated by default.
        level: The standard deviation of `awg` or `poisson` noise, in the image's own units.
        gain: Of a known detector: the image's units for each photon. It implies `poisson`.
        read_noise: That detector's standard deviation with no light.
        offset: Its value with no light.
        direction: `rows` or `columns`, along which stripes or streaks run. Found by default.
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
    treatment = Treatment(
        noise,
        engine,
        sigma=sigma,
        strength=strength,
        model=Path(model) if model else None,
        level=level,
        gain=gain,
        read_noise=read_noise,
        offset=offset,
        direction=direction,
    )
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
    samples, facts = restore_channels(denoiser, groups, plane, holes, layout)
    plans = [group.plan for group in groups]
    return Result(
        image=array.copy() if samples is plane else samples.reshape(array.shape),
        noise=main_noise(plans),
        level=mean_of([each.level for each in facts]),
        psnr=_estimated_psnr(groups, facts),
        review=reasons_for_review(plans, facts),
    )


def _image_only(function: Callable[P, Result]) -> Callable[P, Samples]:
    def denoise(*arguments: P.args, **options: P.kwargs) -> Samples:
        return function(*arguments, **options).image

    denoise.__doc__ = function.__doc__
    denoise.__qualname__ = denoise.__name__
    signature = inspect.signature(function).replace(return_annotation=Samples)
    denoise.__signature__ = signature  # pyright: ignore[reportFunctionMemberAccess]
    return denoise


denoise = _image_only(restore)


def _estimated_psnr(groups: list[Group], facts: list[Facts]) -> float | None:
    error = SquaredError()
    for (channels, _), found in zip(groups, facts, strict=True):
        if found.errors is None:
            return None
        error.add_estimate(found.errors.after, channels.stop - channels.start)
    return error.psnr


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
