"""EXIF between its two homes: a block in PNG, JPEG and WebP, and directories in a TIFF file."""

import io
from typing import IO, Any

import tifffile
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2

PREFIX = b"Exif\0\0"
# tifffile writes these pointers only when they are given by name.
POINTERS = {int(IFD.Exif): "ExifTag", int(IFD.GPSInfo): "GPSTag"}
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

Directories = dict[int, ImageFileDirectory_v2]


def read_directory(file: IO[bytes], offset: int | None = None) -> ImageFileDirectory_v2:
    """The directory at `offset`, by default the first, with its tags' types as stored."""
    file.seek(0)
    header = file.read(16)
    directory = _empty_directory(header)
    file.seek(directory.next if offset is None else offset)
    directory.load(file)
    for code, kind in list(directory.tagtype.items()):
        # Back to its bytes: Pillow would write "?" for every character that is not ASCII.
        if kind == tifffile.DATATYPE.ASCII and isinstance(text := directory[code], str):
            directory[code] = text.encode("latin-1")
    return directory


def sub_directories(file: IO[bytes], parent: ImageFileDirectory_v2) -> Directories:
    found = {code: read_directory(file, parent[code]) for code in POINTERS if code in parent}
    for directory in found.values():
        if IFD.Interop in directory:
            nested = dict(read_directory(file, directory[IFD.Interop]))
            directory.tagtype[IFD.Interop] = tifffile.DATATYPE.LONG
            directory[IFD.Interop] = nested
    return found


def block_from_tiff(file: IO[bytes]) -> bytes | None:
    first, exif = read_directory(file), Image.Exif()
    exif.update({code: first[code] for code in _ABOUT_THE_PICTURE if code in first})
    exif.update({code: dict(found) for code, found in sub_directories(file, first).items()})
    return exif.tobytes().removeprefix(PREFIX) if exif else None


def block_as_tags(block: bytes) -> tuple[list[Any], Directories]:
    """A block's first directory as tifffile's `extratags`, and the directories below it."""
    file = io.BytesIO(block)
    first, tags = read_directory(file), []
    for code in filter(first.__contains__, _ABOUT_THE_PICTURE):
        value, kind = first[code], first.tagtype[code]
        tags.append(
            (int(code), kind, len(value) if isinstance(value, bytes | tuple) else 1, value, False)
        )
    return tags, sub_directories(file, first)


def orientation(block: bytes | None) -> int:
    return (read_directory(io.BytesIO(block)) if block else {}).get(Base.Orientation, 1)


def orientation_only(block: bytes | None) -> bytes | None:
    if orientation(block) == 1:
        return None
    exif = Image.Exif()
    exif[Base.Orientation] = orientation(block)
    return exif.tobytes().removeprefix(PREFIX)


def append_directory(file: IO[bytes], directory: ImageFileDirectory_v2) -> int:
    """Add `directory` at the end of a TIFF file, in that file's layout, and return its offset."""
    file.seek(0)
    copy = _empty_directory(file.read(16))
    copy.tagtype.update(directory.tagtype)
    copy.update(directory)
    file.write(b"\0" * (file.seek(0, io.SEEK_END) % 2))
    offset = file.tell()
    copy.save(file)
    return offset


def _empty_directory(header: bytes) -> ImageFileDirectory_v2:
    if b"+" not in header[2:4]:
        return ImageFileDirectory_v2(header[:8])
    # Pillow knows BigTIFF by its little-endian signature only, and takes the byte order apart.
    return ImageFileDirectory_v2(b"II+\0" + header[4:], prefix=header[:2])
