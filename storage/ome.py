"""Recognises OME-TIFF, whose XML names the file that holds the pixels.

Renamed beside another file of its old name, it shows that file's pixels in Bio-Formats. This reads
one tag and uses no image library, since it must also be safe on a file that crashed one.
"""

import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

SUFFIXES = (".ome.tif", ".ome.tiff", ".ome.btf", ".ome.tf2", ".ome.tf8")
_IMAGE_DESCRIPTION = 270
_LONGEST_XML = 2**26  # bytes; a damaged length must not fill the memory
_END_OF_XML = b"OME>"


class _Layout(NamedTuple):
    """`struct` formats."""

    header: str  # what follows the signature: where the first directory is
    entry_count: str  # with which a directory starts
    entry: str  # the tag, then the length and position of its value


_LAYOUTS = {
    b"II*\0": _Layout("<I", "<H", "<H2xII"),
    b"MM\0*": _Layout(">I", ">H", ">H2xII"),
    b"II+\0": _Layout("<4xQ", "<Q", "<H2xQQ"),
    b"MM\0+": _Layout(">4xQ", ">Q", ">H2xQQ"),
}


def read_xml(path: Path) -> bytes | None:
    """None for any other file, and for one that is missing or too damaged to tell."""
    try:
        with path.open("rb") as file:
            description = _first_description(file)
    except (OSError, OverflowError, ValueError, struct.error):
        return None
    if description.rstrip(b"\0 \t\r\n").endswith(_END_OF_XML):
        return description
    return None


def _first_description(file: BinaryIO) -> bytes:
    layout = _LAYOUTS.get(file.read(4))
    if layout is None:
        return b""
    (directory,) = _unpack(file, layout.header)
    file.seek(directory)
    (count,) = _unpack(file, layout.entry_count)
    for _ in range(min(count, _IMAGE_DESCRIPTION + 1)):  # tags are in rising order
        tag, length, position = _unpack(file, layout.entry)
        if tag == _IMAGE_DESCRIPTION:
            skipped = max(0, length - _LONGEST_XML)
            file.seek(position + skipped)
            return file.read(length - skipped)
    return b""


def _unpack(file: BinaryIO, format: str) -> tuple[int, ...]:
    return struct.unpack(format, file.read(struct.calcsize(format)))
