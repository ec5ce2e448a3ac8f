"""Where each page of an ImageJ, OME or tifffile stack lies along its axes."""

import math
from dataclasses import dataclass, field

import numpy as np
import tifffile
from tifffile import TiffPage, TiffPageSeries

from .refusals import truncated, unsupported
from .source import Axis, Position


@dataclass(frozen=True)
class Place:
    position: Position
    channel: int  # counted on through the file's series


@dataclass(frozen=True)
class Stacks:
    axes: tuple[Axis, ...] = ()
    places: dict[int, Place] = field(default_factory=dict)  # by index in the main chain


def unlisted_planes(tiff: tifffile.TiffFile, pages: list[TiffPage]) -> int:
    """ImageJ lists only the first plane of a stack of over 4 GB: how many follow it."""
    first = pages[0]
    count = imagej_planes(tiff)
    if count < 2 or len(pages) > 1 or not first.is_contiguous:
        return 0
    start = first.dataoffsets[0]
    size = tiff.filehandle.size
    # A plane that another program saved from a stack still has the stack's description.
    if first.offset > start or start + first.nbytes == size:
        return 0
    if start + count * first.nbytes > size:
        raise missing_planes()
    return count - 1


def imagej_planes(tiff: tifffile.TiffFile) -> int:
    """How many planes ImageJ expects, or 0 if the file does not say."""
    count = (tiff.imagej_metadata or {}).get("images")
    return count if isinstance(count, int) else 0


def missing_planes() -> Exception:
    return truncated("it has fewer planes than its description says")


def find_stacks(tiff: tifffile.TiffFile, chain: list[int], planes: int) -> Stacks:
    """`chain` has the main directories' offsets, and `planes` also counts the unlisted ones."""
    indices = {offset: index for index, offset in enumerate(chain)}
    axes: dict[Axis, None] = {}
    places = {}
    stacks: dict[tuple[int, ...], int] = {}
    first_channel = 0
    for number, series in enumerate(_series(tiff)):
        shape = series.shape[: series.ndim - series.keyframe.ndim]
        letters = series.axes[: len(shape)]
        for order, index in _page_indices(tiff, series, indices, math.prod(shape), planes).items():
            along = list(zip(letters, map(int, np.unravel_index(order, shape)), strict=True))
            named = dict(along)
            # Along any other axis, such as stage positions, pages are not neighbours.
            others = [step for letter, step in along if letter not in list(Axis)]
            position = Position(
                stack=stacks.setdefault((number, *others), len(stacks)),
                time=named.get(Axis.TIME, 0),
                depth=named.get(Axis.DEPTH, 0),
                channel=named.get(Axis.CHANNEL, 0),
            )
            places[index] = Place(position, first_channel + position.channel)
        lengths = dict(zip(letters, shape, strict=True))
        first_channel += lengths.get(Axis.CHANNEL, 1)
        axes |= {Axis(each): None for each in letters if each in list(Axis) and lengths[each] > 1}
    return Stacks(tuple(axes), places)


def _series(tiff: tifffile.TiffFile) -> list[TiffPageSeries]:
    """None if the description does not suit the pages, which are then treated as they come."""
    if not (tiff.is_ome or tiff.is_imagej or tiff.is_shaped):
        return []
    try:
        return list(tiff.series)
    except (ValueError, TypeError, LookupError, RuntimeError, AssertionError, ArithmeticError):
        return []


def _page_indices(
    tiff: tifffile.TiffFile,
    series: TiffPageSeries,
    indices: dict[int, int],
    count: int,
    planes: int,
) -> dict[int, int]:
    """From a plane's order in `series` to its index in the main chain."""
    if series.is_truncated:
        if not tiff.is_imagej:
            raise unsupported("a stack with a directory for its first page only")
        return {order: order for order in range(min(count, planes))}
    found = {}
    for order in range(min(count, len(series))):
        try:
            page = series[order]
        except IndexError:
            break
        if page is None:
            raise missing_planes()
        if not page.is_subifd:
            found[order] = indices.get(page.offset, page.index)
    return found
