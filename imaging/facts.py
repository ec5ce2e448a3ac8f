"""What a file says of how its picture was made, which `auto` weighs beside the pixels."""

import io
import struct
from contextlib import suppress

from PIL.ExifTags import IFD, Base

from .common import JpegSource
from .exif import read_directory
from .source import Source


def file_facts(source: Source) -> dict[str, int]:
    """Its `iso` speed and `jpeg_quality`, where it has them."""
    facts = {
        "iso": _iso(source),
        "jpeg_quality": source.quality() if isinstance(source, JpegSource) else None,
    }
    return {name: value for name, value in facts.items() if value}


def _iso(source: Source) -> int | None:
    # Damaged EXIF is no reason to refuse the picture.
    with suppress(LookupError, OSError, SyntaxError, TypeError, ValueError, struct.error):
        if block := source.metadata().exif:
            file = io.BytesIO(block)
            speed = read_directory(file, read_directory(file)[IFD.Exif])[Base.ISOSpeedRatings]
            return int(speed[0] if isinstance(speed, tuple) else speed)
    return None
