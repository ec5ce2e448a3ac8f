"""What a TIFF page's stored samples mean, and the way to and from the samples that models see."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np
import tifffile
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from .depth import rescale, widen
from .libtiff import FAX_COMPRESSIONS
from .palette import Palette
from .refusals import damaged, unsupported
from .source import Page, Samples
from .tiff_segments import Grid, has_image_codec, is_jpeg

NO_DATA = 42113  # GDAL's tag
# The colour models that are read, and how many channels each has before any extra ones.
_COLOUR_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.MASK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.ICCLAB: 3,
    PHOTOMETRIC.ITULAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_LAB = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)
_COREL_ALPHA = 999  # CorelDRAW's number for unassociated alpha, which libtiff accepts too
_BT601_LUMA = (0.299, 0.587, 0.114)
_ROWS_PER_BAND = 256  # keeps the floats of a colour conversion small


def settle_colour_model(stored: TiffPage) -> None:
    """Replace a model that is missing or impossible with the one that other readers assume."""
    model = stored.photometric
    is_missing = Base.PhotometricInterpretation not in stored.tags
    lacks_palette = model == PHOTOMETRIC.PALETTE and Base.ColorMap not in stored.tags
    lacks_colours = model in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and stored.samplesperpixel == 1
    if is_missing and stored.compression != COMPRESSION.OJPEG:
        stored.photometric = _likely_model(stored)
    elif lacks_palette or lacks_colours:
        stored.photometric = PHOTOMETRIC.MINISBLACK


def refuse_unsupported(stored: TiffPage) -> None:
    model = stored.photometric
    name = _name(model)
    if model not in _COLOUR_CHANNELS:
        raise unsupported(f"TIFF in the colour model {name}")
    if stored.samplesperpixel < _COLOUR_CHANNELS[model]:
        raise unsupported(f"TIFF in {name} with {stored.samplesperpixel} channels")
    if stored.dtype is None or stored.dtype.kind not in "buif" or stored.imagedepth > 1:
        raise unsupported("TIFF with complex, volumetric or unknown samples")
    if stored.compression != COMPRESSION.NONE and stored.compression not in TIFF.DECOMPRESSORS:
        raise unsupported(f"TIFF with the compression {_name(stored.compression)}")
    if stored.predictor not in TIFF.UNPREDICTORS and not has_image_codec(stored):
        raise unsupported(f"TIFF with the predictor {_name(stored.predictor)}")
    if stored.compression in FAX_COMPRESSIONS and Grid.of(stored).bits_per_pixel != 1:
        raise unsupported("fax compression of more than one bit to a pixel")
    if not _is_readable_layout(stored):
        raise unsupported(f"TIFF in {name} with this depth or layout of samples")


def describe(stored: TiffPage) -> Page:
    height = stored.imagelength
    width = stored.imagewidth
    channels = stored.samplesperpixel
    dtype = np.dtype(np.uint8 if is_shallow(stored) else stored.dtype)
    if stored.photometric == PHOTOMETRIC.MASK:
        return Page((height, width, 1), dtype, alpha=(0,))
    if stored.photometric == PHOTOMETRIC.PALETTE:
        if channels == 1 and (palette := _palette(stored)):
            dtype = np.dtype(np.uint16 if stored.bitspersample > 8 else np.uint8)
            return Page((height, width, 1), dtype, palette=palette)
        channels += 2
        dtype = np.dtype(np.uint8)
    extras = extra_samples(stored)
    numbered = enumerate(extras, channels - len(extras))
    page = Page(
        (height, width, channels),
        dtype,
        rgb=result_model(stored) == PHOTOMETRIC.RGB,
        alpha=tuple(index for index, kind in numbered if kind != EXTRASAMPLE.UNSPECIFIED),
        cmyk=stored.photometric == PHOTOMETRIC.SEPARATED,
    )
    return replace(page, no_data=_no_data(stored))


def result_model(stored: TiffPage) -> int:
    """For a page that does not keep a palette."""
    if stored.photometric in (PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE):
        return PHOTOMETRIC.RGB
    return stored.photometric


def extra_samples(stored: TiffPage) -> list[EXTRASAMPLE]:
    """One kind for each channel after the colours, whatever the tag lists."""
    count = stored.samplesperpixel - _COLOUR_CHANNELS[stored.photometric]
    listed = [_extra_sample(value) for value in stored.extrasamples]
    if not listed and count == 1 and stored.photometric == PHOTOMETRIC.RGB:
        return [EXTRASAMPLE.UNASSALPHA]  # as every viewer shows it
    kinds = [EXTRASAMPLE.UNSPECIFIED] * count + listed
    return kinds[len(kinds) - count :]


def is_shallow(stored: TiffPage) -> bool:
    """Whether its samples are widened to 8 bits, so that full scale means the same everywhere."""
    bits = stored.bitspersample
    if isinstance(bits, tuple) or stored.photometric == PHOTOMETRIC.PALETTE:
        return False
    return 1 < bits < 8 or (bits == 1 and stored.samplesperpixel > 1)


def unportable(stored: TiffPage) -> str | None:
    """What another format would show wrongly."""
    if EXTRASAMPLE.ASSOCALPHA in extra_samples(stored):
        return "premultiplied alpha"
    if stored.photometric in _LAB:
        return "Lab colours"
    if stored.photometric == PHOTOMETRIC.MINISWHITE and not _is_inverted(stored):
        return "inverted samples"
    bits = stored.bitspersample
    is_packed = isinstance(bits, int) and bits > 8 and bits not in (16, 32, 64)
    if is_packed and stored.photometric != PHOTOMETRIC.PALETTE:
        return f"{bits}-bit samples"
    return None


def to_samples(stored: TiffPage, page: Page, raw: Samples) -> Samples:
    if raw.dtype == bool and page.dtype != bool:
        raw = raw.astype(np.uint8)
    if page.palette:
        return page.palette.to_samples(raw)
    if stored.photometric == PHOTOMETRIC.PALETTE:
        colours = _colour_map(stored)[raw[..., 0]]
        if stored.samplesperpixel == 1:
            return colours
        return np.dstack([colours, raw[..., 1:]])
    if _holds_ycbcr(stored):
        return _ycbcr_to_rgb(stored, raw)
    if is_shallow(stored):
        raw = widen(raw, stored.bitspersample)
    return _flip(stored, raw)


def to_stored(stored: TiffPage, plane: Samples) -> Samples:
    """Undoes `to_samples`, except that YCbCr stays RGB and palettes are left to the writer."""
    plane = _flip(stored, plane)
    if is_shallow(stored):
        return rescale(plane, 255, 2**stored.bitspersample - 1)
    return plane


def _flip(stored: TiffPage, samples: Samples) -> Samples:
    """Makes black the lowest value, and Lab's signed a and b run through grey without a jump.

    Doing it twice gives the samples back.
    """
    if _is_inverted(stored):
        return ~samples
    if stored.photometric == PHOTOMETRIC.CIELAB and samples.dtype.kind == "u":
        samples = samples.copy()
        samples[..., 1:3] ^= np.iinfo(samples.dtype).max // 2 + 1
    return samples


def _is_inverted(stored: TiffPage) -> bool:
    if stored.photometric != PHOTOMETRIC.MINISWHITE:
        return False
    fills_its_type = stored.bitspersample in (1, 8, 16) or is_shallow(stored)
    is_unsigned = np.dtype(stored.dtype).kind in "bu"
    is_plain = stored.samplesperpixel == 1 and NO_DATA not in stored.tags
    return fills_its_type and is_unsigned and is_plain


def _is_readable_layout(stored: TiffPage) -> bool:
    bits = stored.bitspersample
    dtype = np.dtype(stored.dtype)
    if stored.photometric == PHOTOMETRIC.PALETTE:
        return dtype.kind in "bu" and bits <= 16 and (stored.samplesperpixel == 1 or bits == 8)
    if stored.photometric == PHOTOMETRIC.MASK:
        return stored.samplesperpixel == 1
    if stored.photometric in _LAB:
        return bits == 8 * dtype.itemsize
    if not _holds_ycbcr(stored):
        return True
    grid = Grid.of(stored)
    if grid.is_subsampled:
        return bits == 8 and dtype.kind == "u" and grid.channels == 3 and stored.predictor == 1
    is_subsampled_jpeg = is_jpeg(stored) and stored.is_subsampled
    return bits in (8, 16) and dtype.kind == "u" and not is_subsampled_jpeg


def _holds_ycbcr(stored: TiffPage) -> bool:
    """JPEG's decoder gives RGB, if it has the three channels together and no others."""
    if stored.photometric != PHOTOMETRIC.YCBCR or stored.compression == COMPRESSION.OJPEG:
        return False
    together = stored.planarconfig == PLANARCONFIG.CONTIG and stored.samplesperpixel == 3
    if has_image_codec(stored) and not is_jpeg(stored):
        raise unsupported(f"TIFF in YCBCR with the compression {_name(stored.compression)}")
    return not (is_jpeg(stored) and together)


