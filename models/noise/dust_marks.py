"""Decides which of the changes that the dust network proposes are marks on the scan.

A missed speck can still be retouched, while a lost highlight may never be noticed. So whatever
could be part of the picture stays. Brightness here runs from 0 to 1.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

Plane = NDArray[np.float32]
Mask = NDArray[np.bool]
Box = tuple[slice, slice]

_FAINTEST_PEAK = 0.05  # of a mark's correction; the network changes grain by less
_PEAK_OVER_TEXTURE = 4  # busy areas, such as lace and jewellery, need a plainer mark
_FAINTEST_EDGE = 0.015  # a mark extends as far as its correction exceeds this
_DETAIL = 5  # the side of the square whose mean a pixel's detail is measured from
_TEXTURE = 17  # the side of the square over which detail is averaged
_LONGEST_POINT = 24  # pixels: a longer mark is no star and no highlight in an eye
_MOST_ELONGATED_POINT = 2.5
_NIGHT = 0.22  # darker ground around a light point may be sky
_LEAST_NIGHT = 0.3  # of a picture; with less that is dark, it is a coat or a shadow
_SKY_REACH = 32
_HALO = 2  # pixels around a highlight's core that belong to it
_EYE_REACH = 3  # in highlights: how far off the iris has ended
_IRIS_CONTRAST = 0.08  # by which skin or the white of an eye is brighter than its iris, at least
_BRIGHTEST_IRIS = 0.4
_LIGHTER_SIDES = 3  # of four; an eyebrow or a shadow may darken one
_LONGEST_DETAIL = 64  # pixels: a longer mark is no letter, and is bound to pass something alike
_NEIGHBOURHOOD = (10, 20)  # how far around a mark to look: its own length, within these limits
_ALIKE_CONTRAST = 0.75  # of a mark's, from which a pixel near it has much the same shade
_ALIKE_SHARE = 0.02  # of those pixels: less than one letter beside it would cover
_BEAD_SIDE = 5  # of the square in which a bead is the strongest change
_WIDEST_SPACING = 40  # pixels between beads or buttons; dust lines up by chance farther apart
_UNEVEN_SPACING = 0.25  # of the spacing: how far a bead may lie from the middle of its neighbours
_GAP = 0.75  # of the change at a bead, at most, between it and the next. A crack has no gaps


def find_marks(repaired: Plane, correction: Plane) -> Mask:
    """Where the picture's brightness should become `repaired`, which is `correction` away."""
    detail = np.abs(repaired - ndimage.uniform_filter(repaired, _DETAIL))
    texture = ndimage.uniform_filter(detail, _TEXTURE)
    has_night = bool(np.mean(repaired < _NIGHT) > _LEAST_NIGHT)
    marks = np.zeros(repaired.shape, bool)
    # Light and dark are kept apart, so that an eyelash does not take a highlight with it.
    for is_light, strength in ((True, -correction), (False, correction)):
        labels = np.zeros(repaired.shape, np.int32)
        ndimage.label(strength > _FAINTEST_EDGE + texture / 2, np.ones((3, 3)), output=labels)
        boxes = ndimage.find_objects(labels)
        is_mark = np.zeros(len(boxes) + 1, bool)
        for label in np.unique(labels[strength > _FAINTEST_PEAK + _PEAK_OVER_TEXTURE * texture]):
            box = boxes[label - 1]
            is_star = (
                is_light and has_night and _is_point(box) and _lies_in_night_sky(repaired, box)
            )
            is_mark[label] = not (is_star or _resembles_its_neighbours(repaired, correction, box))
        is_mark &= ~_are_strung(strength, labels, len(is_mark))
        marks |= is_mark[labels]
    marks = ndimage.binary_dilation(marks).astype(bool)
    for box in _highlights_in_eyes(repaired, np.where(marks, -correction, 0)):
        marks[_widened(box, _HALO)] = False
    return marks


