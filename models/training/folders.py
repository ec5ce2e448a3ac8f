"""Reads training images, as RGB of 8 bits or, from deeper files, of 16."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...config.errors import UsageError
from ..arrays.planes import split_missing
from ..arrays.window import Samples as Pixels
from ..arrays.window import choose_window
from .reading import read_planes

CROP = 96  # the side of a training crop, where all images allow it
SMALLEST = 72  # the side of an image: a smaller crop shows a network too little context
_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"}
_MOST_PIXELS = 200e6  # more than a day's training can use
_MOST_HELD_OUT = 32


def load_folders(folders: Sequence[Path]) -> list[Pixels]:
    """Every page of every image below `folders`. Of a large collection, the middle of each."""
    paths = [path for folder in folders for path in _images_in(folder)]
    images = []
    for path in paths:
        pages, _ = _pages(path, len(paths))
        images += [_as_rgb(page, like=page) for page in pages]
    return images


def load_pairs(noisy: Path, clean: Path) -> list[Pixels]:
    """Six channels: each noisy image, then the clean one of the same relative path and stem."""
    by_stem = {path.relative_to(clean).with_suffix(""): path for path in _images_in(clean)}
    paths = _images_in(noisy)
    pairs = []
    for path in paths:
        partner = by_stem.get(path.relative_to(noisy).with_suffix(""))
        if partner is None:
            raise UsageError(f"{path} has no clean image of the same name in {clean}")
        noisy_pages, noisy_sizes = _pages(path, len(paths))
        clean_pages, clean_sizes = _pages(partner, len(paths))
        if len(noisy_pages) != len(clean_pages) or noisy_pages[0].dtype != clean_pages[0].dtype:
            raise UsageError(f"{path} and {partner} differ in their depth or number of pages")
        if noisy_sizes != clean_sizes:
            raise UsageError(f"{path} and {partner} differ in size")
        for page, truth in zip(noisy_pages, clean_pages, strict=True):
            pairs.append(np.dstack([_as_rgb(page, like=page), _as_rgb(truth, like=page)]))
    return pairs


def hold_out(images: Sequence[Pixels]) -> tuple[list[Pixels], list[Pixels]]:
    """Images to train on, and a tenth, at most 32, to validate on."""
    if len(images) < 2:
        raise UsageError("give at least two images, or --validation, so that one can be held out")
    step = max(10, math.ceil(len(images) / _MOST_HELD_OUT))
    kept = [image for index, image in enumerate(images) if index % step]
    return kept, list(images[::step])


def middle(pixels: Pixels, side: int) -> Pixels:
    top = max(0, pixels.shape[0] - side) // 2
    left = max(0, pixels.shape[1] - side) // 2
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


def _pages(path: Path, files: int) -> tuple[list[Pixels], list[tuple[int, ...]]]:
    """The middle of each page, and its whole size. Thumbnails are left out."""
    pages = []
    sizes = []
    for plane in read_planes(path):
        size = plane.samples.shape[:2]
        if min(size) < SMALLEST:
            continue
        side = max(2 * CROP, math.isqrt(int(_MOST_PIXELS / (files * plane.in_file))))
        samples, _ = split_missing(middle(plane.samples, side), plane.no_data)
        pages.append(samples)
        sizes.append(size)
    if not pages:
        raise UsageError(f"{path} is too small: each side needs {SMALLEST} pixels")
    return pages, sizes


def _as_rgb(page: Pixels, like: Pixels) -> Pixels:
    """Deep samples fill 16 bits with the window that denoising would choose for `like`."""
    if page.dtype != np.uint8:
        unit = choose_window([like]).normalise(page).clip(0, 1)
        page = (unit * np.iinfo(np.uint16).max).round().astype(np.uint16)
    if page.shape[2] == 1:
        return page.repeat(3, axis=2)
    return page
