"""JPEG, WebP, BMP, AVIF and HEIC: the formats whose headers Pillow reads."""

import io
import struct
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
import simplejpeg
from PIL import AvifImagePlugin, BmpImagePlugin, Image, JpegImagePlugin, WebPImagePlugin

from .exif import PREFIX
from .pillow import metadata_of, page_of, samples_of, to_pillow
from .result_file import ResultFile
from .source import (
    Metadata,
    Page,
    Samples,
    Source,
    Stamp,
    animation,
    damaged,
    unsupported,
    white_of,
)

DEFAULT_QUALITY = 95
_STEPS_AT_QUALITY_50 = 118  # the sum of the first 3x3 of the standard luminance table
# libjpeg fills in what it cannot read and only warns. These warnings mean invented pixels.
_LOST_PIXELS = ("premature end", "bad huffman code", "bad arithmetic code", "instead of rst")


class _PillowSource(Source):
    # Plug-ins are called directly, since `Image.open` applies Pillow's own pixel limit.
    plugin: type[Any]

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._image: Image.Image = self.plugin(file)
        if getattr(self._image, "is_animated", False):
            raise animation()
        self.pages = [page_of(self._image)]

    def read(self, index: int) -> Samples:
        self.file.seek(0)
        with self.plugin(self.file) as image:
            return samples_of(image, self.pages[0])

    def metadata(self) -> Metadata:
        return metadata_of(self._image.info)


class JpegSource(_PillowSource):
    """Of a file with several pictures (MPO), the primary one."""

    format, lossy, plugin = "jpeg", True, JpegImagePlugin.JpegImageFile

    def __init__(self, file: IO[bytes]) -> None:
        try:
            super().__init__(file)
        except SyntaxError as error:
            if "12-bit" in str(error):
                raise unsupported("12-bit JPEG") from error
            raise

    def read(self, index: int) -> Samples:
        data, samples = self._whole(), super().read(index)
        try:
            space = "CMYK" if self.pages[0].cmyk else "GRAY"
            simplejpeg.decode_jpeg(data, space, min_height=1, min_width=1)
        except ValueError as warning:
            # It stops at its first warning, so a harmless one can hide what libjpeg filled in.
            unfinished = data.endswith(bytes(256)) and not data.rstrip(b"\0").endswith(b"\xff\xd9")
            ends_grey = np.isin(samples[-8:, -8:], (127, 128)).all()
            if (
                unfinished
                or ends_grey
                or any(sign in str(warning).lower() for sign in _LOST_PIXELS)
            ):
                raise damaged(warning) from warning
        return samples

    def quality(self) -> int | None:
        """The quality at which libjpeg rounds the coarsest detail as much as this file does."""
        table = getattr(self._image, "quantization", {}).get(0)
        if not table:
            return None
        scale = np.reshape(table, (8, 8))[:3, :3].sum() / _STEPS_AT_QUALITY_50
        return round(50 / scale if scale > 1 else 100 - 50 * scale)

    def metadata(self) -> Metadata:
        segments = getattr(self._image, "applist", ())  # `info` has only the last comment
        comments = [body.rstrip(b"\0") for marker, body in segments if marker == "COM"]
        return metadata_of({**self._image.info, "comment": b"\n".join(comments) or None})


class BmpSource(_PillowSource):
    format, plugin = "bmp", BmpImagePlugin.BmpImageFile

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.lossy = bool(self.pages[0].alpha)  # Pillow writes no BMP alpha, so this becomes PNG

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        image = to_pillow(self.pages[0], *planes)
        with ResultFile(path) as file:
            image.save(file, "BMP", dpi=self.metadata().dpi or (0, 0))
        return True


class WebpSource(_PillowSource):
    format, plugin = "webp", WebPImagePlugin.WebPImageFile

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        data = self._whole()
        self.lossy = b"VP8L" not in data or 0 <= data.find(b"VP8 ") < data.find(b"VP8L")


