"""WebP. Its chunks are read here, since Pillow has a size limit of its own."""

import io
import struct
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np

from . import exif
from .pillow import eight_bit_image
from .refusals import animation, damaged, truncated
from .result_file import ResultFile
from .source import Format, Metadata, Page, Samples, Source, Stamp

_CHUNK_HEADER = struct.Struct("<4sI")
_FIRST_CHUNK = 12
_SIDE_BITS = 14
_SIDE_MASK = 2**_SIDE_BITS - 1
_LOSSLESS_ALPHA_FLAG = 1 << 28
_EXTENDED_ALPHA_FLAG = 0x10


class WebpSource(Source):
    format = Format.WEBP

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._chunks = _chunks(self._whole())
        if b"ANMF" in self._chunks:
            raise animation()
        self.lossy = b"VP8L" not in self._chunks
        self.pages = [self._describe()]

    def read(self, index: int) -> Samples:
        page = self.pages[0]
        samples = imagecodecs.webp_decode(self._whole(), hasalpha=bool(page.alpha))
        return samples.reshape(page.shape)

    def metadata(self) -> Metadata:
        return Metadata(
            icc=self._chunks.get(b"ICCP") or None,
            exif=exif.as_block(self._chunks.get(b"EXIF")),
            xmp=self._chunks.get(b"XMP ") or None,
        )

    def _describe(self) -> Page:
        if b"VP8L" in self._chunks:
            (header,) = struct.unpack_from("<xI", self._chunks[b"VP8L"])
            width = (header & _SIDE_MASK) + 1
            height = (header >> _SIDE_BITS & _SIDE_MASK) + 1
            has_alpha = bool(header & _LOSSLESS_ALPHA_FLAG)
        elif b"VP8 " in self._chunks:
            width, height = struct.unpack_from("<6xHH", self._chunks[b"VP8 "])
            width &= _SIDE_MASK
            height &= _SIDE_MASK
            flags = self._chunks.get(b"VP8X", b"\0")[0]
            has_alpha = b"ALPH" in self._chunks or bool(flags & _EXTENDED_ALPHA_FLAG)
        else:
            raise damaged("it has no WebP picture")
        return Page.plain(height, width, 3 + has_alpha, np.uint8)


def write_webp(path: Path, page: Page, plane: Samples, metadata: Metadata, stamp: Stamp) -> None:
    """Lossless, at the fastest setting, unless a quality is given."""
    encoding = {"lossless": True, "quality": 0, "method": 0}
    if stamp.quality:
        encoding = {"quality": stamp.quality}
    encoded = io.BytesIO()
    eight_bit_image(page, plane).save(
        encoded,
        "WEBP",
        exact=True,
        icc_profile=metadata.icc,
        exif=metadata.exif or b"",
        xmp=metadata.xmp or b"",
        **encoding,
    )
    software = _chunk(b"LIST", b"INFO" + _chunk(b"ISFT", stamp.note.encode() + b"\0"))
    with ResultFile(path) as file:
        file.write(_chunk(b"RIFF", encoded.getvalue()[_CHUNK_HEADER.size :] + software))


def _chunk(kind: bytes, body: bytes) -> bytes:
    return _CHUNK_HEADER.pack(kind, len(body)) + body + bytes(len(body) % 2)


def _chunks(data: bytes) -> dict[bytes, bytes]:
    end = _CHUNK_HEADER.size + _CHUNK_HEADER.unpack_from(data)[1]
    if end > len(data):
        raise truncated("its WebP data breaks off")
    chunks = {}
    start = _FIRST_CHUNK
    while start + _CHUNK_HEADER.size <= end:
        kind, size = _CHUNK_HEADER.unpack_from(data, start)
        start += _CHUNK_HEADER.size
        chunks.setdefault(kind, data[start : start + size])
        start += size + size % 2
    return chunks
