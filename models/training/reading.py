"""Reads a file's grey and RGB planes through `imaging`, as the daemon does.

A rented machine may lack the codecs that `imaging` needs. There, Pillow reads what it can
read at full depth.
"""

import math
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageSequence

from ...config.errors import ImageError, UsageError
from ..arrays.window import Samples

_CODECS = ("imagecodecs", "netpbmfile", "simplejpeg", "tifffile")
_BITS_PER_SAMPLE = 258  # the TIFF tag


class Plane(NamedTuple):
    samples: Samples  # of one or three channels
    in_file: int  # how many planes its file has
    no_data: float | None = None


def read_planes(path: Path) -> Iterator[Plane]:
    try:
        if _has_codecs():
            yield from _through_imaging(path)
        else:
            yield from _through_pillow(path)
    except (OSError, ImageError, Image.DecompressionBombError) as error:
        raise UsageError(f"cannot read {path}: {error}") from error


def _has_codecs() -> bool:
    try:
        for name in _CODECS:
            import_module(name)
    except ImportError:
        return False
    return True


def _through_imaging(path: Path) -> Iterator[Plane]:
    """Alpha is dropped. Inks and other bands are grey planes, as they are when denoised."""
    from ...imaging.reading import open_image, read_page

    with open_image(path, math.inf) as source:
        for index, page in enumerate(source.pages):
            samples = read_page(source, index)
            if page.rgb:
                yield Plane(samples[..., :3], len(source.pages), page.no_data)
                continue
            bands = [band for band in range(samples.shape[2]) if band not in page.alpha]
            for band in bands:
                yield Plane(samples[..., [band]], len(source.pages) * len(bands), page.no_data)


def _through_pillow(path: Path) -> Iterator[Plane]:
    with Image.open(path) as image:
        pages = [image]
        count = 1
        if image.format == "TIFF":
            pages = ImageSequence.Iterator(image)
            count = getattr(image, "n_frames", 1)
        for page in pages:
            if page.mode.startswith(("I", "F")):
                yield Plane(np.asarray(page)[..., None], count)
            elif _is_deep(page):
                raise OSError(f"16-bit colour needs these libraries: {', '.join(_CODECS)}")
            else:
                yield Plane(np.asarray(page.convert("RGB")), count)


def _is_deep(page: Image.Image) -> bool:
    """Pillow's mode says 8 bits, so only a TIFF's tag or the decoder's raw mode tells."""
    bits = getattr(page, "tag_v2", {}).get(_BITS_PER_SAMPLE, (8,))
    return max(bits) > 8 or ";16B" in str(getattr(page, "tile", ""))
