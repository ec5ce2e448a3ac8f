"""Opens an image by its content, and turns whatever a decoder raises into a cause and a remedy."""

import errno
import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..config.errors import DenoisedError, ImageError, IncompleteImageError
from .common import AvifSource, BmpSource, HeicSource, JpegSource, WebpSource
from .jpeg2000 import CODESTREAM, Jpeg2000Source
from .png import PngSource
from .pnm import PnmSource
from .source import Samples, Source, damaged, truncated, unsupported
from .tiff_reading import TiffSource

_SIGNATURES: dict[bytes, type[Source]] = {
    rb"\x89PNG\r\n\x1a\n": PngSource,
    rb"\xff\xd8\xff": JpegSource,
    rb"II[*+]\0|MM\0[*+]": TiffSource,
    rb"RIFF....WEBP": WebpSource,
    rb"BM....\0\0\0\0": BmpSource,
    rb"P[1-6]\s": PnmSource,
    rb"\0\0\0\x0cjP  |" + re.escape(CODESTREAM): Jpeg2000Source,
    rb"....ftyp(.{4}){0,8}avi[fs]": AvifSource,
    rb"....ftyp(.{4}){0,8}hei[cxms]": HeicSource,
}
_RAW_SIGNATURE = rb"II\*\0....CR|II[UR]|MMOR|FUJIFILM|FOVb|\0MRM|....ftypcrx|II\x1a\0\0\0HEAP"
_RAW_TYPES = "3fr arw cr2 cr3 dcr dng erf iiq kdc mos nef nrw orf pef raf rw2 sr2 srw"
RAW_SUFFIXES = tuple(f".{name}" for name in _RAW_TYPES.split())
_OTHERS = {rb"%PDF": "PDF", rb"GIF8": "GIF", rb"8BPS": "Photoshop's PSD", rb"....ftyp": "video"}
_STARTS = (b"\x89PNG", b"\xff\xd8", b"II", b"MM", b"RIFF", b"BM", b"P5", b"P6", b"\0\0\0")
_HEAD = 48

# What these report about a file is raised as an error here, or does not matter.
for _library in ("tifffile", "imagecodecs", "netpbmfile"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


@contextmanager
def open_image(path: Path, max_megapixels: float) -> Iterator[Source]:
    """Raises `ImageError` for what is wrong with the file, and `OSError` for the disk or share."""
    with path.open("rb") as file:
        reader = _reader(file.read(_HEAD), path.suffix.lower())
        file.seek(0)
        with _explained(reader, path):
            source = reader(file)
        for height, width, channels in {page.shape for page in source.pages}:
            if not height * width * channels:
                raise damaged("its header gives it no pixels")
            # Four channels are a pixel; more take as much memory as more pixels.
            megapixels = height * width * math.ceil(channels / 4) / 1e6
            if megapixels > max_megapixels:
                size = f"{width}x{height} is {megapixels:,.0f} megapixels"
                cause = f"{size}, and the limit is {max_megapixels:g}"
                raise ImageError(
                    cause, "Raise the max_megapixels setting if there is memory for it."
                )
        yield source


def read_page(source: Source, index: int) -> Samples:
    with _explained(type(source), Path(source.file.name)):
        return source.read(index)


def _reader(head: bytes, suffix: str) -> type[Source]:
    def matches(signature: bytes) -> bool:
        return re.match(signature, head, re.DOTALL) is not None

    found = next((reader for signature, reader in _SIGNATURES.items() if matches(signature)), None)
    # Most raw formats are TIFF files whose first page is a small preview.
    if matches(_RAW_SIGNATURE) or (found is TiffSource and suffix in RAW_SUFFIXES):
        raise unsupported("camera raw", "Develop it to a 16-bit TIFF first.")
    if found:
        return found
    if not head.strip(b"\0"):
        raise IncompleteImageError("the file is empty", "Copy the whole file again.")
    if len(head) < 24 and any(start[: len(head)] == head[: len(start)] for start in _STARTS):
        raise truncated(f"it has only {len(head)} bytes")
    if other := next(filter(matches, _OTHERS), None):
        raise unsupported(_OTHERS[other], "Export its pictures as TIFF or PNG.")
    remedy = "Use PNG, JPEG, TIFF, WebP, BMP, PNM, JPEG 2000, AVIF or HEIC."
    raise ImageError("the file is not an image in a supported format", remedy)


@contextmanager
def _explained(reader: type[Source], path: Path) -> Iterator[None]:
    """Decoders raise almost any type for bad data. Only the system's errors carry a number."""
    try:
        yield
    except IncompleteImageError:
        raise
    except Exception as error:
        from_system = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
        if from_system or isinstance(error, MemoryError):
            raise
        if _cut_short(reader, path, error):
            raise truncated(f"its data breaks off, or is damaged ({error})") from error
        if isinstance(error, DenoisedError):
            raise
        raise damaged(error) from error


def _cut_short(reader: type[Source], path: Path, error: Exception) -> bool:
    """Whether more bytes could still mend a file that does not decode."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        tail = file.read()
    if reader is JpegSource:
        return not tail.endswith(b"\xff\xd9")
    if reader is PngSource:
        return b"IEND" not in tail
    if isinstance(error, DenoisedError):
        return False
    # The other formats have no closing mark, except that space set aside for a copy is zeros.
    return reader is not TiffSource or not tail.strip(b"\0")