def _highlights_in_eyes(repaired: Plane, strength: Plane) -> list[Box]:
    """Found by their cores, since their rims may touch a crack or the white of the eye."""
    nearby_peak = ndimage.maximum_filter(strength, _TEXTURE)
    cores = np.zeros(repaired.shape, np.int32)
    ndimage.label((strength > nearby_peak / 2) & (strength > _FAINTEST_PEAK), output=cores)
    boxes = ndimage.find_objects(cores)
    return [box for box in boxes if _is_point(box) and _lies_in_iris(repaired, box)]


def _are_strung(strength: Plane, labels: NDArray[np.int32], count: int) -> Mask:
    """For each label, whether most of its peaks lie in an even row, as pearls or stitches do."""
    is_peak = (strength > _FAINTEST_PEAK) & (labels > 0)
    is_peak &= strength == ndimage.maximum_filter(strength, _BEAD_SIDE)
    peaks = np.argwhere(is_peak)
    if len(peaks) < 3:
        return np.zeros(count, bool)
    distances, nearest = map(np.asarray, KDTree(peaks).query(peaks, k=3))
    _, first, second = nearest.T
    spacing = distances[:, 2]
    off_middle = np.linalg.norm((peaks[first] + peaks[second]) / 2 - peaks, axis=1)
    is_between = (spacing < _WIDEST_SPACING) & (off_middle < _UNEVEN_SPACING * spacing)
    for neighbour in (first, second):
        halfway = ndimage.map_coordinates(strength, (peaks + peaks[neighbour]).T / 2, order=1)
        is_between &= halfway < _GAP * strength[is_peak]
    is_between &= is_between[first] | is_between[second]  # three specks line up too often
    is_bead = is_between.copy()
    is_bead[first[is_between]] = True
    is_bead[second[is_between]] = True
    beads = np.bincount(labels[is_peak], is_bead, count)
    return 2 * beads > np.bincount(labels[is_peak], minlength=count)


def _resembles_its_neighbours(repaired: Plane, correction: Plane, box: Box) -> bool:
    """Whether the network kept things of the same shade beside it, as in a word or a brooch."""
    changes = correction[box]
    if max(changes.shape) > _LONGEST_DETAIL:
        return False
    around = _widened(box, int(np.clip(max(changes.shape), *_NEIGHBOURHOOD)))
    kept = repaired[around]
    ground = np.median(kept)
    is_core = np.abs(changes) >= np.abs(changes).max() / 2
    contrast = np.median((repaired[box] - changes)[is_core]) - ground
    is_alike = (kept - ground) * np.sign(contrast) > _ALIKE_CONTRAST * abs(contrast)
    return bool(is_alike.mean() > _ALIKE_SHARE)


def _is_point(box: Box) -> bool:
    shortest, longest = sorted(side.stop - side.start for side in box)
    return longest <= min(_LONGEST_POINT, _MOST_ELONGATED_POINT * shortest)


def _lies_in_night_sky(repaired: Plane, box: Box) -> bool:
    """The median ignores other stars, and a skyline on one side."""
    return bool(np.median(repaired[_widened(box, _SKY_REACH)]) < _NIGHT)


def _lies_in_iris(repaired: Plane, box: Box) -> bool:
    """Whether its ground is a dark spot, with something lighter on nearly every side."""
    ground = float(np.quantile(repaired[_widened(box, 1)], 0.25))
    if ground > _BRIGHTEST_IRIS:
        return False
    rows, columns = box
    far_rows, far_columns = _widened(box, _EYE_REACH * max(repaired[box].shape) + _HALO)
    sides = [
        repaired[far_rows.start : rows.start, columns].mean(1),
        repaired[rows.stop : far_rows.stop, columns].mean(1),
        repaired[rows, far_columns.start : columns.start].mean(0),
        repaired[rows, columns.stop : far_columns.stop].mean(0),
    ]
    lighter = [side.size and np.quantile(side, 0.75) > ground + _IRIS_CONTRAST for side in sides]
    return sum(lighter) >= _LIGHTER_SIDES


def _widened(box: Box, margin: int) -> Box:
    rows, columns = box
    return (
        slice(max(0, rows.start - margin), rows.stop + margin),
        slice(max(0, columns.start - margin), columns.stop + margin),
    )
