"""What an AVIF or HEIC file says of its primary picture, and its decoders do not report.

Such a file also holds alpha, thumbnails and gain maps, each with properties of its own.
"""

import io
import struct

from .boxes import Box, body_of, boxes
from .colour_space import ColourSpace
from .refusals import truncated

_VERSION_AND_FLAGS = 4  # the bytes with which most of these boxes start
_WIDE_INDICES = 1
_AV1_HIGH_DEPTH = 0x40
_AV1_TWELVE_BITS = 0x20


def refuse_truncated(data: bytes) -> None:
    """Phones append videos and notes that are no boxes, so only the picture's boxes count."""
    found = list(boxes(data))
    is_cut = any(not box.is_whole for box in found if box.kind in (b"meta", b"moov", b"mdat"))
    has_pixels = body_of(found, b"mdat") or b"idat" in body_of(found, b"meta")
    if is_cut or not has_pixels:
        raise truncated("its data breaks off")


def primary_properties(data: bytes) -> list[Box]:
    """The primary item's own, and then those of the first tile that it is made of."""
    meta = list(boxes(body_of(boxes(data), b"meta"), _VERSION_AND_FLAGS))
    item = int.from_bytes(body_of(meta, b"pitm")[_VERSION_AND_FLAGS:])
    tables = list(boxes(body_of(meta, b"iprp")))
    properties = dict(enumerate(boxes(body_of(tables, b"ipco")), 1))
    indices = {}
    for table in tables:
        if table.kind == b"ipma":
            indices.update(_associations(table.body))
    wanted = indices.get(item, []) + indices.get(_first_tile(body_of(meta, b"iref"), item), [])
    return [properties[index] for index in wanted if index in properties]


def colour_space(properties: list[Box], *, has_profile: bool) -> ColourSpace | None:
    """An ICC profile takes precedence, except that it cannot describe HDR."""
    for box in properties:
        if box.kind == b"colr" and box.body.startswith(b"nclx"):
            space = ColourSpace.of(*struct.unpack_from(">4xHH", box.body))
            if space and (space.is_hdr or not has_profile):
                return space
    return None


def av1_depth(properties: list[Box]) -> int:
    configuration = body_of(properties, b"av1C")
    if not configuration:
        return 8
    flags = configuration[2]
    if flags & _AV1_TWELVE_BITS:
        return 12
    if flags & _AV1_HIGH_DEPTH:
        return 10
    return 8


def _associations(body: bytes) -> dict[int, list[int]]:
    """For each item, the numbers of its properties."""
    stream = io.BytesIO(body)
    version = _number(stream, 1)
    index_size = 2 if _number(stream, 3) & _WIDE_INDICES else 1
    essential_flag = 1 << (8 * index_size - 1)
    found = {}
    for _ in range(_number(stream, 4)):
        item = _number(stream, _id_size(version))
        count = _number(stream, 1)
        found[item] = [_number(stream, index_size) & ~essential_flag for _ in range(count)]
    return found


def _first_tile(references: bytes, item: int) -> int | None:
    for box in boxes(references, _VERSION_AND_FLAGS):
        size = _id_size(version=references[0])
        stream = io.BytesIO(box.body)
        if box.kind == b"dimg" and _number(stream, size) == item and _number(stream, 2):
            return _number(stream, size)
    return None


def _id_size(version: int) -> int:
    if version == 0:
        return 2
    return 4


def _number(stream: io.BytesIO, size: int) -> int:
    data = stream.read(size)
    if len(data) < size:
        raise ValueError("one of its tables of items breaks off")
    return int.from_bytes(data)
