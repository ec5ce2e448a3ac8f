"""TIFF and BigTIFF, including ImageJ, OME and GeoTIFF stacks, a page at a time."""

import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffPage

from .exif import block_from_tiff
from .palette import Palette
from .source import Metadata, Page, Samples, Source, Stamp, truncated, unsupported
from .tiff_writing import ICC, IPTC, XMP, copy_layout, stored_bytes, write_pages

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_RAW = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_PLAIN = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED)
# Their tags point into the file, so a rewritten copy would be corrupt.
_VENDOR_FLAGS = {
    "lsm": "Zeiss LSM",
    "stk": "MetaMorph STK",
    "ndpi": "Hamamatsu NDPI",
    "sis": "Olympus SIS",
}
_NO_DATA = 42113


class TiffSource(Source):
    format = "tiff"

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        try:
            self._tiff = tiff = tifffile.TiffFile(cast(Any, file), _multifile=False)
            self._stored = list(_stored_pages(tiff))
        except (tifffile.TiffFileError, struct.error, IndexError) as error:
            raise truncated(f"its TIFF directories break off ({error})") from error
        if not self._stored or not all("ImageWidth" in page.tags for page in self._stored):
            raise truncated("one of its TIFF directories is missing")
        _refuse_unsupported(tiff, self._stored)
        _refuse_truncated(tiff, self._stored)
        first, self._unlisted = self._stored[0], _unlisted_planes(tiff, self._stored)
        self._stored += [first] * self._unlisted
        channels = _stack_channels(tiff)
        self.pages = [
            replace(_describe(p), channel=channels.get(i, 0)) for i, p in enumerate(self._stored)
        ]
        self.unportable = _unportable(first)
        self.scientific = tiff.is_ome or tiff.is_imagej or tiff.is_geotiff

    def read(self, index: int) -> Samples:
        stored, page = self._stored[index], self.pages[index]
        if self._unlisted:
            self._tiff.filehandle.seek(stored.dataoffsets[0] + index * stored.nbytes)
            samples = self._tiff.filehandle.read_array(
                self._tiff.byteorder + page.dtype.char, stored.size
            )
        else:
            samples = stored.asarray()
        separate, _, height, width, contiguous = stored.shaped
        samples = samples.reshape(separate, height, width, contiguous)
        samples = samples[0] if separate == 1 else np.moveaxis(samples[..., 0], 0, -1)
        if stored.photometric == PHOTOMETRIC.PALETTE:
            indices = samples.view(np.uint8) if samples.dtype == bool else samples
            return (
                page.palette.to_samples(indices)
                if page.palette
                else _colours(stored)[indices[..., 0]]
            )
        # White-is-zero pages are turned round, so that every reader and model sees one polarity.
        return ~samples if _inverted(stored) else samples

    def metadata(self) -> Metadata:
        first = self._stored[0]
        icc, xmp, iptc = (
            stored_bytes(tag) if (tag := first.tags.get(code)) else None
            for code in (ICC, XMP, IPTC)
        )
        known = first.resolutionunit != RESUNIT.NONE and "XResolution" in first.tags
        dpi = first.get_resolution(RESUNIT.INCH) if known else None
        return Metadata(icc, block_from_tiff(self.file), xmp, iptc, dpi)

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        layouts = [
            copy_layout(self.file, *pair, stamp)
            for pair in zip(self._stored, self.pages, strict=True)
        ]
        planes = (
            ~plane if _inverted(stored) else plane
            for stored, plane in zip(self._stored, planes, strict=True)
        )
        # ImageJ reads an uncompressed stack as one run of bytes after its first directory.
        one_run = self._tiff.is_imagej and self._stored[0].compression == COMPRESSION.NONE
        write_pages(
            path, layouts, planes, self._tiff.byteorder, big=self._tiff.is_bigtiff, one_run=one_run
        )
        return True


def _stored_pages(tiff: tifffile.TiffFile) -> Iterator[TiffPage]:
    """Each page, followed by its reduced copies if it is a pyramid."""
    tiff.pages.useframes = False
    for page in tiff.pages:
        yield page.aspage()
        yield from (child.aspage() for child in page.aspage().pages or ())


def _describe(stored: TiffPage) -> Page:
    height, width, channels = stored.imagelength, stored.imagewidth, stored.samplesperpixel
    if stored.photometric == PHOTOMETRIC.PALETTE:
        colours, tiff = _colours(stored), cast(tifffile.TiffFile, stored.parent)
        measured = tiff.is_imagej or tiff.is_ome  # their tables only say how to display values
        palette = Palette(colours.tobytes(), by_index=True) if measured else Palette.of(colours)
        if palette is None:
            return Page.plain(height, width, 3, np.uint8)
        dtype = np.dtype(np.uint16 if stored.bitspersample > 8 else np.uint8)
        return Page((height, width, 1), dtype, palette=palette)
    if stored.photometric == PHOTOMETRIC.MASK:
        return Page((height, width, 1), np.dtype(stored.dtype), alpha=(0,))
    extras = enumerate(stored.extrasamples, channels - len(stored.extrasamples))
    alpha = tuple(index for index, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED)
    rgb = stored.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and channels >= 3
    cmyk = stored.photometric == PHOTOMETRIC.SEPARATED
    no_data = stored.tags.valueof(_NO_DATA)
    no_data = float(no_data.replace(",", ".")) if no_data else math.nan
    page = Page((height, width, channels), np.dtype(stored.dtype), rgb, alpha, cmyk)
    return page if math.isnan(no_data) else replace(page, no_data=no_data)


def _colours(stored: TiffPage) -> Samples:
    """The palette as 8-bit (entries, 3). Some programs store it without scaling it to 16 bits."""
    table = np.asarray(stored.colormap).T
    return (table if table.max() < 256 else table >> 8).astype(np.uint8)


