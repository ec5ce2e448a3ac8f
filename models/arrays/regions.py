"""Tells a picture from the borders, padding and legends around it, which have no noise.

The flattest parts of an image are where noise is measured, so these would hide it.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .cells import CELL, Cells, grey, is_flat, twist_of_squares
from .filters import in_bands

Region = tuple[slice, slice]  # rows and columns
EVERYTHING: Region = np.s_[:, :]

_LEAST_SIDE = 48  # of a region: smaller ones hold too few blocks to measure
_LEAST_NOISELESS = 0.02  # a smaller share of the cells misleads no estimator
# The noisy rectangle of a turned or round picture holds half of it or more. Where it holds less
# than this, flat areas are part of the picture itself, as in text or heavy JPEG.
_LEAST_COVERED = 0.35
_GRID = 64  # the rectangle is sought on a grid of at most this side
_CALMER_MARGIN = 0.7  # a margin's busiest cells are calmer than this times the picture's calmest
_SKEW = 0.03  # of the picture's size: how far a margin may reach into it on a crooked scan
_FLAT_SIDE = 11  # an exactly flat square of this side is no accident of noise or of JPEG's blocks


def picture_region(image: Tensor) -> Region:
    """The rectangle of an image in which its noise is to be measured."""
    region = without_even_lines(image)
    cells = Cells.of(image[..., region[0], region[1]])
    inner = _without_noiseless_areas(cells) or _without_calm_margins(cells)
    if inner is None:
        return region
    rows, columns = (
        slice((outer.start or 0) + CELL * part.start, (outer.start or 0) + CELL * part.stop)
        for outer, part in zip(region, inner, strict=True)
    )
    return rows, columns


def noiseless_pixels(image: Tensor, picture: Tensor) -> Tensor:
    """(1, 1, height, width): padding and legends, outside of or within the `picture`."""
    shades = grey(image)
    flat = in_bands(_in_flat_squares, shades, reach=2 * _FLAT_SIDE, dtype=torch.bool)
    # Padding of a value that the picture never has is known in its narrowest corners, too.
    in_picture = grey(picture)
    for value in shades.aminmax():
        if not in_picture.amin() <= value <= in_picture.amax():
            padding = shades == value
            if (padding & flat).any():
                flat |= padding
    return flat


def _in_flat_squares(shades: Tensor) -> Tensor:
    if min(shades.shape[2:]) <= _FLAT_SIDE:
        return torch.zeros_like(shades, dtype=torch.bool)
    rough = ~is_flat(twist_of_squares(shades, step=1), shades[..., 1:, 1:])
    flat_corners = ~_any_within(rough, _FLAT_SIDE - 1)
    return _any_within(F.pad(flat_corners, [_FLAT_SIDE - 1] * 4), _FLAT_SIDE)


def _any_within(mask: Tensor, side: int) -> Tensor:
    """For each square of this side that fits, whether any of it is set."""
    for dim in (2, 3):
        covered = 1
        while covered < side:
            shift = min(covered, side - covered)
            length = mask.shape[dim] - shift
            mask = mask.narrow(dim, 0, length) | mask.narrow(dim, shift, length)
            covered += shift
    return mask


def without_even_lines(image: Tensor) -> Region:
    """Without the rows and columns of one colour at the image's edges."""
    shades = image[0, 0]
    edges = (shades[0], shades[-1], shades[:, 0], shades[:, -1])
    if not any(edge.amax() == edge.amin() for edge in edges):
        return EVERYTHING
    rows = _span_of(image[0].amax(2).ne(image[0].amin(2)).any(0))
    if rows is None:
        return EVERYTHING
    between = image[0, :, rows]
    columns = _span_of(between.amax(1).ne(between.amin(1)).any(0))
    if columns is None or min(_length(rows), _length(columns)) < _LEAST_SIDE:
        return EVERYTHING
    return rows, columns


def _without_noiseless_areas(cells: Cells) -> Region | None:
    """In cells: the largest rectangle that has noise everywhere."""
    if cells.noiseless.float().mean() < _LEAST_NOISELESS:
        return None
    # A lone flat cell is chance, or a highlight. Beside a flat area, cells are partly flat.
    flat = cells.noiseless[None, None]
    areas = F.pad(~_any_within(~flat, 2), [2] * 4)
    blocked = _any_within(areas, 4)[0].float()
    pooling = 1 + max(blocked.shape) // (_GRID + 1)
    if not blocked.any() or min(blocked.shape[1:]) < pooling:
        return None
    rows, columns = _largest_rectangle(F.max_pool2d(blocked, pooling)[0].numpy() == 0)
    height = pooling * _length(rows)
    width = pooling * _length(columns)
    is_small = CELL * min(height, width) < _LEAST_SIDE
    if is_small or height * width < _LEAST_COVERED * (~cells.noiseless).sum():
        return None
    return scaled(rows, pooling), scaled(columns, pooling)


def _without_calm_margins(cells: Cells) -> Region | None:
    """In cells: inside paper or bars on opposite sides that have less noise of their own."""
    height, width = cells.deviation.shape
    if min(height, width) * CELL < 2 * _LEAST_SIDE:
        return None
    middle = cells.deviation[height // 4 : -(height // 4), width // 4 : -(width // 4)]
    busy = cells.deviation > _CALMER_MARGIN * middle.flatten().quantile(0.1)
    spans = []
    for dim, extent in ((1, height), (0, width)):
        span = _span_of(busy.float().mean(dim) > 0.1)
        if span is None or span.start == 0 or span.stop == extent:
            spans.append(slice(0, extent))
            continue
        inset = 1 + int(_SKEW * _length(span))
        spans.append(slice(span.start + inset, span.stop - inset))
    rows, columns = spans
    is_whole = (_length(rows), _length(columns)) == (height, width)
    if is_whole or CELL * min(_length(rows), _length(columns)) < _LEAST_SIDE:
        return None
    return rows, columns


def _largest_rectangle(free: np.ndarray) -> Region:
    """Row by row, each cell keeps the tallest free rectangle above it, at its full width."""
    count = free.shape[1]
    columns = np.arange(count)
    height = np.zeros(count, int)
    left = np.zeros(count, int)
    right = np.full(count, count)
    best_area = 0
    best = np.s_[0:0, 0:0]
    for row, is_free in enumerate(free):
        run_start = np.maximum.accumulate(np.where(is_free, 0, columns + 1))
        run_stop = np.minimum.accumulate(np.where(is_free, count, columns)[::-1])[::-1]
        height = np.where(is_free, height + 1, 0)
        left = np.where(is_free, np.maximum(left, run_start), 0)
        right = np.where(is_free, np.minimum(right, run_stop), count)
        areas = height * (right - left)
        at = areas.argmax()
        if areas[at] > best_area:
            best_area = areas[at]
            best = np.s_[row + 1 - int(height[at]) : row + 1, int(left[at]) : int(right[at])]
    return best


def _span_of(mask: Tensor) -> slice | None:
    """From the first that is set to the last."""
    places = mask.nonzero().flatten()
    if len(places) == 0:
        return None
    return slice(int(places[0]), int(places[-1]) + 1)


def _length(span: slice) -> int:
    return span.stop - span.start


def scaled(span: slice, factor: int) -> slice:
    return slice(span.start * factor, span.stop * factor)
