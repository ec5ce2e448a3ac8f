"""The descriptions in which OME, ImageJ and tifffile keep a stack's axes, among other things."""

import json
import re

from . import ome

# The keys that hold axes, calibration and display ranges. Any other may hold free text.
_AXES_AND_CALIBRATION = re.compile(
    r"ImageJ|images|channels|slices|frames|hyperstack|order|mode|loop|fps|min|max|8bitcolor"
    r"|[yztv]?unit|spacing|finterval|[xyz]origin|inverty|cf|c\d+|zeroclip"
    r"|shape|axes|(PhysicalSize[XYZ]|TimeIncrement)(Unit)?"
)
_OLD_SHAPE = re.compile(r"shape=\([\d, ]*\)")


def for_result(description: bytes, *, strip: bool, as_float: bool = False) -> bytes:
    """Empty if nothing of it is kept."""
    text = _decode(description)
    if ome.is_ome(text):
        return ome.for_result(text, strip=strip, as_float=as_float) or description
    if not strip:
        return description
    if text.startswith(("ImageJ=", "SCIFIO=")):
        return _stripped_lines(text).encode()
    if text.startswith("{"):
        return _stripped_json(text).encode()
    if _OLD_SHAPE.fullmatch(text):
        return description
    return b""


def _decode(description: bytes) -> str:
    description = description.rstrip(b"\0").strip()
    try:
        return description.decode()
    except UnicodeDecodeError:
        return description.decode("latin-1")


def _stripped_lines(text: str) -> str:
    signature, *lines = text.splitlines()
    kept = [line for line in lines if _AXES_AND_CALIBRATION.fullmatch(line.partition("=")[0])]
    return "\n".join([signature, *kept, ""])


def _stripped_json(text: str) -> str:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return ""
    if "shape" not in fields:
        return ""
    return json.dumps({key: fields[key] for key in fields if _AXES_AND_CALIBRATION.fullmatch(key)})
