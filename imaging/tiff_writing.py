"""Writes TIFF a page at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL.ExifTags import IFD, Base
from tifffile import DATATYPE, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, RESUNIT

from .directories import FRACTION_TYPES, ByteOrder, Dialect, Tag
from .exif import Exif
from .result_file import ResultFile
from .source import Metadata, Page, Samples, Stamp

XMP = 700
IPTC = 33723
ICC = 34675
# Classic TIFF ends at 4 GB. The margin is for tags, and for noise that compression enlarges.
CLASSIC_LIMIT = 2**32 - 2**28
# tifffile writes these pointers only when they are given by name.
_POINTER_NAMES: dict[int, str] = {IFD.Exif: "ExifTag", IFD.GPSInfo: "GPSTag"}
_FIRST_PAGE_ONLY = (Base.ImageDescription, 50838, 50839)  # with ImageJ's two tags
_BIG_TYPES = (DATATYPE.LONG8, DATATYPE.SLONG8)

PageWriter = Callable[[int, Samples], None]  # takes a page's index and its samples


class Arrangement(Enum):
    PAGES = auto()
    # ImageJ reads an uncompressed stack as one run of bytes after its first directory.
    ONE_RUN = auto()
    # It has no BigTIFF, so beyond 4 GB it lists the first plane only.
    ONE_RUN_UNLISTED = auto()


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How to write one page."""

    page: Page
    exif: Exif  # its own tags, and the directories below them
    options: dict[str, Any] = field(default_factory=dict)  # tifffile's, over the page's defaults
    compress: bool = True
    for_imagej: bool = False
    children: int = 0  # how many of the next pages hang below it


def write_tiff(path: Path, page: Page, plane: Samples, metadata: Metadata, stamp: Stamp) -> None:
    """One page that comes from another format."""
    exif = Exif.from_block(metadata.exif).portable()
    text = "\n".join(f"{key}: {value}" for key, value in metadata.text.items())
    blocks = [
        Tag(XMP, DATATYPE.BYTE, metadata.xmp or b""),
        Tag(IPTC, DATATYPE.UNDEFINED, metadata.iptc or b""),
        Tag(ICC, DATATYPE.UNDEFINED, metadata.icc or b""),
        Tag(Base.ImageDescription, DATATYPE.ASCII, text.encode()),
    ]
    exif = replace(exif, main=exif.main + [tag for tag in blocks if tag.value])
    options = {}
    if metadata.dpi:
        options = {"resolution": metadata.dpi, "resolutionunit": RESUNIT.INCH}
    layout = Layout(page=page, exif=exif, options=options)
    write_pages(path, [layout], [plane], stamp, Dialect(big=is_large([page])))


def is_large(pages: Iterable[Page]) -> bool:
    """Whether classic TIFF might not be able to list them all."""
    return sum(math.prod(page.shape) * page.dtype.itemsize for page in pages) > CLASSIC_LIMIT


def write_pages(
    path: Path,
    layouts: Sequence[Layout],
    planes: Iterable[Samples],
    stamp: Stamp,
    dialect: Dialect,
    arrangement: Arrangement = Arrangement.PAGES,
) -> None:
    with page_writer(path, layouts, stamp, dialect, arrangement) as write:
        for index, plane in zip(range(len(layouts)), planes, strict=True):
            write(index, plane)


@contextmanager
def page_writer(
    path: Path,
    layouts: Sequence[Layout],
    stamp: Stamp,
    dialect: Dialect,
    arrangement: Arrangement = Arrangement.PAGES,
) -> Iterator[PageWriter]:
    """Yields a function that must be given each page in turn."""
    note = Tag(Base.ProcessingSoftware, DATATYPE.ASCII, stamp.note.encode())
    with (
        ResultFile(path) as file,
        tifffile.TiffWriter(
            file, byteorder=dialect.order, bigtiff=dialect.big, ome=False, shaped=False
        ) as writer,
    ):
        # tifffile writes no EXIF directories. They go first, so that their offsets are known.
        pointers = [layout.exif.append_sub_directories(file, dialect) for layout in layouts]

        def write(index: int, plane: Samples) -> None:
            layout = layouts[index]
            samples = _as_stored(layout, plane)
            if index and arrangement == Arrangement.ONE_RUN_UNLISTED:
                file.write(samples.astype(samples.dtype.newbyteorder(dialect.order)).tobytes())
                return
            options = _options(layout)
            options["extratags"] = _extra_tags([note, *layout.exif.main, *pointers[index]], dialect)
            if "bitspersample" in options:
                options.update(shape=samples.shape, dtype=samples.dtype)
                options["rowsperstrip"] = layout.page.shape[0]
                writer.write(_packed_strips(layout, samples, dialect.order), **options)
            else:
                writer.write(samples, contiguous=arrangement != Arrangement.PAGES, **options)

        yield write


