"""Which of two noisy images a clean one shows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...config.errors import ImageError
from ...imaging.reading import open_image, read_page

_CELLS = 16  # a side: each averages enough pixels to be nearly free of noise
_CLEAR_LEAD = 0.1  # in correlation; two shots of one scene differ by less


class _Sketch(NamedTuple):
    size: tuple[int, ...]
    cells: NDArray[np.float64]  # of zero mean and unit length


def is_clearly_of(clean: Path, this: Path, other: Path, max_megapixels: float) -> bool:
    """Whether `clean` shows `this` image rather than the `other`. False in any doubt."""
    try:
        sketch, *rivals = (_sketch(path, max_megapixels) for path in (clean, this, other))
    except (ImageError, FileNotFoundError):
        return False
    ours, theirs = (
        float(sketch.cells @ each.cells) if each.size == sketch.size else 0 for each in rivals
    )
    return ours > max(0.5, theirs + _CLEAR_LEAD)


def _sketch(path: Path, max_megapixels: float) -> _Sketch:
    with open_image(path, max_megapixels) as source:
        page = read_page(source, 0)
    bands = np.array_split(page, min(_CELLS, page.shape[0]))
    cells = np.array(
        [
            np.nan_to_num(cell, posinf=0, neginf=0).mean(dtype=np.float64)
            for band in bands
            for cell in np.array_split(band, min(_CELLS, page.shape[1]), axis=1)
        ]
    )
    cells -= cells.mean()
    return _Sketch(page.shape[:2], cells / (np.linalg.norm(cells) or 1))
