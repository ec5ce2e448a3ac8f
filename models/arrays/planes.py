"""Turns a plane of samples into the float image that an engine takes, and back."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ..noise.blocks import SIDE
from ..noise.filters import fill_holes
from .window import Samples, Window

Mask = NDArray[np.bool]
SMALLEST = 2 * SIDE
FEW_MISSING = 0.02  # a share of the samples that changes no statistic


def simplest(plane: Samples) -> Samples:
    """One channel of a grey picture stored as RGB, whose noise no colour model expects."""
    for view in (plane[::16, ::16], plane):
        if not (view[..., 1:] == view[..., :1]).all():
            return plane
    return plane[..., :1]


def is_blank(image: Tensor) -> bool:
    return all((view == image[..., :1, :1]).all() for view in (image[..., ::16, ::16], image))


def split_missing(
    plane: Samples, no_data: float | None, mask: Mask | None = None
) -> tuple[Samples, Mask | None]:
    """The plane with a typical value for NaN, infinite, no-data and masked samples, and those."""
    missing = mask
    if plane.dtype.kind == "f":  # rasters also mark gaps with the largest floats, without a tag
        missing = ~(np.abs(plane) < np.float32(9e36)) | (False if mask is None else mask)
    if no_data is not None:
        missing = plane == no_data if missing is None else missing | (plane == no_data)
    if missing is None or not missing.any():
        return plane, None
    step = 1 + len(plane) // 256
    valid = plane[::step][~missing[::step]]
    valid = valid if valid.size else plane[~missing]
    typical = np.median(valid) if valid.size else 0
    return np.where(missing, plane.dtype.type(typical), plane), missing


def specimens(samples: Samples, missing: Mask | None, window: Window) -> list[Tensor]:
    """Grey or RGB images to judge a plane's noise by. Gaps would pass for noise, or hide it."""
    samples, missing = _overview(samples), None if missing is None else _overview(missing)
    if missing is None or missing.mean() < FEW_MISSING:
        image = as_image(samples, window)
    else:
        part = _least_missing(missing)
        image = as_image(samples[part], window, missing[part])
    return [image] if image.shape[1] == 3 else list(image.split(1, dim=1))


def _least_missing(missing: Mask) -> tuple[slice, slice]:
    """The largest square of cells that have hardly more gaps than the best ones."""
    share = F.avg_pool2d(_as_batch(missing).float().mean(1), SMALLEST, ceil_mode=True)
    bad, cells = (share > 0.1 + 1.3 * share.quantile(0.02)).float(), 1
    if not bad.any():
        return np.s_[:, :]
    while min(bad.shape[1:]) > 1 and not (wider := F.max_pool2d(bad, 2, 1)).all():
        bad, cells = wider, cells + 1
    top, left = divmod(int(bad.argmin()), bad.shape[2])
    return np.s_[
        top * SMALLEST : (top + cells) * SMALLEST, left * SMALLEST : (left + cells) * SMALLEST
    ]


def _overview(plane: Samples) -> Samples:
    """At most 8 bands of 256 pixels along each axis: enough to judge, whatever the size."""
    for axis in (0, 1):
        if plane.shape[axis] > 2048:
            # Whole multiples of 16 apart, so that a JPEG grid runs on across the joins.
            starts = np.arange(8) * ((plane.shape[axis] - 256) // (7 * 16) * 16)
            plane = plane.take((starts[:, None] + np.arange(256)).ravel(), axis)
    return plane


def as_image(
    samples: Samples, window: Window, missing: Mask | None = None, *, fill: bool = True
) -> Tensor:
    """Missing samples are filled from their neighbours, or else NaN."""
    unit = window.normalise(samples)
    if missing is not None and fill:
        unit = as_plane(fill_holes(_as_batch(unit), _as_batch(missing)), samples)
    elif missing is not None:
        unit[missing] = np.nan
    if min(unit.shape[:2]) < SMALLEST:
        lacking = [(0, max(0, SMALLEST - extent)) for extent in unit.shape[:2]]
        unit = np.pad(unit, [*lacking, (0, 0)], "symmetric")
    return _as_batch(unit)


def _as_batch(plane: Samples) -> Tensor:
    return torch.from_numpy(np.require(plane, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)


def as_plane(image: Tensor, like: Samples) -> Samples:
    return image[0, :, : like.shape[0], : like.shape[1]].permute(1, 2, 0).numpy()
