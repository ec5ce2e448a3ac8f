"""AVIF and HEIC, which are read and never written."""

import io
import os
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from . import exif, heif_items
from .boxes import Box
from .depth import type_for
from .refusals import animation, unsupported
from .source import Format, Metadata, Page, Samples, Source


class AvifSource(Source):
    format = Format.AVIF
    lossy = True

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        data = self._whole()
        heif_items.refuse_truncated(data)
        try:
            image = AvifImageFile(io.BytesIO(data))
        except (RuntimeError, SyntaxError) as error:
            if "Not implemented" in str(error):
                raise unsupported("this layout of AVIF") from error
            raise
        if image.is_animated:
            raise animation()
        properties = heif_items.primary_properties(data)
        self._depth = heif_items.av1_depth(properties)
        self._metadata = _metadata(image.info, properties)
        channels = len(image.getbands())
        self.pages = [Page.plain(image.height, image.width, channels, type_for(self._depth))]

    def read(self, index: int) -> Samples:
        page = self.pages[0]
        # Pillow would reduce deep samples to 8 bits, and refuse more than 44 megapixels.
        samples = np.atleast_3d(imagecodecs.avif_decode(self._whole(), numthreads=os.cpu_count()))
        if self._depth > 8:
            samples = (samples << (16 - self._depth)) | (samples >> (2 * self._depth - 16))
        if page.rgb and samples.shape[2] < 3:
            grey = samples[..., :1]
            samples = np.dstack([grey, grey, samples])
        return samples.reshape(page.shape)

    def metadata(self) -> Metadata:
        return self._metadata


class HeicSource(Source):
    """The primary picture. libheif turns it upright, so its EXIF is made to say so."""

    format = Format.HEIC
    lossy = True

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        try:
            import pillow_heif
        except ImportError as error:
            remedy = "Install the `heic` extra of denoised, or export it as TIFF or PNG."
            raise unsupported("HEIC without the `heic` extra", remedy) from error
        data = self._whole()
        heif_items.refuse_truncated(data)
        self._heif = pillow_heif.open_heif(data, convert_hdr_to_8bit=False)
        pillow_heif.set_orientation(self._heif.info)
        self._metadata = _metadata(self._heif.info, heif_items.primary_properties(data))
        bands, _, depth = self._heif.mode.partition(";")
        width, height = self._heif.size
        dtype = np.uint16 if depth else np.uint8
        self.pages = [Page.plain(height, width, len(bands), dtype)]

    def read(self, index: int) -> Samples:
        samples = np.array(self._heif).reshape(self.pages[0].shape)
        if self._heif.premultiplied_alpha:
            return _straight_alpha(samples)
        return samples

    def metadata(self) -> Metadata:
        return self._metadata


def _metadata(info: dict[Any, Any], properties: list[Box]) -> Metadata:
    icc = info.get("icc_profile") or None
    return Metadata(
        icc=icc,
        exif=exif.as_block(info.get("exif")),
        xmp=info.get("xmp") or None,
        colour_space=heif_items.colour_space(properties, has_profile=bool(icc)),
    )


def _straight_alpha(samples: Samples) -> Samples:
    """PNG has no premultiplied alpha."""
    white = np.iinfo(samples.dtype).max
    alpha = np.maximum(samples[..., -1:], 1)
    colours = samples[..., :-1] * (np.float32(white) / alpha)
    samples[..., :-1] = colours.round().clip(0, white)
    return samples
