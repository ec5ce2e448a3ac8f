"""JPEG 2000. A result is the input's boxes, with their metadata, around a lossless codestream."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np

from . import exif, photoshop, xmp
from .boxes import Box, body_of, boxes
from .depth import rescale, type_for, widen
from .jpeg_segments import END, blank_embedded_jpegs
from .refusals import damaged, truncated, unsupported
from .result_file import ResultFile
from .source import METRES_PER_INCH, Format, Metadata, Page, Samples, Source, Stamp, usable_dpi

CODESTREAM = b"\xff\x4f\xff\x51"
_SIZE_SEGMENT = 0xFF51
_CODING_SEGMENT = 0xFF52
_COMMENT_SEGMENT = 0xFF64
_FIRST_TILE = 0xFF90
_SIZE_HEADER = struct.Struct(">2x4I16xH")  # right, bottom, left, top, number of components
_SIGNED = 0x80
_WAVELET_AT = 9  # within the coding style segment
_IRREVERSIBLE = 0

# A `colr` box that names a colour space: the method, two bytes of no interest, and its number.
_NAMED_SPACE = struct.Struct(">B2xI")
_BY_NUMBER = 1
_CMYK = 12
_GREY = 17
_UNSUPPORTED_SPACES = {14: "Lab", 18: "sYCC", 24: "e-sYCC"}
# The types of channel in a `cdef` box.
_COLOUR = 0
_ALPHA = 1
_PREMULTIPLIED_ALPHA = 2
_RESOLUTION = struct.Struct(">4H2b")

_UUID_SIZE = 16
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_EXIF_UUID = b"JpgTiffExif->JP2"
_IPTC_UUID = bytes.fromhex("33c7a4d2b81d4723a0baf1a3e097ad38")
_PHOTOSHOP_UUID = bytes.fromhex("2c4c0100850440b9a03e562148d6dfeb")
_GEO_UUID = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_CLEANERS = {
    _XMP_UUID: xmp.for_result,
    _EXIF_UUID: exif.without_previews,
    _IPTC_UUID: photoshop.iptc_without_preview,
    _PHOTOSHOP_UUID: photoshop.without_previews,
}
_STRUCTURE = (b"jP  ", b"ftyp", b"rreq", b"jp2h", b"jp2c")


@dataclass(frozen=True)
class _Channel:
    index: int
    kind: int
    colour: int  # counted from 1


class Jpeg2000Source(Source):
    format = Format.JPEG2000

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        data = self._whole()
        self._bare = data.startswith(CODESTREAM)
        self._boxes = [Box(b"jp2c", data)] if self._bare else list(boxes(data))
        self._stream = body_of(self._boxes, b"jp2c")
        self._refuse_truncated()
        self._header = list(boxes(body_of(self._boxes, b"jp2h")))
        self._segments = _main_header(self._stream)
        page = self._describe()
        self.pages = [page]
        self.scientific = self._uuid(_GEO_UUID) is not None
        self.unportable = self._unportable()
        irreversible = self._segments[_CODING_SEGMENT][_WAVELET_AT] == _IRREVERSIBLE
        portable = not self.scientific and not self.unportable and (page.is_plain or page.cmyk)
        self.lossy = irreversible and portable

    def read(self, index: int) -> Samples:
        samples = imagecodecs.jpeg2k_decode(self._stream, planar=False)
        if self._bits < 8:
            samples = widen(samples, self._bits)
        return samples.reshape(self.pages[0].shape)

    def metadata(self) -> Metadata:
        colour = body_of(self._header, b"colr")
        icc = None
        if colour and colour[0] != _BY_NUMBER:
            icc = colour[3:]
        text = {}
        if comment := self._segments.get(_COMMENT_SEGMENT, b"")[2:]:  # after its encoding
            text["Comment"] = comment.decode(errors="replace").rstrip("\0")
        return Metadata(
            icc=icc,
            exif=exif.as_block(self._uuid(_EXIF_UUID)),
            xmp=self._uuid(_XMP_UUID),
            iptc=self._uuid(_IPTC_UUID),
            dpi=self._dpi(),
            text=text,
        )

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        (plane,) = planes
        white = 2**self._bits - 1
        if self._bits < 8:
            plane = rescale(plane, 255, white)
        stream = imagecodecs.jpeg2k_encode(
            np.minimum(plane, white),
            0,
            codecformat="j2k",
            planar=False,
            bitspersample=self._bits,
            reversible=True,
        )
        with ResultFile(path) as file:
            if self._bare:
                file.write(stream)
            else:
                file.writelines(box.encode() for box in self._boxes_around(bytes(stream), stamp))
        return True

    def _boxes_around(self, stream: bytes, stamp: Stamp) -> list[Box]:
        kept = []
        for box in self._boxes:
            if box.kind == b"jp2c":
                # Any further codestream would be a picture that was not treated.
                if box.body is self._stream:
                    kept.append(Box(box.kind, stream))
            elif box.kind in _STRUCTURE:
                kept.append(box)
            elif box.is_whole and not stamp.strip:
                kept.append(_without_previews(box))
        note = f"<ProcessingSoftware>{stamp.note}</ProcessingSoftware>"
        return [*kept, Box(b"xml ", note.encode())]

    def _refuse_truncated(self) -> None:
        last = self._boxes[-1]
        # Stray bytes after the last box rarely spell a box's name.
        metadata_is_cut = not last.is_whole and last.kind in (b"uuid", b"xml ", b"asoc")
        if metadata_is_cut or not self._stream.rstrip(b"\0").endswith(END):
            raise truncated("its JPEG 2000 data breaks off")

    def _describe(self) -> Page:
        size = self._segments[_SIZE_SEGMENT]
        right, bottom, left, top, count = _SIZE_HEADER.unpack_from(size)
        components = set(struct.iter_unpack("3B", size[_SIZE_HEADER.size :]))
        depth, step_across, step_down = min(components)
        self._bits = (depth & ~_SIGNED) + 1
        if len(components) > 1 or step_across != 1 or step_down != 1:
            raise unsupported("JPEG 2000 with subsampled channels, or channels of different depths")
        if depth & _SIGNED or self._bits > 16:
            raise unsupported("JPEG 2000 with signed or over 16-bit samples")
        if body_of(self._header, b"pclr"):
            raise unsupported("JPEG 2000 with a palette")
        space = self._named_space()
        if space in _UNSUPPORTED_SPACES:
            raise unsupported(f"JPEG 2000 in {_UNSUPPORTED_SPACES[space]}")
        # Only a `cdef` box makes a band alpha. Without one, a fourth band is often infrared.
        kinds = {channel.index: channel.kind for channel in self._channels()}
        alpha = [i for i in range(count) if kinds.get(i) in (_ALPHA, _PREMULTIPLIED_ALPHA)]
        leading_colours = min(alpha, default=count)
        cmyk = space == _CMYK and leading_colours >= 4
        rgb = leading_colours >= 3 and not cmyk and (space != _GREY or count == 3)
        shape = (bottom - top, right - left, count)
        return Page(shape, type_for(self._bits), rgb=rgb, alpha=tuple(alpha), cmyk=cmyk)

    def _named_space(self) -> int | None:
        colour = body_of(self._header, b"colr")
        if len(colour) < _NAMED_SPACE.size or colour[0] != _BY_NUMBER:
            return None
        return _NAMED_SPACE.unpack_from(colour)[1]

    def _channels(self) -> list[_Channel]:
        table = body_of(self._header, b"cdef")[2:]  # after their count
        return [_Channel(*row) for row in struct.iter_unpack(">3H", table)]

    def _unportable(self) -> str | None:
        for channel in self._channels():
            if channel.kind == _PREMULTIPLIED_ALPHA:
                return "premultiplied alpha"
            if channel.kind == _COLOUR and channel.colour != channel.index + 1:
                return "order of channels"
        if 8 < self._bits < 16:
            return f"{self._bits}-bit samples"
        return None

    def _dpi(self) -> tuple[float, float] | None:
        found = list(boxes(body_of(self._header, b"res ")))
        body = body_of(found, b"resc") or body_of(found, b"resd")
        if len(body) != _RESOLUTION.size:
            return None
        down, per_down, across, per_across, power_down, power_across = _RESOLUTION.unpack(body)
        if not per_down or not per_across:
            return None
        return usable_dpi(
            across / per_across * 10.0**power_across * METRES_PER_INCH,
            down / per_down * 10.0**power_down * METRES_PER_INCH,
        )

    def _uuid(self, key: bytes) -> bytes | None:
        for box in self._boxes:
            if box.kind == b"uuid" and box.body.startswith(key):
                return box.body.removeprefix(key)
        return None


def _main_header(stream: bytes) -> dict[int, bytes]:
    """The first segment of each kind before the first tile, by its marker."""
    if not stream.startswith(CODESTREAM):
        raise damaged("its JPEG 2000 codestream has no header")
    found = {}
    start = 2
    while start + 4 <= len(stream):
        marker, length = struct.unpack_from(">HH", stream, start)
        if marker == _FIRST_TILE:
            break
        end = start + 2 + length
        found.setdefault(marker, stream[start + 4 : end])
        start = end
    if _CODING_SEGMENT not in found:
        raise damaged("its JPEG 2000 header does not say how it is coded")
    return found


def _without_previews(box: Box) -> Box:
    if box.kind != b"uuid":
        return box
    key = box.body[:_UUID_SIZE]
    clean = _CLEANERS.get(key, blank_embedded_jpegs)
    return Box(box.kind, key + clean(box.body[_UUID_SIZE:]))
