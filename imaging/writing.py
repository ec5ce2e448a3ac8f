"""Chooses a result's format, refuses one that cannot hold the picture, and writes it."""

import struct
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from ..config.errors import ImageError
from ..config.output import Output
from .checking import check_result
from .common import write_jpeg, write_webp
from .exif import orientation_only
from .png import write_png
from .source import Metadata, Page, Samples, Source, Stamp, damaged
from .tiff_writing import write_tiff

_WRITERS: dict[str, Callable[[Path, Page, Samples, Metadata, Stamp], None]] = {
    "png": write_png,
    "tiff": write_tiff,
    "jpeg": write_jpeg,
    "webp": write_webp,
}
SUFFIXES = {
    "png": (".png",),
    "tiff": (".tif", ".tiff", ".btf", ".tf8", ".gtif"),
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "webp": (".webp",),
    "bmp": (".bmp", ".dib"),
    "pnm": (".pnm", ".pbm", ".pgm", ".ppm"),
    "jpeg2000": (".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    "avif": (".avif",),
    "heic": (".heic", ".heif"),
}
IMAGE_SUFFIXES = tuple(suffix for suffixes in SUFFIXES.values() for suffix in suffixes)
_LONGEST_SIDE = {"jpeg": 65500, "webp": 16383}
_JPEG_SEGMENT = 65500


def choose_format(source: Source, output: Output) -> str:
    """The result's format. Raises `ImageError` if the one asked for would lose something."""
    if output.format == "auto":
        return source.format if not source.lossy else "tiff" if source.pages[0].cmyk else "png"
    lost = None if output.format == source.format == "tiff" else _what_is_lost(source, output)
    if lost:
        raise ImageError(f"{output.format} cannot hold this image's {lost}", "Use the format auto.")
    return output.format


def result_name(name: str, chosen: str) -> str:
    """The input's name, with its suffix changed unless that is true of the result."""
    path = Path(name)
    if path.suffix.lower() in SUFFIXES[chosen]:
        return name
    return (path.stem if path.suffix.lower() in IMAGE_SUFFIXES else name) + SUFFIXES[chosen][0]


def write_result(
    path: Path, chosen: str, source: Source, planes: Iterable[Samples], stamp: Stamp
) -> None:
    """Write into `path`, and check what was written. A full disk raises `OSError`."""
    _write(path, chosen, source, planes, stamp)
    check_result(path, chosen, source.pages)


def _write(
    path: Path, chosen: str, source: Source, planes: Iterable[Samples], stamp: Stamp
) -> None:
    if chosen == source.format and source.rewrite(path, planes, stamp):
        return
    (plane,) = planes
    try:
        metadata = source.metadata()
        if stamp.strip:
            metadata = Metadata(metadata.icc, orientation_only(metadata.exif), dpi=metadata.dpi)
        _WRITERS[chosen](path, source.pages[0], plane, metadata, stamp)
    except (SyntaxError, struct.error) as error:
        raise damaged(f"its metadata cannot be copied ({error})") from error


def _what_is_lost(source: Source, output: Output) -> str | None:
    page, chosen = source.pages[0], output.format
    if len(source.pages) > 1:
        return f"{len(source.pages)} pages"
    if source.unportable:
        return source.unportable
    if source.scientific and not output.strip_metadata:
        return "axes, calibration or georeferencing"
    if chosen == "tiff":
        return None
    if page.dtype not in (bool, np.uint8, np.uint16):
        return f"{page.dtype} samples"
    if page.cmyk and chosen != "jpeg":
        return "CMYK colours"
    if page.alpha and chosen == "jpeg":
        return "transparency"
    if (
        page.shape[2] - len(page.alpha) != (4 if page.cmyk else 3 if page.rgb else 1)
        or len(page.alpha) > 1
    ):
        return f"{page.shape[2]} channels"
    if page.palette and page.dtype != np.uint8:
        return "16-bit palette"
    if max(page.shape[:2]) > _LONGEST_SIDE.get(chosen, 2**31):
        return "size"
    if chosen == "jpeg" and not output.strip_metadata:
        metadata = source.metadata()
        blocks = metadata.exif, metadata.xmp, metadata.iptc, str(metadata.text).encode()
        if any(len(block or b"") > _JPEG_SEGMENT for block in blocks):
            return "metadata"
    return None
