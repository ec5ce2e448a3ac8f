"""Where a TIFF page's strips or tiles lie, in the page and in the file."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from .refusals import damaged

_NOT_SUBSAMPLED = (1, 1)
_DEFAULT_SUBSAMPLING = (2, 2)
_SUBSAMPLING_FACTORS = (1, 2, 4)


@dataclass(frozen=True)
class Segment:
    """A strip or tile. `height` and `width` are of the part that lies within the page."""

    index: int
    channel: int  # the first that it holds
    top: int
    left: int
    height: int
    width: int


@dataclass(frozen=True, kw_only=True)
class Grid:
    page_height: int
    page_width: int
    planes: int  # more than one if channels are stored apart
    rows: int  # of one segment, as are `columns`, `channels` and `bits_per_pixel`
    columns: int
    channels: int
    bits_per_pixel: int
    subsampling: tuple[int, int]  # of YCbCr's chroma, across and down, outside JPEG

    @classmethod
    def of(cls, page: TiffPage) -> "Grid":
        rows = page.rowsperstrip or page.imagelength
        columns = page.imagewidth
        if page.is_tiled:
            rows = page.tilelength
            columns = page.tilewidth
        if not rows:
            raise damaged("its tiles have no height")
        planes = 1
        if page.planarconfig != PLANARCONFIG.CONTIG:
            planes = page.samplesperpixel
        channels = page.samplesperpixel // planes
        bits = page.bitspersample
        return cls(
            page_height=page.imagelength,
            page_width=page.imagewidth,
            planes=planes,
            rows=rows,
            columns=columns,
            channels=channels,
            bits_per_pixel=sum(bits) if isinstance(bits, tuple) else bits * channels,
            subsampling=_subsampling(page),
        )

    @property
    def count(self) -> int:
        down = math.ceil(self.page_height / self.rows)
        across = math.ceil(self.page_width / self.columns)
        return self.planes * down * across

    @property
    def is_subsampled(self) -> bool:
        return self.subsampling != _NOT_SUBSAMPLED

    def size_of(self, rows: int, columns: int) -> int:
        """The bytes that so many pixels of a segment take, uncompressed."""
        if not self.is_subsampled:
            return rows * ((columns * self.bits_per_pixel + 7) // 8)
        across, down = self.subsampling
        blocks = math.ceil(rows / down) * math.ceil(columns / across)
        return blocks * (across * down + 2)

    def segments(self) -> Iterator[Segment]:
        index = 0
        for channel in range(self.planes):
            for top in range(0, self.page_height, self.rows):
                height = min(self.rows, self.page_height - top)
                for left in range(0, self.page_width, self.columns):
                    width = min(self.columns, self.page_width - left)
                    yield Segment(index, channel, top, left, height, width)
                    index += 1


def has_image_codec(page: TiffPage) -> bool:
    """Whether each segment is a picture in another format, such as JPEG, and not plain bytes."""
    return page.compression in TIFF.IMAGE_COMPRESSIONS


def is_jpeg(page: TiffPage) -> bool:
    return page.compression in (
        COMPRESSION.OJPEG,
        COMPRESSION.JPEG,
        COMPRESSION.ALT_JPEG,
        COMPRESSION.JPEG_LOSSY,
    )


def read_segment(page: TiffPage, index: int) -> bytes:
    """As stored. Empty for one that was left out."""
    if not page.dataoffsets[index]:
        return b""
    handle = page.parent.filehandle
    handle.seek(page.dataoffsets[index])
    return handle.read(page.databytecounts[index])


def _subsampling(page: TiffPage) -> tuple[int, int]:
    if page.photometric != PHOTOMETRIC.YCBCR or has_image_codec(page):
        return _NOT_SUBSAMPLED
    across, down = page.subsampling or _DEFAULT_SUBSAMPLING
    if across not in _SUBSAMPLING_FACTORS or down not in _SUBSAMPLING_FACTORS:
        raise damaged(f"its chroma is subsampled {across} by {down}")
    return across, down
