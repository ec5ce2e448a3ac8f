"""Decodes a JPEG stream, and refuses one whose pixels libjpeg had to invent."""

import imagecodecs
import numpy as np
import simplejpeg

from .jpeg_segments import END
from .refusals import damaged
from .source import Samples

_COLOUR_SPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}
# libjpeg fills in what it cannot read and only warns. These warnings mean invented pixels.
_LOST_PIXELS = ("premature end", "bad huffman code", "bad arithmetic code", "instead of rst")
# Bytes that decode to something, and hold no marker.
_FILLER = bytes(range(1, 255))


def decode_jpeg(stream: bytes, channels: int, *, arithmetic: bool) -> Samples:
    """`stream` ends with its end marker. CMYK comes back inverted, as it is stored."""
    try:
        # Always at full size: libjpeg cannot scale lossless JPEG, and overruns a smaller buffer.
        return simplejpeg.decode_jpeg(stream, _COLOUR_SPACES[channels])
    except ValueError as warning:
        if any(sign in str(warning).lower() for sign in _LOST_PIXELS):
            raise damaged(warning) from warning
    # simplejpeg stops at its first warning, and knows neither deep samples nor odd subsampling.
    # Arithmetic coding may leave out its last bytes, so there an early end proves nothing.
    if not arithmetic:
        refuse_short_scan(stream.removesuffix(END))
    return imagecodecs.jpeg8_decode(stream)


def refuse_short_scan(unended: bytes, tables: bytes | None = None) -> None:
    """Bytes that follow a whole scan are ignored. Bytes that follow a short one become pixels."""
    plain = imagecodecs.jpeg8_decode(unended + END, tables=tables)
    filled = imagecodecs.jpeg8_decode(unended + _FILLER + END, tables=tables)
    if not np.array_equal(plain, filled):
        raise damaged("its JPEG data ends before its last pixels")
