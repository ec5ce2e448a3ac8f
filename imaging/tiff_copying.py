"""Lays out a TIFF result's page like the page that it replaces, with the tags that stay true."""

from dataclasses import replace
from typing import Any

import numpy as np
from PIL.ExifTags import IFD, Base
from tifffile import (
    COMPRESSION,
    DATATYPE,
    FILETYPE,
    PHOTOMETRIC,
    PLANARCONFIG,
    RESUNIT,
    TIFF,
    TiffPage,
)

from . import photoshop, tiff_colours, tiff_descriptions, xmp
from .directories import ByteOrder, DirectoryReader, Tag, find
from .exif import Exif
from .source import Page, Stamp
from .tiff_writing import ICC, IPTC, XMP, Layout

_PHOTOSHOP_LAYERS = 37724  # which Photoshop would show in place of the result
_LERC_PARAMETERS = 50674
# How the old samples were stored, and what range they had. tifffile writes its own.
STORAGE = {
    *(TIFF.TAG_FILTERED - {IFD.Exif, IFD.GPSInfo}),
    Base.ProcessingSoftware,
    Base.NewSubfileType,
    Base.SubfileType,
    Base.MinSampleValue,
    Base.MaxSampleValue,
    Base.SMinSampleValue,
    Base.SMaxSampleValue,
    Base.FreeOffsets,
    Base.FreeByteCounts,
    Base.T4Options,
    Base.T6Options,
    Base.JPEGTables,
    *range(Base.JPEGProc, Base.JpegACTables + 1),
    Base.YCbCrCoefficients,
    Base.YCbCrSubSampling,
    Base.YCbCrPositioning,
    Base.ReferenceBlackWhite,
    _LERC_PARAMETERS,
    _PHOTOSHOP_LAYERS,
}
_RESOLUTION = (Base.XResolution, Base.YResolution, Base.ResolutionUnit)
_SGI_DATA_TYPE = 32996
# Tables with an entry for each whole number, and an old way to name the samples' type.
_OF_INTEGERS = {
    Base.TransferFunction,
    Base.GrayResponseCurve,
    Base.GrayResponseUnit,
    _SGI_DATA_TYPE,
}
_LAB_RANGES = 433
# Without these a picture would look or measure differently, so `strip_metadata` keeps them.
_ESSENTIAL = {
    Base.Orientation,
    Base.TransferFunction,
    Base.WhitePoint,
    Base.PrimaryChromaticities,
    Base.InkSet,
    Base.ImageDescription,  # only what it says of axes and calibration
    ICC,
    _LAB_RANGES,
    tiff_colours.NO_DATA,
}
_CLEANERS = {
    XMP: xmp.for_result,
    IPTC: photoshop.iptc_without_preview,
    Base.ImageResources: photoshop.without_previews,
}
_TILE_MULTIPLE = 16  # TIFF demands it of a tile's sides


def copy_layout(reader: DirectoryReader, stored: TiffPage, page: Page, stamp: Stamp) -> Layout:
    tags = reader.tags(stored.offset, without=STORAGE)
    options = _storage_options(stored, page) | _resolution_options(tags)
    rewritten: set[int] = set(_RESOLUTION)
    # On a page with no palette, a colour map is ImageJ's display table.
    if stored.photometric == PHOTOMETRIC.PALETTE:
        rewritten.add(Base.ColorMap)
    if stamp.as_float:
        rewritten |= _OF_INTEGERS
    tags = [tag for tag in tags if tag.code not in rewritten]
    if stamp.strip:
        tags = [tag for tag in tags if tag.code in _ESSENTIAL]
    exif = Exif.below(reader, tags)
    cleaned = (_for_result(tag, reader.dialect.order, stamp) for tag in exif.main)
    exif = replace(exif, main=[tag for tag in cleaned if tag.value])
    is_packed = "bitspersample" in options  # tifffile cannot also compress those
    compress = stored.compression != COMPRESSION.NONE and not is_packed
    return Layout(page=page, exif=exif, options=options, compress=compress)


def _for_result(tag: Tag, order: ByteOrder, stamp: Stamp) -> Tag:
    value = tag.stored(order)  # Photoshop declares its bytes of IPTC as 32-bit numbers
    if tag.code == Base.ImageDescription:
        value = tiff_descriptions.for_result(value, strip=stamp.strip, as_float=stamp.as_float)
    elif tag.code in _CLEANERS:
        value = _CLEANERS[tag.code](value)
    if value == tag.stored(order):
        return tag
    if tag.kind in (DATATYPE.ASCII, DATATYPE.BYTE):
        return replace(tag, value=value)
    return Tag(tag.code, DATATYPE.UNDEFINED, value)


def _storage_options(stored: TiffPage, page: Page) -> dict[str, Any]:
    options: dict[str, Any] = {"subfiletype": _subfile_type(stored, page)}
    if page.palette:
        table = np.asarray(stored.colormap)
        if table.dtype == np.uint16 and table.shape == (3, 256**page.dtype.itemsize):
            options["colormap"] = table
    else:
        options["photometric"] = tiff_colours.result_model(stored)
    if page.shape[2] > 1:
        options["extrasamples"] = tiff_colours.extra_samples(stored)
        if stored.planarconfig == PLANARCONFIG.SEPARATE and stored.samplesperpixel > 1:
            options["planarconfig"] = PLANARCONFIG.SEPARATE
    bits = stored.bitspersample
    is_indexed = stored.photometric == PHOTOMETRIC.PALETTE
    is_unsigned = page.dtype.kind == "u" and isinstance(bits, int) and not is_indexed
    if is_unsigned and bits != 8 * page.dtype.itemsize:
        options["bitspersample"] = bits
    elif stored.is_tiled:
        tile = (stored.tilelength, stored.tilewidth)
        if all(side % _TILE_MULTIPLE == 0 for side in tile):
            options["tile"] = tile
    return options


def _subfile_type(stored: TiffPage, page: Page) -> int:
    """tifffile accepts only the flags that it knows, and only a bilevel page as a mask."""
    known = FILETYPE.REDUCEDIMAGE | FILETYPE.PAGE | FILETYPE.MACRO
    if page.dtype == bool and stored.photometric == PHOTOMETRIC.MASK:
        known |= FILETYPE.MASK
    return int(stored.subfiletype) & int(known)


def _resolution_options(tags: list[Tag]) -> dict[str, Any]:
    across = find(tags, Base.XResolution)
    if not across:
        return {}
    down = find(tags, Base.YResolution) or across
    if not all(0 < tag.number < 2**32 for tag in (across, down)):
        return {}
    unit = RESUNIT.INCH
    if tag := find(tags, Base.ResolutionUnit):
        unit = next((known for known in RESUNIT if known == tag.number), RESUNIT.NONE)
    return {"resolution": (_fraction(across), _fraction(down)), "resolutionunit": unit}


def _fraction(tag: Tag) -> tuple[int, int] | float:
    if tag.kind == DATATYPE.RATIONAL:
        numerator, denominator, *_ = tag.numbers
        return numerator, denominator
    return tag.number
