"""PNG at full depth. A result keeps every chunk that is still true."""

import io
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np

from . import png_metadata, png_pixels
from .depth import type_for, widen
from .exif import orientation_only
from .palette import Palette
from .png_chunks import CHANNELS, HEADER_END, PIXELS, Chunk, Colour, Header, read_chunks
from .refusals import animation, damaged
from .result_file import ResultFile
from .source import Format, Metadata, Page, Samples, Source, Stamp

_APPEARANCE = (b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI", b"pHYs")
_DESCRIPTION = (b"tIME", b"sCAL", b"pCAL", b"sPLT", b"sTER")
_TIED_TO_LAYOUT = (b"sBIT", b"bKGD")
_PALETTE_SIZE = 256


class PngSource(Source):
    format = Format.PNG

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        first, *self._chunks = read_chunks(file)
        self._header = Header.of(first)
        self._bodies = {chunk.kind: chunk.body for chunk in self._chunks}
        if b"acTL" in self._bodies:
            raise animation()
        self._transparency = self._valid_transparency()
        self.pages = [self._describe()]

    def read(self, index: int) -> Samples:
        page = self.pages[0]
        is_long = max(page.shape) > png_pixels.LONGEST_SIDE_FOR_LIBPNG
        if page.palette or is_long:
            samples = self._read_without_libpng()
        else:
            samples = imagecodecs.png_decode(self._whole())
        return samples.reshape(page.shape).astype(page.dtype, copy=False)

    def metadata(self) -> Metadata:
        return png_metadata.metadata_in(self._chunks)

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        encoded = png_pixels.encode(self.pages[0], *planes)
        if stamp.strip:
            chunks = [chunk for chunk in self._chunks if chunk.kind in _APPEARANCE]
            chunks += png_metadata.chunks_for(Metadata(exif=orientation_only(self.metadata().exif)))
        else:
            chunks = self._still_true(Header.of(next(read_chunks(io.BytesIO(encoded)))))
        _write(path, encoded, chunks, stamp)
        return True

    def _still_true(self, result: Header) -> list[Chunk]:
        known = _APPEARANCE + _DESCRIPTION
        same_layout = result.depth == self._header.depth and result.colour == self._header.colour
        if same_layout and not self.pages[0].palette:
            known += _TIED_TO_LAYOUT
        chunks = [each for each in self._chunks if each.kind in known or each.is_safe_to_copy]
        return png_metadata.without_previews(chunks)

    def _valid_transparency(self) -> bytes:
        """The `tRNS` chunk, unless it does not suit the colour type and libpng ignores it."""
        body = self._bodies.get(b"tRNS", b"")
        colour = self._header.colour
        if colour == Colour.PALETTE and len(body) <= len(self._colours()):
            return body
        if colour in (Colour.GREY, Colour.RGB) and len(body) == 2 * CHANNELS[colour]:
            return body
        return b""

    def _describe(self) -> Page:
        """A colour key becomes real alpha, which denoising cannot disturb."""
        header = self._header
        keyed = bool(self._transparency)
        if header.colour == Colour.PALETTE:
            if not keyed and (palette := Palette.of(self._colours())):
                page = Page.plain(header.height, header.width, 1, np.uint8)
                return replace(page, palette=palette)
            return Page.plain(header.height, header.width, 3 + keyed, np.uint8)
        if header.depth == 1 and not keyed:
            return Page.plain(header.height, header.width, 1, bool)
        channels = CHANNELS[header.colour] + keyed
        return Page.plain(header.height, header.width, channels, type_for(header.depth))

    def _colours(self) -> Samples:
        table = self._bodies.get(b"PLTE", b"")
        if not table or len(table) % 3 or len(table) > 3 * _PALETTE_SIZE:
            raise damaged("its palette is missing or malformed")
        return np.frombuffer(table, np.uint8).reshape(-1, 3)

    def _read_without_libpng(self) -> Samples:
        page = self.pages[0]
        chunks = read_chunks(self.file, with_pixels=True)
        compressed = b"".join(chunk.body for chunk in chunks if chunk.kind == PIXELS)
        stored = png_pixels.stored_samples(self._header, compressed)
        if page.palette:
            return page.palette.to_samples(stored)
        if self._header.colour == Colour.PALETTE:
            colours = self._colours()
            alpha = np.frombuffer(self._transparency.ljust(len(colours), b"\xff"), np.uint8)
            table = np.column_stack([colours, alpha])[:, : page.shape[2]]
            return table.take(stored[..., 0], axis=0, mode="clip")
        samples = widen(stored, self._header.depth)
        if not self._transparency:
            return samples
        opaque = (stored != np.frombuffer(self._transparency, ">u2")).any(axis=2)
        return np.dstack([samples, opaque.astype(page.dtype) * np.iinfo(page.dtype).max])


def write_png(path: Path, page: Page, plane: Samples, metadata: Metadata, stamp: Stamp) -> None:
    _write(path, png_pixels.encode(page, plane), png_metadata.chunks_for(metadata), stamp)


def _write(path: Path, encoded: bytes, chunks: list[Chunk], stamp: Stamp) -> None:
    note = png_metadata.text_chunk("ProcessingSoftware", stamp.note)
    with ResultFile(path) as file:
        file.write(encoded[:HEADER_END])
        file.writelines(chunk.encode() for chunk in [*chunks, note])
        file.write(memoryview(encoded)[HEADER_END:])
