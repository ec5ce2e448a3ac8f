"""JPEG 2000. A result is the input's boxes, with their metadata, around a lossless codestream."""

import io
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
from PIL import Jpeg2KImagePlugin

from .pillow import metadata_of
from .source import Metadata, Page, Samples, Source, Stamp, truncated, unsupported

CODESTREAM = b"\xff\x4f\xff\x51"
_DEPTH_AT = 42  # the first component's Ssiz byte in a codestream
_WAVELET_AT = 13  # within the coding style segment
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_EXIF_UUID = b"JpgTiffExif->JP2"
_GEO_UUID = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_STRUCTURE = (b"jP  ", b"ftyp", b"rreq", b"jp2h", b"jp2c")

Box = tuple[bytes, bytes]


class Jpeg2000Source(Source):
    format = "jpeg2000"

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._image = image = Jpeg2KImagePlugin.Jpeg2KImageFile(file)
        data = self._whole()
        self._bare = data.startswith(CODESTREAM)
        self._boxes = [(b"jp2c", data)] if self._bare else list(_boxes(data))
        self._stream = dict(self._boxes).get(b"jp2c", b"")
        if not self._stream.rstrip(b"\0").endswith(b"\xff\xd9"):
            raise truncated("its JPEG 2000 data breaks off")
        self._header = dict(_boxes(dict(self._boxes).get(b"jp2h", b"")))
        is_ycc = self._header.get(b"colr", b"")[:7] == b"\1\0\0\0\0\0\x12"
        signed, self._bits = divmod(self._stream[_DEPTH_AT] + 1, 128)
        if b"pclr" in self._header or is_ycc or signed or self._bits > 16:
            raise unsupported("JPEG 2000 with a palette, sYCC, signed or over 16-bit samples")
        dtype, channels = np.uint8 if self._bits <= 8 else np.uint16, len(image.getbands())
        page = Page.plain(image.height, image.width, channels, dtype)
        self.pages = [Page(page.shape, page.dtype, cmyk=True) if image.mode == "CMYK" else page]
        self.scientific = self._uuid(_GEO_UUID) is not None
        if self._bits not in (8, 16):
            self.unportable = f"{self._bits}-bit samples"
        irreversible = self._stream[self._stream.index(b"\xff\x52") + _WAVELET_AT] == 0
        self.lossy = irreversible and not (self.scientific or self.unportable)

    def read(self, index: int) -> Samples:
        return imagecodecs.jpeg2k_decode(self._stream).reshape(self.pages[0].shape)

    def metadata(self) -> Metadata:
        colour = self._header.get(b"colr", b"\1")
        icc = colour[3:] if colour[0] > 1 else None
        return replace(
            metadata_of(self._image.info),
            icc=icc,
            xmp=self._uuid(_XMP_UUID),
            exif=self._uuid(_EXIF_UUID),
        )

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        (plane,) = planes
        plane = np.minimum(plane, 2**self._bits - 1)
        stream = imagecodecs.jpeg2k_encode(
            plane, 0, codecformat="j2k", planar=False, bitspersample=self._bits, reversible=True
        )
        note = f"<ProcessingSoftware>{stamp.note}</ProcessingSoftware>".encode()
        with path.open("wb") as file:
            for kind, body in self._boxes:
                body = stream if kind == b"jp2c" else body
                if kind in _STRUCTURE or not stamp.strip:
                    file.write(b"" if self._bare else struct.pack(">I4s", len(body) + 8, kind))
                    file.write(body)
            if not self._bare:
                file.write(struct.pack(">I4s", len(note) + 8, b"xml ") + note)
        return True

    def _uuid(self, key: bytes) -> bytes | None:
        found = (body[16:] for kind, body in self._boxes if kind == b"uuid" and body[:16] == key)
        return next(found, None)


def _boxes(data: bytes) -> Iterator[Box]:
    file = io.BytesIO(data)
    reader = Jpeg2KImagePlugin.BoxReader(file, len(data))
    while data and reader.has_next_box():
        start = file.tell()
        if data[start : start + 4] == bytes(4):  # a last box may run to the end of the file
            yield data[start + 4 : start + 8], data[start + 8 :]
            return
        try:
            yield reader.next_box_type(), reader.read_boxes().fp.read()
        except SyntaxError as error:
            raise truncated("its JPEG 2000 data breaks off") from error
