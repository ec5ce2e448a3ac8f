"""What a file says of how its picture was made, which `auto` weighs beside the pixels."""

import math

from PIL.ExifTags import Base
from tifffile import DATATYPE

from .directories import find
from .exif import Exif
from .jpeg import JpegSource
from .source import Source


def file_facts(source: Source) -> dict[str, int]:
    """Its `iso` speed and `jpeg_quality`, where it has them."""
    facts = {}
    if iso := _iso(source):
        facts["iso"] = iso
    if isinstance(source, JpegSource) and (quality := source.quality()):
        facts["jpeg_quality"] = quality
    return facts


def _iso(source: Source) -> int | None:
    speed = find(Exif.from_block(source.metadata().exif).camera, Base.ISOSpeedRatings)
    if not speed:
        return None
    if speed.kind == DATATYPE.ASCII:
        digits = speed.value.strip(b"\0 ")
        return int(digits) if digits.isdigit() and len(digits) < 10 else None
    if 0 < speed.number < math.inf:
        return int(speed.number)
    return None
