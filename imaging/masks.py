"""A mask file says which samples of an image are missing: the white ones."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..config.errors import ImageError
from .exif import orientation
from .reading import read_page
from .source import Source

Mask = NDArray[np.bool]


@dataclass(frozen=True, kw_only=True)
class _Turn:
    """From stored to upright: flip the axes named, and then transpose."""

    flips: tuple[int, ...] = ()
    transposes: bool = False

    def apply(self, mask: Mask) -> Mask:
        mask = np.flip(mask, self.flips)
        if self.transposes:
            return mask.swapaxes(0, 1)
        return mask

    def undo(self, mask: Mask) -> Mask:
        if self.transposes:
            mask = mask.swapaxes(0, 1)
        return np.flip(mask, self.flips)


_TURNS_BY_ORIENTATION = {
    1: _Turn(),
    2: _Turn(flips=(1,)),
    3: _Turn(flips=(0, 1)),
    4: _Turn(flips=(0,)),
    5: _Turn(transposes=True),
    6: _Turn(flips=(0,), transposes=True),
    7: _Turn(flips=(0, 1), transposes=True),
    8: _Turn(flips=(1,), transposes=True),
}


class Masks:
    """One page for a whole stack, or one for each of its pages."""

    def __init__(self, mask: Source, image: Source) -> None:
        if len(mask.pages) not in (1, len(image.pages)):
            counts = f"the mask has {len(mask.pages)} pages and the image has {len(image.pages)}"
            raise ImageError(counts, "Give one page for all, or one for each.")
        self._mask = mask
        self._image = image
        self._white = lru_cache(1)(self._read_white)  # every channel and page asks again
        self._mask_turn = _TURNS_BY_ORIENTATION[orientation(mask.metadata().exif)]
        self._image_turn = _TURNS_BY_ORIENTATION[orientation(image.metadata().exif)]

    def of_page(self, index: int) -> Mask:
        """In the shape of that page of the image."""
        page = self._image.pages[index]
        height, width, channels = page.shape
        white = self._as_stored(self._white(index % len(self._mask.pages)), (height, width))
        if white.shape[:2] != (height, width):
            raise ImageError(
                f"the mask is {white.shape[1]}x{white.shape[0]} and the image is {width}x{height}",
                "Give a mask of the image's size, white where it is missing.",
            )
        colours = [channel for channel in range(channels) if channel not in page.alpha]
        if white.shape[2] != len(colours):
            white = white.any(2, keepdims=True)
        missing = np.zeros(page.shape, bool)
        missing[..., colours] = white
        return missing

    def _read_white(self, index: int) -> Mask:
        page = self._mask.pages[index]
        samples = read_page(self._mask, index)
        colours = np.delete(samples, page.alpha, axis=2)
        brightest = colours.max()
        threshold = brightest / 2
        # Programs save masks as 0 and 1, too. In other bytes, dark grey is lossy compression.
        if samples.dtype == np.uint8 and brightest > 1:
            threshold = 127
        is_visible = (samples[..., page.alpha] > 0).all(2, keepdims=True)
        return (colours > threshold) & is_visible

    def _as_stored(self, white: Mask, size: tuple[int, int]) -> Mask:
        """An editor shows a photograph upright, so a mask painted over it is upright too."""
        turned = self._image_turn.undo(self._mask_turn.apply(white))
        if turned.shape[:2] == size:
            return turned
        return white
