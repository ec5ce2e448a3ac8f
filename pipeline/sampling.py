"""Chooses the pages by which a whole stack is judged."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from ..imaging.source import Page, Samples

_PAGES_JUDGED = 3


def typical_planes(
    page: Page, indices: list[int], read: Callable[[int], Samples]
) -> dict[int, Samples]:
    """One from each third of the pages like `page`, but no blank one, which shows no noise.

    Deep samples have no set range, so their brightest page is among them.
    """
    found = {}
    if len(indices) > _PAGES_JUDGED and page.dtype.itemsize > 1:
        brightest = max(indices, key=lambda index: _brightness(read(index)))
        found[brightest] = read(brightest)
    for part in filter(len, np.array_split(indices, _PAGES_JUDGED)):
        planes = ((i, read(i)) for i in np.roll(part, -(len(part) // 2)).tolist())
        found.update(islice(((i, p) for i, p in planes if (p != p.flat[0]).any()), 1))
    return found or {indices[0]: read(indices[0])}


def _brightness(plane: Samples) -> float:
    return float(np.percentile(np.nan_to_num(plane[::4, ::4], posinf=0, neginf=0), 99))
