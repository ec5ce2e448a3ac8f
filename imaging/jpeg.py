"""JPEG. Its headers are read here, since Pillow has its own size limit and knows only 8 bits."""

import struct
from pathlib import Path
from typing import IO

import numpy as np

from . import exif, photoshop, xmp
from .depth import type_for, widen
from .jpeg_pixels import decode_jpeg
from .jpeg_segments import (
    FRAME_MARKERS,
    LONGEST_BODY,
    START,
    Marker,
    Segment,
    encode_segment,
    segments,
)
from .pillow import eight_bit_image
from .refusals import damaged, truncated, unsupported
from .result_file import ResultFile
from .source import (
    CENTIMETRES_PER_INCH,
    Format,
    Metadata,
    Page,
    Samples,
    Source,
    Stamp,
    usable_dpi,
)

DEFAULT_QUALITY = 95
_HIGHEST_DPI = 65535

_JFIF = b"JFIF\0"
_ICC = b"ICC_PROFILE\0"
_PHOTOSHOP = b"Photoshop 3.0\0"
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_EXTENSION_HEADER = struct.Struct(">32sII")  # digest, whole length, this part's offset
_JFIF_HEADER = struct.Struct(">2xBHH")  # unit, density across and down
_INCHES_PER_JFIF_UNIT = {1: 1, 2: 1 / CENTIMETRES_PER_INCH}

_FRAME_HEADER = struct.Struct(">BHHB")  # bits, height, width, channels
_LOSSLESS_FRAME = 0xC3
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2, _LOSSLESS_FRAME)
_ARITHMETIC_FRAMES = (0xC9, 0xCA)
_COARSEST_STEPS = [0, 1, 2, 3, 4, 5, 7, 8, 12]  # a table's first 3x3, in zigzag order
_STEPS_AT_QUALITY_50 = 118  # their sum in the standard luminance table


class JpegSource(Source):
    """Of a file with several pictures (MPO, or a gain map), the primary one."""

    format = Format.JPEG
    lossy = True

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._segments = list(segments(self._whole()))
        markers = [segment.marker for segment in self._segments]
        if Marker.JPEG_LS_FRAME in markers:
            raise unsupported("JPEG-LS")
        if Marker.END not in markers:
            raise truncated("its JPEG data breaks off")
        frame = next((each for each in self._segments if each.marker in FRAME_MARKERS), None)
        if not frame or Marker.SCAN not in markers:
            raise damaged("it has no JPEG frame or no scan")
        if frame.marker not in _HUFFMAN_FRAMES + _ARITHMETIC_FRAMES:
            raise unsupported("hierarchical or arithmetic lossless JPEG")
        self._lossless = frame.marker == _LOSSLESS_FRAME
        self._arithmetic = frame.marker in _ARITHMETIC_FRAMES
        self._bits, height, width, channels = _FRAME_HEADER.unpack_from(frame.body)
        if not 2 <= self._bits <= 16:
            raise damaged(f"its header gives it samples of {self._bits} bits")
        if not height and Marker.NUMBER_OF_LINES in markers:
            raise unsupported("JPEG whose height follows its pixels")
        if channels not in (1, 3, 4):
            raise unsupported(f"JPEG with {channels} channels")
        shape = (height, width, channels)
        self.pages = [Page(shape, type_for(self._bits), rgb=channels == 3, cmyk=channels == 4)]

    def read(self, index: int) -> Samples:
        page = self.pages[0]
        # Metadata and stray bytes cause harmless warnings, which would hide a serious one.
        data = memoryview(self._whole())
        parts = [data[each.start : each.end] for each in self._segments if self._is_needed(each)]
        stream = b"".join([START, *parts])
        samples = decode_jpeg(stream, page.shape[2], arithmetic=self._arithmetic)
        samples = widen(samples, self._bits).reshape(page.shape)
        if page.cmyk:
            return ~samples
        return samples

    def quality(self) -> int | None:
        """The quality at which libjpeg rounds the coarsest detail as much as this file does."""
        table = self._luminance_table()
        if table is None:
            return None
        scale = int(table[_COARSEST_STEPS].sum()) / _STEPS_AT_QUALITY_50
        if scale > 1:
            return round(50 / scale)
        return round(100 - 50 * scale)

    def metadata(self) -> Metadata:
        block = exif.as_block(b"".join(self._bodies(Marker.APP1, exif.PREFIX)))
        comments = [body.rstrip(b"\0") for body in self._bodies(Marker.COMMENT)]
        text = {}
        if any(comments):
            text["Comment"] = b"\n".join(comments).decode(errors="replace")
        return Metadata(
            icc=self._profile(),
            exif=block,
            xmp=self._xmp(),
            iptc=photoshop.iptc_in(b"".join(self._bodies(Marker.APP13, _PHOTOSHOP))),
            dpi=self._jfif_dpi() or exif.dpi_of(exif.Exif.from_block(block).main),
            text=text,
        )

    def _is_needed(self, segment: Segment) -> bool:
        """Of the application segments, JFIF's and Adobe's say which colour model is stored."""
        if segment.marker == Marker.APP0:
            return not self._lossless  # which is RGB, although JFIF means YCbCr
        is_metadata = Marker.APP1 <= segment.marker <= Marker.APP13
        return not is_metadata and segment.marker != Marker.COMMENT

    def _bodies(self, marker: Marker, prefix: bytes = b"") -> list[bytes]:
        return [
            segment.body.removeprefix(prefix)
            for segment in self._segments
            if segment.marker == marker and segment.body.startswith(prefix)
        ]

    def _profile(self) -> bytes | None:
        """Each part starts with its number and the count of parts. Editors may leave two sets."""
        parts = {}
        for body in self._bodies(Marker.APP2, _ICC):
            parts.setdefault(body[:1], body[2:])
        return b"".join(parts[number] for number in sorted(parts)) or None

    def _luminance_table(self) -> Samples | None:
        for body in self._bodies(Marker.QUANTISATION):
            while body:
                is_wide, number = divmod(body[0], 16)
                step = np.dtype(">u2" if is_wide else "u1")
                end = 1 + 64 * step.itemsize
                if number == 0 and len(body) >= end:
                    return np.frombuffer(body[1:end], step)
                body = body[end:]
        return None

    def _jfif_dpi(self) -> tuple[float, float] | None:
        for body in self._bodies(Marker.APP0, _JFIF):
            if len(body) < _JFIF_HEADER.size:
                continue
            unit, across, down = _JFIF_HEADER.unpack_from(body)
            if inches := _INCHES_PER_JFIF_UNIT.get(unit):
                return usable_dpi(across / inches, down / inches)
        return None

    def _xmp(self) -> bytes | None:
        """One packet, with whatever did not fit into its segment put back."""
        packet = next(iter(self._bodies(Marker.APP1, _XMP)), None)
        if not packet:
            return None
        parts = {}
        for body in self._bodies(Marker.APP1, _EXTENDED_XMP):
            if len(body) < _EXTENSION_HEADER.size:
                continue
            digest, _, offset = _EXTENSION_HEADER.unpack_from(body)
            if digest in packet:  # any other was left behind by an editor
                parts[offset] = body[_EXTENSION_HEADER.size :]
        if not parts:
            return packet
        return xmp.merge(packet, b"".join(parts[offset] for offset in sorted(parts)))