def _inverted(stored: TiffPage) -> bool:
    whole_bytes = stored.bitspersample in (1, 8, 16) and stored.sampleformat == 1
    plain = stored.samplesperpixel == 1 and _NO_DATA not in stored.tags
    return stored.photometric == PHOTOMETRIC.MINISWHITE and whole_bytes and plain


def _unportable(stored: TiffPage) -> str | None:
    if EXTRASAMPLE.ASSOCALPHA in stored.extrasamples:
        return "premultiplied alpha"
    if stored.photometric == PHOTOMETRIC.MINISWHITE and not _inverted(stored):
        return "inverted samples"
    packed = (
        stored.bitspersample not in (1, 8, 16, 32, 64) and stored.photometric != PHOTOMETRIC.PALETTE
    )
    return f"{stored.bitspersample}-bit samples" if packed else None


def _unlisted_planes(tiff: tifffile.TiffFile, pages: list[TiffPage]) -> int:
    """ImageJ lists only the first plane of a stack of over 4 GB: how many follow it."""
    first, count = pages[0], (tiff.imagej_metadata or {}).get("images", 1)
    start, size = first.dataoffsets[0], tiff.filehandle.size
    # A plane that another program saved from a stack still has the stack's description.
    if (
        len(pages) > 1
        or not first.is_contiguous
        or first.offset > start
        or start + first.nbytes == size
    ):
        return 0
    if start + count * first.nbytes > size:
        raise truncated("it has fewer planes than its description says")
    return count - 1


def _stack_channels(tiff: tifffile.TiffFile) -> dict[int, int]:
    """For each page of a stack, in `_stored_pages` order, a number that its channel shares."""
    if not (tiff.is_ome or tiff.is_imagej or tiff.is_shaped):
        return {}
    places, place = [], 0
    for page in tiff.pages:
        places.append(place)
        place += 1 + len(page.subifds or ())
    found, first = {}, 0
    for series in tiff.series:
        shape = series.shape[: series.ndim - series.keyframe.ndim]
        axis = series.axes[: len(shape)].find("C")
        count, stride = (shape[axis], math.prod(shape[axis + 1 :])) if axis >= 0 else (1, 1)
        if series.is_truncated:
            if not tiff.is_imagej:
                raise unsupported("a stack with a directory for its first page only")
            return {index: index // stride % count for index in range(math.prod(shape))}
        for position, page in enumerate(series):
            if page is None:
                raise truncated("it has fewer planes than its description says")
            found[places[page.index]] = first + position // stride % count
        first += count
    return found


def _refuse_unsupported(tiff: tifffile.TiffFile, pages: list[TiffPage]) -> None:
    if tiff.is_dng or any(page.photometric in _RAW for page in pages):
        raise unsupported("camera raw", "Develop it to a 16-bit TIFF first.")
    for flag, name in _VENDOR_FLAGS.items():
        if flag in tiff.flags:
            raise unsupported(f"the {name} variant of TIFF", "Export it as OME-TIFF.")
    if tiff.ome_metadata and _names_other_files(tiff.ome_metadata):
        raise unsupported("an OME set of several files", "Export the set as one OME-TIFF file.")
    for page in pages:
        decoded_to_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG
        indexed = page.photometric == PHOTOMETRIC.PALETTE and page.samplesperpixel == 1
        if not (
            page.photometric in _PLAIN
            or page.photometric == PHOTOMETRIC.MASK
            or decoded_to_rgb
            or indexed
        ):
            raise unsupported(
                f"TIFF in the colour model {getattr(page.photometric, 'name', page.photometric)}"
            )
        if page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth > 1:
            raise unsupported("TIFF with complex, volumetric or unknown samples")


def _names_other_files(xml: str) -> bool:
    root = ElementTree.fromstring(xml)
    files = {(element.text or "").strip() for element in root.iterfind(".//{*}TiffData/{*}UUID")}
    own = root.get("UUID")
    return root.find("{*}BinaryOnly") is not None or len(files | ({own} if own else set())) > 1


def _refuse_truncated(tiff: tifffile.TiffFile, pages: list[TiffPage]) -> None:
    """tifffile returns what it can find of a file that is cut short, so check for all of it."""
    handle = tiff.filehandle
    handle.seek(tiff.pages.next_page_offset or 0)
    if handle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise truncated("its last pages are missing")
    for page in pages:
        pieces = list(zip(page.dataoffsets, page.databytecounts, strict=False))
        if len(pieces) < math.prod(page.chunked) or any(
            at + size > handle.size for at, size in pieces
        ):
            raise truncated("some of its pixels are missing")
        if not page.is_geotiff and not all(at and size for at, size in pieces):
            raise truncated("some of its pixels were never written")
        handle.seek(page.offset)
        (listed,) = struct.unpack(tiff.tiff.tagnoformat, handle.read(tiff.tiff.tagnosize))
        if len(page.tags) < listed and _tags_pass_the_end(tiff, page, listed):
            raise truncated("some of its metadata is missing")


def _tags_pass_the_end(tiff: tifffile.TiffFile, page: TiffPage, listed: int) -> bool:
    """tifffile drops a tag whose value it cannot read; find out whether the file's end is why."""
    layout = tiff.tiff
    for index in range(listed):
        at = page.offset + layout.tagnosize + index * layout.tagsize
        tag = tifffile.TiffTag.fromfile(tiff, offset=at, validate=False)
        known = tag.dtype in tifffile.TIFF.DATA_FORMATS
        if known and tag.valueoffset + tag.valuebytecount > tiff.filehandle.size:
            return True
    return False
