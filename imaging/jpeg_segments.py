"""The segments of which a JPEG stream is made."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

START = b"\xff\xd8"
END = b"\xff\xd9"
LONGEST_BODY = 65533


class Marker(IntEnum):
    END = 0xD9
    SCAN = 0xDA
    QUANTISATION = 0xDB
    NUMBER_OF_LINES = 0xDC
    APP0 = 0xE0
    APP1 = 0xE1
    APP2 = 0xE2
    APP13 = 0xED
    JPEG_LS_FRAME = 0xF7
    COMMENT = 0xFE


# The gaps in this range are Huffman tables, a reserved code and arithmetic conditioning.
FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
# Not a stuffed zero, padding, or one of the markers that have no segment.
_NEXT_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
# Minolta and Sony overwrite the first byte of a preview, so the search starts at the second.
_EMBEDDED_START = re.compile(rb"\xd8(?=\xff[\xc0-\xc4\xdb\xdd\xe0-\xef\xfe])")


@dataclass(frozen=True)
class Segment:
    marker: int
    body: bytes
    start: int
    end: int  # for a scan, after its coded pixels


def segments(data: bytes, position: int = len(START)) -> Iterator[Segment]:
    """Up to the end marker, or as far as `data` goes. Like libjpeg, it skips stray bytes."""
    while found := _NEXT_MARKER.search(data, position):
        marker = data[found.end() - 1]
        if marker == Marker.END:
            yield Segment(marker, b"", found.start(), found.end())
            return
        body_start = found.end() + 2
        length = int.from_bytes(data[found.end() : body_start])
        position = max(body_start, found.end() + length)
        body = data[body_start:position]
        if marker == Marker.SCAN:
            position = _end_of_scan(data, position)
        yield Segment(marker, body, found.start(), position)


def encode_segment(marker: Marker, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def blank_embedded_jpegs(data: bytes) -> bytes:
    """`data` with zeros in place of every JPEG picture in it, so that nothing else moves."""
    position = 0
    while found := _EMBEDDED_START.search(data, position):
        position = found.end()
        if end := _end_of_picture(data, position):
            start = max(0, found.start() - 1)
            data = data[:start] + bytes(end - start) + data[end:]
            position = end
    return data


def _end_of_scan(data: bytes, position: int) -> int:
    if found := _NEXT_MARKER.search(data, position):
        return found.start()
    return len(data)


def _end_of_picture(data: bytes, position: int) -> int | None:
    """None unless an unbroken run of segments leads to a frame and a scan, as chance never does."""
    markers = set()
    for segment in segments(data, position):
        if data[position : segment.start].strip(b"\xff"):
            break
        markers.add(segment.marker)
        position = min(segment.end, len(data))
    if Marker.SCAN in markers and markers & FRAME_MARKERS:
        return position
    return None
