"""Tells a file's format by its first bytes, and names the formats that are not read."""

import re

from ..config.errors import ImageError, IncompleteImageError
from .bmp import BmpSource
from .heif import AvifSource, HeicSource
from .jpeg import JpegSource
from .jpeg2000 import CODESTREAM, Jpeg2000Source
from .png import PngSource
from .pnm import PnmSource
from .refusals import camera_raw, truncated, unsupported
from .source import Source
from .tiff_reading import TiffSource
from .webp import WebpSource

# Longer than the blank preamble of any format, so that only an unwritten file is all zeros here.
HEAD_SIZE = 2**16

_READERS: dict[bytes, type[Source]] = {
    rb"\x89PNG\r\n\x1a\n": PngSource,
    rb"\xff\xd8": JpegSource,
    rb"II[*+]\0|MM\0[*+]": TiffSource,
    rb"RIFF....WEBP": WebpSource,
    rb"BM....\0\0\0\0|BM.{12}[\x0c\x28\x6c\x7c]\0\0\0": BmpSource,
    rb"P[1-6][\s#]": PnmSource,
    rb"\0\0\0\x0cjP  |" + re.escape(CODESTREAM): Jpeg2000Source,
    rb"....ftyp(.{4}){0,8}avi[fs]": AvifSource,
    rb"....ftyp(.{4}){0,8}hei[cxms]": HeicSource,
}
_RAW_SIGNATURE = rb"II\*\0....CR|II[UR]|MMOR|FUJIFILM|FOVb|\0MRM|....ftypcrx|II\x1a\0\0\0HEAP"
_RAW_TYPES = "3fr arw cr2 cr3 dcr dng erf iiq kdc mos nef nrw orf pef raf rw2 sr2 srw"
RAW_SUFFIXES = tuple(f".{name}" for name in _RAW_TYPES.split())
_OTHERS = {
    rb".{128}DICM": "DICOM",
    rb"SIMPLE  =": "FITS",
    rb"%PDF": "PDF",
    rb"GIF8": "GIF",
    rb"8BPS": "Photoshop's PSD",
    rb"\xff\x0a|\0\0\0\x0cJXL ": "JPEG XL",
    rb"II\xbc": "JPEG XR",
    rb"v/1\x01": "OpenEXR",
    rb"#\?(RADIANCE|RGBE)": "Radiance HDR",
    rb"P7\s": "PAM",
    rb"P[Ff]\s": "PFM",
    rb"SDPX|XPDS": "DPX",
    rb"AT&TFORM": "DjVu",
    rb"\x89HDF": "HDF5",
    rb"ZISRAWFILE": "Zeiss CZI",
    rb"\xda\xce\xbe\x0a": "Nikon ND2",
    rb"\x70\0\0\0....\x2a": "Leica LIF",
    rb".{208}MAP ": "MRC",
    rb".{344}n[+i]1\0": "NIfTI",
    rb"....ftypm[is]f1": "HEIF that is neither HEIC nor AVIF",
    rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3": "video",
}
# A file shorter than this may have been cut off within the signatures above.
_LONGEST_SIGNATURE = 24
_STARTS = (b"\x89PNG", b"\xff\xd8", b"II", b"MM", b"RIFF", b"BM", b"P5", b"P6", b"\0\0\0")


def reader_for(head: bytes, suffix: str) -> type[Source]:
    """`head` is the file's first `HEAD_SIZE` bytes. Raises `ImageError` if no reader suits it."""

    def matches(signature: bytes) -> bool:
        return re.match(signature, head, re.DOTALL) is not None

    reader = next((each for signature, each in _READERS.items() if matches(signature)), None)
    # Most raw formats are TIFF files whose first page is a small preview.
    if matches(_RAW_SIGNATURE) or (reader is TiffSource and suffix.lower() in RAW_SUFFIXES):
        raise camera_raw()
    if reader:
        return reader
    if not head.strip(b"\0"):
        raise IncompleteImageError("the file is empty", "Copy the whole file again.")
    may_be_cut = any(head.startswith(start) or start.startswith(head) for start in _STARTS)
    if may_be_cut and len(head) < _LONGEST_SIGNATURE:
        raise truncated(f"it has only {len(head)} bytes")
    for signature, name in _OTHERS.items():
        if matches(signature):
            raise unsupported(name, "Export its pictures as TIFF or PNG.")
    remedy = "Use PNG, JPEG, TIFF, WebP, BMP, PNM, JPEG 2000, AVIF or HEIC."
    raise ImageError("the file is not an image in a supported format", remedy)
