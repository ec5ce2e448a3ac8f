"""A mask file says which samples of an image are missing: the white ones."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..config.errors import ImageError
from .exif import orientation
from .reading import read_page
from .source import Source

_REMEDY = "Give a mask of the image's size, white where it is missing."
# For each EXIF orientation: whether to flip the stored rows and columns, and then to transpose.
_TO_UPRIGHT = {2: (0, 1, 0), 3: (1, 1, 0), 4: (1, 0, 0), 5: (0, 0, 1)}
_TO_UPRIGHT |= {6: (1, 0, 1), 7: (1, 1, 1), 8: (0, 1, 1)}


class Masks:
    """One page for a whole stack, or one for each of its pages."""

    def __init__(self, mask: Source, image: Source) -> None:
        if len(mask.pages) not in (1, len(image.pages)):
            counts = f"the mask has {len(mask.pages)} pages and the image has {len(image.pages)}"
            raise ImageError(counts, "Give one page for all, or one for each.")
        self._mask, self._image = mask, image
        self._white = lru_cache(1)(self._read_white)  # every channel and page asks again
        self._turns = [orientation(source.metadata().exif) for source in (mask, image)]

    def of_page(self, index: int) -> NDArray[np.bool]:
        """In the shape of that page of the image."""
        page = self._image.pages[index]
        white = self._as_stored(self._white(index % len(self._mask.pages)), page.shape[:2])
        if white.shape[:2] != page.shape[:2]:
            mine, theirs = (f"{shape[1]}x{shape[0]}" for shape in (white.shape, page.shape))
            raise ImageError(f"the mask is {mine} and the image is {theirs}", _REMEDY)
        colours = [channel for channel in range(page.shape[2]) if channel not in page.alpha]
        missing, by_channel = np.zeros(page.shape, bool), white.shape[2] == len(colours)
        missing[..., colours] = white if by_channel else white.any(2, keepdims=True)
        return missing

    def _read_white(self, index: int) -> NDArray[np.bool]:
        page, samples = self._mask.pages[index], read_page(self._mask, index)
        colours = np.delete(samples, page.alpha, axis=2)
        top = colours.max()
        # Programs save masks as 0 and 1, too. In other bytes, dark grey is lossy compression.
        white = colours > (127 if samples.dtype == np.uint8 and top > 1 else top / 2)
        return white & (samples[..., page.alpha] > 0).all(2, keepdims=True)

    def _as_stored(self, white: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
        """An editor shows a photograph upright, so a mask painted over it is upright too."""
        (down, across, swap), (back_down, back_across, back_swap) = (
            _TO_UPRIGHT.get(turn, (0, 0, 0)) for turn in self._turns
        )
        turned = white[:: 1 - 2 * down, :: 1 - 2 * across]
        turned = turned.swapaxes(0, 1) if swap != back_swap else turned
        turned = turned[:: 1 - 2 * back_down, :: 1 - 2 * back_across]
        return turned if turned.shape[:2] == size else white
