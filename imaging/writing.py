"""Chooses a result's format, refuses one that cannot hold the picture, and writes it."""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..config.errors import DenoisedError, ImageError
from ..config.output import Output
from . import exif, jpeg, photoshop, xmp
from .checking import check_result
from .library_logs import quiet_libraries
from .png import write_png
from .source import Format, Metadata, Page, Samples, Source, Stamp
from .tiff_writing import write_tiff
from .webp import write_webp

_WRITERS: dict[str, Callable[[Path, Page, Samples, Metadata, Stamp], None]] = {
    Format.PNG: write_png,
    Format.TIFF: write_tiff,
    Format.JPEG: jpeg.write_jpeg,
    Format.WEBP: write_webp,
}
SUFFIXES: dict[str, tuple[str, ...]] = {
    Format.PNG: (".png",),
    Format.TIFF: (".tif", ".tiff", ".btf", ".tf8", ".gtif"),
    Format.JPEG: (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    Format.WEBP: (".webp",),
    Format.BMP: (".bmp", ".dib"),
    Format.PNM: (".pnm", ".pbm", ".pgm", ".ppm"),
    Format.JPEG2000: (".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    Format.AVIF: (".avif",),
    Format.HEIC: (".heic", ".heif"),
}
IMAGE_SUFFIXES = tuple(suffix for suffixes in SUFFIXES.values() for suffix in suffixes)
_LONGEST_SIDE: dict[str, int] = {Format.JPEG: 65500, Format.WEBP: 16383, Format.PNG: 2**31 - 1}
# What encoders raise for a value that they cannot store.
_ENCODING_ERRORS = (ValueError, TypeError, LookupError, OverflowError, struct.error)


def choose_format(source: Source, output: Output) -> str:
    """The result's format. Raises `ImageError` if the one asked for would lose something."""
    if output.format == "auto":
        return _lossless_format(source)
    if lost := _what_is_lost(source, output):
        raise ImageError(f"{output.format} cannot hold this image's {lost}", "Use the format auto.")
    return output.format


def result_name(name: str, chosen: str) -> str:
    """The input's name, with its suffix changed unless that is true of the result."""
    path = Path(name)
    if path.suffix.lower() in SUFFIXES[chosen]:
        return name
    if path.suffix.lower() in IMAGE_SUFFIXES:
        name = path.stem
    return name + SUFFIXES[chosen][0]


def write_result(
    path: Path, chosen: str, source: Source, planes: Iterable[Samples], stamp: Stamp
) -> None:
    """Write into `path`, and check what was written. A full disk raises `OSError`.

    What `planes` raises passes through unchanged.
    """
    from_planes = []

    def watched_planes() -> Iterator[Samples]:
        try:
            yield from planes
        except _ENCODING_ERRORS as error:
            from_planes.append(error)
            raise

    try:
        with quiet_libraries():
            _write(path, chosen, source, watched_planes(), stamp)
    except _ENCODING_ERRORS as error:
        if from_planes or isinstance(error, DenoisedError):
            raise
        remedy = "The original is unharmed. Try strip_metadata or another format."
        raise ImageError(f"its result cannot be written as {chosen} ({error})", remedy) from error
    check_result(path, chosen, [stamp.page_for(page) for page in source.pages])


def _write(
    path: Path, chosen: str, source: Source, planes: Iterable[Samples], stamp: Stamp
) -> None:
    if chosen == source.format and source.rewrite(path, planes, stamp):
        return
    (plane,) = planes
    page = stamp.page_for(source.pages[0])
    _WRITERS[chosen](path, page, plane, _carried(source, stamp.strip), stamp)


def _carried(source: Source, strip: bool) -> Metadata:
    """The metadata that a result in another format gets."""
    metadata = source.metadata()
    if strip:
        return Metadata(
            icc=metadata.icc,
            exif=exif.orientation_only(metadata.exif),
            dpi=metadata.dpi,
            colour_space=metadata.colour_space,
        )
    return replace(
        metadata,
        exif=metadata.exif and exif.without_previews(metadata.exif),
        xmp=metadata.xmp and xmp.for_result(metadata.xmp),
        iptc=metadata.iptc and photoshop.iptc_without_preview(metadata.iptc),
    )


def _lossless_format(source: Source) -> Format:
    if not source.lossy:
        return source.format
    if source.pages[0].cmyk:
        return Format.TIFF
    return Format.PNG


def _what_is_lost(source: Source, output: Output) -> str | None:
    chosen = output.format
    if chosen == source.format == Format.TIFF:
        return None
    if len(source.pages) > 1:
        return f"{len(source.pages)} pages"
    if source.unportable:
        return source.unportable
    if source.scientific and not output.strip_metadata:
        return "axes, calibration or georeferencing"
    if chosen != Format.TIFF and (lost := _lost_from_page(source.pages[0], chosen)):
        return lost
    if chosen == Format.PNG:
        return None
    metadata = _carried(source, output.strip_metadata)
    space = metadata.colour_space
    if space and space.needs_label and (space.is_hdr or not metadata.icc):
        return "HDR or wide-gamut colour space"
    if chosen == Format.JPEG and not jpeg.holds(metadata):
        return "metadata"
    return None


def _lost_from_page(page: Page, chosen: str) -> str | None:
    """In PNG, JPEG or WebP."""
    height, width, channels = page.shape
    if page.dtype not in (bool, np.uint8, np.uint16):
        return f"{page.dtype} samples"
    if page.cmyk and chosen != Format.JPEG:
        return "CMYK colours"
    if page.alpha and chosen == Format.JPEG:
        return "transparency"
    is_plain_cmyk = page.cmyk and channels == 4
    if not page.is_plain and not is_plain_cmyk:
        return f"{channels} channels"
    if page.palette and page.dtype != np.uint8:
        return "16-bit palette"
    if max(height, width) > _LONGEST_SIDE[chosen]:
        return "size"
    return None
