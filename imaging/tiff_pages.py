"""Finds every page of a TIFF file, and refuses a file whose pages are not all there.

tifffile returns what it can find of a file that is cut short, and follows a loop for ever.
"""

from dataclasses import dataclass

import numpy as np
import tifffile
from PIL.ExifTags import Base
from tifffile import COMPRESSION, TiffPage

from .directories import DirectoryReader, PastTheEndError
from .refusals import damaged, expands_too_far, truncated
from .tiff_segments import Grid

# tifffile passes on whatever these tags hold, such as text or several numbers.
_WHOLE_NUMBERS = (
    "imagewidth",
    "imagelength",
    "imagedepth",
    "samplesperpixel",
    "rowsperstrip",
    "tilewidth",
    "tilelength",
    "compression",
    "photometric",
    "predictor",
)
# A tile may be larger than a small page, but no writer makes one of more samples than 8192 x 8192.
_LARGEST_SPARE_TILE = 2**26


@dataclass(frozen=True)
class StoredPage:
    """A page of the main chain, with the reduced copies that hang below it."""

    main: TiffPage
    children: list[TiffPage]


def main_chain(reader: DirectoryReader) -> list[int]:
    """The offsets of the main directories."""
    offsets = _chain(reader, reader.first, set())
    if not offsets:
        raise truncated("its first TIFF directory was never written")
    return offsets


def load_pages(
    tiff: tifffile.TiffFile, reader: DirectoryReader, chain: list[int]
) -> list[StoredPage]:
    loader = _Loader(tiff, reader, chain)
    return [loader.page_with_children(index, offset) for index, offset in enumerate(chain)]


class _Loader:
    def __init__(self, tiff: tifffile.TiffFile, reader: DirectoryReader, chain: list[int]) -> None:
        self._tiff = tiff
        self._reader = reader
        self._seen = set(chain)
        self._segments = 0

    def page_with_children(self, index: int, offset: int) -> StoredPage:
        main = self._load((index,), offset)
        if Base.ImageWidth not in main.tags:
            raise truncated("one of its TIFF directories is missing")
        self._check(main)
        children = []
        waiting = self._child_offsets(main)
        while waiting:
            child = self._load((index, len(children)), waiting.pop(0))
            if not child.tags:
                raise truncated("one of its TIFF directories is missing")
            # A child with no size is a bare JPEG preview, or holds no picture.
            if Base.ImageWidth in child.tags:
                self._check(child)
                children.append(child)
            waiting += self._child_offsets(child)
        return StoredPage(main, children)

    def _load(self, index: tuple[int, ...], offset: int) -> TiffPage:
        self._tiff.filehandle.seek(offset)
        return TiffPage(self._tiff, index=index)

    def _child_offsets(self, page: TiffPage) -> list[int]:
        """Writers list a page's children, or chain them, or both."""
        found = []
        for offset in page.subifds or ():
            if offset == page.offset:
                raise _loop()
            if offset not in self._seen:
                found += _chain(self._reader, offset, self._seen)
        return found

    def _check(self, page: TiffPage) -> None:
        for name in _WHOLE_NUMBERS:
            value = getattr(page, name)
            if not isinstance(value, int | np.integer) or value < 0:
                raise damaged(f"its TIFF tag {name} is not a whole number")
        if not page.imagewidth or not page.imagelength or not page.samplesperpixel:
            raise damaged("its header gives it no pixels")
        # Pages that share their tables could otherwise fill the memory before any limit is checked.
        self._segments += len(page.dataoffsets)
        if self._segments > self._reader.size:
            raise expands_too_far("it declares more strips or tiles than it has bytes")
        self._check_segments(page)
        # tifffile leaves out a tag whose value it cannot read.
        link = self._reader.link_offset(page.offset)
        if len(page.tags) < (link - page.offset) // self._tiff.tiff.tagsize:
            entries = self._reader.entries(page.offset)
            if any(entry.offset + entry.size > self._reader.size for entry in entries):
                raise truncated("some of its metadata is missing")

    def _check_segments(self, page: TiffPage) -> None:
        grid = Grid.of(page)
        if grid.rows * grid.columns * grid.channels > max(4 * page.size, _LARGEST_SPARE_TILE):
            raise damaged("its tiles are far larger than its page")
        if min(len(page.dataoffsets), len(page.databytecounts)) < grid.count:
            raise truncated("some of its pixels are missing")
        extents = list(zip(page.dataoffsets, page.databytecounts, strict=False))
        # GDAL leaves out the tiles that hold no data.
        if not page.is_geotiff and not all(start and size for start, size in extents):
            raise truncated("some of its pixels were never written")
        if page.compression == COMPRESSION.NONE and page.is_contiguous and len(extents) == 1:
            extents = [self._only_strip(page, grid)]
        if any(start + size > self._reader.size for start, size in extents):
            raise truncated("some of its pixels are missing")

    def _only_strip(self, page: TiffPage, grid: Grid) -> tuple[int, int]:
        """Some writers give a lone strip any length. libtiff works it out, and so do we."""
        start = page.dataoffsets[0]
        declared = page.databytecounts[0]
        if not declared:
            return start, 0
        size = grid.size_of(page.imagelength, page.imagewidth)
        if declared < size and any(start < offset < start + size for offset in self._seen):
            raise damaged("one of its strips or tiles is too short")
        return start, size


def _chain(reader: DirectoryReader, offset: int, seen: set[int]) -> list[int]:
    """The directories from `offset` on, up to one in `seen`, to which they are added."""
    found: dict[int, None] = {}
    while offset:
        if offset in found:
            raise _loop()
        if offset in seen:
            break
        found[offset] = None
        try:
            offset = reader.following(offset)
        except PastTheEndError as error:
            raise truncated("its TIFF directories break off") from error
    seen.update(found)
    return list(found)


def _loop() -> Exception:
    return damaged("its TIFF directories form a loop")
