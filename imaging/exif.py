"""EXIF between its two homes: a block in PNG, JPEG and WebP, and directories in a TIFF file."""

import io
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import IO

from PIL.ExifTags import IFD, Base
from tifffile import DATATYPE, RESUNIT

from .directories import (
    POINTER_TYPES,
    Dialect,
    DirectoryReader,
    Tag,
    append_directory,
    find,
    finish_file,
    start_file,
)
from .jpeg_segments import blank_embedded_jpegs
from .source import CENTIMETRES_PER_INCH, usable_dpi

PREFIX = b"Exif\0\0"
UPRIGHT = 1
_ORIENTATIONS = range(1, 9)
_POINTERS = (IFD.Exif, IFD.GPSInfo, IFD.Interop)
_ABOUT_THE_PICTURE = (
    Base.DocumentName,
    Base.ImageDescription,
    Base.Make,
    Base.Model,
    Base.Orientation,
    Base.Software,
    Base.DateTime,
    Base.Artist,
    Base.HostComputer,
    Base.Copyright,
    Base.Rating,
    Base.XPTitle,
    Base.XPComment,
    Base.XPAuthor,
    Base.XPKeywords,
    Base.XPSubject,
)
# The tags that say where a thumbnail's bytes start, and how many there are.
_THUMBNAIL_EXTENTS = {
    Base.JpegIFOffset: Base.JpegIFByteCount,
    Base.StripOffsets: Base.StripByteCounts,
}


@dataclass(frozen=True)
class Exif:
    """A first directory, and the three that may hang below it. None of them holds a pointer."""

    main: list[Tag] = field(default_factory=list)
    camera: list[Tag] = field(default_factory=list)
    interoperability: list[Tag] = field(default_factory=list)
    gps: list[Tag] = field(default_factory=list)

    @classmethod
    def below(cls, reader: DirectoryReader, main: list[Tag]) -> "Exif":
        """Follows the pointers among `main`. One that leads nowhere is left out."""
        camera = _pointed_at(reader, main, IFD.Exif)
        return cls(
            main=_values(main),
            camera=_values(camera),
            interoperability=_values(_pointed_at(reader, camera, IFD.Interop)),
            gps=_values(_pointed_at(reader, main, IFD.GPSInfo)),
        )

    @classmethod
    def from_block(cls, block: bytes | None) -> "Exif":
        try:
            reader = DirectoryReader(io.BytesIO(block or b""))
            return cls.below(reader, reader.tags(reader.first))
        except ValueError:
            return cls()

    def portable(self) -> "Exif":
        """Without the tags that say how one file stores its pixels."""
        return replace(self, main=[tag for tag in self.main if tag.code in _ABOUT_THE_PICTURE])

    def to_block(self) -> bytes | None:
        file = start_file()
        tags = self.main + self.append_sub_directories(file, Dialect())
        if not tags:
            return None
        return finish_file(file, tags)

    def append_sub_directories(self, file: IO[bytes], dialect: Dialect) -> list[Tag]:
        """Write them at the end of a TIFF file, and return the pointers for its main directory."""

        def pointers(code: int, tags: list[Tag]) -> list[Tag]:
            if not tags:
                return []
            return [Tag.of(code, DATATYPE.LONG, append_directory(file, dialect, tags))]

        camera = self.camera + pointers(IFD.Interop, self.interoperability)
        return pointers(IFD.Exif, camera) + pointers(IFD.GPSInfo, self.gps)


def as_block(data: bytes | None) -> bytes | None:
    """Without the prefix that some formats give it. None if it is not EXIF."""
    block = (data or b"").removeprefix(PREFIX)
    if block.startswith((b"II*\0", b"MM\0*")):
        return block
    return None


def orientation(block: bytes | None) -> int:
    tag = find(Exif.from_block(block).main, Base.Orientation)
    if tag and tag.number in _ORIENTATIONS:
        return int(tag.number)
    return UPRIGHT


def orientation_only(block: bytes | None) -> bytes | None:
    turn = orientation(block)
    if turn == UPRIGHT:
        return None
    return Exif([Tag.of(Base.Orientation, DATATYPE.SHORT, turn)]).to_block()


def dpi_of(tags: list[Tag]) -> tuple[float, float] | None:
    across = find(tags, Base.XResolution)
    if not across:
        return None
    down = find(tags, Base.YResolution) or across
    unit = find(tags, Base.ResolutionUnit)
    if not unit or unit.number == RESUNIT.INCH:
        return usable_dpi(across.number, down.number)
    if unit.number == RESUNIT.CENTIMETER:
        return usable_dpi(across.number * CENTIMETRES_PER_INCH, down.number * CENTIMETRES_PER_INCH)
    return None


def without_previews(block: bytes) -> bytes:
    """Previews are blanked where they lie, since maker notes break when they are moved."""
    block = blank_embedded_jpegs(block)
    blanked = bytearray(block)
    with suppress(ValueError):
        _blank_thumbnail(blanked)
    exif = Exif.from_block(block)
    if Exif.from_block(bytes(blanked)) == exif:
        return bytes(blanked)
    # The thumbnail's extent was wrong, and covered other tags.
    return exif.to_block() or b""


def _blank_thumbnail(block: bytearray) -> None:
    """EXIF's second directory describes nothing but the thumbnail."""
    reader = DirectoryReader(io.BytesIO(block))
    second = reader.following(reader.first)
    if not second:
        return
    link = reader.link_offset(reader.first)
    block[link : link + 4] = bytes(4)
    tags = reader.tags(second)
    for starts_code, sizes_code in _THUMBNAIL_EXTENTS.items():
        starts = find(tags, starts_code)
        sizes = find(tags, sizes_code)
        if not starts or not sizes:
            continue
        for start, size in zip(starts.numbers, sizes.numbers, strict=False):
            if isinstance(start, int) and isinstance(size, int):
                extent = memoryview(block)[start : start + size]
                extent[:] = bytes(len(extent))


def _pointed_at(reader: DirectoryReader, tags: list[Tag], code: int) -> list[Tag]:
    pointer = find(tags, code)
    if not pointer or not isinstance(pointer.number, int) or not pointer.number:
        return []
    try:
        return reader.tags(pointer.number)
    except ValueError:
        return []


def _values(tags: list[Tag]) -> list[Tag]:
    """Without pointers, and with any preview in a maker note blanked."""
    return [
        replace(tag, value=blank_embedded_jpegs(tag.value))
        for tag in tags
        if tag.code not in _POINTERS and tag.kind not in POINTER_TYPES
    ]