def _options(layout: Layout) -> dict[str, Any]:
    page = layout.page
    options: dict[str, Any] = {
        "photometric": _colour_model(page),
        "subifds": layout.children or None,
        "software": False,
        "metadata": None,
    }
    if page.shape[2] > 1:
        options["planarconfig"] = PLANARCONFIG.CONTIG
        options["extrasamples"] = _extra_samples(page)
    if page.palette:
        colours = np.zeros((3, 256**page.dtype.itemsize), np.uint16)
        colours[:, : len(page.palette.colours)] = page.palette.colours.T.astype(np.uint16) * 257
        options["colormap"] = colours
    if layout.compress:
        options["compression"] = "zlib"
        options["compressionargs"] = {"level": 1}
        # Before 1.53v, ImageJ shows deflate with a predictor as garbage. It is where deep samples
        # are usually opened, whichever program wrote them.
        is_bytes = page.dtype in (np.uint8, np.int8)
        options["predictor"] = is_bytes and not page.palette and not layout.for_imagej
    return options | layout.options


def _colour_model(page: Page) -> PHOTOMETRIC:
    if page.palette:
        return PHOTOMETRIC.PALETTE
    if page.rgb:
        return PHOTOMETRIC.RGB
    if page.cmyk:
        return PHOTOMETRIC.SEPARATED
    return PHOTOMETRIC.MINISBLACK


def _extra_samples(page: Page) -> list[EXTRASAMPLE]:
    colours = tifffile.TIFF.PHOTOMETRIC_SAMPLES[_colour_model(page)]
    return [
        EXTRASAMPLE.UNASSALPHA if channel in page.alpha else EXTRASAMPLE.UNSPECIFIED
        for channel in range(colours, page.shape[2])
    ]


def _extra_tags(tags: list[Tag], dialect: Dialect) -> list[Any]:
    """In the form that tifffile takes."""
    extra = []
    for tag in tags:
        if tag.kind in _BIG_TYPES and not dialect.big:
            continue
        value = tag.stored(dialect.order)
        if tag.kind in FRACTION_TYPES:
            value = tag.numbers  # given as bytes, each fraction would be counted as two
        code = _POINTER_NAMES.get(tag.code, int(tag.code))
        extra.append((code, tag.kind, tag.count, value, tag.code in _FIRST_PAGE_ONLY))
    return extra


def _is_planar(layout: Layout) -> bool:
    return layout.options.get("planarconfig") == PLANARCONFIG.SEPARATE


def _as_stored(layout: Layout, plane: Samples) -> Samples:
    if layout.page.palette:
        plane = layout.page.palette.to_indices(plane)
    if plane.shape[2] == 1:
        return plane[..., 0]
    if _is_planar(layout):
        return np.moveaxis(plane, -1, 0)
    return plane


def _packed_strips(layout: Layout, samples: Samples, order: ByteOrder) -> Iterator[bytes]:
    """One for each plane. tifffile would scramble them in a big-endian file."""
    bits = layout.options["bitspersample"]
    planes = samples if _is_planar(layout) else [samples]
    for plane in planes:
        rows = np.ascontiguousarray(np.minimum(plane, 2**bits - 1)).reshape(len(plane), -1)
        packed = bytes(imagecodecs.packints_encode(rows, bits, runlen=rows.shape[1]))
        if bits == 24 and order == "<":  # whole bytes follow the file's order
            packed = np.fliplr(np.frombuffer(packed, np.uint8).reshape(-1, 3)).tobytes()
        yield packed
