"""Writes TIFF a page at a time, with the tags of the page that each one replaces."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import tifffile
from tifffile import (
    COMPRESSION,
    DATATYPE,
    EXTRASAMPLE,
    PHOTOMETRIC,
    PLANARCONFIG,
    TiffPage,
    TiffTag,
)

from .exif import (
    POINTERS,
    Directories,
    append_directory,
    block_as_tags,
    read_directory,
    sub_directories,
)
from .result_file import ResultFile
from .source import Metadata, Page, Samples, Stamp

XMP, IPTC, ICC = 700, 33723, 34675
_PROCESSING_SOFTWARE, _DESCRIPTION, _IMAGEJ = 11, 270, (50838, 50839)
_ASCII, _LONG, _BYTE, _UNDEFINED = 2, 4, 1, 7
# How the old samples were stored, what range they had, and what tifffile writes from options.
_STORAGE = {
    *tifffile.TIFF.TAG_FILTERED,
    *(_PROCESSING_SOFTWARE, 254, 255, 280, 281, 282, 283, 288, 289, 292, 293, 296, 340, 341),
    *(347, *range(512, 522), 529, 530, 531, 532, 50674),
    37724,  # Photoshop layers, which it would show in place of the result
}
# Orientation, colour and no-data: without them a picture would look or measure differently.
_ESSENTIAL = {274, 301, 318, 319, 332, ICC, 42113}
_POINTER_TYPES = (DATATYPE.IFD, DATATYPE.IFD8)
_COLOUR_MAP = 320
_CLASSIC_LIMIT = 2**32 - 2**28


@dataclass(frozen=True)
class Layout:
    """How to write one page: tifffile's options, and the EXIF directories to hang on it."""

    page: Page
    options: dict[str, Any]
    directories: Directories = field(default_factory=dict)


def copy_layout(file: IO[bytes], stored: TiffPage, page: Page, stamp: Stamp) -> Layout:
    tiff = stored.parent
    stack = tiff.is_ome or tiff.is_imagej or tiff.is_shaped  # its description holds its axes
    kept = _ESSENTIAL | ({_DESCRIPTION} if stack else set())
    # A grey page's colour map is ImageJ's display table. A palette page gets its own below.
    rewritten = _STORAGE | ({_COLOUR_MAP} if stored.photometric == PHOTOMETRIC.PALETTE else set())
    tags = [
        (tag.code, tag.dtype, tag.count, _value(tag), tag.code in (_DESCRIPTION, *_IMAGEJ))
        for tag in stored.tags
        if tag.code not in rewritten
        and tag.dtype not in _POINTER_TYPES
        and (tag.code in kept or not stamp.strip)
    ]
    has_exif = not stamp.strip and any(code in stored.tags for code in POINTERS)
    directories = sub_directories(file, read_directory(file, stored.offset)) if has_exif else {}
    options = _options(
        page, tags, directories, stamp, compress=stored.compression != COMPRESSION.NONE
    )
    options.update(subfiletype=stored.subfiletype, subifds=len(stored.subifds or ()) or None)
    if "XResolution" in stored.tags:
        across = stored.tags.valueof("XResolution")
        resolution = across, stored.tags.valueof("YResolution", across)
        if all(denominator for _, denominator in resolution):
            options.update(resolution=resolution, resolutionunit=stored.resolutionunit)
    if stored.is_tiled and stored.tilelength % 16 == stored.tilewidth % 16 == 0:
        options["tile"] = stored.tilelength, stored.tilewidth
    if stored.photometric == PHOTOMETRIC.PALETTE:
        if page.palette and stored.bitspersample >= 8:
            options["colormap"] = stored.colormap
        return Layout(page, options, directories)
    if stored.photometric != PHOTOMETRIC.YCBCR:
        options["photometric"] = stored.photometric
    if page.shape[2] > 1:
        options.update(planarconfig=stored.planarconfig, extrasamples=stored.extrasamples or None)
    if page.dtype.kind == "u" and stored.bitspersample != 8 * page.dtype.itemsize:
        # Packed samples, such as 12 bits, which tifffile cannot also compress.
        options.update(bitspersample=stored.bitspersample, compression=None, compressionargs=None)
        options.update(predictor=None, tile=None)
    return Layout(page, options, directories)