def write_jpeg(path: Path, page: Page, plane: Samples, metadata: Metadata, stamp: Stamp) -> None:
    options = {}
    if metadata.exif:
        options["exif"] = exif.PREFIX + metadata.exif
    if metadata.dpi and max(metadata.dpi) <= _HIGHEST_DPI:
        options["dpi"] = metadata.dpi
    extra = b""
    if metadata.xmp:
        extra += _xmp_segments(metadata.xmp)
    if metadata.iptc:
        extra += encode_segment(Marker.APP13, _PHOTOSHOP + photoshop.wrap_iptc(metadata.iptc))
    image = eight_bit_image(page, plane)
    with ResultFile(path) as file:
        image.save(
            file,
            "JPEG",
            quality=stamp.quality or DEFAULT_QUALITY,
            subsampling=0,
            icc_profile=metadata.icc,
            comment=_comment(metadata) + stamp.note.encode(),
            extra=extra,
            **options,
        )


def holds(metadata: Metadata) -> bool:
    """Whether each block fits into one segment, apart from XMP that can be split."""
    room = LONGEST_BODY - 256  # for a segment's prefix, or the stamp after the comment
    if len(exif.PREFIX + (metadata.exif or b"")) > LONGEST_BODY:
        return False
    if len(metadata.iptc or b"") > room or len(_comment(metadata)) > room:
        return False
    return not metadata.xmp or xmp.split(metadata.xmp, LONGEST_BODY - len(_XMP)) is not None


def _comment(metadata: Metadata) -> bytes:
    return "".join(f"{key}: {value}\n" for key, value in metadata.text.items()).encode()


def _xmp_segments(packet: bytes) -> bytes:
    parts = xmp.split(packet, LONGEST_BODY - len(_XMP))
    if parts is None:
        raise ValueError("its XMP is too long")
    bodies = [_XMP + parts.main]
    step = LONGEST_BODY - len(_EXTENDED_XMP) - _EXTENSION_HEADER.size
    for offset in range(0, len(parts.extension), step):
        header = _EXTENSION_HEADER.pack(parts.digest, len(parts.extension), offset)
        bodies.append(_EXTENDED_XMP + header + parts.extension[offset : offset + step])
    return b"".join(encode_segment(Marker.APP1, body) for body in bodies)
