"""Pillow's images as pages and metadata, and back."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from .exif import PREFIX
from .palette import Palette
from .source import Metadata, Page, Samples, unsupported

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_IPTC_RESOURCE = 0x0404


def page_of(image: Image.Image) -> Page:
    if image.mode in ("P", "PA"):
        return palette_page(image)
    if image.mode == "CMYK":
        return Page((image.height, image.width, 4), np.dtype(np.uint8), cmyk=True)
    if image.mode not in ("1", *_MODES.values()):
        raise unsupported(f"{image.format} in colour mode {image.mode}")
    dtype = bool if image.mode == "1" else np.uint8
    return Page.plain(image.height, image.width, len(image.getbands()), dtype)


def palette_page(image: Image.Image) -> Page:
    if image.has_transparency_data:
        return Page.plain(image.height, image.width, 4, np.uint8)
    holder = Image.new("P", (1, 1))  # `getpalette` would decode the image itself
    if image.palette:
        holder.putpalette(image.palette)
    palette = Palette.of(np.array(holder.getpalette(), np.uint8).reshape(-1, 3))
    return replace(
        Page.plain(image.height, image.width, 1 if palette else 3, np.uint8), palette=palette
    )


def samples_of(image: Image.Image, page: Page) -> Samples:
    if page.palette:
        return page.palette.to_samples(np.asarray(image))[..., None]
    if image.mode in ("P", "PA"):
        image = image.convert(_MODES[page.shape[2]])
    # Pillow stores True as 255, which NumPy does not expect in a bool.
    samples = np.asarray(image).view(np.uint8).reshape(page.shape)
    return samples.astype(page.dtype, copy=False)


def to_pillow(page: Page, plane: Samples) -> Image.Image:
    if page.palette:
        image = Image.fromarray(page.palette.to_indices(plane[..., 0]))
        image.putpalette(page.palette.table)
        return image
    if page.cmyk:
        return Image.frombytes("CMYK", plane.shape[1::-1], plane.tobytes())
    return Image.fromarray(plane[..., 0] if plane.shape[2] == 1 else plane)


def metadata_of(info: Mapping[Any, Any]) -> Metadata:
    exif = (info.get("exif") or b"").removeprefix(PREFIX)
    across, down = map(float, info.get("dpi", (0, 0)))
    comment = info.get("comment")
    return Metadata(
        icc=info.get("icc_profile") or None,
        exif=exif if exif.startswith((b"II*\0", b"MM\0*")) else None,
        xmp=info.get("xmp") or None,
        iptc=info.get("photoshop", {}).get(_IPTC_RESOURCE),
        dpi=(across, down) if 0 < across * down < math.inf else None,
        text={"Comment": comment.decode(errors="replace").rstrip("\0")}
        if isinstance(comment, bytes)
        else {},
    )