class AvifSource(_PillowSource):
    """Pillow reduces 10 and 12 bits to 8, so libavif decodes through imagecodecs."""

    format, lossy, plugin = "avif", True, AvifImagePlugin.AvifImageFile

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._depth = _av1_depth(self._whole())
        if self._depth > 8:
            self.pages = [replace(self.pages[0], dtype=np.dtype(np.uint16))]

    def read(self, index: int) -> Samples:
        if self._depth == 8:
            return super().read(index)
        samples = np.atleast_3d(imagecodecs.avif_decode(self._whole()))
        wide = (samples << (16 - self._depth)) | (samples >> (2 * self._depth - 16))
        page = self.pages[0]
        if page.rgb and wide.shape[2] < 3:
            wide = wide[..., [0, 0, 0, 1][: page.shape[2]]]
        return wide.reshape(page.shape)


def _av1_depth(data: bytes) -> int:
    """From the third byte of the codec configuration, which neither library reports."""
    flags = data[data.index(b"av1C") + 6]
    return 12 if flags & 0x20 else 10 if flags & 0x40 else 8


class HeicSource(Source):
    """The primary picture. libheif turns it upright, so its EXIF is made to say so."""

    format, lossy = "heic", True

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        try:
            import pillow_heif
        except ImportError as error:
            remedy = "Install the `heic` extra of denoised, or export it as TIFF or PNG."
            raise unsupported("HEIC without the `heic` extra", remedy) from error
        self._heif = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
        pillow_heif.set_orientation(self._heif.info)
        mode, _, depth = self._heif.mode.partition(";")
        width, height = self._heif.size
        self.pages = [Page.plain(height, width, len(mode), np.uint16 if depth else np.uint8)]

    def read(self, index: int) -> Samples:
        return np.array(self._heif).reshape(self.pages[0].shape)

    def metadata(self) -> Metadata:
        return metadata_of(self._heif.info)


def write_jpeg(path: Path, page: Page, plane: Samples, metadata: Metadata, stamp: Stamp) -> None:
    comment = "\n".join([*(f"{key}: {value}" for key, value in metadata.text.items()), stamp.note])
    with ResultFile(path) as file:
        _eight_bit(page, plane).save(
            file,
            "JPEG",
            quality=stamp.quality or DEFAULT_QUALITY,
            subsampling=0,
            dpi=metadata.dpi or (0, 0),
            comment=comment,
            extra=_photoshop_segment(metadata.iptc) if metadata.iptc else b"",
            **_profiles(metadata),
        )


def write_webp(path: Path, page: Page, plane: Samples, metadata: Metadata, stamp: Stamp) -> None:
    """Lossless, at the fastest setting, unless a quality is given."""
    encoding = (
        {"quality": stamp.quality}
        if stamp.quality
        else {"lossless": True, "quality": 0, "method": 0}
    )
    file = io.BytesIO()
    _eight_bit(page, plane).save(file, "WEBP", exact=True, **encoding, **_profiles(metadata))
    software = _riff(b"LIST", b"INFO" + _riff(b"ISFT", stamp.note.encode() + b"\0"))
    path.write_bytes(_riff(b"RIFF", file.getvalue()[8:] + software))


def _riff(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def _profiles(metadata: Metadata) -> dict[str, bytes]:
    exif = PREFIX + metadata.exif if metadata.exif else None
    given = {"icc_profile": metadata.icc, "exif": exif, "xmp": metadata.xmp}
    return {key: value for key, value in given.items() if value}


def _eight_bit(page: Page, plane: Samples) -> Image.Image:
    if page.palette:
        image = Image.fromarray(page.palette.colours[page.palette.to_indices(plane[..., 0])])
        return image if page.palette.by_index else image.convert("L")
    if page.dtype == np.uint16:
        plane = (plane * np.float32(255 / white_of(plane))).round().astype(np.uint8)
    return to_pillow(page, plane)


def _photoshop_segment(iptc: bytes) -> bytes:
    """JPEG's home for IPTC, which Pillow reads and does not write."""
    body = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + struct.pack(">I", len(iptc)) + iptc
    body += bytes(len(iptc) % 2)
    return b"\xff\xed" + struct.pack(">H", len(body) + 2) + body