def _ycbcr_to_rgb(stored: TiffPage, raw: Samples) -> Samples:
    """By section 21 of TIFF 6.0."""
    white = np.iinfo(raw.dtype).max
    grey = white // 2 + 1
    red, green, blue = _fractions(stored, Base.YCbCrCoefficients) or _BT601_LUMA
    ranges = _fractions(stored, Base.ReferenceBlackWhite) or (0, white, grey, white, grey, white)
    zeros, tops = np.reshape(ranges, (3, 2)).T
    if not green or (tops == zeros).any():
        raise damaged("its YCbCr coefficients or ranges are zero")
    scales = np.array([white, grey - 1, grey - 1]) / (tops - zeros)
    to_red = np.array([1, 0, 2 - 2 * red])
    to_blue = np.array([1, 2 - 2 * blue, 0])
    to_green = (np.array([1, 0, 0]) - red * to_red - blue * to_blue) / green
    matrix = np.column_stack([to_red, to_green, to_blue])
    samples = raw.copy()
    for top in range(0, len(samples), _ROWS_PER_BAND):
        band = samples[top : top + _ROWS_PER_BAND, :, :3]
        band[:] = ((band - zeros) * scales @ matrix).round().clip(0, white)
    return samples


def _fractions(stored: TiffPage, code: int) -> list[float]:
    tag = stored.tags.get(code)
    if tag is None:
        return []
    if tag.dtype != tifffile.DATATYPE.RATIONAL:
        return list(tag.value)
    pairs = np.reshape(tag.value, (-1, 2)).tolist()
    return [numerator / denominator for numerator, denominator in pairs]


