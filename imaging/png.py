"""PNG at full depth. libpng does the pixels, since Pillow reads 16-bit colour as 8-bit."""

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from .exif import orientation_only
from .pillow import metadata_of, palette_page, to_pillow
from .source import Metadata, Page, Samples, Source, Stamp, animation, truncated

Chunk = tuple[bytes, bytes]

_HEADER = slice(0, 33)  # the signature and IHDR
_LAYOUT = slice(24, 26)  # IHDR's depth and colour type
_PALETTE = 3
_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}
_APPEARANCE = (b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI", b"pHYs")
_DESCRIPTION = (b"tIME", b"sCAL", b"pCAL", b"sPLT", b"sTER")
_TIED_TO_LAYOUT = (b"sBIT", b"bKGD")
_XMP_KEY, _IPTC_KEY = "XML:com.adobe.xmp", "Raw profile type iptc"

# Photoshop writes XMP of many megabytes, and Pillow refuses a file with more than one.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


class PngSource(Source):
    format = "png"

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._layout = file.read(_HEADER.stop)[_LAYOUT]
        self._chunks = list(_chunks(file))
        kinds = {kind for kind, _ in self._chunks}
        if b"acTL" in kinds:
            raise animation()
        # Pillow sees every chunk that describes the picture, also those after the pixels.
        file.seek(0)
        self._image = _headers(file.read(_HEADER.stop), self._chunks)
        (depth, colour), (width, height) = self._layout, self._image.size
        keyed = b"tRNS" in kinds  # becomes real alpha, which denoising cannot disturb
        if colour == _PALETTE:
            self.pages = [palette_page(self._image)]
        else:
            dtype = np.uint16 if depth == 16 else bool if depth == 1 and not keyed else np.uint8
            self.pages = [Page.plain(height, width, _CHANNELS[colour] + keyed, dtype)]

    def read(self, index: int) -> Samples:
        page, data = self.pages[0], self._whole()
        samples = imagecodecs.png_decode(data)  # also checks what Pillow would let pass
        if page.palette:
            samples = page.palette.to_samples(
                np.asarray(PngImagePlugin.PngImageFile(io.BytesIO(data)))
            )
        return samples.reshape(page.shape).astype(page.dtype, copy=False)

    def metadata(self) -> Metadata:
        text = {
            key: str(value) for key, value in self._image.info.items() if isinstance(value, str)
        }
        text.pop(_XMP_KEY, None)
        iptc = b""
        with suppress(KeyError, ValueError):  # if malformed, it stays text
            iptc = bytes.fromhex("".join(text[_IPTC_KEY].splitlines()[3:]))
            del text[_IPTC_KEY]
        if iptc.startswith(b"8BIM"):  # wrapped as a Photoshop resource, after its length
            resource = iptc.partition(b"8BIM\x04\x04\0\0")[2]
            iptc = resource[4 : 4 + int.from_bytes(resource[:4])]
        return replace(metadata_of(self._image.info), iptc=iptc or None, text=text)

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        encoded = _encode(self.pages[0], *planes)
        same_layout = encoded[_LAYOUT] == self._layout and not self.pages[0].palette
        known = _APPEARANCE + _DESCRIPTION + (_TIED_TO_LAYOUT if same_layout else ())
        # A lower-case last letter marks a chunk as still true after the pixels have changed.
        chunks = [
            (kind, data) for kind, data in self._chunks if kind in known or kind[3:].islower()
        ]
        if stamp.strip:
            chunks = [chunk for chunk in chunks if chunk[0] in _APPEARANCE]
            chunks += _metadata_chunks(Metadata(exif=orientation_only(self.metadata().exif)))
        _write(path, encoded, chunks, stamp)
        return True


def write_png(path: Path, page: Page, plane: Samples, metadata: Metadata, stamp: Stamp) -> None:
    _write(path, _encode(page, plane), _metadata_chunks(metadata), stamp)


def _encode(page: Page, plane: Samples) -> bytes:
    if page.palette or page.dtype == bool:
        file = io.BytesIO()
        to_pillow(page, plane).save(file, "PNG", compress_level=1)
        return file.getvalue()
    # On photographs, run-length matching is both faster and smaller than deflate's search.
    png = imagecodecs.PNG
    plane = np.ascontiguousarray(plane)
    return bytes(
        imagecodecs.png_encode(plane, 1, strategy=png.STRATEGY.RLE, filter=png.FILTER.PAETH)
    )


def _write(path: Path, encoded: bytes, chunks: Iterable[Chunk], stamp: Stamp) -> None:
    with path.open("wb") as file:
        file.write(encoded[_HEADER])
        for chunk in (*chunks, (b"tEXt", b"ProcessingSoftware\0" + stamp.note.encode())):
            PngImagePlugin.putchunk(file, *chunk)
        file.write(memoryview(encoded)[_HEADER.stop :])


def _metadata_chunks(metadata: Metadata) -> list[Chunk]:
    """Pillow encodes them, for a picture of one pixel."""
    info, file = PngImagePlugin.PngInfo(), io.BytesIO()
    for key, value in metadata.text.items():
        info.add_text(key, value)
    if metadata.xmp:
        info.add(b"iTXt", _XMP_KEY.encode() + bytes(5) + metadata.xmp)
    if metadata.iptc:  # as ImageMagick and ExifTool store it
        info.add_text(
            _IPTC_KEY, f"\niptc\n{len(metadata.iptc):8}\n{metadata.iptc.hex()}\n", zip=True
        )
    options = {"icc_profile": metadata.icc, "exif": metadata.exif, "dpi": metadata.dpi}
    Image.new("L", (1, 1)).save(file, "PNG", pnginfo=info, **options)
    return list(_chunks(file))


def _chunks(file: IO[bytes]) -> Iterator[Chunk]:
    """Every chunk between the header and the end, except the pixels."""
    size = file.seek(0, io.SEEK_END)
    file.seek(_HEADER.stop)
    stream = PngImagePlugin.ChunkStream(file)
    while True:
        try:
            kind, start, length = stream.read()
        except (struct.error, SyntaxError) as error:
            raise truncated("its PNG data breaks off") from error
        if start + length + 4 > size:
            raise truncated("its PNG data breaks off")
        if kind == b"IEND":
            return
        if kind != b"IDAT":
            yield kind, file.read(length)
        file.seek(start + length + 4)


def _headers(header: bytes, chunks: Iterable[Chunk]) -> PngImagePlugin.PngImageFile:
    file = io.BytesIO()
    file.write(header)
    for chunk in (*chunks, (b"IDAT", b""), (b"IEND", b"")):
        PngImagePlugin.putchunk(file, *chunk)
    file.seek(0)
    return PngImagePlugin.PngImageFile(file)