def write_tiff(path: Path, page: Page, plane: Samples, metadata: Metadata, stamp: Stamp) -> None:
    """One page that comes from another format."""
    tags, directories = block_as_tags(metadata.exif) if metadata.exif else ([], {})
    for code, kind, value in (
        (XMP, _BYTE, metadata.xmp),
        (IPTC, _UNDEFINED, metadata.iptc),
        (ICC, _UNDEFINED, metadata.icc),
    ):
        if value:
            tags.append((code, kind, len(value), value, False))
    if metadata.text:
        text = "\n".join(f"{key}: {value}" for key, value in metadata.text.items())
        tags.append((_DESCRIPTION, _ASCII, 0, text.encode(), False))
    options = _options(page, tags, directories, stamp, compress=True)
    if metadata.dpi:
        options.update(resolution=metadata.dpi, resolutionunit="inch")
    write_pages(path, [Layout(page, options, directories)], [plane], "<")


def write_pages(
    path: Path,
    layouts: Sequence[Layout],
    planes: Iterable[Samples],
    byteorder: Any,
    *,
    big: bool = False,
    one_run: bool = False,
) -> None:
    size = sum(math.prod(layout.page.shape) * layout.page.dtype.itemsize for layout in layouts)
    big = big or size > _CLASSIC_LIMIT
    with (
        ResultFile(path) as file,
        tifffile.TiffWriter(
            file, byteorder=byteorder, bigtiff=big, ome=False, shaped=False
        ) as writer,
    ):
        for layout, plane in zip(layouts, planes, strict=True):
            writer.write(_as_stored(layout, plane), contiguous=one_run, **layout.options)
    if any(layout.directories for layout in layouts):
        _attach_directories(path, layouts)


def stored_bytes(tag: TiffTag) -> bytes:
    """Exactly as in the file: tifffile's own values are parsed, trimmed and re-encoded."""
    tag.parent.filehandle.seek(tag.valueoffset)
    return tag.parent.filehandle.read(tag.valuebytecount)


def _value(tag: TiffTag) -> bytes | list[int]:
    if tag.dtype not in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL):
        return stored_bytes(tag)
    # Given as bytes, each fraction would be counted as two.
    kind = "u4" if tag.dtype == DATATYPE.RATIONAL else "i4"
    return np.frombuffer(stored_bytes(tag), tag.parent.tiff.byteorder + kind).tolist()


def _options(
    page: Page, tags: list[Any], directories: Directories, stamp: Stamp, *, compress: bool
) -> dict[str, Any]:
    # Any valid offset will do until `_attach_directories`; tifffile ignores a tag with none.
    pointers = [(POINTERS[code], _LONG, 1, 8, False) for code in directories]
    note = (_PROCESSING_SOFTWARE, _ASCII, 0, stamp.note, False)
    options: dict[str, Any] = {
        "photometric": "rgb" if page.rgb else "separated" if page.cmyk else "minisblack",
        "extratags": [note, *tags, *pointers],
        "software": False,
        "metadata": None,
    }
    if page.shape[2] > 1:
        options.update(
            planarconfig="contig", extrasamples=[EXTRASAMPLE.UNASSALPHA] * len(page.alpha)
        )
    if page.palette:
        colours = np.zeros((3, 256**page.dtype.itemsize), np.uint16)
        colours[:, : len(page.palette.colours)] = page.palette.colours.T.astype(np.uint16) * 257
        options.update(photometric="palette", colormap=colours)
    if compress:
        # Differencing helps whole-byte integers, and every reader understands it for those.
        predictor = page.dtype.kind in "iu" and page.dtype.itemsize <= 4 and not page.palette
        options.update(compression="zlib", compressionargs={"level": 1}, predictor=predictor)
    return options


def _as_stored(layout: Layout, plane: Samples) -> Samples:
    if layout.page.palette:
        plane = layout.page.palette.to_indices(plane)
    if bits := layout.options.get("bitspersample"):
        plane = np.minimum(plane, 2**bits - 1)
    if plane.shape[2] == 1:
        return plane[..., 0]
    if EXTRASAMPLE.ASSOCALPHA in (layout.options["extrasamples"] or ()) and plane.dtype.kind == "u":
        plane = np.minimum(plane, plane[..., layout.page.alpha[:1]])  # as premultiplying demands
    separate = layout.options["planarconfig"] == PLANARCONFIG.SEPARATE
    return np.moveaxis(plane, -1, 0) if separate else plane


def _attach_directories(path: Path, layouts: Sequence[Layout]) -> None:
    """tifffile writes no EXIF directories, so they are appended and their pointers filled in."""
    with path.open("r+b") as file, tifffile.TiffFile(cast(Any, file)) as tiff:
        written = [
            each for page in tiff.pages for each in (page.aspage(), *(page.aspage().pages or ()))
        ]
        for page, layout in zip(written, layouts, strict=True):
            for code, directory in layout.directories.items():
                page.aspage().tags[code].overwrite(append_directory(file, directory))