def _likely_model(stored: TiffPage) -> PHOTOMETRIC:
    colours = stored.samplesperpixel - len(stored.extrasamples)
    if colours == 3:
        return PHOTOMETRIC.YCBCR if is_jpeg(stored) else PHOTOMETRIC.RGB
    if colours == 4:
        return PHOTOMETRIC.SEPARATED
    if colours == 1 and Base.ColorMap in stored.tags:
        return PHOTOMETRIC.PALETTE
    return PHOTOMETRIC.MINISWHITE  # as Pillow and fax machines have it


def _extra_sample(value: int) -> EXTRASAMPLE:
    if value == EXTRASAMPLE.ASSOCALPHA:
        return EXTRASAMPLE.ASSOCALPHA
    if value in (EXTRASAMPLE.UNASSALPHA, _COREL_ALPHA):
        return EXTRASAMPLE.UNASSALPHA
    return EXTRASAMPLE.UNSPECIFIED


def _palette(stored: TiffPage) -> Palette | None:
    colours = _colour_map(stored)
    tiff = cast(tifffile.TiffFile, stored.parent)
    if tiff.is_imagej or tiff.is_ome:  # their tables only say how to display measurements
        return Palette(colours.tobytes(), by_index=True)
    return Palette.of(colours)


def _colour_map(stored: TiffPage) -> Samples:
    """As 8-bit (entries, 3). Some programs store it without scaling it to 16 bits."""
    table = np.asarray(stored.colormap).T
    if table.ndim != 2 or len(table) < 2**stored.bitspersample:
        raise damaged("its palette is too short")
    table = table[: 2 ** max(8, stored.bitspersample)]
    if table.max() > 255:
        table = table >> 8
    return table.astype(np.uint8)


def _no_data(stored: TiffPage) -> float | None:
    try:
        value = float(str(stored.tags.valueof(NO_DATA)).replace(",", "."))
    except ValueError:
        return None
    if math.isnan(value) or stored.photometric == PHOTOMETRIC.PALETTE:
        return None
    if is_shallow(stored) and math.isfinite(value):
        return round(value * 255 / (2**stored.bitspersample - 1))
    return value


def _name(value: Any) -> str:
    return str(getattr(value, "name", value))
