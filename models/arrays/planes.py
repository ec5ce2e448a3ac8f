"""Turns a plane of samples into the float image that an engine takes, and back.

A plane is an array of (height, width, channels), in a file's own type and units. An image is a
float tensor of (1, channels, height, width), in the units of a window.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .filters import fill_holes
from .window import Samples, Window

Mask = NDArray[np.bool]
SMALLEST = 16  # the side of an image: two of the blocks that estimators read
FEW_MISSING = 0.02  # a share of the samples that changes no statistic
_NO_DATA_FLOAT = np.float32(9e36)  # rasters mark gaps with the largest floats, even without a tag
_QUICK_LOOK = 16  # a test that nearly always fails tries one pixel in this many first


class Prepared(NamedTuple):
    """A plane in which every sample is a number, and which of them are not the picture's own."""

    samples: Samples
    missing: Mask | None

    def part(self, region: tuple[slice, slice]) -> "Prepared":
        return Prepared(
            self.samples[region], None if self.missing is None else self.missing[region]
        )


def prepare_plane(
    plane: Samples, no_data: float | None, mask: Mask | None, *, collapse: bool
) -> Prepared:
    """With `collapse` and no mask, grey that is stored as RGB becomes one channel."""
    if mask is not None:
        mask = np.broadcast_to(mask, plane.shape)
    elif collapse:
        plane = collapse_grey_rgb(plane)
    return Prepared(*split_missing(plane, no_data, mask))


def collapse_grey_rgb(plane: Samples) -> Samples:
    """One channel of a grey picture stored as RGB, whose noise no colour model expects."""
    for view in (plane[::_QUICK_LOOK, ::_QUICK_LOOK], plane):
        if not (view[..., 1:] == view[..., :1]).all():
            return plane
    return plane[..., :1]


def is_blank(image: Tensor) -> bool:
    views = (image[..., ::_QUICK_LOOK, ::_QUICK_LOOK], image)
    return all((view == image[..., :1, :1]).all() for view in views)


def grey_or_rgb_parts(image: Tensor) -> list[Tensor]:
    """The image itself if it has three channels, and otherwise each channel."""
    if image.shape[1] == 3:
        return [image]
    return list(image.split(1, dim=1))


def split_missing(
    plane: Samples, no_data: float | None, mask: Mask | None = None
) -> tuple[Samples, Mask | None]:
    """The plane with a typical value for NaN, infinite, no-data and masked samples, and those."""
    missing = mask
    if plane.dtype.kind == "f":
        missing = union(missing, ~(np.abs(plane) < _NO_DATA_FLOAT))
    if no_data is not None:
        missing = union(missing, plane == no_data)
    if missing is None or not missing.any():
        return plane, None
    step = 1 + len(plane) // 256
    valid = plane[::step][~missing[::step]]
    if valid.size == 0:
        valid = plane[~missing]
    typical = np.median(valid) if valid.size else 0
    return np.where(missing, plane.dtype.type(typical), plane), missing


def union(first: Mask | None, second: Mask) -> Mask:
    return second if first is None else first | second


def as_image(
    samples: Samples, window: Window, missing: Mask | None = None, *, fill: bool = True
) -> Tensor:
    """Missing samples are filled from their neighbours, or else NaN. A tiny plane is mirrored."""
    unit = window.normalise(samples)
    if missing is not None and fill:
        unit = as_plane(fill_holes(as_batch(unit), as_batch(missing)), samples)
    elif missing is not None:
        unit[missing] = np.nan
    if min(unit.shape[:2]) < SMALLEST:
        lacking = [(0, max(0, SMALLEST - extent)) for extent in unit.shape[:2]]
        unit = np.pad(unit, [*lacking, (0, 0)], "symmetric")
    return as_batch(unit)


def as_batch(plane: Samples) -> Tensor:
    """The plane's own samples as a tensor of (1, channels, height, width)."""
    return torch.from_numpy(np.require(plane, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)


def as_plane(image: Tensor, like: Samples) -> Samples:
    """An image's samples, cut to the height and width of `like`."""
    return image[0, :, : like.shape[0], : like.shape[1]].permute(1, 2, 0).numpy()
