"""Chooses the pages from which a whole stack's noise is measured."""

from collections.abc import Callable

import numpy as np

from ..imaging.source import Page, Samples

_PARTS = 3  # a stack's start, middle and end


def typical_planes(
    page: Page, indices: list[int], read: Callable[[int], Samples]
) -> dict[int, Samples]:
    """One from each part of the pages like `page`, but no blank one, which shows no noise.

    Deep samples have no set range, so their brightest page is among them.
    """
    found = {}
    if len(indices) > _PARTS and page.dtype.itemsize > 1:
        brightest = max(indices, key=lambda index: _brightness(read(index)))
        found[brightest] = read(brightest)
    for part in np.array_split(indices, _PARTS):
        from_the_middle = np.roll(part, -(len(part) // 2)).tolist()
        for index in from_the_middle:
            plane = read(index)
            if (plane != plane.flat[0]).any():
                found[index] = plane
                break
    return found or {indices[0]: read(indices[0])}


def _brightness(plane: Samples) -> float:
    return float(np.percentile(np.nan_to_num(plane[::4, ::4], posinf=0, neginf=0), 99))
