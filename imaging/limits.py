"""How large a page may be, and how far a whole file may expand. Both need only its headers."""

import math
from collections.abc import Sequence

from ..config.errors import ImageError
from .refusals import damaged, expands_too_far
from .source import Page

# More channels than this take as much memory as more pixels.
_CHANNELS_PER_PIXEL = 4
# Deflate packs at most 1,032 bytes into one, and a picture with any noise packs under 100.
_MOST_PIXELS_PER_BYTE = 2000
# Blank scans and masks pack further still, so any file may hold this many of the largest page.
_PAGES_ALWAYS_ALLOWED = 4


def check_limits(pages: Sequence[Page], file_size: int, max_megapixels: float) -> None:
    total = 0.0
    for page in pages:
        height, width, channels = page.shape
        if min(page.shape) < 1:
            raise damaged("its header gives it no pixels")
        megapixels = height * width * math.ceil(channels / _CHANNELS_PER_PIXEL) / 1e6
        if megapixels > max_megapixels:
            size = f"{width}x{height} is {megapixels:,.0f} megapixels"
            remedy = "Raise the max_megapixels setting if there is memory for it."
            raise ImageError(f"{size}, and the limit is {max_megapixels:g}", remedy)
        total += megapixels
    allowed = max(_PAGES_ALWAYS_ALLOWED * max_megapixels, _MOST_PIXELS_PER_BYTE * file_size / 1e6)
    if total > allowed:
        raise expands_too_far(
            f"{file_size:,} bytes declare {total:,.0f} megapixels, and may hold {allowed:,.0f}"
        )
