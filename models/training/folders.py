"""Reads training images: RGB on a 0-255 scale, as bytes or, from deeper files, as floats."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from ...config.errors import UsageError
from ..arrays.planes import split_missing
from ..arrays.window import Samples as Pixels
from ..arrays.window import choose_window

SMALLEST, CROP = 72, 96  # sides: of any image, and of a training crop where all images allow it
_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"}
_MOST_PIXELS = 200e6  # more than a day's training can use


def load_folders(folders: Sequence[Path]) -> list[Pixels]:
    """Every page of every image below `folders`. Of a large collection, the middle of each."""
    paths = [path for folder in folders for path in _images_in(folder)]
    return [_scaled([page])[0] for path in paths for page in _pages(path, len(paths))]


def load_pairs(noisy: Path, clean: Path) -> list[Pixels]:
    """Six channels: each noisy image, then the clean one of the same relative path and stem."""
    by_stem = {path.relative_to(clean).with_suffix(""): path for path in _images_in(clean)}
    paths, pairs = _images_in(noisy), []
    for path in paths:
        partner = by_stem.get(path.relative_to(noisy).with_suffix(""))
        if partner is None:
            raise UsageError(f"{path} has no clean image of the same name in {clean}")
        mine, theirs = (_pages(each, len(paths), like=path) for each in (path, partner))
        if len(mine) != len(theirs) or mine[0].dtype != theirs[0].dtype:
            raise UsageError(f"{path} and {partner} differ in their depth or number of pages")
        pairs += [np.dstack(_scaled(pair)) for pair in zip(mine, theirs, strict=True)]
    return pairs


def hold_out(images: Sequence[Pixels]) -> tuple[list[Pixels], list[Pixels]]:
    """Images to train on, and a tenth, at most 32, to validate on."""
    if len(images) < 2:
        raise UsageError("give at least two images, or --validation, so that one can be held out")
    step = max(10, -(-len(images) // 32))
    return [image for index, image in enumerate(images) if index % step], list(images[::step])


def middle(pixels: Pixels, side: int) -> Pixels:
    top, left = (max(0, extent - side) // 2 for extent in pixels.shape[:2])
    return pixels[top : top + side, left : left + side].copy()


def _images_in(folder: Path) -> list[Path]:
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
    ]
    if not paths:
        raise UsageError(f"there are no PNG, JPEG, TIFF, BMP or WebP images in {folder}")
    return paths


def _pages(path: Path, files: int, like: Path | None = None) -> list[Pixels]:
    try:
        with Image.open(path) as image, Image.open(like or path) as other:
            if min(image.size) < SMALLEST:
                raise UsageError(f"{path} is too small: each side needs {SMALLEST} pixels")
            if image.size != other.size:
                raise UsageError(f"{path} and {like} differ in size")
            stack = image.format == "TIFF"
            count = files * (getattr(image, "n_frames", 1) if stack else 1)
            side = max(2 * CROP, int(math.sqrt(_MOST_PIXELS / count)))
            pages = ImageSequence.Iterator(image) if stack else [image]
            return [middle(_samples(page), side) for page in pages if min(page.size) >= SMALLEST]
    except (OSError, Image.DecompressionBombError) as error:
        raise UsageError(f"cannot read {path}: {error}") from error


def _samples(page: Image.Image) -> Pixels:
    if page.mode.startswith(("I", "F")):
        return split_missing(np.asarray(page)[..., None], None)[0]
    deep = ";16" in str(getattr(page, "tile", ""))
    pixels = np.asarray(page.convert("RGB"))
    if deep and pixels.max() < 64:
        raise OSError("its colour is too dim to be read as 8 bits; scale it to fill 16")
    return pixels


def _scaled(pages: Sequence[Pixels]) -> Sequence[Pixels]:
    """In the window that denoising would choose for the first."""
    if pages[0].dtype == np.uint8:
        return pages
    window = choose_window(pages[:1])
    return [(255 * window.normalise(page).clip(0, 1)).astype("f2").repeat(3, 2) for page in pages]
