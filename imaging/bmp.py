"""BMP. Pillow reads all but the bit fields that it has no unpacker for."""

import io
import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile

from .depth import rescale, type_for
from .palette import Palette
from .pillow import to_pillow
from .refusals import damaged, truncated, unsupported
from .result_file import ResultFile
from .source import METRES_PER_INCH, Format, Metadata, Page, Samples, Source, Stamp, usable_dpi

_HEADER = struct.Struct("<10xIIii2xHI4xii8x4I")
_SHORTEST_HEADERS = 14 + 12  # the file's, and the picture's
_LONGEST_HEADERS = 14 + 124
_SHORTEST_WINDOWS_HEADER = 40
_SHORTEST_HEADER_WITH_ALPHA = 56
_BIT_FIELDS = 3
_ALPHA_BIT_FIELDS = 6
_EMBEDDED = {4: "JPEG", 5: "PNG"}


@dataclass(frozen=True)
class _Header:
    pixels_start: int
    size: int
    width: int
    height: int  # negative if the top row comes first
    bits: int
    compression: int
    pixels_per_metre_across: int
    pixels_per_metre_down: int
    red: int
    green: int
    blue: int
    alpha: int

    @property
    def masks(self) -> list[int]:
        has_place = self.size >= _SHORTEST_HEADER_WITH_ALPHA
        if self.alpha and (has_place or self.compression == _ALPHA_BIT_FIELDS):
            return [self.red, self.green, self.blue, self.alpha]
        return [self.red, self.green, self.blue]


class BmpSource(Source):
    format = Format.BMP

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._size = file.seek(0, io.SEEK_END)
        file.seek(0)
        head = file.read(_LONGEST_HEADERS)
        self._declared_size = int.from_bytes(head[2:6], "little")
        self._header = _Header(*_HEADER.unpack_from(head.ljust(_HEADER.size, b"\0")))
        if self._size <= max(self._header.pixels_start, _SHORTEST_HEADERS):
            raise truncated("it ends before its pixels")
        self._by_pillow = True
        try:
            page = _describe(self._open())
        except OSError as error:
            if not str(error).startswith("Unsupported BMP"):
                raise
            self._by_pillow = False
            page = self._describe_bit_fields(str(error))
        self.pages = [page]
        # Pillow writes neither alpha nor deep samples, so these become PNG.
        self.lossy = bool(page.alpha) or page.dtype == np.uint16

    def read(self, index: int) -> Samples:
        try:
            if self._by_pillow:
                return _samples(self._open(), self.pages[0])
            return self._read_bit_fields()
        except (OSError, ValueError) as error:
            is_short = self._size < self._declared_size or "truncated" in str(error)
            if is_short and not getattr(error, "errno", None):
                raise truncated("some of its pixels are missing") from error
            raise

    def metadata(self) -> Metadata:
        header = self._header
        if header.size < _SHORTEST_WINDOWS_HEADER:
            return Metadata()
        across = header.pixels_per_metre_across * METRES_PER_INCH
        down = header.pixels_per_metre_down * METRES_PER_INCH
        return Metadata(dpi=usable_dpi(across, down))

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        image = to_pillow(self.pages[0], *planes)
        with ResultFile(path) as file:
            image.save(file, "BMP", dpi=self.metadata().dpi or (0, 0))
        return True

    def _open(self) -> Image.Image:
        """Not through `Image.open`, which applies Pillow's own size limit."""
        self.file.seek(0)
        return BmpImageFile(self.file)

    def _describe_bit_fields(self, complaint: str) -> Page:
        header = self._header
        is_windows = header.size >= _SHORTEST_WINDOWS_HEADER
        if is_windows and header.compression in _EMBEDDED:
            raise unsupported(f"BMP with a {_EMBEDDED[header.compression]} file inside")
        has_fields = is_windows and header.compression in (_BIT_FIELDS, _ALPHA_BIT_FIELDS)
        if not has_fields or header.bits not in (16, 32):
            raise unsupported(f"BMP with this {complaint.removeprefix('Unsupported BMP ').lower()}")
        whites = [mask >> _shift(mask) for mask in header.masks]
        if any(white & (white + 1) for white in whites) or max(header.masks) >> header.bits:
            raise damaged("one of its bit fields has gaps or lies outside the pixel")
        bits = max(whites).bit_length()
        if bits > 16:
            raise unsupported("BMP with samples of more than 16 bits")
        return Page.plain(abs(header.height), header.width, len(whites), type_for(bits))

    def _read_bit_fields(self) -> Samples:
        header = self._header
        page = self.pages[0]
        height, width, _ = page.shape
        row_size = (width * header.bits + 31) // 32 * 4
        self.file.seek(header.pixels_start)
        data = self.file.read(height * row_size)
        if len(data) < height * row_size:
            raise truncated("some of its pixels are missing")
        pixels = np.frombuffer(data, f"<u{header.bits // 8}").reshape(height, -1)[:, :width]
        if header.height > 0:
            pixels = np.flipud(pixels)
        samples = np.zeros(page.shape, page.dtype)
        for channel, mask in enumerate(header.masks):
            if mask:
                field = (pixels & mask) >> _shift(mask)
                white = np.iinfo(page.dtype).max
                samples[..., channel] = rescale(field, mask >> _shift(mask), white)
        return samples


def _shift(mask: int) -> int:
    """The number of zeros below its lowest bit."""
    lowest_bit = mask & -mask
    return max(0, lowest_bit.bit_length() - 1)


def _describe(image: Image.Image) -> Page:
    if image.mode == "1":
        return Page.plain(image.height, image.width, 1, bool)
    if image.mode != "P":
        return Page.plain(image.height, image.width, len(image.getbands()), np.uint8)
    holder = Image.new("P", (1, 1))  # `getpalette` would decode the image itself
    if image.palette:
        holder.putpalette(image.palette)
    palette = Palette.of(np.array(holder.getpalette(), np.uint8).reshape(-1, 3))
    if palette is None:
        return Page.plain(image.height, image.width, 3, np.uint8)
    return replace(Page.plain(image.height, image.width, 1, np.uint8), palette=palette)


def _samples(image: Image.Image, page: Page) -> Samples:
    if page.palette:
        return page.palette.to_samples(np.asarray(image))[..., None]
    if image.mode == "P":
        image = image.convert("RGB")
    # Pillow stores True as 255, which NumPy does not expect in a bool.
    samples = np.asarray(image).view(np.uint8).reshape(page.shape)
    return samples.astype(page.dtype, copy=False)
